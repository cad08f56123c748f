"""A batch of agents that share worlds.

A slot is idle while its agent waits for its turn or for its next episode. When that episode is ready, the
slot reports an end without a transition, so that a masked reset can hand it the first observation.

    A slot that is    on                                      becomes
    playing           its episode's end, or a masked reset    waiting
    waiting           its agent's next first observation      ready, unless its world drains and it is spent
    ready             a masked reset                          playing, and spent

    A world that is   on                                      becomes
    running           a slot cut off, or new reset options    draining: its spent slots begin no episode
    draining          no slot left playing or ready           stalled: it is not stepped, and all slots end
    stalled           a reset of all its slots                running, with no slot spent

A world that does not restart by itself stalls as a draining one does, though not while a slot awaits its
first turn.
"""

from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from typing import Any

import numpy as np
from gymnasium.vector import AutoresetMode

from research.backends.backend import EnvironmentSpec
from research.backends.opponents.mapping import Lineup
from research.backends.opponents.outcomes import decide_outcomes, outcome_metrics
from research.backends.opponents.scripted import default_actions
from research.backends.worlds.game import Game, GroupResults
from research.backends.worlds.policy_mapping import PolicyMapping
from research.contract import Batch, ResetResult, StepResult, slot_seeds
from research.errors import RunError
from research.reset_options import game_options, reset_slots
from research.rows import Array, Info, copy_rows, put_rows, take_rows
from research.traits import Traits

MAX_IDLE_STEPS = 100_000


