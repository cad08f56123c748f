"""The command line of training. A single run is checked here, and then run by Hydra."""

import os
import sys
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import hydra
from hydra.core.hydra_config import HydraConfig
from hydra.types import RunMode
from omegaconf import DictConfig

from research.config.arguments import folders_of, overrides_parser
from research.config.compose import (
    composed,
    hydra_errors_explained,
    job_keys,
    job_values,
    job_words,
    search_path_overrides,
)
from research.config.folders import BUILT_IN, Folders
from research.config.help import training_help
from research.config.overrides import quoted, tidy_overrides
from research.config.parse import parse_config


def run_training_command(
    make_request: Callable[..., Any], sweep: Callable[[Sequence[str], Folders], None]
) -> None:
    """`make_request` takes a job's values, keys, words and directory. Its result can check and train."""
    parser = overrides_parser("train", "Trains a policy.", add_help=False)
    parser.add_argument("-h", "--help", action="store_true", help="show this, for the given overrides")
    parser.add_argument("-m", "--multirun", action="store_true", help="sweep, as in seed=0,1,2")
    parser.add_argument("-c", "--cfg", choices=("job", "hydra", "all"), help="print the config and stop")
    parser.add_argument("--resolve", action="store_true", help="with --cfg, fill in interpolations")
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
        flags = [f"--cfg={arguments.cfg}"]
        if arguments.resolve:
            flags.append("--resolve")
        _run_by_hydra([*flags, *tidy_overrides(lines, folders, force=False)], folders, lambda cfg: None)
    elif arguments.multirun or "hydra.mode=MULTIRUN" in lines or not _run_alone(lines, folders, make_request):
        sweep(lines, folders)


def _run_alone(lines: Sequence[str], folders: Folders, make_request: Callable[..., Any]) -> bool:
    """Returns False if the config asks for a sweep, or for a launcher, which Hydra would ignore."""
    with composed(lines, folders) as cfg:
        if cfg.hydra.mode == RunMode.MULTIRUN or not cfg.hydra.launcher._target_.endswith(".BasicLauncher"):
            return False
        values, words = job_values(cfg, folders), job_words(folders)
        directory = Path(str(values.get("resume") or cfg.hydra.run.dir)).expanduser().resolve()
        # Hydra makes the directory before it calls the job.
        make_request(values, job_keys(), words, directory).check()
    new_directories = [path for path in (directory, *directory.parents) if not path.exists()]

    def train(cfg: DictConfig) -> None:
        make_request(
            job_values(cfg, folders), job_keys(), words, Path(HydraConfig.get().runtime.output_dir)
        ).train()

    try:
        overrides = [
            *cfg.hydra.overrides.hydra,
            *cfg.hydra.overrides.task,
            f"hydra.run.dir={quoted(directory)}",
        ]
        _run_by_hydra(overrides, folders, train)
    finally:
        # Some faults show only once the network is built. They leave no empty run behind.
        for path in new_directories:
            with suppress(OSError):
                path.rmdir()
    return True


def _run_by_hydra(words: list[str], folders: Folders, task: Callable[[DictConfig], None]) -> None:
    sys.argv[1:] = [*words, *search_path_overrides(folders)]
    os.environ["HYDRA_FULL_ERROR"] = "1"  # Hydra then raises errors instead of printing them.
    failures: list[Exception] = []

    @hydra.main(config_path=str(BUILT_IN), config_name="config", version_base="1.3")
    def job(cfg: DictConfig) -> None:
        try:
            task(cfg)
        except Exception as error:
            failures.append(error)  # Hydra would print the whole command line above the message.

    with hydra_errors_explained(folders):
        job()
    if failures:
        raise failures[0]
