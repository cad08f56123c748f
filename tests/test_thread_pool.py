import multiprocessing
import os
import threading

import numpy as np
import pytest

from research import thread_pool
from tests.harness import DEADLINE_SECONDS, envs_of, wait_until


@pytest.fixture(autouse=True)
def _always_worth_it(monkeypatch):
    monkeypatch.setattr(thread_pool, "WORTH_SHARING_SECONDS", -1)


@pytest.mark.parametrize("n_slots", [2, 3, 4, 50])
def test_each_slot_is_worked_on_once_and_not_all_in_this_thread(n_slots):
    done = []

    def work(some):
        done.append((threading.get_ident(), some.tolist()))
        wait_until(lambda: len(done) > 1)

    thread_pool.ThreadPool(3)(work, np.arange(n_slots))
    assert sorted(slot for _, some in done for slot in some) == list(range(n_slots))
    assert len({thread for thread, _ in done}) > 1


def test_what_no_helper_has_begun_is_done_in_this_thread():
    released, threads = threading.Event(), []
    thread_pool._pool(os.getpid(), 1).submit(released.wait, DEADLINE_SECONDS)
    thread_pool.ThreadPool(2)(lambda some: threads.append(threading.get_ident()), np.arange(4))
    released.set()
    assert threads == [threading.get_ident()] * 2


@pytest.mark.parametrize(
    "experiment", ["zelda_narrow_paper", "binary_narrow", "binary_wide", "sokoban_narrow"]
)
def test_threads_change_no_result(experiment):
    config = (f"+experiment={experiment}", "vec.n_envs=20")
    with envs_of(*config, "vec.threads=1") as alone, envs_of(*config, "vec.threads=3") as shared:
        np.testing.assert_equal(alone.reset(), shared.reset())
        for actions in np.random.default_rng(0).integers(alone.action_space.n, size=(80, 20)):
            np.testing.assert_equal(alone.step(actions)[:3], shared.step(actions)[:3])


def test_a_forked_process_can_share_too():
    share = thread_pool.ThreadPool(2)
    share(len, np.arange(4))
    child = multiprocessing.get_context("fork").Process(target=share, args=(len, np.arange(4)), daemon=True)
    child.start()
    child.join(DEADLINE_SECONDS)
    assert child.exitcode == 0
