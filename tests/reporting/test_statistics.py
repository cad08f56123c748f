"""The statistics, held to plain definitions."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import mannwhitneyu, trim_mean

from research.reporting import statistics
from research.reporting.statistics import improvement, interquartile_mean, middle_run, with_interval

seeds = st.lists(st.integers(-2, 5), min_size=1, max_size=8).map(lambda scores: np.array(scores) / 3)
strata = st.lists(seeds, min_size=1, max_size=4)


@given(strata)
def test_with_equal_seeds_the_aggregates_are_those_of_the_matrix_of_scores(scores):
    matrix = np.array([each[: min(map(len, scores))] for each in scores])
    tasks = list(matrix)
    assert interquartile_mean(tasks) == pytest.approx(trim_mean(matrix, 0.25, axis=None))
    assert statistics.mean(tasks) == pytest.approx(matrix.mean())
    assert statistics.median(tasks) == pytest.approx(np.median(matrix.mean(axis=1)))
    assert statistics.optimality_gap(tasks) == pytest.approx(np.maximum(1 - matrix, 0).mean())
    assert middle_run(tasks) == np.quantile(matrix, 0.5, method="inverted_cdf")
    assert statistics.profile(tasks, np.array([0, 1])).value == pytest.approx(
        [(matrix > 0).mean(), (matrix > 1).mean()]
    )


def test_a_task_with_more_seeds_weighs_no_more():
    easy, hard = np.array([0.7, 0.8, 0.9, 1.0]), np.array([0.0, 0.1, 0.2, 0.5])
    for statistic in (interquartile_mean, statistics.mean, statistics.optimality_gap, middle_run):
        assert statistic([np.tile(easy, 5), hard]) == pytest.approx(statistic([easy, hard]))


@given(st.lists(st.tuples(seeds, seeds), min_size=1, max_size=3))
def test_the_probability_of_improvement_is_mann_and_whitneys_on_average(pairs):
    chances = [
        mannwhitneyu(one, other, method="asymptotic").statistic / one.size / other.size
        for one, other in pairs
    ]
    assert improvement(*zip(*pairs, strict=True)) == pytest.approx(np.mean(chances))


def test_the_interval_covers_the_true_interquartile_mean_about_as_often_as_it_says():
    noise = np.random.default_rng(0).normal(size=(2, 200, 10))
    _, low, high = with_interval(interquartile_mean, [noise[0] - 0.5, noise[1] + 0.5])
    assert 0.88 < ((low < 0) & (high > 0)).mean() < 0.98


def test_seeds_are_resampled_within_their_task():
    assert with_interval(statistics.mean, [np.zeros(5), np.ones(7)]) == (0.5, 0.5, 0.5)
    assert np.isnan(with_interval(statistics.mean, [np.zeros(5), np.ones(2)]).low)
