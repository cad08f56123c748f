"""Gives a composed config what Hydra sets only once a job runs, so that it can be checked beforehand."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from hydra.core.hydra_config import HydraConfig
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import GrammarParseError

from research.config.dict_config import resolved
from research.config.hydra_errors import config_errors_explained
from research.config.texts import escaped
from research.core.errors import UserError
from research.system.files import user_path


def set_hydra_values(cfg: DictConfig, written: Mapping[str, Any]) -> None:
    """`written` are by dotted key below `hydra`. `${hydra:KEY}` then gives them."""
    with config_errors_explained():
        OmegaConf.set_readonly(cfg.hydra, False)
        for key, value in written.items():
            OmegaConf.update(cfg.hydra, key, value, merge=False)
        OmegaConf.set_readonly(cfg.hydra, True)
    make_current(cfg)


def make_current(cfg: DictConfig) -> None:
    """`HydraConfig.set_config` would copy the section each time, which takes a tenth of a composition."""
    HydraConfig.instance().cfg = cfg  # type: ignore[assignment]


def place_alone(cfg: DictConfig) -> Path:
    """Makes it the config of a single run, and returns that run's directory."""
    # For now an interpolation, so that a directory which is named after itself is found out.
    set_hydra_values(cfg, {"mode": RunMode.RUN, "runtime.output_dir": "${hydra.run.dir}"})
    resume = resolved(cfg, "resume") if "resume" in list(cfg) else None
    is_directory_typed = "run" in typed_directories(cfg)
    if resume and is_directory_typed and _absolute(resume) != _absolute(resolved(cfg, "hydra", "run", "dir")):
        raise UserError(
            "resume continues a run in its own directory, so hydra.run.dir would have no effect. "
            "To go on elsewhere, copy the run and resume the copy."
        )
    return _fit_for_a_job(place_at(cfg, resume or resolved(cfg, "hydra", "run", "dir")))


def place_at(cfg: DictConfig, path: str | Path) -> Path:
    directory = _absolute(path)
    set_hydra_values(cfg, dict.fromkeys(("run.dir", "runtime.output_dir"), escaped(str(directory))))
    return directory


def place_sweep(cfg: DictConfig, section: str = "sweep") -> Path:
    """Makes it the config of a whole sweep, and returns the directory that `hydra.SECTION.dir` names."""
    if section == "sweep" and typed_directories(cfg) == {"run"}:
        raise UserError("hydra.run.dir is for a single run. Set hydra.sweep.dir for a sweep.")
    set_hydra_values(cfg, {"mode": RunMode.MULTIRUN, "runtime.output_dir": f"${{hydra.{section}.dir}}"})
    directory = _absolute(resolved(cfg, "hydra", section, "dir"))
    set_hydra_values(cfg, dict.fromkeys(("sweep.dir", "runtime.output_dir"), escaped(str(directory))))
    return directory


def place_in_sweep(cfg: DictConfig, sweep: DictConfig, number: int, subdirectory: str | None = None) -> Path:
    """Makes it the config of a job of the placed `sweep`, and returns the job's directory."""
    # All jobs then agree on `${now:...}`.
    OmegaConf.copy_cache(sweep, cfg)
    folder = resolved(sweep, "hydra", "sweep", "dir")
    written = {
        "mode": RunMode.MULTIRUN,
        "job.num": number,
        "job.id": str(number),
        "sweep.dir": escaped(folder),
        "runtime.output_dir": "${hydra.sweep.subdir}",
    }
    set_hydra_values(cfg, written | ({"sweep.subdir": subdirectory} if subdirectory else {}))
    directory = _absolute(Path(folder, resolved(cfg, "hydra", "sweep", "subdir")))
    set_hydra_values(cfg, {"runtime.output_dir": escaped(str(directory))})
    return _fit_for_a_job(directory)


def typed_directories(cfg: DictConfig) -> set[str]:
    """Which of `hydra.run.dir` and `hydra.sweep.dir` the command line sets, as run and sweep."""
    lines = OmegaConf.to_container(cfg.hydra.overrides.hydra) or []
    keys = {str(line).lstrip("+").partition("=")[0] for line in lines}
    return {section for section in ("run", "sweep") if f"hydra.{section}.dir" in keys}


def _fit_for_a_job(directory: Path) -> Path:
    """Hydra's `run_job` puts it into the config without escaping it."""
    try:
        OmegaConf.create([str(directory)])
    except GrammarParseError:
        raise UserError(f"Hydra cannot run a job in {directory}, because of its ${{. Rename it.") from None
    return directory


def _absolute(path: object) -> Path:
    return Path(os.path.realpath(user_path(str(path))))
