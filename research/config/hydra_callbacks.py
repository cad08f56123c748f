"""The callbacks that `hydra.callbacks` lists. They are not SB3's, which the group `callbacks` names."""

import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from hydra.experimental.callback import Callback
from omegaconf import DictConfig, OmegaConf

from research.config.dict_config import resolved
from research.config.hydra_errors import config_errors_explained
from research.config.hydra_private import Callbacks
from research.config.imports import make_importable
from research.config.placement import set_hydra_values
from research.config.texts import escaped, escaped_for_instantiate
from research.core.errors import RunError, UserError, import_named


class JobEndedError(RunError):
    """Tells `on_job_end` that a job did not finish. The user hears of that in another way."""


def hydra_callbacks(cfg: DictConfig, job_numbers: Mapping[Path, int]) -> Callbacks:
    """`job_numbers` are those of a sweep's jobs, by directory."""
    listed = resolved(cfg, "hydra", "callbacks")
    for label, values in listed.items():
        if not isinstance(values, dict) or "_target_" not in values:
            raise UserError(f"hydra.callbacks.{label} needs a _target_ that names a Hydra callback.")
        import_named(f"hydra.callbacks.{label}._target_", str(values["_target_"]))
    with config_errors_explained():
        callbacks = Callbacks(OmegaConf.create({"hydra": {"callbacks": escaped_for_instantiate(listed)}}))
    callbacks.callbacks.insert(0, _AsPlanned(dict(job_numbers), sys.path if listed else []))
    return callbacks


class _AsPlanned(Callback):
    """Comes before the user's callbacks, so that they see the values that the job was checked with."""

    def __init__(self, job_numbers: dict[Path, int], import_paths: list[str]) -> None:
        self._job_numbers, self._import_paths = job_numbers, import_paths

    def __setstate__(self, state: dict[str, Any]) -> None:
        """A launcher's worker unpickles the user's callbacks next, and has to find their modules."""
        vars(self).update(state)
        make_importable(self._import_paths)

    def on_job_start(self, config: DictConfig, **kwargs: Any) -> None:
        if config.hydra.mode.name == "RUN":
            directory = Path(config.hydra.run.dir)
        else:
            directory = Path(config.hydra.sweep.dir, config.hydra.sweep.subdir)
        # Hydra does not escape the directory, and a launcher counts only the jobs that are left to run.
        written: dict[str, Any] = {"runtime.output_dir": escaped(str(directory))}
        if directory in self._job_numbers:
            written["job.num"] = self._job_numbers[directory]
        set_hydra_values(config, written)
