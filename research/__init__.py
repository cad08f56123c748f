"""Game RL Lab: train agents that play games and agents that design their levels."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from research.config.compose import load_config
    from research.errors import UserError
    from research.factory import make_vec_envs

__all__ = ["UserError", "load_config", "make_vec_envs"]

# Imported on first use, so that --help and config errors do not wait for torch.
_HOMES = {
    "UserError": "research.errors",
    "load_config": "research.config.compose",
    "make_vec_envs": "research.factory",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'research' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)
