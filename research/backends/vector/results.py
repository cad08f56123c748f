"""Checks what a user's `reset` and `step` return, before anything unpacks it."""

import inspect
from collections.abc import Mapping, Sequence
from typing import Any

import gymnasium
import numpy as np

from research.contract import ResetResult
from research.conversion.leaves import MisfitError, kind_of
from research.conversion.observations import ObservationConversion
from research.errors import UserError
from research.rows import Info

RESET = ("observation", "info")
STEP = ("observation", "reward", "terminated", "truncated", "info")
OLD_GYM = (
    "In Gymnasium, reset(seed=None, options=None) returns (observation, info), and step splits done into "
    "terminated and truncated. Change the two methods, or make the game with shimmy.GymV21CompatibilityV0."
)
_NUMBERS = frozenset({float, int, np.float64, np.float32, np.int64})
_FLAGS = frozenset({bool, np.bool_})


def unpacked(result: Any, names: Sequence[str], method: str, advice: str = "") -> Any:
    """`result` itself, if it has a value for each of `names` and the last is a dict where that is an info."""
    if not isinstance(result, tuple | list):
        fault = f"but what it returned is {kind_of(result)}"
    elif len(result) != len(names):
        fault = f"but it returned {len(result)} values"
    elif names[-1] == "info" and not isinstance(result[-1], Mapping):
        fault = f"but its info is {kind_of(result[-1])}, not a dict"
    else:
        return result
    raise UserError(f"{method} must return ({', '.join(names)}), {fault}. {advice}".rstrip())


def checked_reset(result: Any, name: str) -> ResetResult:
    """`name` is the game's."""
    if type(result) is tuple and len(result) == len(RESET) and type(result[1]) is dict:
        return result
    advice = f"The observation alone is the old gym interface.\n{OLD_GYM}"
    observation, info = unpacked(result, RESET, f"{name}.reset", advice)
    return observation, info


def checked_step(result: Any, name: str) -> tuple[Any, Any, Any, Any, Info]:
    """A reward or a flag may come as an array of one element."""
    if type(result) is tuple and len(result) == 5:
        _, reward, terminated, truncated, info = result
        usual_flags = type(terminated) in _FLAGS and type(truncated) in _FLAGS
        if usual_flags and type(reward) in _NUMBERS and type(info) is dict:
            return result
    is_old = isinstance(result, tuple | list) and len(result) == 4
    advice = f"That is the old gym interface.\n{OLD_GYM}" if is_old else ""
    observation, reward, terminated, truncated, info = unpacked(result, STEP, f"{name}.step", advice)
    return (
        observation,
        one_number(reward, name, "reward"),
        one_flag(terminated, name, "terminated"),
        one_flag(truncated, name, "truncated"),
        info,
    )


def one_number(value: Any, name: str, what: str) -> float:
    if type(value) in _NUMBERS:
        return value
    try:
        (element,) = np.ravel(value)
        if not isinstance(element, str | bytes):
            return float(element)
    except (TypeError, ValueError):
        pass
    raise UserError(f"{name}.step must return one value as {what}, but it is {kind_of(value)}.")


def one_flag(value: Any, name: str, what: str) -> bool:
    """None is what an `and` or a function without a `return` gives for False."""
    if type(value) in _FLAGS:
        return value
    return value is not None and bool(one_number(value, name, what))


class ObservationReader:
    """Converts one game's observations, one at a time, and refuses those that lack their space's form."""

    def __init__(self, conversion: ObservationConversion, name: str) -> None:
        self._conversion, self._name = conversion, name
        self._passed: object = None

    def shown(self, observation: Any) -> Any:
        try:
            if not self._conversion.is_plain:
                return self._conversion.of_one(observation)
            # A close look at each would slow every step, so one like the last to pass gets none.
            form = getattr(observation, "shape", type(observation))
            if form != self._passed:
                self._conversion.require_form(observation)
                self._passed = form
        except MisfitError as misfit:
            raise misfit_error(self._name, misfit) from None
        return observation


def misfit_error(name: str, misfit: MisfitError) -> UserError:
    return UserError(f"{name} gave an observation that does not fit its observation_space: {misfit}.")


def require_gymnasium_env(env: Any) -> None:
    if not isinstance(env, gymnasium.Env):
        if any(base.__module__.partition(".")[0] == "gym" for base in type(env).__mro__):
            raise UserError(f"{type(env).__name__} has the old gym interface, not Gymnasium's.\n{OLD_GYM}")
        raise UserError(
            f"env._target_ must make a gymnasium.Env, but it made a {type(env).__name__}. "
            "For other kinds, use env=simulator, env=vecenv or env=pettingzoo."
        )
    for space in ("observation_space", "action_space"):
        if not isinstance(given := getattr(env, space, None), gymnasium.Space):
            raise UserError(
                f"{name_of(env)}.{space} must be one of gymnasium.spaces, but it is {kind_of(given)}."
            )


def checked_beneath(env: gymnasium.Env, *, gets_wrappers: bool) -> gymnasium.Env:
    """Puts the checks beneath Gymnasium's own wrappers, which unpack results, and any that are to come.

    A user's wrapper stays beneath them, since it may be the one that puts an old interface right.
    """
    above, game = None, env
    while isinstance(game, gymnasium.Wrapper) and type(game).__module__.startswith("gymnasium."):
        above, game = game, game.env
    try:
        inspect.signature(game.reset).bind(seed=None, options=None)
    except TypeError:
        raise UserError(
            f"{name_of(env)}.reset must take seed and options, which the old gym interface lacks.\n{OLD_GYM}"
        ) from None
    if above is not None:
        above.env = CheckedResults(game)
        return env
    return CheckedResults(env) if gets_wrappers else env


def name_of(env: gymnasium.Env) -> str:
    return type(env.unwrapped).__name__


class CheckedResults(gymnasium.Wrapper):
    def __init__(self, env: gymnasium.Env) -> None:
        super().__init__(env)
        self._name = name_of(env)

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> ResetResult:
        return checked_reset(self.env.reset(seed=seed, options=options), self._name)

    def step(self, action: Any) -> tuple[Any, Any, Any, Any, Info]:
        return checked_step(self.env.step(action), self._name)
