"""A search's trials as Hydra jobs. Each resolves the config with its own settings and directory."""

from collections.abc import Callable, Mapping
from copy import deepcopy
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from hydra.core.utils import JobReturn, JobStatus
from omegaconf import DictConfig, OmegaConf, flag_override

from research.config.compose import job_values, job_words, typed_budgets, unresolved
from research.config.environment import with_live_references
from research.config.folders import Folders
from research.config.hydra_errors import config_errors_explained
from research.config.output_dirs import as_written
from research.config.overrides import as_override
from research.config.placement import make_current, place_in_sweep, set_hydra_values
from research.config.source import BUDGETS, replaced_budgets
from research.training.request import Request


@dataclass(frozen=True)
class TrialJob:
    cfg: DictConfig
    request: Request
    # The section `search`, in which a value is as a file would hold it.
    search: Any

    def returned(self, score: float | None, error: Exception | None) -> JobReturn:
        """What `on_job_end` gets."""
        own = deepcopy(self.cfg)
        with flag_override(own, "struct", False):
            del own["hydra"]
        result = JobReturn(
            overrides=unresolved(self.cfg.hydra.overrides.task),
            cfg=own,
            hydra_cfg=OmegaConf.masked_copy(self.cfg, "hydra"),
            working_dir=str(Path.cwd()),
            task_name=self.cfg.hydra.job.name,
            status=JobStatus.FAILED if error else JobStatus.COMPLETED,
        )
        result.return_value = error or score
        return result


# From a trial's number and settings.
JobOfTrial = Callable[[int, Mapping[str, Any]], TrialJob]


def trial_job(search: DictConfig, folders: Folders, number: int, settings: Mapping[str, Any]) -> TrialJob:
    """`search` is the placed config of the whole search. Files that change meanwhile change no trial."""
    cfg = deepcopy(search)
    make_current(search)
    searched = {unit: settings[f"train.{unit}"] for unit in BUDGETS if f"train.{unit}" in settings}
    replaced = replaced_budgets(typed_budgets() | searched) if searched else []
    settings = {**{f"train.{unit}": None for unit in replaced}, **settings}
    with config_errors_explained():
        for key, value in settings.items():
            OmegaConf.update(cfg, key, value, merge=False, force_add=True)
    drawn = [as_override(key, value) for key, value in settings.items()]
    typed = [line for line in unresolved(cfg.hydra.overrides.task) if not _is_for_search(line)]
    set_hydra_values(cfg, {"overrides.task": [*typed, *drawn]})
    directory = place_in_sweep(cfg, search, number, f"trial-{number}")
    values = job_values(cfg, folders)
    section = with_live_references(as_written(values), values).get("search")
    values.pop("search", None)
    for table in ("output_dirs", "from_env"):
        if isinstance(by_key := values.get(table), dict):
            values[table] = {key: entry for key, entry in by_key.items() if not _is_for_search(key)}
    return TrialJob(cfg, Request(values, [], job_words(cfg, folders), directory), section)


def _is_for_search(line: str) -> bool:
    return line.lstrip("+").startswith(("search=", "search."))
