"""Checks what a user's `reset` and `step` return: its form always, and its values for `research.check`."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from copy import deepcopy
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces

from research.core.contract import ResetResult
from research.core.errors import UserError
from research.core.rows import Info, Observations
from research.core.spaces.leaves import (
    ARRAYS,
    MisfitError,
    description_of,
    label_of,
    leaves_of,
    numbers_of,
    taken_apart,
)
from research.core.spaces.observations import ObservationConversion

RESET = ("observation", "info")
STEP = ("observation", "reward", "terminated", "truncated", "info")
OLD_GYM = (
    "In Gymnasium, reset(seed=None, options=None) returns (observation, info), and step splits done into "
    "terminated and truncated. Change the two methods, or make the game with shimmy.GymV21CompatibilityV0."
)
_NUMBERS = frozenset({float, int, np.float64, np.float32, np.int64})
_FLAGS = frozenset({bool, np.bool_})


def unpacked(result: Any, names: Sequence[str], method: str, advice: str = "") -> Any:
    """Returns `result` if it has a value for each of `names`, and its info is a dict. Raises otherwise."""
    if not isinstance(result, tuple | list):
        fault = f"but what it returned is {description_of(result)}"
    elif len(result) != len(names):
        fault = f"but it returned {len(result)} values"
    elif names[-1] == "info" and not isinstance(result[-1], Mapping):
        fault = f"but its info is {description_of(result[-1])}, not a dict"
    else:
        return result
    raise UserError(f"{method} must return ({', '.join(names)}), {fault}. {advice}".rstrip())


def checked_reset(result: Any, name: str) -> ResetResult:
    """Checks the form of what a reset returned. `name` is the game's."""
    if type(result) is tuple and len(result) == len(RESET) and type(result[1]) is dict:
        return result
    advice = f"The observation alone is the old gym interface.\n{OLD_GYM}"
    observation, info = unpacked(result, RESET, f"{name}.reset", advice)
    return observation, info


def checked_step(result: Any, name: str) -> tuple[Any, Any, Any, Any, Info]:
    """Checks the form of what a step returned. A reward or a flag may come as an array of one element."""
    if type(result) is tuple and len(result) == len(STEP):
        _, reward, terminated, truncated, info = result
        usual_flags = type(terminated) in _FLAGS and type(truncated) in _FLAGS
        if usual_flags and type(reward) in _NUMBERS and type(info) is dict:
            return result
    is_old = isinstance(result, tuple | list) and len(result) == len(STEP) - 1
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
    raise UserError(f"{name}.step must return one value as {what}, but it is {description_of(value)}.")


def one_flag(value: Any, name: str, what: str) -> bool:
    """Reads a step's flag. None counts as False, as an `and` or a function without a `return` gives it."""
    if type(value) in _FLAGS:
        return value
    return value is not None and bool(one_number(value, name, what))


class ObservationReader:
    """Converts one game's observations, one at a time, and refuses those that lack their space's form."""

    def __init__(self, conversion: ObservationConversion, name: str) -> None:
        self._conversion = conversion
        self._name = name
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
            "For anything else, use env=simulator, env=vecenv or env=pettingzoo."
        )
    for space in ("observation_space", "action_space"):
        if not isinstance(given := getattr(env, space, None), gymnasium.Space):
            raise UserError(
                f"{name_of(env)}.{space} must be one of gymnasium.spaces, but it is {description_of(given)}."
            )


def checked_beneath(env: gymnasium.Env, *, gets_wrappers: bool) -> gymnasium.Env:
    """Puts the checks beneath Gymnasium's own wrappers, which unpack results, and any that are to come.

    A user's wrapper stays beneath them, since it may be the one that puts an old interface right.
    """
    above = None
    game = env
    while isinstance(game, gymnasium.Wrapper) and type(game).__module__.startswith("gymnasium."):
        above = game
        game = game.env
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
    """Checks the form of a game's results before Gymnasium's wrappers unpack them."""

    def __init__(self, env: gymnasium.Env) -> None:
        super().__init__(env)
        self._name = name_of(env)

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> ResetResult:
        return checked_reset(self.env.reset(seed=seed, options=options), self._name)

    def step(self, action: Any) -> tuple[Any, Any, Any, Any, Info]:
        return checked_step(self.env.step(action), self._name)


