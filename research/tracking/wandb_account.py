"""What needs a W&B account: uploading offline runs, and the dashboard.

Each start or resume of a run wrote one piece, a `.wandb` file.
"""

import os
import re
import subprocess
import sys
from pathlib import Path
from typing import Any

from research.core.errors import RunError, UserError, warn
from research.runs.directory import RunDirectory

# As W&B names it. A user's copy would upload the same rows again.
_PIECE = re.compile(r"offline-run-\d{8}_\d{6}-(?P<id>.+?)(-\d+)?/run-(?P=id)\.wandb")
# By section, the metric of each line plot. A run that lacks one is left out of that plot.
CURVES = {
    "Evaluation": ["eval/mean_reward", "eval/success_rate", "eval/win", "eval/mean_ep_length"],
    "Training episodes": [
        "rollout/ep_rew_mean",
        "rollout/success_rate",
        "rollout/win",
        "rollout/ep_len_mean",
    ],
    "Levels": ["eval/playable", "eval/diversity"],
    "Optimisation": [
        "train/value_loss",
        "train/entropy_loss",
        "train/approx_kl",
        "train/clip_fraction",
        "train/explained_variance",
        "train/learning_rate",
    ],
    "Speed": ["time/fps"],
}
# By title, a pattern for a score's metrics in the training game and in each held-out set.
SET_CURVES = {
    "return": "^eval/(mean_reward|[^/]+/return)$",
    "success": "^eval/(success_rate|[^/]+/success)$",
    "win": "^eval/([^/]+/)?win$",
}
MEDIA = ["media/levels", "media/variety", "media/episode", "media/control", "media/curriculum"]
STEP_AXIS = "step"


def sync_runs(folders: list[Path], *, dry_run: bool, timeout: float) -> None:
    """Uploads every run at any depth of `folders`, giving each `timeout` seconds."""
    runs = _find_runs(folders)
    waiting = [run for run in runs if _unsynced_pieces(run)]
    print(f"{len(waiting)} of {len(runs)} run(s) have offline W&B data to upload.", flush=True)
    incomplete = []
    for run in waiting:
        # A copy that was taken during training has no lock.
        if run.is_live() or run.read_summary().get("status") == "running":
            # W&B would mark the open piece as synced, and never upload the rest of it.
            warn(f"{run.path} is still training, or was killed, so it is left out until it has ended.")
            continue
        print(run.path, flush=True)
        _call_wandb_sync(run, dry_run=dry_run, timeout=timeout)
        # W&B exits with 0 after a piece that it could not read or the server refused.
        if not dry_run and _unsynced_pieces(run):
            incomplete.append(str(run.path))
    if incomplete:
        raise RunError(f"W&B did not take all of {', '.join(incomplete)}. Its messages above say why.")


def _find_runs(folders: list[Path]) -> list[RunDirectory]:
    by_path: dict[Path, RunDirectory] = {}
    for folder in folders:
        candidates = [RunDirectory(summary.parent) for summary in sorted(folder.rglob("summary.json"))]
        runs = [run for run in candidates if run.exists()]
        if not runs:
            raise UserError(f"runs={folder} holds no runs. Give a run's folder, or one above some runs.")
        by_path |= {run.path.resolve(): run for run in runs}
    return list(by_path.values())


def _unsynced_pieces(run: RunDirectory) -> list[Path]:
    files = run.path.glob("wandb/offline-run-*/*.wandb")
    pieces = [file for file in files if _PIECE.fullmatch(f"{file.parent.name}/{file.name}")]
    return [piece for piece in pieces if not piece.with_suffix(".wandb.synced").exists()]


def _call_wandb_sync(run: RunDirectory, *, dry_run: bool, timeout: float) -> None:
    pieces = [str(piece.relative_to(run.path)) for piece in _unsynced_pieces(run)]
    # -P keeps the run's own files off the import path.
    arguments = [sys.executable, "-P", "-m", "wandb", "sync", *pieces]
    if dry_run:
        arguments.append("--dry-run")
    environment = os.environ | {"WANDB_ERROR_REPORTING": "false"}
    # Artifacts name their files from the run directory, and a service that is already up works elsewhere.
    environment.pop("WANDB_SERVICE", None)
    try:
        subprocess.run(arguments, cwd=run.path, env=environment, timeout=timeout, check=True)
    except subprocess.TimeoutExpired:
        raise RunError(
            f"{run.path} was not uploaded within timeout={timeout:g} seconds. Check the network, or raise it."
        ) from None
    except subprocess.CalledProcessError:
        raise RunError(f"`wandb sync` failed in {run.path}. Its message above says why.") from None


def workspace(entity: str, project: str, name: str) -> Any:
    """Defines the W&B dashboard. The seeds of a task and a method are one line, with a band around it."""
    # It is an extra.
    from wandb_workspaces import workspaces
    from wandb_workspaces.reports import v2 as panels

    def section(title: str, plots: list[Any]) -> Any:
        return workspaces.Section(name=title, panels=plots, is_open=True)

    sections = [
        section(title, [panels.LinePlot(title=metric, x=STEP_AXIS, y=[metric]) for metric in metrics])
        for title, metrics in CURVES.items()
    ]
    sets = [
        panels.LinePlot(title=title, x=STEP_AXIS, metric_regex=regex) for title, regex in SET_CURVES.items()
    ]
    sections.insert(1, section("Held-out sets", sets))
    sections.insert(2, section("Samples", [panels.MediaBrowser(media_keys=[key]) for key in MEDIA]))
    groups = [workspaces.Config("task"), workspaces.Config("method"), workspaces.Metric("Group")]
    return workspaces.Workspace(
        entity=entity,
        project=project,
        name=name,
        sections=sections,
        settings=workspaces.WorkspaceSettings(x_axis=STEP_AXIS),
        runset_settings=workspaces.RunsetSettings(groupby=groups),
    )
