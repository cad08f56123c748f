"""What the benchmark's parts share."""

import os
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from statistics import median
from time import perf_counter
from unittest.mock import patch

ROUNDS = 7
ROUND_SECONDS = 3
# The first steps load kernels, and see no episode end.
WARM_UP_STEPS = 200
N_ENVS = 1024
DEADLINE_SECONDS = 1800


@contextmanager
def one_core() -> Iterator[None]:
    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {min(cores)})
    try:
        yield
    finally:
        os.sched_setaffinity(0, cores)


def spread(values: list[float], style: str = ",.0f") -> str:
    return f"{median(values):{style}} ({min(values):{style}} to {max(values):{style}})"


def rate(step: Callable[[], object], slots: int, clock: Callable[[], float] = perf_counter) -> float:
    """Slot steps for each second of `clock`, over one round."""
    for _ in range(WARM_UP_STEPS):
        step()
    steps = 0
    started = clock()
    deadline = perf_counter() + ROUND_SECONDS
    while perf_counter() < deadline:
        step()
        steps += slots
    return steps / (clock() - started)


class Stopwatch(ExitStack):
    """Times methods by label, each less the timed methods that it calls. Leaving it restores them."""

    def __init__(self) -> None:
        super().__init__()
        self.seconds: dict[str, float] = defaultdict(float)
        self._labels: list[str] = []

    def watch(self, label: str, owner: object, *names: str) -> None:
        for name in names:
            self.enter_context(patch.object(owner, name, self._timed(label, getattr(owner, name))))

    def _timed(self, label: str, method: Callable[..., object]) -> Callable[..., object]:
        def call(*args: object, **kwargs: object) -> object:
            self._labels.append(label)
            started = perf_counter()
            try:
                return method(*args, **kwargs)
            finally:
                spent = perf_counter() - started
                self.seconds[self._labels.pop()] += spent
                if self._labels:
                    self.seconds[self._labels[-1]] -= spent

        return call
