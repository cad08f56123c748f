"""Calls a user's simulator, and refuses what does not have the promised shape and type."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from gymnasium import spaces

from research.backends.shared.vector.results import misfit_error
from research.core.contract import State
from research.core.errors import UserError
from research.core.masks import branch_sizes
from research.core.options import Real, option
from research.core.rows import Array, Info, Observations, parts_of
from research.core.spaces.conversion import Conversion
from research.core.spaces.leaves import ARRAYS, MisfitError, assembled, label_of, leaves_of, taken_apart
from research.core.traits import Narration

_REQUIRED = ("reset", "step", "observe")
_ARGUMENTS = {
    "reset": ("slots", "seeds"),
    "step": ("slots", "actions"),
    "observe": ("slots", "sides"),
    "legal_actions": ("slots", "sides"),
    "to_move": ("slots",),
    "score": ("slots",),
    "agent_position": ("slots", "sides"),
    "render": ("slot",),
    "text_view": ("slot", "side"),
    "action_text": ("action",),
    "get_state": (),
    "set_state": ("state",),
    "close": (),
}


class Checked:
    """A user's simulator, with each result checked.

    Every array is copied, so the simulator may reuse its arrays.
    """

    def __init__(self, make_simulator: Callable[[int], Any], n_slots: int) -> None:
        self._game = game = make_simulator(n_slots)
        self.name = type(game).__name__
        self.sides = getattr(game, "sides", 1)
        if self.sides not in (1, 2):
            raise UserError(f"{self.name}.sides must be 1 or 2, not {self.sides!r}.")
        self.methods = {name for name in _ARGUMENTS if callable(getattr(game, name, None))}
        self.scripts = getattr(game, "players", {})
        self.render_fps = getattr(game, "render_fps", None)
        self.conversion = Conversion(self._space("observation_space"), self._space("action_space"))
        # The policy's spaces, which all methods here deal in.
        self.observation_space = self.conversion.observations.space
        self.action_space = self.conversion.actions.space
        self._per_side: tuple[int, ...] = (2,) if self.sides == 2 else ()
        self._check_methods()

    def reset(self, slots: Array, seeds: Array, options: Info) -> None:
        try:
            if options:
                inspect.signature(self._game.reset).bind(slots, seeds, **options)
        except TypeError:
            raise UserError(
                f"{self.name}.reset must take the reset options {', '.join(options)}, as keyword arguments."
            ) from None
        self._game.reset(slots, seeds, **options)

    def step(self, slots: Array, actions: Array) -> tuple[Array, Array, Array]:
        if not self.conversion.actions.is_plain:
            actions = self._for_game(actions)
        result = self._game.step(slots, actions)
        shape = (len(slots), *self._per_side)
        if not isinstance(result, tuple) or len(result) != 3:
            given = f"{len(result)} values" if isinstance(result, tuple) else f"a {type(result).__name__}"
            raise UserError(f"{self.name}.step must return (rewards, terminated, truncated), not {given}.")
        rewards, terminated, truncated = result
        if rewards is None and "score" in self.methods:
            rewards = np.zeros(shape)
        elif isinstance(rewards, np.ndarray) and rewards.ndim > len(shape) and rewards.shape[-1] == 1:
            rewards = rewards[..., 0]
        return (
            self._copy("step", "rewards", rewards, shape, float),
            self._copy("step", "terminated", terminated, shape[:1], bool),
            self._copy("step", "truncated", truncated, shape[:1], bool),
        )

    def observe(self, slots: Array, *sides: Array) -> Observations:
        given = self._game.observe(slots, *sides)
        space = self.observation_space
        if not self.conversion.observations.is_plain:
            return self._converted(given, len(slots))
        if not isinstance(space, spaces.Dict):
            return self._copy("observe", "observations", given, (len(slots), *space.shape), space.dtype)
        if not isinstance(given, dict) or given.keys() != space.keys():
            raise UserError(f"{self.name}.observe must return a dict with the keys {', '.join(space)}.")
        return {
            key: self._copy("observe", repr(key), given[key], (len(slots), *part.shape), part.dtype)
            for key, part in parts_of(space).items()
        }

    def legal_actions(self, slots: Array, *sides: Array) -> Array:
        shape = (len(slots), sum(branch_sizes(self.action_space)))
        return self._copy("legal_actions", "masks", self._game.legal_actions(slots, *sides), shape, bool)

    def to_move(self, slots: Array) -> Array:
        sides = self._copy("to_move", "sides", self._game.to_move(slots), (len(slots),), int)
        if (sides & ~1).any():  # Only 0 and 1 have no other bit.
            raise UserError(f"{self.name}.to_move must return 0 or 1 for each slot.")
        return sides

    def score(self, slots: Array) -> Array:
        return self._copy("score", "scores", self._game.score(slots), (len(slots), *self._per_side), float)

    def agent_position(self, slots: Array, *sides: Array) -> Array:
        given = self._game.agent_position(slots, *sides)
        shape = (len(slots), *np.shape(given)[1:2])
        return self._copy("agent_position", "positions", given, shape, float).reshape(len(slots), -1)

    def render(self, slot: int) -> Array:
        picture = np.asarray(self._game.render(slot))
        return self._copy("render", "a picture", picture, (*picture.shape[:2], 3), np.dtype(np.uint8))

    def narration(self, side_of: Callable[[int], int] | None = None) -> Narration:
        def view(slot: int) -> str:
            return str(self._game.text_view(slot, side_of(slot)) if side_of else self._game.text_view(slot))

        def action(chosen: Any) -> str:
            return str(self._game.action_text(self.conversion.actions.of_one(chosen)))

        methods = self.methods
        return Narration(
            view if "text_view" in methods else None, action if "action_text" in methods else None
        )

    def get_state(self) -> State:
        return self._game.get_state()

    def set_state(self, state: State) -> None:
        self._game.set_state(state)

    def close(self) -> None:
        if "close" in self.methods:
            self._game.close()

    def use(self, action: Callable[[Any], Any]) -> Any:
        """Applies `action` to the user's own object."""
        return action(self._game)

    def _space(self, name: str) -> Any:
        space = getattr(self._game, name, None)
        leaves = leaves_of(space).values() if isinstance(space, spaces.Space) else [space]
        if not all(isinstance(leaf, ARRAYS) for leaf in leaves):
            raise UserError(
                f"{self.name}.{name} must be a Gymnasium space for one slot: arrays, choices, "
                f"or a Dict or a Tuple of those. It is {space!r}."
            )
        return space

    def _converted(self, given: Any, n_rows: int) -> Observations:
        conversion = self.conversion.observations
        rows = {}
        try:
            for place, values in taken_apart(conversion.game_space, given, "the observation").items():
                leaf = conversion.leaves[place]
                what = label_of("observations", place)
                rows[place] = self._copy("observe", what, values, (n_rows, *leaf.shape), leaf.dtype)
            return conversion.converted(rows)
        except MisfitError as misfit:
            raise misfit_error(self.name, misfit) from None

    def _for_game(self, actions: Array) -> Any:
        """Converts actions for the game. Where both sides move at once, each slot has a row for either."""
        conversion = self.conversion.actions
        shape = self.action_space.shape
        leading = actions.shape[: actions.ndim - len(shape)]
        rows = conversion.leaf_rows(actions.reshape(-1, *shape))
        by_side = {place: values.reshape((*leading, *values.shape[1:])) for place, values in rows.items()}
        return assembled(conversion.game_space, by_side)

    def _check_methods(self) -> None:
        for name, arguments in _ARGUMENTS.items():
            arguments = tuple(
                argument for argument in arguments if argument not in ("side", "sides") or self.sides == 2
            )
            expected = f"{name}({', '.join(('self', *arguments))})"
            paired = name.endswith("_state") and self.methods & {"get_state", "set_state"}
            if name in self.methods:
                signature = inspect.signature(getattr(self._game, name))
                try:
                    signature.bind(*arguments)
                except TypeError:
                    raise UserError(
                        f"{self.name}.{name} must be {expected}, not {name}{signature}."
                    ) from None
            elif name in _REQUIRED or paired:
                raise UserError(f"{self.name} lacks the method {expected}. docs/simulators.md describes it.")

    def _copy(self, method: str, what: str, values: Any, shape: tuple[int, ...], dtype: Any) -> Array:
        """Copies a result, and refuses a wrong shape or dtype.

        `float` and `int` accept any width. A NumPy dtype, like `bool`, accepts only itself.
        """
        dtype_codes = "fiub" if dtype is float else "iu" if dtype is int else ""
        if not isinstance(values, np.ndarray):
            given = f"a {type(values).__name__}"
        elif values.shape == shape and (values.dtype.kind in dtype_codes or values.dtype == dtype):
            return values.astype(dtype, order="C")
        else:
            given = f"{values.dtype} of the shape {values.shape}"
        wanted = "numbers" if dtype is float else "integers" if dtype is int else np.dtype(dtype)
        rows = "" if method == "render" else ", a row for each of the slots it is given"
        raise UserError(
            f"{self.name}.{method} must return {what} as an array of {wanted} with the shape {shape}"
            f"{rows}, not {given}."
        )


@dataclass(frozen=True)
class RewardOptions:
    """The options that make rewards from a game's score."""

    score_weight: Real = option("The reward for each point scored, and the penalty for each of an opponent's")
    step_cost: Real = option("Taken from the reward on each step")
    win_bonus: Real = option("The reward for a win, and the penalty for losing to an opponent")


@dataclass(frozen=True)
class Shaping:
    """Makes the learner's rewards from a simulator's rewards and score."""

    options: RewardOptions
    reward_weight: float
    winning_score: float | None

    def rewards(self, given: Array, gain: Array | float, result: Array | float) -> Array:
        """Returns a step's rewards.

        `gain` is the change in score or lead, and `result` is 1 for a win and -1 for a loss.
        """
        options = self.options
        return (
            self.reward_weight * given
            + options.score_weight * gain
            + options.win_bonus * result
            - options.step_cost
        )
