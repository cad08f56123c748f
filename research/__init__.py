"""Game RL Lab: train agents that play games and agents that design their levels."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from research.api import Run, compare_runs, load_config, load_run, make_vec_envs, run_experiment
    from research.core.contract import Wrapper, keep_raw_rewards
    from research.core.errors import RunError, UserError
    from research.core.spaces.special import EntityList
    from research.generation.level import Level
    from research.playtesting.level_page import playtest_levels

__all__ = [
    "EntityList",
    "Level",
    "Run",
    "RunError",
    "UserError",
    "Wrapper",
    "compare_runs",
    "keep_raw_rewards",
    "load_config",
    "load_run",
    "make_vec_envs",
    "playtest_levels",
    "run_experiment",
]

# Imported on first use, so that --help and config errors do not wait for torch.
_HOMES = {
    "EntityList": "research.core.spaces.special",
    "Level": "research.generation.level",
    "Run": "research.api",
    "RunError": "research.core.errors",
    "UserError": "research.core.errors",
    "Wrapper": "research.core.contract",
    "compare_runs": "research.api",
    "keep_raw_rewards": "research.core.contract",
    "load_config": "research.api",
    "load_run": "research.api",
    "make_vec_envs": "research.api",
    "playtest_levels": "research.playtesting.level_page",
    "run_experiment": "research.api",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'research' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)
