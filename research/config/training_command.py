"""The command line of training: checked here, then run by Hydra."""

import argparse
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import hydra
from hydra.core.hydra_config import HydraConfig
from hydra.errors import ConfigCompositionException
from hydra.types import RunMode
from omegaconf import DictConfig

from research.config.compose import composed, hydra_errors_explained, job_keys, job_values
from research.config.folders import BUILT_IN, Folders
from research.config.help import training_help
from research.config.overrides import first_job, quoted, tidy_overrides
from research.config.parse import parse_config

# Takes the composed values, the keys typed on the command line, and the directory that Hydra chose.
Job = Callable[[dict, list[str], Path], object]


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        "python -m research.train", description="Trains a policy.", add_help=False, allow_abbrev=False
    )
    parser.add_argument("overrides", nargs="*", help="+experiment=NAME, GROUP=NAME and KEY=VALUE")
    parser.add_argument("-h", "--help", action="store_true", help="show this, for the given overrides")
    parser.add_argument("-m", "--multirun", action="store_true", help="sweep, as in seed=0,1,2")
    parser.add_argument(
        "-cd", "--config-dir", type=Path, metavar="DIR", help="a folder with your own configs"
    )
    parser.add_argument("-c", "--cfg", choices=("job", "hydra", "all"), help="print the config and stop")
    parser.add_argument("--resolve", action="store_true", help="with --cfg, fill in interpolations")
    return parser


def run_training_command(check: Job, train: Job) -> None:
    """Calls `check` before Hydra makes any directory, and then `train` for each job."""
    parser = _parser()
    arguments = parser.parse_intermixed_args()
    folders = Folders(arguments.config_dir and arguments.config_dir.expanduser().resolve())
    if arguments.help:
        with composed(arguments.overrides, folders) as cfg:
            print(
                parser.format_help(),
                training_help(folders, parse_config(job_values(cfg, folders)).values),
                sep="\n",
            )
        return

    overrides, new_directories = tidy_overrides(arguments.overrides, folders, force=False), []
    if not (arguments.multirun or arguments.cfg):
        with composed(arguments.overrides, folders) as cfg:
            values = job_values(cfg, folders)
            directory = Path(str(values.get("resume") or cfg.hydra.run.dir)).expanduser().resolve()
            if cfg.hydra.mode != RunMode.MULTIRUN:
                check(values, job_keys(), directory)
        overrides = [
            *cfg.hydra.overrides.hydra,
            *cfg.hydra.overrides.task,
            f"hydra.run.dir={quoted(directory)}",
        ]
        new_directories = [path for path in (directory, *directory.parents) if not path.exists()]

    flags = ["--multirun"] * arguments.multirun + ["--resolve"] * arguments.resolve
    flags += [f"--cfg={arguments.cfg}"] if arguments.cfg else []
    flags += [f"--config-dir={folders.user}"] if folders.user else []
    sys.argv[1:] = [*flags, *overrides]
    os.environ["HYDRA_FULL_ERROR"] = "1"  # Hydra then raises errors instead of printing them.

    failures: list[Exception] = []

    @hydra.main(config_path=str(BUILT_IN), config_name="config", version_base="1.3")
    def job(cfg: DictConfig) -> None:
        try:
            train(job_values(cfg, folders), job_keys(), Path(HydraConfig.get().runtime.output_dir))
        except Exception as error:
            if HydraConfig.get().mode == RunMode.MULTIRUN:
                raise
            failures.append(error)  # Hydra would print the whole command line above the message.

    try:
        with hydra_errors_explained(folders), _unknown_keys_explained(arguments.overrides, folders):
            job()
        if failures:
            raise failures[0]
    finally:
        # Some faults show only once the network is built. They leave no empty run behind.
        for path in new_directories:
            with suppress(OSError):
                path.rmdir()


@contextmanager
def _unknown_keys_explained(overrides: list[str], folders: Folders) -> Iterator[None]:
    """When Hydra refuses a sweep, checking its first job names the key that was meant."""
    try:
        yield
    except ConfigCompositionException:
        with composed(first_job(overrides), folders) as cfg:
            parse_config(job_values(cfg, folders))
        raise
