"""The command line of training. A single run is checked here, and then run as a Hydra job."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

from hydra.core.global_hydra import GlobalHydra
from hydra.core.utils import configure_log, run_job
from hydra.types import HydraContext
from omegaconf import DictConfig

from research.config.arguments import composing_parser, folders_of
from research.config.compose import composed, job_keys, job_values, job_words
from research.config.dict_config import resolved
from research.config.folders import Folders
from research.config.help import training_help
from research.config.hydra_callbacks import JobEndedError, hydra_callbacks
from research.config.hydra_errors import config_errors_explained
from research.config.hydra_private import error_of
from research.config.parse import parse_config
from research.config.placement import place_alone, typed_directories
from research.config.showing import INFO_TOPICS, show_config, show_info
from research.core.errors import UserError


def run_training_command(
    make_request: Callable[..., Any], sweep: Callable[[Sequence[str], Folders], None]
) -> None:
    """`make_request` takes a job's values, keys, words and directory. Its result can check and train."""
    parser = composing_parser("train", "Trains a policy.", add_help=False)
    parser.add_argument("-h", "--help", action="store_true", help="show this, for the given overrides")
    parser.add_argument("-m", "--multirun", action="store_true", help="sweep, as in seed=0,1,2")
    parser.add_argument("-c", "--cfg", choices=("job", "hydra", "all"), help="print the config and stop")
    parser.add_argument("--resolve", action="store_true", help="with --cfg, fill in interpolations")
    parser.add_argument(
        "-i", "--info", nargs="?", const="all", choices=INFO_TOPICS, help="print how it is composed and stop"
    )
    arguments = parser.parse_intermixed_args()
    folders, lines = folders_of(arguments), arguments.overrides
    if arguments.help:
        with composed(lines, folders) as cfg:
            print(
                parser.format_help(),
                training_help(folders, parse_config(job_values(cfg, folders)).values),
                sep="\n",
            )
    elif arguments.cfg:
        show_config(lines, folders, arguments.cfg, resolve=arguments.resolve)
    elif arguments.info:
        show_info(lines, folders, arguments.info)
    elif arguments.multirun or "hydra.mode=MULTIRUN" in lines:
        sweep(lines, folders)
    else:
        has_run = _run_alone(lines, folders, make_request)
        if not has_run:
            sweep(lines, folders)


def _run_alone(lines: Sequence[str], folders: Folders, make_request: Callable[..., Any]) -> bool:
    """Returns False if the config asks for a sweep, or for a launcher, which Hydra would ignore."""
    with composed(lines, folders) as cfg:
        launcher = str(resolved(cfg, "hydra", "launcher", "_target_"))
        if resolved(cfg, "hydra", "mode") == "MULTIRUN" or not launcher.endswith(".BasicLauncher"):
            return False
        if typed_directories(cfg) == {"sweep"}:
            raise UserError("hydra.sweep.dir is for a sweep. Add -m, or set hydra.run.dir.")
        directory = place_alone(cfg)
        request = make_request(
            job_values(cfg, folders), job_keys(folders), job_words(cfg, folders), directory
        )
        # Hydra makes the directory before it calls the job.
        request.check()
        new_directories = [path for path in (directory, *directory.parents) if not path.exists()]
        try:
            _run_as_job(cfg, folders, request.train)
        finally:
            # Some faults show only once the network is built. They leave no empty run behind.
            for path in new_directories:
                with suppress(OSError):
                    path.rmdir()
    return True


def _run_as_job(cfg: DictConfig, folders: Folders, train: Callable[[], object]) -> None:
    """What `hydra.main` does with a config. `train` returns something true if it was asked to stop."""

    def task(_: DictConfig) -> None:
        if train():
            raise JobEndedError("interrupted")

    callbacks = hydra_callbacks(cfg, {})
    context = HydraContext(GlobalHydra.instance().config_loader(), callbacks)
    # Hydra keeps what the task raises, so only its own errors are explained here.
    with config_errors_explained():
        configure_log(cfg.hydra.hydra_logging, cfg.hydra.verbose)
        callbacks.on_run_start(config=cfg, config_name=folders.primary)
        job = run_job(task, cfg, "hydra.run.dir", None, context)
    callbacks.on_run_end(config=cfg, config_name=folders.primary, job_return=job)
    error = error_of(job)
    if error is not None and not isinstance(error, JobEndedError):
        raise error
