"""A saved policy's actions for observations that the caller brings."""

from collections.abc import Mapping
from copy import deepcopy
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import Any

import numpy as np
from gymnasium.vector import VectorActionWrapper, VectorEnv

from research.config.parse import Config
from research.core.contract import batch_of, traits_of, wrappers_of
from research.core.errors import UserError
from research.core.rows import Array
from research.core.spaces.conversion import Conversion
from research.core.traits import Traits
from research.envs.stack import probe
from research.playing.assessor import assessor_for
from research.playing.episodes import repeated
from research.playing.players import WrappedActor, load_player, shown_stack
from research.playing.saved_policy import SavedPolicy
from research.playing.wrapper_effects import Effect, effects_without_game, name_of
from research.runs.sources import Source
from research.runs.spaces import GameSpaces

# For how many sizes of batch an actor stays ready.
KEPT_ACTORS = 8


def conversion_of(source: Source, config: Config, *, may_lack: bool = False) -> Conversion | None:
    """Finds the conversion between a stored policy and its game.

    Format 1 recorded only what the policy saw, so its game is asked. If that fails, it is refused, unless
    the caller `may_lack` the conversion and takes None.
    """
    stored = source.spaces
    # The backends that cannot be probed converted nothing in format 1.
    if stored.knows_game or not config.env.can_be_probed:
        return stored.conversion
    try:
        probed = probe(config)
        assert probed is not None
    except Exception as error:  # A user's game can fail in any way where it is not at home.
        reason = f"the game cannot be made here ({' '.join(str(error).split())})"
    else:
        present = GameSpaces.of(probed)
        difference = stored.difference(present)
        if difference is None:
            return present.conversion
        reason = f"it was trained on a game {difference.removesuffix('.')}"
    if not may_lack:
        raise UserError(
            f"{source.label} does not record its game's spaces, and {reason}.\n"
            "Put that game back. Or export with without_wrappers=true: nested observations then go in "
            "flattened, and choices count from 0."
        )
    return None


class Predictor:
    """Answers `Run.predict`."""

    def __init__(self, policy: SavedPolicy) -> None:
        self._policy = policy
        source = policy.source
        needs_game = source.run is None or policy.changes.keys() - {"device", "import_paths"}
        shown = policy.probed if needs_game else shown_stack(source, policy.config)
        if shown is None and source.run is None:
            raise UserError(
                f"{source.label} is a zip for a game that cannot be looked at. Use SB3's own load."
            )
        self._game = source.spaces if shown is None else GameSpaces.of(shown)
        found = self._game.conversion if needs_game else conversion_of(source, policy.config)
        conversion = found or source.spaces.conversion
        assert conversion is not None
        self._conversion = conversion
        self._traits = Traits() if shown is None else batch_of(shown).traits
        self._player = replace(load_player(source, policy.config, shown), spaces=self._game)
        self._actor_for = lru_cache(KEPT_ACTORS)(self._make_actor)
        _require_known_actions(self._make_actor(1, deterministic=True)[0].preprocessor.stack)

    def __call__(
        self,
        observations: Any,
        state: Any,
        episode_start: Array | None,
        deterministic: bool,
        action_masks: Array | None,
        targets: Mapping[str, float],
    ) -> tuple[Any, Any]:
        question = self._conversion.question(observations, action_masks)
        size = question.n_rows or 1
        actor, blank = self._actor_for(size, deterministic)
        beginning = np.ones(size, bool)
        if state is not None:
            if state.size != size:
                raise UserError(f"state is that of {state.size} observations, but there are {size}.")
            beginning[:] = False if episode_start is None else np.ravel(episode_start)
        actor.set_state(deepcopy(blank if state is None else state.memory))

        wanted = assessor_for(traits_of(actor.preprocessor.stack)).target_options(targets)
        self._policy.warn_of_untrained(wanted)
        slots = np.arange(size)
        seen = actor.preprocessor(question.observations, slots, beginning, repeated(wanted, size))
        actions = _through_wrappers(
            actor.actor(seen, question.masks, slots, beginning), actor.preprocessor.stack
        )

        memory = actor.get_state()
        state = PredictionState(size, deepcopy(memory)) if any(memory) else None
        return self._conversion.actions.of_any(actions[0] if question.n_rows is None else actions), state

    def _make_actor(self, size: int, deterministic: bool) -> tuple[WrappedActor, Any]:
        actor = WrappedActor(self._player, self._game, size, deterministic, self._traits)
        return actor, deepcopy(actor.get_state())


@dataclass(frozen=True)
class PredictionState:
    """What a policy and its wrappers remember of the episodes in progress."""

    size: int
    memory: Any = field(repr=False)


def _require_known_actions(stack: VectorEnv) -> None:
    """Refuses a wrapper whose change to the actions cannot be had without stepping a game."""
    seen = effects_without_game(stack).seen
    for wrapper in wrappers_of(stack):
        has_new_space = wrapper.single_action_space != wrapper.env.single_action_space
        changes_actions = has_new_space or Effect.ACTIONS in seen[name_of(wrapper)]
        if changes_actions and not isinstance(wrapper, VectorActionWrapper):
            raise UserError(
                f"{type(wrapper).__name__} changes the actions inside its step, so predict cannot give the "
                "game's own. Make it a gymnasium.vector.VectorActionWrapper."
            )


def _through_wrappers(actions: Array, stack: VectorEnv) -> Array:
    """Passes actions down the wrappers, and returns what the backend would be given."""
    for wrapper in wrappers_of(stack):
        if isinstance(wrapper, VectorActionWrapper):
            actions = wrapper.actions(actions)
    return np.asarray(actions)
