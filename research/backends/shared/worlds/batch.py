"""A batch of agents that share worlds: one learner's view of them."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, Protocol

import numpy as np
from gymnasium.vector import AutoresetMode

from research.backends.shared.opponents import Lineup, Opponent
from research.backends.shared.worlds.running import ResetRequest, SharedWorlds
from research.core.contract import Batch, ResetResult, StepResult
from research.core.reset_options import game_options, reset_slots
from research.core.rows import Array, Info
from research.core.traits import Traits


class Driver(Protocol):
    """Whoever carries out a batch's resets and steps."""

    def reset(self, requests: Mapping[str, ResetRequest]) -> dict[str, ResetResult]: ...

    def step(self, actions: Mapping[str, Array]) -> dict[str, StepResult]: ...


class Worlds(Batch):
    def __init__(self, shared: SharedWorlds, kind: str | None = None) -> None:
        """Without a `kind`, it is the first learner's."""
        self.shared_worlds, self.game = shared, shared.game
        self._kind = kind or next(iter(shared.slots))
        # Several learners have to wait for each other, which their trainer sees to.
        self.worlds_driver: Driver = shared
        self._slots = shared.slots[self._kind]
        agent_group = self._slots.state.agent_group
        self.num_envs = self._slots.count
        self.single_observation_space = agent_group.observation_space
        self.single_action_space = agent_group.action_space
        self.metadata = {"autoreset_mode": AutoresetMode.DISABLED}
        lineup = Lineup(
            self._opponents(),
            has_two_sides=shared.has_two_sides,
            kind=self._kind,
            kinds=tuple(self.game.agent_groups),
            n_sides=shared.mapping.n_sides,
        )
        self.traits = Traits(
            may_idle=self.game.may_idle,
            idle_reason=self.game.idle_reason,
            resets_one_slot=False,
            takes_options=self.game.takes_options,
            details=(lineup, agent_group.layout, agent_group.conversion, *self.game.details),
        )
        if any(agents.stand_ins for agents in shared.mapping.learners):
            self.traits = self.traits.idling("its agents are at times played by versus.opponents")

    def of_each_learner(self) -> dict[str, "Worlds"]:
        return {kind: Worlds(self.shared_worlds, kind) for kind in self.shared_worlds.slots}

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> ResetResult:
        mask = np.zeros(self.num_envs, bool)
        mask[reset_slots(options, self.num_envs)] = True
        is_whole = seed is not None or "reset_mask" not in (options or {})
        request = ResetRequest(mask, game_options(options), seed, is_whole)
        return self.worlds_driver.reset({self._kind: request})[self._kind]

    def step(self, actions: Array) -> StepResult:
        return self.worlds_driver.step({self._kind: actions})[self._kind]

    def render_slot(self, slot: int) -> Array | None:
        return self.game.render() if self._slots.world_of[slot] == 0 else None

    def take_statistics(self) -> dict[str, float]:
        return self.game.take_statistics()

    def get_slots(self, name: str, slots: Sequence[int]) -> list[Any]:
        if hasattr(Batch, name):
            return super().get_slots(name, slots)
        return self._once_in_each_world(slots, lambda worlds: self.game.get_attr(name, worlds))

    def set_slots(self, name: str, value: Any, slots: Sequence[int]) -> None:
        self.game.set_attr(name, value, np.unique(self._slots.world_of[list(slots)]).tolist())

    def call_slots(self, name: str, slots: Sequence[int], *args: Any, **kwargs: Any) -> list[Any]:
        if name == "render":
            return super().call_slots(name, slots)
        return self._once_in_each_world(
            slots, lambda worlds: self.game.env_method(name, worlds, *args, **kwargs)
        )

    def close_extras(self, **kwargs: Any) -> None:
        self.shared_worlds.close()

    def _opponents(self) -> list[Opponent]:
        """A learner provides the opponents of its own kind, and the first also those of no learner's."""
        learners = list(self.shared_worlds.slots)
        return [
            opponent
            for part in self.shared_worlds.mapping.parts
            if self._kind == (part.kind if part.kind in learners else learners[0])
            for opponent in part.opponents.opponents
        ]

    def _once_in_each_world(self, slots: Sequence[int], ask: Callable[[list[int]], list[Any]]) -> list[Any]:
        """For each slot, the answer from its world."""
        worlds, places = np.unique(self._slots.world_of[list(slots)], return_inverse=True)
        answers = ask(worlds.tolist())
        return [answers[place] for place in places]
