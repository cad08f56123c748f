import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from experiments.curriculum.hypercubes import Hypercubes, unlocked_share
from research.wrappers.curriculum.teacher import MAX_LOGGED, Teacher

pytestmark = pytest.mark.slow


def teacher(sides=1, fit_size=250, history=None, uniform_share=0.2, seed=0):
    made = Teacher(np.zeros(sides), np.ones(sides), fit_size, history, uniform_share)
    made.seed(seed)
    return made


def shares_near_a_moving_frontier(pupil):
    """A learner masters ever harder tasks, so scores change only near the frontier of what it can do."""
    shares = []
    for frontiers in np.linspace(0.1, 0.9, 18 * 250).reshape(18, 250):
        tasks = pupil.draw(250)
        pupil.report(tasks, 1 / (1 + np.exp((tasks[:, 0] - frontiers) / 0.03)))
        pupil.fit()
        shares.append(np.mean(abs(tasks[:, 0] - frontiers) < 0.15))
    return np.reshape(shares, (3, -1)).mean(axis=1)


@pytest.mark.parametrize("seed", range(2))
def test_it_follows_a_moving_region_of_progress_and_uniform_sampling_does_not(seed):
    assert min(shares_near_a_moving_frontier(teacher(history=500, seed=seed))) > 0.5
    assert max(shares_near_a_moving_frontier(teacher(history=500, seed=seed, uniform_share=1))) < 0.35


def test_it_unlocks_the_papers_hypercubes_faster_than_uniform_sampling():
    taught, uniform = (
        unlocked_share(Hypercubes(2, 10), teacher(2, history=2000, uniform_share=share), 6000, 250)
        for share in (0.2, 1)
    )
    assert taught > 3 * uniform


def test_the_units_of_the_box_and_of_the_scores_do_not_matter():
    def draws(sides, unit):
        pupil = Teacher(np.zeros(2), np.array(sides), 250, None, 0.2)
        pupil.seed(0)
        tasks = pupil.draw(250)
        pupil.report(tasks, unit * np.sin(9 * tasks[:, 0] / sides[0]))
        pupil.fit()
        return pupil.draw(50) / sides

    assert draws([1, 1], 1) == pytest.approx(draws([1, 1024], 1 / 64))


@given(st.lists(st.integers(1, 20), min_size=1, max_size=8), st.integers(1, 3))
def test_progress_is_measured_against_the_nearest_earlier_task(batches, sides):
    pupil, random = teacher(sides, fit_size=15), np.random.default_rng(0)
    tasks, scores = random.random((sum(batches), sides)), random.random(sum(batches))
    for rows in np.split(np.arange(len(tasks)), np.cumsum(batches)[:-1]):
        pupil.report(tasks[rows], scores[rows])
    expected = [
        abs(scores[at] - scores[np.linalg.norm(tasks[:at] - task, axis=1).argmin()]) if at >= 6 else 0
        for at, task in enumerate(tasks)
    ]
    assert pupil.latest_progress()[:, -1].tolist() == expected[-15:]


def test_tasks_stay_in_the_box_and_memory_stays_bounded():
    pupil = teacher(sides=2, history=500)
    for _ in range(3):
        tasks = pupil.draw(7001)
        pupil.report(tasks, np.zeros(7001))
        pupil.fit()
    assert 0 <= tasks.min() < tasks.max() <= 1
    assert len(pupil.get_state()["history"]) == 750
    assert len(pupil.log) <= MAX_LOGGED
    assert len(set(np.diff(pupil.log[:, 0]))) == 1