class Worlds(Batch):
    def __init__(
        self,
        game: Game,
        spec: EnvironmentSpec,
        trained: str | None = None,
        others: Mapping[str, str] | None = None,
    ) -> None:
        self.game = game
        with ExitStack() as on_error:
            on_error.callback(game.close)
            self._mapping = mapping = PolicyMapping(game, spec, trained, others or {})
            on_error.pop_all()
        agent_group = mapping.own.agent_group
        self.num_envs = len(mapping.rows)
        self.single_observation_space, self.single_action_space = (
            agent_group.observation_space,
            agent_group.action_space,
        )
        self.metadata = {"autoreset_mode": AutoresetMode.DISABLED}
        self._has_two_sides = bool(spec.opponents)
        opponents = [opponent for part in mapping.parts for opponent in part.opponents.opponents]
        self.traits = Traits(
            may_idle=game.may_idle,
            idle_reason=game.idle_reason,
            resets_one_slot=False,
            takes_options=game.takes_options,
            details=(
                Lineup(opponents, has_two_sides=self._has_two_sides),
                agent_group.layout,
                agent_group.conversion,
                *game.details,
            ),
        )
        self._world_of = mapping.rows // agent_group.n_agents
        self._slot_of = dict(zip(mapping.rows.tolist(), range(self.num_envs), strict=True))
        # A slot is spent once it has begun an episode since its world's restart.
        self._playing, self._ready, self._spent = np.zeros((3, self.num_envs), bool)
        # The reset options that each slot's world last restarted with.
        self._tasks: Info = {}
        self._draining = np.ones(game.n_worlds, bool)
        self._stalled = np.ones(game.n_worlds, bool)
        self._idle_steps = 0

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> ResetResult:
        mask = np.zeros(self.num_envs, bool)
        mask[reset_slots(options, self.num_envs)] = True
        tasks = game_options(options)
        is_whole = seed is not None or "reset_mask" not in (options or {})
        if is_whole or tasks.keys() != self._tasks.keys():
            # What these slots' worlds are playing now is of no use to them.
            self._spent |= mask
            needing_restart = mask
        elif tasks:
            needing_restart = mask
        else:
            needing_restart = mask & self._playing  # They were cut off.
        self._draining[self._world_of[needing_restart]] = True
        self._playing &= ~mask
        self._ready &= ~self._barred()
        self._find_stalled()

        wholly_masked = ~self._by_world(~mask)
        worlds = np.flatnonzero(self._stalled & wholly_masked).tolist()
        if worlds:
            self._restart(worlds, seed, self._shared(tasks))

        begun = mask & self._ready
        self._playing |= begun
        self._spent |= begun
        self._ready &= ~begun
        info: Info = {"active": begun}
        if tasks and tasks.keys() == self._tasks.keys():
            info["task"] = copy_rows(self._tasks)
        return take_rows(self._mapping.own.observations, self._mapping.rows), self._with_masks(info)

    def step(self, actions: Array) -> StepResult:
        own, rows = self._mapping.own, self._mapping.rows
        all_playing = np.count_nonzero(self._playing) == self.num_envs
        self._advance(actions, all_playing)
        if all_playing and own.all_steady:
            self._idle_steps = 0
            info = self._with_masks({"active": self._playing.copy(), "metrics": self._metrics()})
            return take_rows(own.observations, rows), own.rewards[rows], ~self._playing, ~self._playing, info

        active = self._playing & (own.ended[rows] | own.deciding[rows])
        ended = active & own.ended[rows]
        terminated = ended & ~own.timed_out[rows]
        self._playing &= ~ended
        self._ready = own.beginning[rows] & ~self._barred()
        self._find_stalled()
        truncated = (ended | self._ready | self._stalled[self._world_of]) & ~terminated

        observations = take_rows(own.observations, rows)
        for row, last in own.last.items():
            if row in self._slot_of:
                put_rows(observations, self._slot_of[row], last)
        self._idle_steps = 0 if active.any() else self._idle_steps + 1
        if self._idle_steps > MAX_IDLE_STEPS:
            raise RunError(
                f"None of the trained agents has acted for {MAX_IDLE_STEPS:,} steps. Are they gone?"
            )
        info = self._with_masks({"active": active, "metrics": self._metrics()})
        return observations, np.where(active, own.rewards[rows], 0), terminated, truncated, info

    def render_slot(self, slot: int) -> Array | None:
        return self.game.render() if self._world_of[slot] == 0 else None

    def take_statistics(self) -> dict[str, float]:
        return self.game.take_statistics()

    def get_slots(self, name: str, slots: Sequence[int]) -> list[Any]:
        if (envs := self._vec_env_for(name)) is not None:
            return envs.get_attr(name, self._rows_of(slots))
        return super().get_slots(name, slots)

    def set_slots(self, name: str, value: Any, slots: Sequence[int]) -> None:
        if (envs := self._vec_env_for(name)) is not None:
            return envs.set_attr(name, value, self._rows_of(slots))
        return super().set_slots(name, value, slots)

    def call_slots(self, name: str, slots: Sequence[int], *args: Any, **kwargs: Any) -> list[Any]:
        if (envs := self._vec_env_for(name)) is not None:
            return envs.env_method(name, *args, indices=self._rows_of(slots), **kwargs)
        return super().call_slots(name, slots, *args, **kwargs)

    def close_extras(self, **kwargs: Any) -> None:
        self.game.close()

    def _vec_env_for(self, name: str) -> Any:
        """The user's own `VecEnv`, for an attribute that this batch lacks."""
        return None if hasattr(self, name) else self.game.vec_env()

    def _rows_of(self, slots: Sequence[int]) -> list[int]:
        return self._mapping.rows[list(slots)].tolist()

    def _advance(self, actions: Array, all_playing: bool) -> None:
        mapping, own = self._mapping, self._mapping.own
        own.actions[mapping.rows] = actions
        # The game still asks about an agent whose slot is idle, and the slot's action may not be legal.
        if not all_playing and len(unplayed := mapping.rows[own.deciding[mapping.rows] & ~self._playing]):
            own.actions[unplayed] = default_actions(
                self.single_action_space, own.masks_of(unplayed), len(unplayed)
            )
        for part in mapping.parts:
            part.act()
        for state in mapping.states.values():
            state.start_step()
        asked = {
            world: {name: state.actions[state.rows(world)] for name, state in mapping.states.items()}
            for world in (~self._stalled).nonzero()[0].tolist()
        }
        for world, results in zip(asked, self.game.advance(asked) if asked else [], strict=True):
            if results is None:
                self._forget(world)
                self._playing[self._world_of == world], self._draining[world] = False, True
            else:
                self._take(world, results)

    def _restart(self, worlds: list[int], seed: int | None, tasks: Info) -> None:
        mapping, own = self._mapping, self._mapping.own
        seeds: Sequence[int | None] = [None] * self.game.n_worlds
        if seed is not None:
            seeds = world_seeds = slot_seeds(seed, self.game.n_worlds)
            for index, part in enumerate(mapping.parts):
                part.opponents.seed(world_seeds[0] + index)
        # An agent that another plays takes the task of the slot before it.
        nearest = np.maximum(np.searchsorted(mapping.rows, np.arange(own.size), "right") - 1, 0)
        nearest += self._world_of[nearest] < np.arange(own.size) // own.agent_group.n_agents
        options = {world: take_rows(tasks, nearest[own.rows(world)]) for world in worlds}
        for world, results in zip(
            worlds, self.game.restart({w: seeds[w] for w in worlds}, options), strict=True
        ):
            self._forget(world)
            for state in mapping.states.values():
                state.returns[state.rows(world)] = 0  # A game may end before an agent's first turn.
            self._take(world, results)
        restarted = np.isin(self._world_of, worlds)
        self._ready[restarted] = own.deciding[mapping.rows][restarted]
        self._draining[worlds] = self._stalled[worlds] = self._spent[restarted] = False
        self._tasks = {
            name: np.where(restarted, rows, self._tasks.get(name, rows)) for name, rows in tasks.items()
        }

    def _shared(self, tasks: Info) -> Info:
        """The options as the game can apply them, where several agents have to share one value."""
        agent_group = self._mapping.own.agent_group
        groups = self._world_of * agent_group.n_agents
        if agent_group.option_groups is not None:
            groups = groups + np.array(agent_group.option_groups)[self._mapping.rows % agent_group.n_agents]
        _, first, group_of = np.unique(groups, return_index=True, return_inverse=True)
        return take_rows(tasks, first[group_of])

    def _take(self, world: int, results: GroupResults) -> None:
        for name, result in results.items():
            self._mapping.states[name].take(world, result)

    def _forget(self, world: int) -> None:
        for state in self._mapping.states.values():
            state.forget(world)

    def _by_world(self, flags: Array) -> Array:
        return np.logical_or.reduce(flags.reshape(self.game.n_worlds, -1), axis=1)

    def _barred(self) -> Array:
        """The slots that may begin no episode until their world has restarted."""
        return self._draining[self._world_of] & self._spent

    def _find_stalled(self) -> None:
        needs_restart = self._draining | (not self.game.restarts_itself)
        self._stalled = needs_restart & ~self._by_world(self._playing | self._ready)
        if self.game.takes_turns:
            goes_on = [self._by_world(state.in_episode) for state in self._mapping.states.values()]
            awaits_first_turn = self._by_world(~self._spent) & np.any(goes_on, axis=0)
            self._stalled &= ~awaits_first_turn

    def _with_masks(self, info: Info) -> Info:
        masks = self._mapping.own.masks_of(self._mapping.rows)
        return info if masks is None else {**info, "action_mask": masks}

    def _metrics(self) -> Info:
        mapping = self._mapping
        metrics = take_rows(mapping.own.metrics, mapping.rows)
        if not self._has_two_sides:
            return metrics
        lead = mapping.own.returns[mapping.rows]
        if mapping.opposite is not None:
            lead -= mapping.opposite.state.returns[mapping.opposite.rows]
        return metrics | outcome_metrics(decide_outcomes(lead, metrics.get("outcome")))
