"""The present state of one kind of agent in all worlds."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from numbers import Real
from typing import Any

import numpy as np
from gymnasium.vector.utils import create_empty_array

from research.backends.shared.opponents import default_actions
from research.backends.shared.worlds.game import AgentGroup, GroupResult
from research.core.rows import Array, Observations, copy_rows, put_rows, take_rows

MAX_METRICS = 256


class GroupState:
    """The observations, actions and episodes of one kind of agent, with a row for each in every world."""

    def __init__(self, agent_group: AgentGroup, n_worlds: int) -> None:
        self.agent_group = agent_group
        self.size = size = n_worlds * agent_group.n_agents
        self.observations: Observations = create_empty_array(agent_group.observation_space, size)
        self.masks: Array | None = None
        self.actions = default_actions(agent_group.action_space, None, size)
        self.in_episode, self.deciding, self.beginning, self.ended, self.timed_out = np.zeros((5, size), bool)
        # The agents whose episode has begun before their first decision, and those whose has just ended so.
        self.seated, self.unplayed = np.zeros((2, size), bool)
        self.rewards, self.returns = np.zeros((2, size))
        # What was paid before an episode's first decision. It joins the reward for that decision.
        self._early_rewards = np.zeros(size)
        # Each agent's latest episode, counted from 0.
        self.episode_numbers = np.full(size, -1)
        self.last: dict[int, Observations] = {}
        # The latest value that each episode has given.
        self.metrics: dict[str, Array] = {}
        # By row, what the game has said in this step.
        self.infos: dict[int, Mapping[str, Any]] = {}
        # The worlds in which every agent simply went on in the last step. Most steps need no more than that.
        self.steady: set[int] = set()
        self._n_worlds = n_worlds

    @property
    def all_steady(self) -> bool:
        return len(self.steady) == self._n_worlds

    def rows(self, world: int) -> slice:
        return slice(world * self.agent_group.n_agents, (world + 1) * self.agent_group.n_agents)

    def masks_of(self, rows: Array) -> Array | None:
        return None if self.masks is None else self.masks[rows]

    def start_step(self) -> None:
        self.last = {}
        self.infos = {}
        if self.all_steady:
            return
        self.returns[self.beginning] = 0
        self._forget_metrics(self.beginning | self.ended | self.unplayed)
        self.unplayed[:] = False

    def forget(self, world: int) -> None:
        rows = self.rows(world)
        self.steady.discard(world)
        for flags in (self.in_episode, self.deciding, self.beginning, self.ended, self.seated, self.unplayed):
            flags[rows] = False
        for row in range(rows.start, rows.stop) if self.infos else ():
            self.infos.pop(row, None)

    def restart(self, world: int, result: GroupResult) -> None:
        """Takes a world's first result. Any end in it is that of an episode from before the restart."""
        rows = self.rows(world)
        self.forget(world)
        self._forget_metrics(rows)
        self.returns[rows] = 0
        if result.seated is not None:
            self.seated[rows] = result.seated
        self.take(world, replace(result, ended=np.zeros_like(result.ended)))

    def take(self, world: int, result: GroupResult) -> None:
        rows = self.rows(world)
        everyone = np.count_nonzero(result.deciding) == self.agent_group.n_agents
        routine = everyone and not np.count_nonzero(result.ended)
        if routine and world in self.steady:
            self.rewards[rows] = result.rewards
        else:
            if routine and self.in_episode[rows].all():
                self.steady.add(world)
            else:
                self.steady.discard(world)
            self._follow_episodes(rows, result)
        self.returns[rows] += self.rewards[rows]
        self._keep(rows, slice(None) if everyone else result.deciding.nonzero()[0], result)

    def _follow_episodes(self, rows: slice, result: GroupResult) -> None:
        deciding = result.deciding
        playing = self.in_episode[rows]
        self.ended[rows] = ended = result.ended & playing
        self.unplayed[rows] = unplayed = result.ended & ~playing
        has_result = playing & (ended | deciding)
        early = self._early_rewards[rows]
        self.rewards[rows] = np.where(
            has_result, result.rewards + early, np.where(unplayed, result.rewards, 0)
        )
        self.returns[rows][unplayed] = early[has_result] = 0
        for row in ended.nonzero()[0].tolist():
            # An end without its true last observation is a termination, in which the one before stands in.
            known = row in result.last
            place = rows.start + row
            self.timed_out[place] = known and result.timed_out[row]
            self.last[place] = result.last[row] if known else copy_rows(take_rows(self.observations, place))
        self.beginning[rows] = beginning = deciding & (ended | ~playing)
        early[beginning] = 0 if result.early_rewards is None else result.early_rewards[beginning]
        self.episode_numbers[rows] += beginning | unplayed
        self.seated[rows] &= ~(beginning | unplayed)
        self.in_episode[rows] = deciding | (playing & ~ended)
        self.deciding[rows] = deciding

    def _keep(self, rows: slice, fresh: Any, result: GroupResult) -> None:
        put_rows(take_rows(self.observations, rows), fresh, take_rows(result.observations, fresh))
        if result.masks is not None and self.masks is None:
            self.masks = np.ones((self.size, result.masks.shape[1]), bool)
        if self.masks is not None:
            self.masks[rows][fresh] = True if result.masks is None else result.masks[fresh]
        for name, values in result.metrics.items():
            if name not in self.metrics and len(self.metrics) < MAX_METRICS:
                self.metrics[name] = np.full(self.size, np.nan)
            if name in self.metrics:
                np.copyto(self.metrics[name][rows], values, where=~np.isnan(values))
        for row, info in result.infos.items():
            if info:
                self.infos[rows.start + row] = info

    def _forget_metrics(self, rows: Array | slice) -> None:
        for values in self.metrics.values():
            values[rows] = np.nan


def numbers_in(infos: Iterable[tuple[int, Mapping[str, Any]]], n_rows: int) -> dict[str, Array]:
    """Makes metrics of the numbers in some rows' infos, at their top level or under `metrics`."""
    metrics: dict[str, Array] = {}
    for row, info in infos:
        nested = info.get("metrics")
        entries = {**info, **nested} if isinstance(nested, dict) else info
        for name, value in entries.items():
            if isinstance(value, Real | np.bool_) and name not in ("truncated", "TimeLimit.truncated"):
                name = "success" if name == "is_success" else str(name)
                if name not in metrics:
                    metrics[name] = np.full(n_rows, np.nan)
                metrics[name][row] = value
    return metrics
