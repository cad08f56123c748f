"""A simulator for each slot, as `vec=dummy` and `vec=subproc` ask, behind the methods of a single one."""

from collections.abc import Callable, Sequence
from functools import partial, partialmethod
from typing import Any

import numpy as np

from research.backends.backend import EnvironmentSpec
from research.backends.simulator.checked import Checked
from research.backends.vector.worker_pool import WorkerPool
from research.contract import State
from research.rows import Array, take_rows

_ONLY_SLOT = np.zeros(1, np.int64)


class PooledSimulator:
    def __init__(self, make_simulator: Callable[[int], Any], spec: EnvironmentSpec) -> None:
        self._pool = WorkerPool(partial(Checked, make_simulator, 1), spec)
        self._slots = range(spec.n_envs)

    def _by_rows(self, method: str, slots: Array, *arrays: Any) -> Any:
        arguments = {
            slot: (_ONLY_SLOT, *(take_rows(rows, slice(row, row + 1)) for rows in arrays))
            for row, slot in enumerate(slots.tolist())
        }
        return _joined(self._pool.call(method, arguments))

    reset = partialmethod(_by_rows, "reset")
    step = partialmethod(_by_rows, "step")
    observe = partialmethod(_by_rows, "observe")
    legal_actions = partialmethod(_by_rows, "legal_actions")
    to_move = partialmethod(_by_rows, "to_move")
    score = partialmethod(_by_rows, "score")

    def render(self, slot: int) -> Array:
        return self._pool.call("render", {slot: (0,)})[0]

    def use(self, action: Callable[[Any], Any], slots: Sequence[int]) -> list[Any]:
        return self._pool.call("use", dict.fromkeys(slots, (action,)))

    def get_state(self) -> list[State]:
        return self._pool.call("get_state", dict.fromkeys(self._slots, ()))

    def set_state(self, states: list[State]) -> None:
        self._pool.call("set_state", {slot: (states[slot],) for slot in self._slots})

    def close(self) -> None:
        self._pool.close()


def _joined(results: Any) -> Any:
    if isinstance(results[0], tuple):
        return tuple(map(_joined, zip(*results, strict=True)))
    if isinstance(results[0], dict):
        return {key: _joined([result[key] for result in results]) for key in results[0]}
    return None if results[0] is None else np.concatenate(results)
