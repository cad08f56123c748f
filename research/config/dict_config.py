"""A config's plain values as the `DictConfig` that Python users get, and back."""

from collections.abc import Mapping
from typing import Any

from omegaconf import DictConfig, OmegaConf

from research.errors import UserError


def as_dict_config(values: Mapping[str, Any]) -> DictConfig:
    config = OmegaConf.create(dict(values))
    OmegaConf.set_struct(config, True)
    return config


def plain_values(config: DictConfig) -> dict[str, Any]:
    if not isinstance(config, DictConfig):
        raise UserError(f"Expected the config that load_config gives, not a {type(config).__name__}.")
    values = OmegaConf.to_container(config, resolve=True)
    assert isinstance(values, dict)
    return {str(key): value for key, value in values.items()}
