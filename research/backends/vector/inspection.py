"""Looks at what an environment returns before a backend copies or converts it, for `research.check`."""

from collections.abc import Callable
from copy import deepcopy
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces

from research.backends.vector.results import checked_reset, checked_step, name_of
from research.contract import ResetResult
from research.conversion.leaves import ARRAYS, MisfitError, label_of, leaves_of, numbers_of, taken_apart
from research.rows import Info, Observations


class Inspector:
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
        """`source` tells apart the environments whose observations follow one another."""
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
