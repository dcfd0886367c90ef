import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from pgterm.stats import tasks


def matrix(seed, seeds=6, count=5):
    """A row for each task. It is rounded, so that there are ties."""
    return np.random.default_rng(seed).gamma(3, 0.3, (count, seeds)).round(1)


@given(st.integers(0, 99), st.integers(1, 9), st.integers(2, 6))
def test_the_figures_are_those_of_their_definitions(seed, seeds, count):
    first, second = matrix(seed, seeds, count), matrix(seed + 100, seeds + 1, count)
    iqm, mean, median, gap = (each.value for each in tasks.aggregates(first))
    assert iqm == pytest.approx(stats.trim_mean(first, 0.25, axis=None))
    assert (mean, median) == pytest.approx((first.mean(), np.median(first.mean(axis=1))))
    assert gap == pytest.approx(1 - np.minimum(first, 1).mean())
    assert tasks.profile(first, np.array([0.5, 1])).share == pytest.approx(
        [(first > x).mean() for x in (0.5, 1)]
    )
    wins = stats.mannwhitneyu(first, second, axis=1).statistic / seeds / (seeds + 1)
    assert tasks.improvement(first, second).value == pytest.approx(wins.mean())


def test_an_interval_is_that_of_a_plain_stratified_bootstrap():
    scores, random = matrix(0, seeds=10), np.random.default_rng(1)
    drawn = np.hstack([random.choice(task, (20_000, 10)) for task in scores])
    low, high = np.quantile(stats.trim_mean(drawn, 0.25, axis=1), [0.025, 0.975])
    found = tasks.aggregates(scores).iqm
    assert (found.low, found.high) == pytest.approx((low, high), abs=0.05 * (high - low))


def test_a_task_with_more_seeds_weighs_no_more():
    few, many = [np.zeros(4), np.ones(4)], [np.zeros(4), np.ones(400)]
    assert tasks.aggregates(many).iqm.value == pytest.approx(tasks.aggregates(few).iqm.value)
    assert tasks.profile(many, np.array([0.5])).share == [0.5]


def test_the_p_value_is_small_once_in_twenty_among_equals():
    p_values = [
        tasks.improvement_p_value(matrix(x, 5, 3), matrix(x + 5000, 5, 3)) for x in range(2000)
    ]
    assert 0.035 < np.mean(np.array(p_values) < 0.05) < 0.065
    first, second = matrix(1, 30, 1), matrix(2, 20, 1)
    theirs = stats.mannwhitneyu(first[0], second[0], use_continuity=False, method="asymptotic")
    assert tasks.improvement_p_value(first, second) == pytest.approx(theirs.pvalue)
