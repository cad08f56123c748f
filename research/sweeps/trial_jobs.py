"""A search's trials as Hydra jobs. Each resolves the config with its own settings and directory."""

from collections.abc import Callable, Mapping
from copy import deepcopy
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from hydra.core.utils import JobReturn, JobStatus
from omegaconf import DictConfig, OmegaConf, flag_override

from research.config.compose import job_values, job_words, unresolved
from research.config.folders import Folders
from research.config.hydra_errors import config_errors_explained
from research.config.output_dirs import as_written
from research.config.overrides import as_override
from research.config.placement import place_in_sweep, set_hydra_values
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
    with config_errors_explained():
        for key, value in settings.items():
            OmegaConf.update(cfg, key, value, merge=False, force_add=True)
    drawn = [as_override(key, value) for key, value in settings.items()]
    typed = [line for line in unresolved(cfg.hydra.overrides.task) if not _is_for_search(line)]
    set_hydra_values(cfg, {"overrides.task": [*typed, *drawn]})
    directory = place_in_sweep(cfg, search, number, f"trial-{number}")
    values = job_values(cfg, folders)
    section = as_written(values).get("search")
    values.pop("search", None)
    if isinstance(recorded := values.get("output_dirs"), dict):
        values["output_dirs"] = {key: path for key, path in recorded.items() if not _is_for_search(key)}
    return TrialJob(cfg, Request(values, [], job_words(cfg, folders), directory), section)


def _is_for_search(line: str) -> bool:
    return line.lstrip("+").startswith(("search=", "search."))
