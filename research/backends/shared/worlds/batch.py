"""The running worlds, which all learners step and restart together, and each learner's batch of them.

    A world that is   on                                      becomes
    running           a slot cut off, or new reset options    draining: its spent slots begin no episode
    draining          no slot left playing or ready           stalled: it is not stepped, and all slots end
    stalled           a reset of all its slots                running, with no slot spent

A world that does not restart by itself stalls as a draining one does, though not while a slot awaits its
first turn, unless another was cut off.
"""

from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
from gymnasium.vector import AutoresetMode

from research.backends.shared.backend import EnvironmentSpec
from research.backends.shared.opponents import Lineup, Opponent
from research.backends.shared.worlds.game import Game
from research.backends.shared.worlds.options import KindOptions
from research.backends.shared.worlds.policy_mapping import PolicyMapping
from research.backends.shared.worlds.slots import SharedTasks, Slots
from research.core.contract import Batch, ResetResult, StepResult, game_seed, slot_seeds
from research.core.errors import RunError
from research.core.reset_options import game_options, reset_slots
from research.core.rows import Array, Info
from research.core.traits import Traits

MAX_IDLE_STEPS = 100_000


@dataclass(frozen=True)
class ResetRequest:
    """One learner's masked reset."""

    mask: Array
    tasks: Info
    seed: int | None
    # Whether the caller starts afresh, and does not just want the next episodes.
    is_whole: bool


class SharedWorlds:
    """Steps and restarts the worlds for all learners. Its methods take and give a value for each, by kind."""

    def __init__(self, game: Game, spec: EnvironmentSpec, options: KindOptions | None = None) -> None:
        self.game = game
        self.has_two_sides = bool(spec.opponents)
        with ExitStack() as cleanup:
            cleanup.callback(game.close)
            self.mapping = PolicyMapping(game, spec, options)
            self._cleanup = cleanup.pop_all()
        self.slots = {
            agents.kind: Slots(agents, game.n_worlds, has_two_sides=self.has_two_sides)
            for agents in self.mapping.learners
        }
        self._tasks = SharedTasks(self.slots)
        self._draining = np.ones(game.n_worlds, bool)
        self._stalled = np.ones(game.n_worlds, bool)
        # The worlds in which a slot was cut off. Their games may never end.
        self._cut_short = np.zeros(game.n_worlds, bool)
        self._idle_steps = 0
        self._for_evaluation = spec.for_evaluation

    def reset(self, requests: Mapping[str, ResetRequest]) -> dict[str, ResetResult]:
        """Begins the next episodes. A learner that has nothing to reset makes no request."""
        for kind, request in requests.items():
            self._leave_episodes(self.slots[kind], request)
        has_unmasked_slot = np.zeros(self.game.n_worlds, bool)
        for kind, slots in self.slots.items():
            slots.bar(self._draining)
            unmasked = ~requests[kind].mask if kind in requests else np.ones(slots.count, bool)
            has_unmasked_slot |= slots.by_world(unmasked)
        self._find_stalled()
        if worlds := np.flatnonzero(self._stalled & ~has_unmasked_slot).tolist():
            self._restart(worlds, requests)

        results = {}
        for kind, request in requests.items():
            has_task = request.tasks and self._tasks.has_names_of(request.tasks)
            info = {"task": self._tasks.in_force(kind)} if has_task else {}
            results[kind] = self.slots[kind].begin(request.mask, info)
        return results

    def step(self, actions: Mapping[str, Array]) -> dict[str, StepResult]:
        for kind, slots in self.slots.items():
            slots.choose(actions[kind])
        self._advance()
        if all(slots.went_on for slots in self.slots.values()):
            self._idle_steps = 0
            return {kind: slots.steady_result() for kind, slots in self.slots.items()}

        for slots in self.slots.values():
            slots.follow_step(self._draining)
        self._find_stalled()
        has_acted = any(slots.active.any() for slots in self.slots.values())
        if self._for_evaluation:  # Training could not go on with such episodes alone.
            has_acted |= any(slots.unplayed.any() for slots in self.slots.values())
        self._idle_steps = 0 if has_acted else self._idle_steps + 1
        if self._idle_steps > MAX_IDLE_STEPS:
            raise RunError(
                f"None of the trained agents has acted for {MAX_IDLE_STEPS:,} steps. Are they gone?"
            )
        return {kind: slots.result(self._stalled) for kind, slots in self.slots.items()}

    def close(self) -> None:
        """Closes the game. Each learner may call it."""
        self._cleanup.close()

    def _leave_episodes(self, slots: Slots, request: ResetRequest) -> None:
        mask = request.mask
        if request.is_whole or not self._tasks.has_names_of(request.tasks):
            # What these slots' worlds are playing now is of no use to them.
            slots.spent |= mask
            needing_restart = mask
        elif request.tasks:
            needing_restart = mask
        else:
            needing_restart = mask & slots.playing  # They were cut off.
        self._draining[slots.world_of[needing_restart]] = True
        self._cut_short[slots.world_of[mask & slots.playing]] = True
        slots.playing &= ~mask

    def _advance(self) -> None:
        states = self.mapping.states
        for part in self.mapping.parts:
            part.act()
        for state in states.values():
            state.start_step()
        asked = {
            world: {kind: state.actions[state.rows(world)] for kind, state in states.items()}
            for world in (~self._stalled).nonzero()[0].tolist()
        }
        for world, results in zip(asked, self.game.advance(asked) if asked else [], strict=True):
            if results is not None:
                for kind, result in results.items():
                    states[kind].take(world, result)
                continue
            for state in states.values():
                state.forget(world)
            self._draining[world] = True
            for slots in self.slots.values():
                slots.playing[slots.world_of == world] = False

    def _restart(self, worlds: list[int], requests: Mapping[str, ResetRequest]) -> None:
        seed = next((request.seed for request in requests.values() if request.seed is not None), None)
        seeds: Sequence[int | None] = [None] * self.game.n_worlds
        if seed is not None:
            world_seeds = slot_seeds(seed, self.game.n_worlds)
            seeds = [game_seed(world_seed) for world_seed in world_seeds]
            for index, part in enumerate(self.mapping.parts):
                part.opponents.seed(world_seeds[0] + index)
        options = self._tasks.restart(worlds, {kind: request.tasks for kind, request in requests.items()})
        restarted = self.game.restart({world: seeds[world] for world in worlds}, options)
        for world, results in zip(worlds, restarted, strict=True):
            for kind, state in self.mapping.states.items():
                if seed is not None:
                    state.episode_numbers[state.rows(world)] = -1
                state.restart(world, results[kind])
        for slots in self.slots.values():
            slots.restart(worlds)
        self._draining[worlds] = self._stalled[worlds] = self._cut_short[worlds] = False

    def _find_stalled(self) -> None:
        self._stalled = self._draining | (not self.game.restarts_itself)
        for slots in self.slots.values():
            self._stalled &= ~slots.by_world(slots.playing | slots.ready)
        if self.game.restarts_itself or not self._stalled.any():
            return
        goes_on = np.zeros(self.game.n_worlds, bool)
        for state in self.mapping.states.values():
            goes_on |= (state.in_episode | state.seated).reshape(self.game.n_worlds, -1).any(axis=1)
        for slots in self.slots.values():
            awaits_first_turn = slots.by_world(~slots.spent) & goes_on
            self._stalled &= self._cut_short | ~awaits_first_turn


