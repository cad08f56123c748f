"""The last wrappers before the policy, which an export has to take along, and the policy as a reference."""

from collections.abc import Callable
from typing import Any

import numpy as np
from gymnasium import spaces
from gymnasium.vector import VectorEnv, VectorWrapper
from sb3_contrib.common.maskable.policies import MaskableActorCriticPolicy

from research.compute.kernels import is_ours
from research.core.contract import Wrapper, batch_of, traits_of, wrappers_of
from research.core.errors import UserError
from research.core.masks import branch_sizes
from research.core.rows import WHOLE, Array, Observations, parts_of
from research.core.spaces.conversion import Conversion
from research.core.spaces.leaves import CHOICES, assembled, chosen, sizes_of
from research.core.traits import Traits
from research.envs.preprocessor import Preprocessor
from research.envs.state import label_of, load_learned
from research.playing.players import Player, PolicyActor
from research.playing.wrapper_effects import Effect, WrapperEffects, name_of
from research.wrappers.frame_stack import FrameStack
from research.wrappers.normalize import Normalize


class Pipeline:
    """Sorts a run's wrappers into those that an export holds and those that it lacks."""

    def __init__(
        self,
        player: Player,
        stack: VectorEnv,
        conversion: Conversion | None,
        effects: WrapperEffects,
        *,
        holds_memory: bool,
    ) -> None:
        """`stack` shows the policy its observations. Stacked frames need an export that `holds_memory`.

        Without the game's `conversion`, the export deals in the spaces that the policy saw.
        """
        self.player = player
        self.knows_the_game = conversion is not None
        assert player.spaces is not None
        conversion = conversion or player.spaces.conversion
        assert conversion is not None
        self.masked = isinstance(player.policy, MaskableActorCriticPolicy)
        self.action_space: Any = stack.single_action_space
        # Those that the export holds, innermost first.
        self.wrappers: list[Wrapper] = []
        # The wrapper whose observations the export takes, or None for the game's own.
        self.source: str | None = None
        self.observation_space: Any = stack.single_observation_space
        self.traits = Traits(tile_channels=traits_of(stack).tile_channels)
        # What the custom wrappers do and the export does not, by their names.
        self._left_out = {name: set(seen) for name, seen in effects.seen.items()}
        self._failure = effects.failure
        self._load_learned(stack)
        for wrapper in wrappers_of(stack):
            self._take(wrapper, holds_memory)

        batch = batch_of(stack)
        self.keeps_spaces = (self.observation_space, self.action_space) == (
            batch.single_observation_space,
            batch.single_action_space,
        )
        # The export holds the game's conversion on each side on which no wrapper stands in between.
        has_game_actions = self.action_space == conversion.actions.space and not any(
            Effect.ACTIONS in self._left_out.get(name_of(wrapper), ()) for wrapper in wrappers_of(stack)
        )
        self.conversion = Conversion(
            conversion.observations.game_space if self.source is None else self.observation_space,
            conversion.actions.game_space if has_game_actions else self.action_space,
        )
        self.observations = self.conversion.observations
        self.actions = self.conversion.actions
        if self.source is None:
            replacing = [name for name, seen in self._left_out.items() if Effect.OBSERVATIONS in seen]
            self.source = replacing[-1] if replacing else None

    @property
    def lacks(self) -> str:
        """What a game has to do itself, as a clause. It is empty if the export holds all custom wrappers."""
        clauses = [f"{name} {' and '.join(sorted(seen))}" for name, seen in self._left_out.items() if seen]
        if self._failure:
            clauses.append(
                f"its custom wrappers may change observations or actions, and could not be tried "
                f"({self._failure})"
            )
        return "; ".join(clauses)

    def _take(self, wrapper: VectorWrapper, holds_memory: bool) -> None:
        is_function = isinstance(wrapper, Wrapper) and wrapper.tensor_function() is not None
        effects = self._left_out.get(name_of(wrapper), set())
        shown = wrapper.single_observation_space
        given = wrapper.env.single_observation_space
        # A custom wrapper may declare an equal space, and then only its effects count.
        has_new_space = shown is not given and (is_ours(type(wrapper)) or shown != given)
        if not (is_function or has_new_space or Effect.OBSERVATIONS in effects):
            return
        is_portable = is_function or (holds_memory and isinstance(wrapper, FrameStack))
        if self.source is None and is_portable:
            assert isinstance(wrapper, Wrapper)
            self.wrappers.insert(0, wrapper)
            self.observation_space = wrapper.env.single_observation_space
            effects.discard(Effect.OBSERVATIONS)
        elif is_function:
            label = label_of(wrapper)
            raise UserError(
                f"This export cannot hold {self.source}, and so not the {label} before it either. "
                f"Train with {label} as the last wrapper, or give a custom one a tensor_function."
            )
        else:
            self.source = self.source or type(wrapper).__name__

    def _load_learned(self, stack: VectorEnv) -> None:
        assert self.player.learned is not None
        load_learned(stack, self.player.learned)

    def reference(
        self, n_slots: int, *, deterministic: bool
    ) -> Callable[[Observations, Array | None, bool], Array]:
        """Makes the policy's actor, behind the conversion and fresh copies of the real wrappers.

        It gives the policy's own actions.
        """
        options = {label: self.player.config.wrappers[label] for label in map(label_of, self.wrappers)}
        preprocessor = Preprocessor(options, self.observation_space, self.action_space, n_slots)
        self._load_learned(preprocessor.stack)
        actor = PolicyActor(self.player.policy, n_slots, deterministic)
        slots = np.arange(n_slots)

        def act(given: Any, masks: Array | None, first: bool) -> Array:
            observations = self.observations.of_batch(given)
            beginning = np.full(n_slots, first)
            return actor(preprocessor(observations, slots, beginning), masks, slots, beginning)

        return act

    def draw_observations(self, generator: np.random.Generator, count: int) -> Any:
        """Makes up a batch of the observations that the export takes."""
        rows = self.observations.leaf_rows(self._draw_converted(generator, count))
        for place, leaf in self.observations.leaves.items():
            if isinstance(leaf, CHOICES):
                rows[place] = chosen(
                    generator.integers(sizes_of(leaf), size=(count, len(sizes_of(leaf)))), leaf
                )
        return assembled(self.observations.game_space, rows)

    def _draw_converted(self, generator: np.random.Generator, count: int) -> Observations:
        """Draws the policy's observations around the normaliser's means, widely enough to be clipped."""
        first = self.wrappers[0] if self.wrappers else None
        moments = first.moments if isinstance(first, Normalize) else {}
        rows = {}
        for key, part in parts_of(self.observation_space).items():
            shape = (count, *part.shape)
            if not isinstance(part, spaces.Box):
                sizes = branch_sizes(part)
                values = (generator.random((count, len(sizes))) * sizes).reshape(shape)
            elif key in moments:
                values = moments[key].mean + np.sqrt(moments[key].var) * generator.standard_t(2, shape)
            else:
                low, high = part.low.astype(float).clip(-3, None), part.high.astype(float)
                width = (high - low).clip(0, 6) if part.dtype.kind == "f" else (high - low).clip(0, 255) + 1
                values = low + width * generator.random(shape)
            bounded = values.clip(part.low, part.high) if isinstance(part, spaces.Box) else values
            rows[key] = bounded.astype(part.dtype)
        return rows.get(WHOLE, rows)


def draw_masks(generator: np.random.Generator, sizes: list[int], count: int) -> Array:
    """Draws masks that allow half of the options, and at least one in each branch."""
    draws = [generator.random((count, size)) for size in sizes]
    return np.hstack([branch <= branch.min(axis=1, keepdims=True).clip(0.5) for branch in draws])