class Inspector:
    """Collects the faults in a game's results, before a backend converts them, for `research.check`."""

    def __init__(self) -> None:
        # The first finding of each check.
        self.faults: dict[str, str] = {}
        # The checks that only some backends make.
        self.extra_checks: list[str] = []
        self._earlier: dict[object, tuple[Observations, Observations]] = {}

    def note(self, check: str, finding: str) -> None:
        self.faults.setdefault(check, finding)

    def see(self, source: object, observations: Observations, space: spaces.Space, *, batched: bool) -> None:
        self.watch(source, observations)
        self.judge(observations, space, batched=batched)

    def watch(self, source: object, observations: Observations) -> None:
        """Notes an observation that changed after it was returned.

        `source` tells apart the environments whose observations follow one another.
        """
        if source in self._earlier and not same_values(*self._earlier[source]):
            self.note(
                "buffers",
                "An observation changed after it was returned, so its array is reused. Under SB3 alone, "
                "each action would be stored with the observation that followed it. Return a copy.",
            )
        self._earlier[source] = observations, deepcopy(observations)

    def judge(self, observations: Observations, space: spaces.Space, *, batched: bool) -> None:
        try:
            given = taken_apart(space, observations, "An observation")
            for place, leaf in leaves_of(space).items():
                name = label_of("An observation", place)
                if isinstance(leaf, ARRAYS):
                    values = numbers_of(given[place], name)
                    self._judge_part(name, values if batched else values[None], leaf)
                elif not batched and given[place] not in leaf:
                    self.note("space", f"{name} lies outside its space, {leaf}.")
        except MisfitError as misfit:
            self.note("space", f"{misfit}.")
        if (
            isinstance(observations, dict)
            and isinstance(space, spaces.Dict)
            and len(observations) > len(space)
        ):
            self.note(
                "space", f"An observation has the keys {list(observations)}, but its space has {list(space)}."
            )

    def _judge_part(self, name: str, rows: Any, space: Any) -> None:
        if rows.shape[1:] != space.shape:
            self.note("space", f"{name} has the shape {rows.shape[1:]}, but its space has {space.shape}.")
            return
        # Choices may be whole numbers of any width.
        fits = rows.dtype == space.dtype if isinstance(space, spaces.Box) else rows.dtype.kind in "iub"
        if not fits:
            self.note("dtype", f"{name} is {rows.dtype}, but its space says {space.dtype}. Convert it.")
        if not np.isfinite(rows).all():
            self.note("numbers", f"{name} holds a NaN or an infinity.")
        low, high = _bounds(space)
        if (outside := (rows < low) | (rows > high)).any():
            place = tuple(np.argwhere(outside)[0].tolist())
            lowest, highest = (np.broadcast_to(bound, rows.shape)[place] for bound in (low, high))
            self.note(
                "space",
                f"{name} holds {rows[place]:g} at {list(place[1:])}, where its space allows {lowest:g} to "
                f"{highest:g}. Widen the space, or clip the value.",
            )


class Inspected(gymnasium.Wrapper):
    """Shows each observation of a single environment to an `Inspector`."""

    def __init__(self, make_single: Callable[[], gymnasium.Env], inspector: Inspector) -> None:
        super().__init__(make_single())
        self._inspector = inspector

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> ResetResult:
        result = checked_reset(self.env.reset(seed=seed, options=options), name_of(self))
        self._inspector.see(self, result[0], self.observation_space, batched=False)
        return result

    def step(self, action: Any) -> Any:
        result = checked_step(self.env.step(action), name_of(self))
        self._inspector.see(self, result[0], self.observation_space, batched=False)
        return result


def same_values(one: Any, other: Any) -> bool:
    if isinstance(one, dict):
        return one.keys() == other.keys() and all(same_values(one[key], other[key]) for key in one)
    if isinstance(one, tuple | list):
        return len(one) == len(other) and all(map(same_values, one, other))
    return np.array_equal(one, other, equal_nan=np.asarray(one).dtype.kind == "f")


def _bounds(space: Any) -> tuple[Any, Any]:
    if isinstance(space, spaces.Box):
        return space.low, space.high
    if isinstance(space, spaces.MultiBinary):
        return 0, 1
    return space.start, space.start + ((space.n if isinstance(space, spaces.Discrete) else space.nvec) - 1)
