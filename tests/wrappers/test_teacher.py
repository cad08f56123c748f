import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from research.wrappers.teacher import MAX_LOGGED, Teacher


def teacher(sides=1, fit_size=250, history=None, uniform_share=0.2):
    made = Teacher(np.zeros(sides), np.ones(sides), fit_size, history, uniform_share)
    made.seed(0)
    return made


def shares_in_a_moving_region(pupil):
    """Scores rise only in a fifth of the box, which moves twice."""
    shares, skill = [], np.zeros(5)
    for region in (0, 2, 4):
        for _ in range(4):
            fifths = np.minimum((tasks := pupil.draw(250))[:, 0] * 5, 4).astype(int)
            gains = np.cumsum(fifths == region)
            pupil.report(tasks, skill[fifths] + 0.01 * gains * (fifths == region))
            skill[region] += 0.01 * gains[-1]
            pupil.fit()
        shares.append(np.mean(fifths == region))
    return shares


def test_it_follows_a_moving_region_of_progress_and_uniform_sampling_does_not():
    assert min(shares_in_a_moving_region(teacher())) > 0.5
    assert max(shares_in_a_moving_region(teacher(uniform_share=1))) < 0.3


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
