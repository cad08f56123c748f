"""The present state of one kind of agent in all worlds."""

from collections.abc import Iterable, Mapping
from numbers import Real
from typing import Any

import numpy as np
from gymnasium.vector.utils import create_empty_array

from research.backends.scripted import default_actions
from research.backends.worlds.game import Kind, Report
from research.contract import Array, Observations, copy_rows, put_rows, take_rows

MAX_METRICS = 256


class Roster:
    def __init__(self, kind: Kind, n_worlds: int) -> None:
        self.kind = kind
        self.size = size = n_worlds * kind.n_agents
        self.observations: Observations = create_empty_array(kind.observation_space, size)
        self.masks: Array | None = None
        self.actions = default_actions(kind.action_space, None, size)
        self.in_episode, self.deciding, self.beginning, self.ended, self.timed_out = np.zeros((5, size), bool)
        self.rewards, self.returns = np.zeros((2, size))
        self.last: dict[int, Observations] = {}
        # The latest value that each episode has given.
        self.metrics: dict[str, Array] = {}
        # The worlds in which every agent simply went on in the last step. Most steps need no more than that.
        self.steady: set[int] = set()
        self._n_worlds = n_worlds

    @property
    def all_steady(self) -> bool:
        return len(self.steady) == self._n_worlds

    def rows(self, world: int) -> slice:
        return slice(world * self.kind.n_agents, (world + 1) * self.kind.n_agents)

    def masks_of(self, rows: Array) -> Array | None:
        return None if self.masks is None else self.masks[rows]

    def start_step(self) -> None:
        self.last = {}
        if not self.all_steady and self.beginning.any():
            self.returns[self.beginning] = 0
            for values in self.metrics.values():
                values[self.beginning] = np.nan

    def forget(self, world: int) -> None:
        self.steady.discard(world)
        for flags in (self.in_episode, self.deciding, self.beginning, self.ended):
            flags[self.rows(world)] = False

    def take(self, world: int, report: Report) -> None:
        rows, everyone = self.rows(world), np.count_nonzero(report.deciding) == self.kind.n_agents
        routine = everyone and not np.count_nonzero(report.ended)
        if routine and world in self.steady:
            self.rewards[rows] = report.rewards
        else:
            (self.steady.add if routine and self.in_episode[rows].all() else self.steady.discard)(world)
            self._follow_episodes(rows, report)
        self.returns[rows] += self.rewards[rows]
        self._keep(rows, slice(None) if everyone else report.deciding.nonzero()[0], report)

    def _follow_episodes(self, rows: slice, report: Report) -> None:
        deciding = report.deciding
        playing = self.in_episode[rows]
        self.ended[rows] = ended = report.ended & playing
        self.rewards[rows] = np.where(playing & (ended | deciding), report.rewards, 0)
        for row in ended.nonzero()[0].tolist():
            # An end without its true last observation is a termination, in which the one before stands in.
            known, place = row in report.last, rows.start + row
            self.timed_out[place] = known and report.timed_out[row]
            self.last[place] = report.last[row] if known else copy_rows(take_rows(self.observations, place))
        self.beginning[rows] = deciding & (ended | ~playing)
        self.in_episode[rows] = deciding | (playing & ~ended)
        self.deciding[rows] = deciding

    def _keep(self, rows: slice, fresh: Any, report: Report) -> None:
        put_rows(take_rows(self.observations, rows), fresh, take_rows(report.observations, fresh))
        if report.masks is not None and self.masks is None:
            self.masks = np.ones((self.size, report.masks.shape[1]), bool)
        if self.masks is not None:
            self.masks[rows][fresh] = True if report.masks is None else report.masks[fresh]
        for name, values in report.metrics.items():
            if name not in self.metrics and len(self.metrics) < MAX_METRICS:
                self.metrics[name] = np.full(self.size, np.nan)
            if name in self.metrics:
                np.copyto(self.metrics[name][rows], values, where=~np.isnan(values))


def numbers_in(infos: Iterable[tuple[int, Mapping[str, Any]]], n_rows: int) -> dict[str, Array]:
    """Metrics from the numbers in some rows' infos, at their top level or under `metrics`."""
    metrics: dict[str, Array] = {}
    for row, info in infos:
        nested = info.get("metrics")
        for name, value in {**info, **nested}.items() if isinstance(nested, dict) else info.items():
            if isinstance(value, Real | np.bool_) and name not in ("truncated", "TimeLimit.truncated"):
                name = "success" if name == "is_success" else str(name)
                if name not in metrics:
                    metrics[name] = np.full(n_rows, np.nan)
                metrics[name][row] = value
    return metrics
