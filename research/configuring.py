"""The public way from overrides to a config."""

import os

from omegaconf import DictConfig

from research.config.compose import composed, job_keys, job_values
from research.config.dict_config import as_dict_config
from research.config.folders import Folders
from research.config.parse import parse_config
from research.runs.continuation import resumed_values


def load_config(
    *overrides: str, config_dir: str | os.PathLike[str] | None = None, config_name: str | None = None
) -> DictConfig:
    """The checked config that `python -m research.train OVERRIDES --config-dir CONFIG_DIR` would use."""
    folders = Folders.at(config_dir, config_name)
    with composed(overrides, folders) as cfg:
        values = job_values(cfg, folders)
        if values.get("resume"):
            values = resumed_values(values, job_keys(folders))
    return as_dict_config(parse_config(values).values)
