"""Expands a sweep into its jobs, and checks every one."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice, product
from math import prod
from pathlib import Path

from hydra.core.global_hydra import GlobalHydra
from hydra.core.override_parser.overrides_parser import OverridesParser
from omegaconf import DictConfig, read_write

from research.config.compose import composed, job_keys, job_values, job_words
from research.config.folders import Folders
from research.config.overrides import parse_override
from research.config.parse import parse_config
from research.errors import UserError
from research.runs.continuation import is_finished
from research.runs.directory import RunDirectory
from research.sweeps.job import with_cores
from research.training.request import Request

MAX_JOBS = 10_000


@dataclass(frozen=True)
class Planned:
    number: int
    # The overrides that tell it from the other jobs.
    varied: list[str]
    # All of them, as Hydra takes them.
    overrides: list[str]
    request: Request
    finished: bool


def expand(lines: Sequence[str], folders: Folders) -> list[list[str]]:
    """For each override, the values that it takes. An experiment's `hydra.sweeper.params` come first."""
    with composed([], folders):
        choices = [_values_of(line) for line in lines]
    with composed([values[0] for values in choices], folders) as cfg:
        if not cfg.hydra.sweeper._target_.endswith(".BasicSweeper"):
            raise UserError("Sweeps use Hydra's basic sweeper. To search hyperparameters, use research.tune.")
        typed = {parse_override(line).key_or_group for line in lines}
        params = (f"{key}={value}" for key, value in (cfg.hydra.sweeper.params or {}).items())
        choices[:0] = [_values_of(line) for line in params if parse_override(line).key_or_group not in typed]
    if prod(map(len, choices)) > MAX_JOBS:
        raise UserError(
            f"This sweep has more than {MAX_JOBS:,} jobs. Split it, or search with research.tune."
        )
    return choices


def plan_jobs(choices: list[list[str]], folders: Folders, sweep_directory: Path, cores: int) -> list[Planned]:
    jobs, numbers = [], dict[Path, int]()
    for number, lines in enumerate(product(*choices)):
        varied = [line for line, values in zip(lines, choices, strict=True) if len(values) > 1]
        try:
            with composed(lines, folders) as cfg:
                directory = sweep_directory / _subdirectory(cfg, number)
                parse_config(values := job_values(cfg, folders))
                values = with_cores(values, cores, RunDirectory(directory))
                request = Request(values, job_keys(), job_words(folders), directory)
                overrides = list(cfg.hydra.overrides.task)
            if numbers.setdefault(directory, number) != number:
                raise UserError(f"job {numbers[directory]} has the same hydra.sweep.subdir. Make it differ.")
            finished = is_finished(RunDirectory(directory), request.check())
        except UserError as error:
            raise UserError(f"Job {number} ({' '.join(varied)}): {error}" if varied else str(error)) from None
        jobs.append(Planned(number, varied, overrides, request, finished))
    return jobs


def _subdirectory(cfg: DictConfig, number: int) -> str:
    with read_write(cfg.hydra):
        cfg.hydra.job.num = cfg.hydra.job.id = number
    return str(cfg.hydra.sweep.subdir)


def _values_of(line: str) -> list[str]:
    if not (override := parse_override(line)).is_sweep_override():
        return [line]
    if override.is_hydra_override() or not override.is_discrete_sweep():
        raise UserError(
            f"{line} cannot be swept. List values of a run's own key, or search with research.tune."
        )
    # A glob needs to see the config folders.
    loader = GlobalHydra.instance().config_loader()
    override = OverridesParser.create(loader).parse_overrides([line])[0]
    values = [
        f"{override.get_key_element()}={value}"
        for value in islice(override.sweep_string_iterator(), MAX_JOBS + 1)
    ]
    if not values:
        raise UserError(f"{line} has no values.")
    return values
