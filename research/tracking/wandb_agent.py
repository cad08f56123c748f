"""What a W&B Sweeps agent asks of a trial, which is one training with parameters that the agent chose."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from research.core.errors import UserError

# By a trial's id, the run directory that took it.
_TRIAL_DIRECTORIES: dict[str, Path] = {}


@dataclass(frozen=True)
class Sweep:
    """The W&B sweep that a trial belongs to."""

    id: str
    project: str | None
    entity: str | None


def agent_sweep() -> Sweep | None:
    """The sweep whose agent started this training, if one did."""
    sweep_id = os.environ.get("WANDB_SWEEP_ID")
    if not sweep_id:
        return None
    return Sweep(sweep_id, os.environ.get("WANDB_PROJECT"), os.environ.get("WANDB_ENTITY"))


def refuse_jobs_in_trial() -> None:
    """Refuses several jobs under a W&B agent. Each has its own process, and would take the trial's id."""
    if agent_sweep() and os.environ.get("WANDB_RUN_ID"):
        raise UserError("A trial of a W&B agent is one run, but this command starts several. Train one.")


def claim_trial_id(directory: Path) -> str | None:
    """The id that the agent waits for, unless another run of this process has taken it."""
    trial_id = os.environ.get("WANDB_RUN_ID")
    if not trial_id:
        return None
    owner = _TRIAL_DIRECTORIES.setdefault(trial_id, directory)
    return trial_id if owner == directory else None


@contextmanager
def session_run_id(run_id: str) -> Iterator[None]:
    """Sets the id of W&B's next run. Under an agent, `wandb.init` ignores `id` and takes the session's."""
    import wandb

    settings = wandb.setup().settings
    before = settings.run_id
    settings.run_id = run_id
    try:
        yield
    finally:
        settings.run_id = before
