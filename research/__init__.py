"""Game RL Lab: train agents that play games and agents that design their levels."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from research.configuring import load_config
    from research.contract import Wrapper, keep_raw_rewards
    from research.errors import RunError, UserError
    from research.evaluation.levels.level import Level
    from research.experiment import run_experiment
    from research.factory import make_vec_envs
    from research.run import Run, load_run
    from research.special_spaces import EntityList

__all__ = [
    "EntityList",
    "Level",
    "Run",
    "RunError",
    "UserError",
    "Wrapper",
    "keep_raw_rewards",
    "load_config",
    "load_run",
    "make_vec_envs",
    "run_experiment",
]

# Imported on first use, so that --help and config errors do not wait for torch.
_HOMES = {
    "EntityList": "research.special_spaces",
    "Level": "research.evaluation.levels.level",
    "Run": "research.run",
    "RunError": "research.errors",
    "UserError": "research.errors",
    "Wrapper": "research.contract",
    "keep_raw_rewards": "research.contract",
    "load_config": "research.configuring",
    "load_run": "research.run",
    "make_vec_envs": "research.factory",
    "run_experiment": "research.experiment",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'research' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)
