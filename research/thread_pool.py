"""Shares a kernel's slots out among threads, when that pays."""

import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from math import ceil
from time import perf_counter

from research.rows import Array

# Handing work to other threads costs about a fifth of this.
WORTH_SHARING_SECONDS = 4e-4


@cache
def _pool(process: int, helpers: int) -> ThreadPoolExecutor:
    """A forked process has none of its parent's threads, so it needs a pool of its own."""
    return ThreadPoolExecutor(helpers)


class ThreadPool:
    """It goes by how long a slot took in the last call, so each kernel needs its own."""

    def __init__(self, threads: int) -> None:
        self._threads, self._seconds_per_slot = threads, 0.0

    def __call__(self, work: Callable[[Array], object], slots: Array) -> None:
        """`work` gets some of the slots, and must release the GIL and touch only their rows."""
        if not len(slots):
            return
        worth_sharing = len(slots) * self._seconds_per_slot > WORTH_SHARING_SECONDS
        size = ceil(len(slots) / self._threads) if worth_sharing else len(slots)
        others = [slots[start : start + size] for start in range(size, len(slots), size)]
        jobs = [_pool(os.getpid(), self._threads - 1).submit(work, some) for some in others]
        started = perf_counter()
        work(slots[:size])
        self._seconds_per_slot = (perf_counter() - started) / size
        for job, some in zip(jobs, others, strict=True):
            if job.cancel():  # On a busy machine, a helper may not even have woken yet.
                work(some)
            else:
                job.result()
