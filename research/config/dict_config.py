"""Between plain values and a `DictConfig`. In plain values a `${` is text, outside `from_env`."""

from collections.abc import Mapping
from enum import Enum
from functools import partial
from pathlib import PurePath
from typing import Any

from omegaconf import DictConfig, OmegaConf

from research.config.environment import with_live_references, with_references
from research.config.hydra_errors import config_errors_explained
from research.config.texts import escaped
from research.core.errors import UserError


def as_dict_config(values: Mapping[str, Any]) -> DictConfig:
    config = OmegaConf.create(with_live_references(escaped(values), values))
    OmegaConf.set_struct(config, True)
    return config


def plain_values(config: DictConfig) -> dict[str, Any]:
    if not isinstance(config, DictConfig):
        raise UserError(f"Expected the config that load_config gives, not a {type(config).__name__}.")
    return with_references({str(key): resolved(config, key) for key in config}, partial(resolved, config))


def resolved(node: DictConfig, *path: Any) -> Any:
    """The plain value under the keys `path`."""
    with config_errors_explained():
        value: Any = node
        for key in path:
            if not isinstance(value, DictConfig):
                raise UserError(f"{'.'.join(path)} is missing. Give it a value.")
            value = value[key]
        return _plain(value)


def _plain(value: Any) -> Any:
    """A resolver may give anything, such as a part of Hydra's own config."""
    if OmegaConf.is_config(value):
        value = OmegaConf.to_container(value, resolve=True, throw_on_missing=True)
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if isinstance(value, Enum):
        return value.name if type(value).__module__.startswith("hydra.") else value
    return str(value) if isinstance(value, PurePath) else value
