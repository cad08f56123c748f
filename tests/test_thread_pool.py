import multiprocessing
import threading

import numpy as np
import pytest

from research.compute import thread_pool
from tests.harness import DEADLINE_SECONDS, envs_of, wait_until


@pytest.fixture(autouse=True)
def _always_worth_it(monkeypatch):
    monkeypatch.setattr(thread_pool, "WORTH_SHARING_SECONDS", 1e-12)


@pytest.mark.parametrize("n_slots", [2, 3, 4, 50])
def test_each_slot_is_worked_on_once_and_not_all_in_this_thread(n_slots):
    done = []

    def work(some):
        done.append((threading.get_ident(), some.tolist()))
        wait_until(lambda: len(done) > 1)

    share = thread_pool.ThreadPool(3)
    share(len, np.arange(n_slots))  # It shares once it knows how long a slot takes.
    share(work, np.arange(n_slots))
    assert sorted(slot for _, some in done for slot in some) == list(range(n_slots))
    assert len({thread for thread, _ in done}) > 1


def test_what_no_helper_has_begun_is_done_in_this_thread():
    released, waiting, threads = threading.Event(), [], []

    def wait(_piece, thread):
        waiting.append(thread)
        released.wait(DEADLINE_SECONDS)

    other_user = threading.Thread(target=thread_pool.share_out, args=(wait, 2, 2))
    other_user.start()
    wait_until(lambda: len(waiting) == 2)
    thread_pool.share_out(lambda _piece, thread: threads.append(thread), 4, 2)
    released.set()
    other_user.join(DEADLINE_SECONDS)
    assert threads == [0] * 4


def test_a_helpers_error_reaches_the_caller():
    begun = []

    def work(_piece, thread):
        begun.append(thread)
        wait_until(lambda: len(begun) == 2)
        if thread:
            raise KeyError("in the helper")

    with pytest.raises(KeyError, match="in the helper"):
        thread_pool.share_out(work, 2, 2)


@pytest.mark.slow
@pytest.mark.parametrize(
    "experiment", ["zelda_narrow_paper", "binary_narrow", "binary_wide", "sokoban_narrow"]
)
def test_threads_change_no_result(experiment):
    config = (f"+experiment={experiment}", "vec.n_envs=20")
    with envs_of(*config, "vec.threads=1") as alone, envs_of(*config, "vec.threads=3") as shared:
        np.testing.assert_equal(alone.reset(), shared.reset())
        for actions in np.random.default_rng(0).integers(alone.action_space.n, size=(80, 20)):
            np.testing.assert_equal(alone.step(actions)[:3], shared.step(actions)[:3])


@pytest.mark.slow
def test_a_forked_process_can_share_too():
    share = thread_pool.ThreadPool(2)
    for _ in range(2):
        share(len, np.arange(4))
    child = multiprocessing.get_context("fork").Process(target=share, args=(len, np.arange(4)), daemon=True)
    child.start()
    child.join(DEADLINE_SECONDS)
    assert child.exitcode == 0
