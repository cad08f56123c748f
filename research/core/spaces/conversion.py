"""The one step between a game's own spaces and the ones that a policy has.

A backend applies it where it meets the user's game, and names it among its traits' details. A run records
the game's spaces, from which predictions and exports make the same step again.
"""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces

from research.core.errors import UserError
from research.core.rows import Array, Observations
from research.core.spaces.actions import ActionConversion
from research.core.spaces.leaves import MisfitError, brief
from research.core.spaces.observations import ObservationConversion

# PettingZoo's games give these two, and only the first is for the network.
BESIDE_MASK = {"observation", "action_mask"}


class Question(NamedTuple):
    """What `predict` was given, as the policy takes it."""

    observations: Observations
    masks: Array | None
    # How many observations there are, or None for a lone one.
    n_rows: int | None


class Conversion:
    """The conversion of a game's observations and actions for a policy."""

    def __init__(self, observation_space: spaces.Space, action_space: spaces.Space) -> None:
        self.observations = ObservationConversion(observation_space)
        self.actions = ActionConversion(action_space)

    @property
    def changes_spaces(self) -> bool:
        return not self.observations.is_plain or self.actions.space is not self.actions.game_space

    def account(self) -> list[str]:
        """Describes each space that changes, in a sentence."""
        lines = []
        observations = self.observations
        actions = self.actions
        if not observations.is_plain:
            how = ", flattened with each choice one-hot" if observations.flattens else ""
            lines.append(
                f"The policy sees the game's {brief(observations.game_space)} "
                f"as {brief(observations.space)}{how}."
            )
        if actions.space is not actions.game_space:
            lines.append(
                f"The policy acts in {brief(actions.space)}, and the game gets {brief(actions.game_space)}."
            )
        return lines

    def question(self, given: Any, action_masks: Any) -> Question:
        """Converts what `predict` was given.

        A mask among the observations counts, unless `action_masks` are given.
        """
        game_space = self.observations.game_space
        given, included_masks = _without_masks(given, game_space)
        try:
            rows, n_rows = self.observations.read(given)
            observations = self.observations.converted(rows)
        except MisfitError as misfit:
            raise UserError(
                f"predict takes the game's own observations, which lie in {brief(game_space)}. Here {misfit}."
            ) from None
        masks = included_masks if action_masks is None else action_masks
        if masks is None:
            return Question(observations, None, n_rows)
        each = [masks] if n_rows is None else mask_rows(masks)
        if len(each) != (n_rows or 1):
            raise UserError(f"predict got {len(each)} action masks for {n_rows} observations.")
        return Question(observations, np.array([self.actions.mask(row) for row in each]), n_rows)

    def around_script(self, name: str, script: Callable[[Any, Any], Any]) -> Callable[[Any, Any], Any]:
        """Lets a scripted player, which knows only the game's own spaces, stand where a policy would."""
        if not self.changes_spaces:
            return script

        def play(observations: Observations, masks: Array | None) -> Array:
            first = next(iter(observations.values())) if isinstance(observations, dict) else observations
            actions = script(self.observations.restored(observations), masks)
            try:
                return self.actions.restored(actions, len(first))
            except MisfitError as misfit:
                raise UserError(f"The player {name} must return the game's actions, but {misfit}.") from None

        return play


def mask_rows(masks: Any) -> Any:
    """Splits a batch of masks by slot, also where it is a dict of them."""
    if not isinstance(masks, Mapping):
        return masks
    # Gymnasium adds flags named `_KEY` to a batch's info.
    parts = {key: mask_rows(part) for key, part in masks.items() if not str(key).startswith("_")}
    return [dict(zip(parts, row, strict=True)) for row in zip(*parts.values(), strict=True)]


def _without_masks(given: Any, space: spaces.Space) -> tuple[Any, Any]:
    """Splits observations into the network's input and the masks that came with it, or None."""
    if isinstance(given, list) and given and all(isinstance(one, Mapping) for one in given):
        observations, masks = zip(*[_without_masks(one, space) for one in given], strict=True)
        return list(observations), None if any(mask is None for mask in masks) else list(masks)
    if not isinstance(given, Mapping):
        return given, None
    is_declared = isinstance(space, spaces.Dict) and "observation" in space.spaces
    is_beside = given.keys() == BESIDE_MASK and not is_declared
    return given["observation"] if is_beside else given, given.get("action_mask")
