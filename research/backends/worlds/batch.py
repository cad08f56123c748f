"""A batch of agents that share worlds.

A slot is idle while its agent waits for its turn or for its next episode. When that episode is ready, the
slot reports an end without a transition, so that a masked reset can hand it the first observation.
A world in which a slot was cut off, or which is to get reset options, drains: its other slots finish their
episodes, and then all restart together.
"""

from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from typing import Any

import numpy as np
from gymnasium.vector import AutoresetMode

from research.backends.backend import Order
from research.backends.scripted import default_actions
from research.backends.seats import outcome_metrics
from research.backends.worlds.casting import Cast
from research.backends.worlds.game import Game, Reports
from research.contract import (
    Array,
    Batch,
    Info,
    ResetResult,
    StepResult,
    copy_rows,
    put_rows,
    reset_slots,
    slot_seeds,
    take_rows,
    task_options,
)
from research.errors import RunError

MAX_IDLE_STEPS = 100_000


class Worlds(Batch):
    def __init__(
        self, game: Game, order: Order, trained: str | None = None, others: Mapping[str, str] | None = None
    ) -> None:
        self.game = game
        with ExitStack() as on_error:
            on_error.callback(game.close)
            self._cast = cast = Cast(game, order, trained, others or {})
            on_error.pop_all()
        kind = cast.own.kind
        self.num_envs = len(cast.rows)
        self.single_observation_space, self.single_action_space = kind.observation_space, kind.action_space
        self.metadata = {
            "autoreset_mode": AutoresetMode.DISABLED,
            "resets_one_slot": False,
            "takes_options": game.takes_options,
            "seats": [seat for part in cast.parts for seat in part.rivals.seats],
            "has_opponents": bool(order.opponents),
            "layout": kind.layout,
        } | ({"idle": game.idle} if game.idle else {})
        self._world_of = cast.rows // kind.n_agents
        self._slot_of = dict(zip(cast.rows.tolist(), range(self.num_envs), strict=True))
        # A slot is spent once it has begun an episode since its world's restart.
        self._playing, self._ready, self._spent = np.zeros((3, self.num_envs), bool)
        # The reset options that each slot's world last restarted with.
        self._tasks: Info = {}
        self._draining = np.ones(game.n_worlds, bool)
        self._stalled = np.ones(game.n_worlds, bool)
        self._idle_steps = 0

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> ResetResult:
        cast, mask = self._cast, np.zeros(self.num_envs, bool)
        mask[reset_slots(options, self.num_envs)] = True
        tasks = task_options(options)
        anew = seed is not None or "reset_mask" not in (options or {}) or tasks.keys() != self._tasks.keys()
        self._draining[self._world_of[mask if anew or tasks else mask & self._playing]] = True
        self._spent |= mask & anew
        self._playing &= ~mask
        self._ready &= ~self._barred()
        self._find_stalled()
        if worlds := (self._stalled & ~self._by_world(~mask)).nonzero()[0].tolist():
            self._restart(worlds, seed, self._shared(tasks))
        info: Info = {"task": copy_rows(self._tasks)} if tasks and tasks.keys() == self._tasks.keys() else {}
        info["active"] = begun = mask & self._ready
        self._playing |= begun
        self._spent |= begun
        self._ready &= ~begun
        return take_rows(cast.own.observations, cast.rows), self._with_masks(info)

    def step(self, actions: Array) -> StepResult:
        own, rows = self._cast.own, self._cast.rows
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
        return observations, own.rewards[rows] * active, terminated, truncated, info

    def render_slot(self, slot: int) -> Array | None:
        return self.game.render() if self._world_of[slot] == 0 else None

    def take_statistics(self) -> dict[str, float]:
        return self.game.take_statistics()

    def get_slots(self, name: str, slots: Sequence[int]) -> list[Any]:
        if hasattr(self, name) or not hasattr(inner := self.game.inner(), "env_method"):
            return super().get_slots(name, slots)
        return inner.get_attr(name, self._cast.rows[list(slots)].tolist())

    def set_slots(self, name: str, value: Any, slots: Sequence[int]) -> None:
        if hasattr(self, name) or not hasattr(inner := self.game.inner(), "env_method"):
            return super().set_slots(name, value, slots)
        return inner.set_attr(name, value, self._cast.rows[list(slots)].tolist())

    def call_slots(self, name: str, slots: Sequence[int], *args: Any, **kwargs: Any) -> list[Any]:
        if hasattr(self, name) or not hasattr(inner := self.game.inner(), "env_method"):
            return super().call_slots(name, slots, *args, **kwargs)
        return inner.env_method(name, *args, indices=self._cast.rows[list(slots)].tolist(), **kwargs)

    def close_extras(self, **kwargs: Any) -> None:
        self.game.close()

    def _advance(self, actions: Array, all_playing: bool) -> None:
        cast, own = self._cast, self._cast.own
        own.actions[cast.rows] = actions
        # The game still asks about an agent whose slot is idle, and the slot's action may not be legal.
        if not all_playing and len(unplayed := cast.rows[own.deciding[cast.rows] & ~self._playing]):
            own.actions[unplayed] = default_actions(
                self.single_action_space, own.masks_of(unplayed), len(unplayed)
            )
        for part in cast.parts:
            part.act()
        for roster in cast.rosters.values():
            roster.start_step()
        asked = {
            world: {name: roster.actions[roster.rows(world)] for name, roster in cast.rosters.items()}
            for world in (~self._stalled).nonzero()[0].tolist()
        }
        for world, reports in zip(asked, self.game.advance(asked) if asked else [], strict=True):
            if reports is None:
                self._forget(world)
                self._playing[self._world_of == world], self._draining[world] = False, True
            else:
                self._take(world, reports)

    def _restart(self, worlds: list[int], seed: int | None, tasks: Info) -> None:
        cast, own = self._cast, self._cast.own
        seeds = [None] * self.game.n_worlds if seed is None else slot_seeds(seed, self.game.n_worlds)
        for index, part in enumerate(cast.parts if seed is not None else ()):
            part.rivals.seed(seeds[0] + index)  # type: ignore[operator]
        # An agent that another plays takes the task of the slot before it.
        nearest = np.maximum(np.searchsorted(cast.rows, np.arange(own.size), "right") - 1, 0)
        nearest += self._world_of[nearest] < np.arange(own.size) // own.kind.n_agents
        options = {world: take_rows(tasks, nearest[own.rows(world)]) for world in worlds}
        for world, reports in zip(
            worlds, self.game.restart({w: seeds[w] for w in worlds}, options), strict=True
        ):
            self._forget(world)
            self._take(world, reports)
        restarted = np.isin(self._world_of, worlds)
        self._ready[restarted] = own.deciding[cast.rows][restarted]
        self._draining[worlds] = self._stalled[worlds] = self._spent[restarted] = False
        self._tasks = {
            name: np.where(restarted, rows, self._tasks.get(name, rows)) for name, rows in tasks.items()
        }

    def _shared(self, tasks: Info) -> Info:
        """The options as the game can apply them, where several agents have to share one value."""
        kind = self._cast.own.kind
        groups = self._world_of * kind.n_agents
        if kind.option_groups is not None:
            groups = groups + np.array(kind.option_groups)[self._cast.rows % kind.n_agents]
        _, first, group_of = np.unique(groups, return_index=True, return_inverse=True)
        return take_rows(tasks, first[group_of])

    def _take(self, world: int, reports: Reports) -> None:
        for name, report in reports.items():
            self._cast.rosters[name].take(world, report)

    def _forget(self, world: int) -> None:
        for roster in self._cast.rosters.values():
            roster.forget(world)

    def _by_world(self, flags: Array) -> Array:
        return np.logical_or.reduce(flags.reshape(self.game.n_worlds, -1), axis=1)

    def _barred(self) -> Array:
        """The slots that may begin no episode until their world has restarted."""
        return self._draining[self._world_of] & self._spent

    def _find_stalled(self) -> None:
        needs_restart = self._draining | (not self.game.restarts_itself)
        self._stalled = needs_restart & ~self._by_world(self._playing | self._ready)

    def _with_masks(self, info: Info) -> Info:
        masks = self._cast.own.masks_of(self._cast.rows)
        return info if masks is None else {**info, "action_mask": masks}

    def _metrics(self) -> Info:
        cast = self._cast
        metrics = take_rows(cast.own.metrics, cast.rows)
        if not self.metadata["has_opponents"]:
            return metrics
        lead = cast.own.returns[cast.rows]
        if cast.opposite is not None:
            lead -= cast.opposite.roster.returns[cast.opposite.rows]
        if "outcome" in metrics:
            lead = np.where(np.isnan(metrics["outcome"]), lead, metrics["outcome"])
        return metrics | outcome_metrics(lead)
