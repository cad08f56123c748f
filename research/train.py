"""Trains a policy: python -m research.train +experiment=NAME [overrides]"""

from collections.abc import Sequence
from contextlib import suppress
from typing import TYPE_CHECKING

from hydra.core.global_hydra import GlobalHydra
from hydra.core.utils import run_job
from hydra.types import HydraContext
from omegaconf import DictConfig

from research.config.cleanup import require_known_keys
from research.config.compose import Composition, JobEndedError, composed
from research.config.flags import answer, is_question, read_flags
from research.config.folders import Folders
from research.config.hydra_private import Callbacks, error_of, errors_explained
from research.core.errors import UserError, reported_briefly

if TYPE_CHECKING:
    from research.training.request import Request

__all__: list[str] = []


def main() -> None:
    flags = read_flags()
    folders = Folders.at(flags.config_dir, flags.config_name)
    if is_question(flags):
        answer(flags, folders)
    elif flags.multirun or "hydra.mode=MULTIRUN" in flags.overrides:
        sweep(flags.overrides, folders)
    else:
        with composed(flags.overrides, folders) as job:
            if asks_for_sweep(job):
                sweep(flags.overrides, folders)
            else:
                train(job, check(job))


def check(job: Composition) -> "Request":
    """Refuses whatever can be seen to be wrong with a single run, before anything is written."""
    if job.typed_directories() == {"sweep"}:
        raise UserError("hydra.sweep.dir is for a sweep. Add -m, or set hydra.run.dir.")
    directory = job.place_alone()
    values = job.values()
    if not values.get("resume"):
        require_known_keys(values)
    # The rest of the check loads NumPy and Numba, which a misspelt key should not wait for.
    from research.training.request import Request

    request = Request(values, list(job.typed), job.arguments(), directory)
    request.check()
    return request


def train(job: Composition, request: "Request") -> None:
    """Trains as a Hydra job, so that `hydra.callbacks`, `hydra.job` and Hydra's logging apply."""

    def task(_: DictConfig) -> None:
        if request.train():
            raise JobEndedError("interrupted")

    new_folders = [path for path in (request.directory, *request.directory.parents) if not path.exists()]
    # Hydra keeps what the task raises, so only its own errors are explained here.
    with errors_explained():
        callbacks = Callbacks(job.cfg)
        context = HydraContext(GlobalHydra.instance().config_loader(), callbacks)
        callbacks.on_run_start(config=job.cfg, config_name=job.folders.primary)
        result = run_job(task, job.cfg, "hydra.run.dir", None, context)
        callbacks.on_run_end(config=job.cfg, config_name=job.folders.primary, job_return=result)
    # Some faults show only once the network is built. They leave no empty run behind.
    for path in new_folders:
        with suppress(OSError):
            path.rmdir()
    error = error_of(result)
    if error is not None and not isinstance(error, JobEndedError):
        raise error


def asks_for_sweep(job: Composition) -> bool:
    """Whether the config asks for a sweep, or for a launcher, which Hydra would ignore in a single run."""
    launcher = str(job.read("hydra", "launcher", "_target_"))
    return job.read("hydra", "mode") == "MULTIRUN" or not launcher.endswith(".BasicLauncher")


def sweep(overrides: Sequence[str], folders: Folders) -> None:
    from research.sweeps.sweep import run_sweep

    run_sweep(overrides, folders)


if __name__ == "__main__":
    with reported_briefly():
        main()
