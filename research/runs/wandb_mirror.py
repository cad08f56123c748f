"""Mirrors a run to Weights & Biases."""

import os
from pathlib import Path
from secrets import token_hex
from typing import Any
from urllib.error import HTTPError
from urllib.request import Request, urlopen

from research.config.schemas.logger import Wandb
from research.errors import warn
from research.runs.directory import RunDirectory
from research.runs.settings import setting_id

DEADLINE_SECONDS = 60
REACH_SECONDS = 10
# Left on, these would report errors to W&B and query a cloud metadata address, even offline.
_NO_TRAFFIC: dict[str, Any] = {
    "x_disable_stats": True,
    "x_disable_meta": True,
    "x_disable_machine_info": True,
}


class WandbMirror:
    def __init__(self, options: Wandb, run: RunDirectory, values: dict[str, Any]) -> None:
        if options.mode != "online":
            os.environ["WANDB_ERROR_REPORTING"] = "false"
        import wandb

        self._wandb, self._options, self._directory = wandb, options, run
        run.update_summary(wandb_id=run.read_summary().get("wandb_id") or token_hex(6))
        mode = options.mode
        if mode == "online" and (obstacle := self._obstacle()):
            warn(f"logger.wandb.mode=online {obstacle}. Logging offline instead; `wandb sync` uploads that.")
            mode = "offline"
        self._run = wandb.init(
            id=run.read_summary()["wandb_id"],
            name="/".join(run.path.parts[-2:]),
            group=f"{values['env'].get('name', 'own')}-{values['algo']['name']}-{setting_id(values)[:8]}",
            project=options.project,
            entity=options.entity,
            tags=options.tags,
            dir=run.path,
            config=values,
            mode=mode,
            resume="allow" if mode == "online" else None,
            allow_val_change=True,  # A resumed run may have a larger budget.
            reinit="create_new",
            settings=wandb.Settings(
                silent=mode != "online",
                console="off",
                init_timeout=DEADLINE_SECONDS,
                finish_timeout=DEADLINE_SECONDS,
                **({} if mode == "online" else _NO_TRAFFIC),
            ),
        )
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
        self._run.summary["status"] = summary.get("status")
        if self._options.save_best and summary.get("status") == "finished":
            self._log_best(summary)
        self._run.finish(exit_code=0 if summary.get("status") in ("finished", "interrupted") else 1)

    def _log_best(self, summary: dict[str, Any]) -> None:
        """With the files that make it a run directory, so that a download can be evaluated as it is."""
        artifact = self._wandb.Artifact(f"best-{self._run.id}", "model", metadata=summary.get("best"))
        for name in ("checkpoints/best.npz", "config.yaml", "spaces.json"):
            artifact.add_file(str(self._directory.path / name), name)
        self._run.log_artifact(artifact)

    def _obstacle(self) -> str | None:
        if not self._wandb.login(prompt=False, verify=False):
            return "needs `wandb login` or WANDB_API_KEY"
        # W&B itself would retry for a minute, warn each time, and then log nothing at all.
        server = self._wandb.setup().settings.base_url
        try:
            urlopen(Request(server, method="HEAD"), timeout=REACH_SECONDS).close()
        except HTTPError:
            pass  # It has answered.
        except OSError:
            return f"cannot reach {server}"
        return None
