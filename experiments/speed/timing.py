"""What the benchmark's parts share."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from statistics import median
from time import perf_counter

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
    steps, started, deadline = 0, clock(), perf_counter() + ROUND_SECONDS
    while perf_counter() < deadline:
        step()
        steps += slots
    return steps / (clock() - started)
