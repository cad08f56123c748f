"""Expands a sweep into its jobs, and checks every one."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice, product
from math import prod
from pathlib import Path
from typing import Any

from hydra.core.global_hydra import GlobalHydra
from hydra.core.override_parser.types import Override
from omegaconf import DictConfig

from research.config.compose import (
    composed,
    hydra_for,
    job_keys,
    job_overrides,
    job_values,
    job_words,
    typed_budgets,
    unresolved,
)
from research.config.dict_config import resolved
from research.config.folders import Folders
from research.config.hydra_errors import config_errors_explained
from research.config.overrides import parse_override
from research.config.parse import parse_config
from research.config.placement import place_in_sweep
from research.config.references import references
from research.config.source import replaced_budgets
from research.config.texts import escaped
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
    with hydra_for(folders):
        choices = [_values_of(line) for line in lines]
    with composed([values[0] for values in choices], folders) as cfg:
        sweeper = resolved(cfg, "hydra", "sweeper", "_target_")
        if not str(sweeper).endswith(".BasicSweeper"):
            raise UserError("Sweeps use Hydra's basic sweeper. To search hyperparameters, use research.tune.")
        typed = {parse_override(line).key_or_group for line in lines}
        # A typed budget replaces one that the experiment sweeps, too.
        typed.update(f"train.{unit}" for unit in replaced_budgets(typed_budgets()))
        params = (f"{key}={value}" for key, value in _parameters(cfg).items())
        choices[:0] = [_values_of(line) for line in params if parse_override(line).key_or_group not in typed]
    keys = [parse_override(values[0]).key_or_group for values in choices]
    for index, key in enumerate(keys):
        if len(choices[index]) > 1 and key in keys[index + 1 :]:
            raise UserError(f"{key} is swept, and then set again. Give it once.")
    if prod(map(len, choices)) > MAX_JOBS:
        raise UserError(
            f"This sweep has more than {MAX_JOBS:,} jobs. Split it, or search with research.tune."
        )
    return choices


def plan_jobs(choices: list[list[str]], folders: Folders, sweep: DictConfig, cores: int) -> list[Planned]:
    """`sweep` is the placed config of the whole sweep."""
    jobs, numbers = [], dict[Path, int]()
    for number, lines in enumerate(product(*choices)):
        varied = [line for line, values in zip(lines, choices, strict=True) if len(values) > 1]
        try:
            with composed(lines, folders) as cfg:
                directory = place_in_sweep(cfg, sweep, number)
                parse_config(values := job_values(cfg, folders))
                values = with_cores(values, cores, RunDirectory(directory))
                request = Request(values, job_keys(folders), job_words(cfg, folders), directory)
                overrides = job_overrides()
            if numbers.setdefault(directory, number) != number:
                raise UserError(f"job {numbers[directory]} has the same hydra.sweep.subdir. Make it differ.")
            finished = is_finished(RunDirectory(directory), request.check())
        except UserError as error:
            raise UserError(f"Job {number} ({' '.join(varied)}): {error}" if varied else str(error)) from None
        jobs.append(Planned(number, varied, overrides, request, finished))
    return jobs


def _parameters(cfg: DictConfig) -> dict[str, Any]:
    """They are resolved now, as by Hydra's sweeper, but for what has to be left to each job."""
    written = unresolved(cfg.hydra.sweeper).get("params")
    if not isinstance(written, dict):
        return resolved(cfg, "hydra", "sweeper", "params") if written else {}
    parameters = {}
    for key, text in written.items():
        refers_to_job = any(wanted[0] == "hydra" for wanted in references(str(text), ()))
        value = text if refers_to_job else escaped(resolved(cfg, "hydra", "sweeper", "params", key))
        # A job's overrides are stored, so they keep a variable's reference unless it gives the list itself.
        keeps_reference = "oc.env" in str(text) and (_is_sweep(key, text) or not _is_sweep(key, value))
        parameters[key] = text if keeps_reference else value
    return parameters


def _is_sweep(key: str, text: Any) -> bool:
    return parse_override(f"{key}={text}", in_sweep=True).is_sweep_override()


def _values_of(line: str) -> list[str]:
    override = parse_override(line, in_sweep=True)
    if not override.is_sweep_override():
        return [line]
    if override.is_hydra_override() or not override.is_discrete_sweep():
        raise UserError(
            f"{line} cannot be swept. List values of a run's own key, or search with research.tune."
        )
    # A glob needs to see the config folders.
    override.config_loader = GlobalHydra.instance().config_loader()
    with config_errors_explained():
        _require_countable(override)
        texts = list(islice(override.sweep_string_iterator(), MAX_JOBS + 1))
    if not texts:
        raise UserError(f"{line} has no values.")
    return [f"{override.get_key_element()}={text}" for text in texts]


def _require_countable(override: Override) -> None:
    """Hydra writes out a range before it shuffles it."""
    sweep: Any = override.value()
    if not override.is_range_sweep():
        return
    if sweep.step == 0 or abs(sweep.stop - sweep.start) > MAX_JOBS * abs(sweep.step):
        raise UserError(f"{override.input_line} has more than {MAX_JOBS:,} values.")
