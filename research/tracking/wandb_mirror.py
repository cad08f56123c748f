"""Mirrors a run to Weights & Biases."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path
from secrets import token_hex
from typing import Any, Literal

from research.config.schemas.logger import Wandb
from research.core.errors import RunError, warn
from research.runs.directory import RunDirectory
from research.runs.game_copy import FOLDER as GAME_COPY
from research.runs.names import names_of_run
from research.runs.paths import first_named
from research.runs.settings import setting_id
from research.tracking.wandb_agent import Sweep, agent_sweep, claim_trial_id, session_run_id

Mode = Literal["offline", "online", "disabled"]

DEADLINE_SECONDS = 60
MAX_GROUP_NAME = 100
# Left on, these would report errors to W&B and query a cloud metadata address, even offline.
_NO_TRAFFIC: dict[str, Any] = {
    "x_disable_stats": True,
    "x_disable_meta": True,
    "x_disable_machine_info": True,
}
# With these, a download of the artifact is a run directory that can be evaluated as it is.
_BEST_FILES = ("checkpoints/best.npz", "config.yaml", "spaces.json")


class WandbMirror:
    """Mirrors a run's config, metrics and media to W&B."""

    def __init__(self, options: Wandb, run: RunDirectory, values: dict[str, Any]) -> None:
        self._options = options
        # W&B's service outlives a run, and keeps the working directory in which it was started.
        self._directory = RunDirectory(run.path.resolve())
        self._name = "/".join(run.path.parts[-2:])
        self._mode = _wanted_mode(options)
        with _startup_environment(self._mode):
            import wandb

            self._wandb = wandb
            sweep = agent_sweep()
            try:
                self._run = self._start_trial(sweep, values) if sweep else self._start_plain_run(values)
            except Exception as error:  # W&B's errors share no base class.
                if self._mode == "online":
                    raise _not_online(" ".join(str(error).split()).rstrip(".")) from error
                raise
        if self._mode == "online" and (self._run.offline or self._run.disabled):
            self._run.finish(exit_code=1)
            raise _not_online("It has no login. Run `wandb login`, or set WANDB_API_KEY")
        # W&B's own counter restarts when an offline run is resumed.
        self._run.define_metric("*", step_metric="step")

    def write_row(self, row: dict[str, float], step: int) -> None:
        self._run.log({"step": step, **row})

    def write_media(self, name: str, path: Path, step: int) -> None:
        media = (
            self._wandb.Video(str(path), format="gif")
            if path.suffix == ".gif"
            else self._wandb.Image(str(path))
        )
        self._run.log({"step": step, f"media/{name}": media})

    def finish(self, summary: dict[str, Any]) -> None:
        status = summary.get("status")
        try:
            self._run.summary["status"] = status
            if self._options.save_best and status == "finished" and self._mode != "disabled":
                self._log_best(summary)
        finally:
            self._run.finish(exit_code=0 if status in ("finished", "interrupted") else 1)

    def _start_plain_run(self, values: dict[str, Any]) -> Any:
        summary = self._directory.read_summary()
        run_id = summary.get("wandb_id") or token_hex(6)
        self._directory.update_summary(wandb_id=run_id)
        project = self._options.project
        entity = self._options.entity
        sweep_id = None
        if "wandb_sweep" in summary:
            # An id names a run only within a project, so a trial that is resumed by hand stays in its own.
            sweep = Sweep(**summary["wandb_sweep"])
            project = sweep.project or project
            entity = sweep.entity or entity
            sweep_id = sweep.id
        return self._init(values, run_id=run_id, project=project, entity=entity, sweep_id=sweep_id)

    def _start_trial(self, sweep: Sweep, values: dict[str, Any]) -> Any:
        earlier_id = self._directory.read_summary().get("wandb_id")
        run_id = claim_trial_id(self._directory.path) or earlier_id or token_hex(6)
        if earlier_id and earlier_id != run_id:
            warn(f"This run goes on as the trial {run_id}. Its earlier steps stay in W&B's run {earlier_id}.")
        if self._mode != "online":
            warn(f"W&B is {self._mode}, so the sweep {sweep.id} cannot choose its next trials by this one.")
        self._directory.update_summary(wandb_id=run_id, wandb_sweep=asdict(sweep))
        with session_run_id(run_id):
            return self._init(values)

    def _init(self, values: dict[str, Any], **identity: Any) -> Any:
        """Starts W&B's run. Without `identity`, the agent's settings say which one this is."""
        online = self._mode == "online"
        named = first_named(self._directory, values)
        task, method = names_of_run(named, self._directory.read_summary().get("arguments"))
        return self._wandb.init(
            name=self._name,
            # Names alone may not tell two settings apart, and their runs must never be averaged.
            group=f"{f'{task}: {method}'[:MAX_GROUP_NAME]} #{setting_id(named)[:8]}",
            tags=self._options.tags,
            dir=self._directory.path,
            config=values | {"task": task, "method": method},
            mode=self._mode,
            # Offline too: the file stores it, so that a synced piece continues the ones before it.
            resume="allow",
            allow_val_change=True,  # A resumed run may have a larger budget.
            reinit="create_new",
            settings=self._wandb.Settings(
                silent=not online,
                console="off",
                init_timeout=DEADLINE_SECONDS,
                finish_timeout=DEADLINE_SECONDS,
                **identity,
                **({} if online else _NO_TRAFFIC),
            ),
        )

    def _log_best(self, summary: dict[str, Any]) -> None:
        artifact = self._wandb.Artifact(f"best-{self._run.id}", "model", metadata=summary.get("best"))
        staging = Path(self._run.dir).with_name("best")
        folder = self._directory.path
        game = [path.relative_to(folder).as_posix() for path in folder.glob(f"{GAME_COPY}/**/*.*")]
        for name in (*_BEST_FILES, *game):
            # Resuming replaces the originals, perhaps before they are uploaded.
            copy = staging / name
            copy.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(self._directory.path / name, copy)
            # Any other policy stages the file in the user's home.
            entry = artifact.add_file(str(copy), name, skip_cache=True, policy="immutable")
            if self._mode == "offline":
                # The run may be moved before it is synced, which happens from inside its directory.
                entry.local_path = copy.relative_to(self._directory.path).as_posix()
        self._run.log_artifact(artifact)


def _not_online(reason: str) -> RunError:
    return RunError(
        f"W&B cannot log online: {reason}.\n"
        "To train without its server, set logger.wandb.mode=offline, and upload later with research.sync."
    )


def _wanted_mode(options: Wandb) -> Mode:
    if options.mode != "auto":
        return options.mode
    if agent_sweep() is None:
        return "offline"
    # Starting an agent is asking for W&B's server, unless W&B's own variable says otherwise.
    agent_mode = os.environ.get("WANDB_MODE")
    if agent_mode == "disabled":
        return "disabled"
    return "offline" if agent_mode in ("offline", "dryrun") else "online"


@contextmanager
def _startup_environment(mode: Mode) -> Iterator[None]:
    """Sets the variables that W&B reads as it starts, and later removes the address of its service."""
    names = ("WANDB_ERROR_REPORTING", "WANDB_LOGIN_TIMEOUT", "WANDB_SERVICE")
    before = {name: os.environ.get(name) for name in names}
    os.environ.setdefault("WANDB_LOGIN_TIMEOUT", str(DEADLINE_SECONDS))  # On a terminal it asks for a key.
    if mode != "online":
        os.environ["WANDB_ERROR_REPORTING"] = "false"
    try:
        yield
    finally:
        for name, value in before.items():
            if value is None:
                os.environ.pop(name, None)
            else:
                os.environ[name] = value
