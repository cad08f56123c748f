"""Tells which steps reach the same place, and counts the visits in a table of fixed size."""

from functools import cache
from math import ceil

import numpy as np
from gymnasium.wrappers.utils import RunningMeanStd

from research.compute.kernels import lean_kernel
from research.config.schemas.exploration import Exploration
from research.core.contract import State
from research.core.errors import UserError
from research.core.rows import Array
from research.system.machine import require_memory
from research.training.exploration.sight import Seen

# A place can lie in one of this many entries of the table, which make a bucket.
WAYS = 8
# The fields of an entry. TIME is that of the latest visit.
KEY, COUNT, TIME = range(3)
ENTRY_BYTES = 24
# Fractions are watched for this many steps, and then cut into cells by how they have spread.
WATCHED_STEPS = 100
# What hardly varied in those steps counts as if it had varied this much.
LEAST_VARIANCE = 1e-4
# With more axes than these, no cell would be met twice.
MOST_AXES = 6
# A cell's side, in deviations, grows by this with each axis, so that there are never very many.
SIDE_PER_AXIS = 1 / 8


@lean_kernel
def _count_visits(places: Array, factors: Array, table: Array, time: int, counts: Array) -> None:
    """Counts a visit to each place, a row of bytes. A new one replaces its bucket's longest unvisited."""
    for row in range(places.shape[0]):
        key = np.uint64(0)
        for at in range(places.shape[1]):
            key += factors[at] * np.uint64(places[row, at])
        bucket = (key >> np.uint64(32)) % np.uint64(table.shape[0])
        way = 0
        for other in range(WAYS):
            if table[bucket, other, KEY] == key:
                way = other
                break
            if table[bucket, other, TIME] < table[bucket, way, TIME]:
                way = other
        if table[bucket, way, KEY] != key:
            table[bucket, way, KEY] = key
            table[bucket, way, COUNT] = 0
        table[bucket, way, COUNT] += np.uint64(1)
        table[bucket, way, TIME] = time
        counts[row] = table[bucket, way, COUNT]


@cache
def _hash_factors(n_bytes: int) -> Array:
    return np.random.PCG64(0).random_raw(n_bytes)


@cache
def _directions(n_axes: int) -> Array:
    # Unlike a `Generator`, this gives the same numbers under every version of NumPy.
    return np.random.RandomState(0).normal(size=(n_axes, MOST_AXES))


class Visits:
    """Counts how often each place has been visited, in the run or in a slot's episode."""

    def __init__(self, options: Exploration, n_slots: int) -> None:
        what = f"exploration.max_places={options.max_places}"
        require_memory(options.max_places * ENTRY_BYTES, what, "Lower it.")
        self._table = np.zeros((ceil(options.max_places / WAYS), WAYS, 3), np.uint64)
        self._entries = self._table.reshape(-1, 3)
        self._time = 0
        self._cell_size = options.cell_size
        self._spread = RunningMeanStd()
        self._n_watched = 0
        # Within episodes, a place's key includes the episode's number, so nothing has to be cleared.
        self._episodes = np.arange(n_slots, dtype=np.int64) if options.scope == "episode" else None
        self.n_first_visits = 0

    def begin_episodes(self, slots: Array) -> None:
        if self._episodes is not None:
            self._episodes[slots] += len(self._episodes)

    def count(self, seen: Seen, *, is_step: bool) -> Array | None:
        """Returns the number of each slot's visit, from 1, or None while fractions are still watched."""
        cells = self._cells(seen, is_step)
        if cells is None:
            return None
        if self._episodes is not None:
            cells.append(self._episodes[seen.slots, None])
        places = np.hstack([np.ascontiguousarray(part).view(np.uint8) for part in cells])
        counts = np.empty(len(places))
        self._time += 1
        _count_visits(places, _hash_factors(places.shape[1]), self._table, self._time, counts)
        self.n_first_visits += int(np.count_nonzero(counts == 1))
        return counts

    def get_state(self) -> State:
        used = np.flatnonzero(self._entries[:, COUNT])
        return {
            "used": used,
            "entries": self._entries[used],
            "time": self._time,
            "spread": dict(vars(self._spread)),
            "n_watched": self._n_watched,
            "episodes": None if self._episodes is None else self._episodes.copy(),
            "n_first_visits": self.n_first_visits,
        }

    def set_state(self, state: State) -> None:
        self._entries[:] = 0
        self._entries[state["used"]] = state["entries"]
        self._time = state["time"]
        vars(self._spread).update(state["spread"])
        self._n_watched = state["n_watched"]
        if self._episodes is not None:
            self._episodes[:] = state["episodes"]
        self.n_first_visits = state["n_first_visits"]

    def _cells(self, seen: Seen, is_step: bool) -> list[Array] | None:
        """Arrays whose rows are equal for steps that reach the same place."""
        if self._cell_size is not None:
            return [_nearest(rows / self._cell_size) for rows in (*seen.parts, *seen.entries.values())]
        cells = [rows for rows in seen.parts if rows.dtype.kind != "f"]
        cells += [_whole(name, rows) for name, rows in seen.entries.items()]
        fractions = [rows for rows in seen.parts if rows.dtype.kind == "f"]
        if not fractions:
            return cells
        values = np.hstack(fractions, dtype=float)
        if self._n_watched < WATCHED_STEPS:
            self._spread.update(values)
            self._n_watched += is_step
            return None
        return [*cells, self._cells_by_spread(values)]

    def _cells_by_spread(self, values: Array) -> Array:
        variances = self._spread.var + LEAST_VARIANCE
        standard = (values - self._spread.mean) / np.sqrt(variances)
        if standard.shape[1] > MOST_AXES:
            n_varying = max(1.0, (self._spread.var / variances).sum())
            standard = standard @ _directions(standard.shape[1]) / np.sqrt(n_varying)
        return _nearest(standard / (SIDE_PER_AXIS * standard.shape[1]))


def _nearest(values: Array) -> Array:
    """Rounds to whole floats. Halves go up, so that all cells are as large, and no zero has a sign."""
    return np.floor(values + 0.5)


def _whole(name: str, rows: Array) -> Array:
    if (rows % 1).any():
        raise UserError(
            f"exploration.info: {name!r} holds fractions, such as {rows[rows % 1 != 0][0]:g}. "
            "Set exploration.cell_size to the side of one place, in the game's units."
        )
    return rows + 0.0  # This turns -0.0 into 0.0.
