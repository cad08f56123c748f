"""A saved policy's actions for observations that the caller brings."""

from collections.abc import Mapping
from copy import deepcopy
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import Any

import numpy as np
from gymnasium import spaces

from research.contract import batch_of, traits_of
from research.errors import UserError
from research.evaluation.assessor import assessor_for
from research.evaluation.episodes import repeated
from research.evaluation.players import WrappedActor, load_player, shown_stack
from research.evaluation.saved_policy import SavedPolicy
from research.masks import as_mask
from research.rows import WHOLE, Array, Observations, parts_of
from research.runs.spaces import GameSpaces
from research.traits import Traits


class Predictor:
    def __init__(self, policy: SavedPolicy) -> None:
        self._policy = policy
        source = policy.source
        if source.run is None or policy.changes.keys() - {"device", "trust_zip", "import_paths"}:
            shown = policy.probed
        else:
            shown = shown_stack(source, policy.config)  # The game need not be at hand.
        if shown is None and source.run is None:
            raise UserError(
                f"{source.label} is a zip for a game that cannot be looked at. Use SB3's own load."
            )
        self._game = source.spaces if shown is None else GameSpaces.of(shown)
        self._traits = Traits() if shown is None else batch_of(shown).traits
        self._player = replace(load_player(source, policy.config, shown), spaces=self._game)
        self._actor_for = lru_cache(maxsize=8)(self._make_actor)

    def __call__(
        self,
        observations: Observations,
        state: Any,
        episode_start: Array | None,
        deterministic: bool,
        action_masks: Array | None,
        targets: Mapping[str, float],
    ) -> tuple[Array, Any]:
        rows, count = _as_rows(observations, self._game.observation)
        size = count or 1
        actor, blank = self._actor_for(size, deterministic)
        beginning = np.ones(size, bool)
        if state is not None:
            if state.size != size:
                raise UserError(f"state is that of {state.size} observations, but there are {size}.")
            beginning[:] = False if episode_start is None else np.ravel(episode_start)
        actor.set_state(deepcopy(blank if state is None else state.memory))

        masks = None
        if action_masks is not None:
            given = [action_masks] if count is None else action_masks
            masks = np.array([as_mask(row, self._game.action) for row in given])
        wanted = assessor_for(traits_of(actor.preprocessor.stack)).target_options(targets)
        self._policy.warn_of_untrained(wanted)
        slots = np.arange(size)
        seen = actor.preprocessor(rows, slots, beginning, repeated(wanted, size))
        actions = actor.actor(seen, masks, slots, beginning)

        memory = actor.get_state()
        state = PredictionState(size, deepcopy(memory)) if any(memory) else None
        return actions[0] if count is None else actions, state

    def _make_actor(self, size: int, deterministic: bool) -> tuple[WrappedActor, Any]:
        actor = WrappedActor(self._player, self._game, size, deterministic, self._traits)
        return actor, deepcopy(actor.get_state())


@dataclass(frozen=True)
class PredictionState:
    """What a policy and its wrappers remember of the episodes in progress."""

    size: int
    memory: Any = field(repr=False)


def _as_rows(observations: Observations, space: spaces.Space) -> tuple[Observations, int | None]:
    """The observations with a row for each, and their number, which is None for a lone one."""
    given, declared = parts_of(observations), parts_of(space)
    if given.keys() != declared.keys():
        raise UserError(f"predict takes the game's own observations, which lie in {space}.")
    rows, counts = {}, set()
    for key, part in declared.items():
        values = np.asarray(given[key], part.dtype)
        is_lone = values.shape == part.shape
        if not is_lone and values.shape[1:] != part.shape:
            name = f"observations[{key!r}]" if key else "observations"
            raise UserError(f"{name} has the shape {values.shape}, but one of the game's has {part.shape}.")
        rows[key] = np.ascontiguousarray(values[None] if is_lone else values)
        counts.add(None if is_lone else len(values))
    if len(counts) > 1 or 0 in counts:
        raise UserError("predict needs at least one observation, and equally many of each of its parts.")
    return rows.get(WHOLE, rows), counts.pop()
