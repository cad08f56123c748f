"""Keeps torch's threads from spinning while they wait. Beside other work, that can cost 98% of the speed."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

_POLICY = "OMP_WAIT_POLICY"


@contextmanager
def idle_threads_sleep() -> Iterator[None]:
    """OpenMP reads its settings once, so this counts only if torch is first imported inside."""
    if _POLICY in os.environ:
        yield
        return
    os.environ[_POLICY] = "PASSIVE"
    try:
        yield
    finally:
        os.environ.pop(_POLICY, None)
