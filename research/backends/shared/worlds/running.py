"""The running worlds, which all learners step and restart together.

    A world that is   on                                      becomes
    running           a slot cut off, or new reset options    draining: its spent slots begin no episode
    draining          no slot left playing or ready           stalled: it is not stepped, and all slots end
    stalled           a reset of all its slots                running, with no slot spent

A world that does not restart by itself stalls as a draining one does, though not while a slot awaits its
first turn, unless another was cut off.
"""

from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass

import numpy as np

from research.backends.shared.backend import EnvironmentSpec
from research.backends.shared.worlds.game import Game
from research.backends.shared.worlds.options import KindOptions
from research.backends.shared.worlds.policy_mapping import PolicyMapping
from research.backends.shared.worlds.slots import SharedTasks, Slots
from research.core.contract import ResetResult, StepResult, game_seed, slot_seeds
from research.core.errors import RunError
from research.core.rows import Array, Info

MAX_IDLE_STEPS = 100_000


@dataclass(frozen=True)
class ResetRequest:
    mask: Array
    tasks: Info
    seed: int | None
    # Whether the caller starts afresh, and does not just want the next episodes.
    is_whole: bool


class SharedWorlds:
    """Its methods take and give a value for each learner, by kind."""

    def __init__(self, game: Game, spec: EnvironmentSpec, options: KindOptions | None = None) -> None:
        self.game, self.has_two_sides = game, bool(spec.opponents)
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
        """A learner that has nothing to reset makes no request."""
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
        """Each learner may call it."""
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
