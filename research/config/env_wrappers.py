"""`env.wrappers`: ordinary Gymnasium wrappers around each single environment."""

from collections.abc import Mapping
from functools import partial
from typing import Any

import gymnasium
from gymnasium.wrappers import NormalizeObservation

from research.backends.shared.backend import EnvWrapper
from research.config.target import Target, import_target, require_callable, require_subclass
from research.core.errors import UserError


def parse_env_wrappers(listed: Any) -> tuple[EnvWrapper, ...]:
    entries = listed if isinstance(listed, list | tuple) else [listed]
    return tuple(_parse(f"env.wrappers.{index}", entry) for index, entry in enumerate(entries))


def _parse(where: str, entry: Any) -> EnvWrapper:
    values = {"_target_": entry} if isinstance(entry, str) else entry
    if not isinstance(values, Mapping) or "_target_" not in values:
        raise UserError(
            f"{where}={entry} should be MODULE.CLASS, or {{_target_: MODULE.CLASS, ARGUMENT: ...}}."
        )
    target = import_target(where, values)
    if isinstance(target.named, type):
        expected = "a gymnasium.Wrapper. One over the whole batch belongs in the group wrappers"
        require_subclass(target, gymnasium.Wrapper, expected)
        if issubclass(target.named, NormalizeObservation):
            raise UserError(
                f"{target.label} keeps statistics that evaluation and exports would lack. "
                "Use wrappers=[normalize] instead."
            )
    require_callable(target, n_positional=1)
    return partial(_wrap, target)


def _wrap(target: Target, env: gymnasium.Env) -> gymnasium.Env:
    try:
        wrapped = target(env)
    except (AssertionError, TypeError, ValueError, gymnasium.error.Error) as error:
        # That is how Gymnasium's wrappers refuse a space. An error in a user's code keeps its traceback.
        if not target.named.__module__.startswith("gymnasium."):
            raise
        raise UserError(f"{target.label} does not suit this environment: {error}") from error
    if not isinstance(wrapped, gymnasium.Env):
        raise UserError(f"{target.label} must make a gymnasium.Env, but it made a {type(wrapped).__name__}.")
    return wrapped
