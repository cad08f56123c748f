"""Mirrors a run to Weights & Biases."""

import os
from pathlib import Path
from secrets import token_hex
from typing import Any

from research.config.schemas.logger import Wandb
from research.errors import warn
from research.runs.directory import RunDirectory

DEADLINE_SECONDS = 60
# Left on, these would report errors to W&B and query a cloud metadata address, even offline.
_NO_TRAFFIC: dict[str, Any] = {
    "x_disable_stats": True,
    "x_disable_meta": True,
    "x_disable_machine_info": True,
}


class WandbMirror:
    def __init__(self, options: Wandb, run: RunDirectory, values: dict[str, Any]) -> None:
        mode = options.mode
        if mode != "online":
            os.environ["WANDB_ERROR_REPORTING"] = "false"
        import wandb

        if mode == "online" and not wandb.login(prompt=False, verify=False):
            warn("logger.wandb.mode=online needs `wandb login` or WANDB_API_KEY. Logging offline instead.")
            mode = "offline"
        run_id = run.read_summary().get("wandb_id") or token_hex(6)
        run.update_summary(wandb_id=run_id)
        self._wandb = wandb
        self._run = wandb.init(
            id=run_id,
            name="/".join(run.path.parts[-2:]),
            project=options.project,
            entity=options.entity,
            tags=options.tags,
            dir=run.path,
            config=values,
            mode=mode,
            resume="allow" if mode == "online" else None,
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
        self._run.finish(exit_code=0 if summary.get("status") in ("finished", "interrupted") else 1)
