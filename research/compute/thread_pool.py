"""Shares a kernel's slots out among threads, when that pays."""

import os
from collections import deque
from collections.abc import Callable
from functools import cache
from queue import SimpleQueue
from threading import Thread, local
from time import perf_counter

from research.core.rows import Array

# Waking another thread costs about a quarter of this.
WORTH_SHARING_SECONDS = 2.5e-4
# Cores differ in speed, and some are busy. With several pieces for each, the quicker ones take more.
PIECES_PER_THREAD = 4

# Gets a piece, and the number of the thread that works on it. The caller's is 0.
PieceWork = Callable[[int, int], object]


class _Present(local):
    """What each thread knows about itself."""

    # Work that a piece calls is not shared out again, since the other threads have pieces of their own.
    is_on_piece = False


_present = _Present()


class Job:
    """Pieces that go to whichever thread is free. A helper that wakes late finds none, and delays nobody."""

    def __init__(self, work: PieceWork, n_pieces: int) -> None:
        self._work = work
        self._n_pieces = n_pieces
        self._left = deque(range(n_pieces))
        self._outcomes: SimpleQueue[BaseException | None] = SimpleQueue()

    def start(self, threads: int) -> None:
        """Wakes the threads from 1 to `threads - 1`, and returns at once."""
        for thread in range(1, threads):
            _helper(os.getpid(), thread).put(self)

    def finish(self) -> None:
        """Works on the pieces that are left, waits for the others, and raises the first error."""
        self.take_part(0)
        outcomes = [self._outcomes.get() for _ in range(self._n_pieces)]
        for error in filter(None, outcomes):
            raise error

    def take_part(self, thread: int) -> None:
        # From opposite ends, so that a thread mostly gets the same rows as before, which are in its cache.
        take = self._left.pop if thread % 2 else self._left.popleft
        while True:
            try:
                piece = take()
            except IndexError:
                return
            _present.is_on_piece = True
            try:
                self._work(piece, thread)
            except BaseException as error:
                self._outcomes.put(error)
            else:
                self._outcomes.put(None)
            _present.is_on_piece = False


@cache
def _helper(process: int, thread: int) -> "SimpleQueue[Job]":
    """Starts a thread, and returns its inbox. A forked process has none of its parent's threads.

    The futures of a `ThreadPoolExecutor` would double the cost of handing work over.
    """
    inbox: SimpleQueue[Job] = SimpleQueue()

    def serve() -> None:
        while True:
            inbox.get().take_part(thread)

    Thread(target=serve, name=f"research-helper-{thread}", daemon=True).start()
    return inbox


def share_out(work: PieceWork, n_pieces: int, threads: int) -> None:
    """Calls `work` for each piece, and returns once all are done. It must release the GIL to gain."""
    if n_pieces == 1:
        work(0, 0)
        return
    job = Job(work, n_pieces)
    job.start(min(threads, n_pieces))
    job.finish()


def piece_of(count: int, piece: int, n_pieces: int) -> slice:
    return slice(count * piece // n_pieces, count * (piece + 1) // n_pieces)


def pieces_for(seconds: float, threads: int) -> int:
    """Returns the number of pieces into which work of that length should be cut."""
    if threads == 1 or seconds < WORTH_SHARING_SECONDS:
        return 1
    most = int(2 * seconds / WORTH_SHARING_SECONDS)
    if most <= threads:
        return most
    return threads * min(max(most // threads // 2, 1), PIECES_PER_THREAD)


class ThreadPool:
    """Shares out one kernel's slots, going by how long a slot took in the last call."""

    def __init__(self, threads: int) -> None:
        self._threads = threads
        self._seconds_per_slot = 0.0

    def __call__(self, work: Callable[[Array], object], slots: Array) -> None:
        """Calls `work` with parts of `slots`. It must release the GIL, and touch only their rows."""
        if _present.is_on_piece:
            work(slots)
            return
        n_pieces = min(len(slots), pieces_for(len(slots) * self._seconds_per_slot, self._threads))

        def work_on(piece: int, _thread: int) -> None:
            some = slots[piece_of(len(slots), piece, n_pieces)]
            started = perf_counter()
            work(some)
            if piece == 0:
                self._seconds_per_slot = (perf_counter() - started) / len(some)

        share_out(work_on, n_pieces, self._threads)