class Driver(Protocol):
    """Whoever carries out a batch's resets and steps."""

    def reset(self, requests: Mapping[str, ResetRequest]) -> dict[str, ResetResult]: ...

    def step(self, actions: Mapping[str, Array]) -> dict[str, StepResult]: ...


class Worlds(Batch):
    """The batch whose slots are one kind of agent in shared worlds."""

    def __init__(self, shared: SharedWorlds, kind: str | None = None) -> None:
        """Without a `kind`, the batch is the first learner's."""
        self.shared_worlds = shared
        self.game = shared.game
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
        return self.game.render(*divmod(int(self._slots.rows[slot]), self._slots.state.agent_group.n_agents))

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
        """This learner's opponents: those of its kind and, for the first, those of no learner's."""
        learners = list(self.shared_worlds.slots)
        return [
            opponent
            for part in self.shared_worlds.mapping.parts
            if self._kind == (part.kind if part.kind in learners else learners[0])
            for opponent in part.opponents.opponents
        ]

    def _once_in_each_world(self, slots: Sequence[int], ask: Callable[[list[int]], list[Any]]) -> list[Any]:
        """Asks each of the slots' worlds once, and returns its answer for each slot."""
        worlds, places = np.unique(self._slots.world_of[list(slots)], return_inverse=True)
        answers = ask(worlds.tolist())
        return [answers[place] for place in places]


def worlds_batch(game: Game, spec: EnvironmentSpec, options: KindOptions | None = None) -> Worlds:
    """Makes the batch of a game's agents. With several kinds of them, `options` say which are trained."""
    return Worlds(SharedWorlds(game, spec, options))
