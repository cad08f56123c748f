"""The last wrappers before the policy, which an export has to take along, and the policy as a reference."""

from dataclasses import replace
from typing import Any

import numpy as np
from gymnasium import spaces
from gymnasium.vector import VectorEnv
from sb3_contrib.common.maskable.policies import MaskableActorCriticPolicy

from research.contract import WHOLE, Array, Observations, parts_of, wrappers_of
from research.envs.relay import Relay
from research.envs.state import adopt_learned
from research.errors import UserError, warn
from research.learning.players import Player
from research.learning.playing import PolicyActor
from research.masks import branch_sizes
from research.wrappers.normalize import Normalize


class Pipeline:
    def __init__(self, player: Player, stack: VectorEnv, portable: tuple[type, ...]) -> None:
        """`stack` shows the policy its observations. `portable` are the wrappers that the export holds."""
        adopt_learned(stack, player.learned, frozen=True)
        self.player = player
        self.masked = isinstance(player.policy, MaskableActorCriticPolicy)
        self.action_space: Any = stack.single_action_space
        # Innermost first.
        self.wrappers: list[Any] = []
        # The wrapper whose observations the export takes, or None for the game's own.
        self.source: str | None = None
        self.observation_space: Any = stack.single_observation_space
        for wrapper in wrappers_of(stack):
            name = type(wrapper).__name__
            if not type(wrapper).__module__.startswith("research."):
                warn(f"The wrapper {name} is your own, so whatever it does is not part of the export.")
            if wrapper.single_observation_space is wrapper.env.single_observation_space:
                continue
            if self.source is None and isinstance(wrapper, portable):
                self.wrappers.insert(0, wrapper)
                self.observation_space = wrapper.env.single_observation_space
            elif isinstance(wrapper, Normalize):
                raise UserError(
                    f"This export cannot hold {self.source}, and so not the normalize before it either. "
                    "Train with normalize as the last wrapper."
                )
            else:
                self.source = self.source or name

    def reference(self, n_slots: int) -> Any:
        """The policy's deterministic actor, behind fresh copies of the real wrappers."""
        options = {str(index): wrapper.options for index, wrapper in enumerate(self.wrappers)}
        relay = Relay(
            replace(self.player.config, wrappers=options), self.observation_space, self.action_space, n_slots
        )
        for fresh, trained in zip(wrappers_of(relay.stack), reversed(self.wrappers), strict=True):
            if isinstance(fresh, Normalize):
                fresh.adopt(trained.get_state(), frozen=True)
        actor, slots = PolicyActor(self.player.policy, n_slots, deterministic=True), np.arange(n_slots)

        def act(observations: Observations, masks: Array | None, first: bool) -> Array:
            beginning = np.full(n_slots, first)
            return actor(relay(observations, slots, beginning), masks, slots, beginning)

        return act

    def draw_observations(self, generator: np.random.Generator, count: int) -> Observations:
        """Made-up ones, spread around what the normaliser has seen, and wide enough to be clipped."""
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
                low, high = part.low.clip(-3, None).astype(float), part.high.astype(float)
                width = (high - low).clip(0, 6 if part.dtype.kind == "f" else 255)
                values = low + (width + (part.dtype.kind != "f")) * generator.random(shape)
            bounded = values.clip(part.low, part.high) if isinstance(part, spaces.Box) else values
            rows[key] = bounded.astype(part.dtype)
        return rows.get(WHOLE, rows)


def draw_masks(generator: np.random.Generator, sizes: list[int], count: int) -> Array:
    """Half of the options are allowed, and at least one in each branch."""
    draws = [generator.random((count, size)) for size in sizes]
    return np.hstack([branch <= branch.min(axis=1, keepdims=True).clip(0.5) for branch in draws])
