import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from pgterm.features.variance.measured import GradientStatistics, Reference
from pgterm.stats.curves import mean_height
from pgterm.stats.seeds import mann_whitney

scores = st.lists(st.integers(0, 5), min_size=2, max_size=6).map(np.float64)


@given(scores, scores)
def test_few_seeds_get_scipys_exact_test_ties_and_all(first, second):
    theirs = stats.mannwhitneyu(first, second, method=stats.PermutationMethod(np.inf))
    ours = mann_whitney(first, second)
    assert ours.probability == theirs.statistic / (len(first) * len(second))
    assert ours.p_value == pytest.approx(theirs.pvalue)
    assert (ours.verdict == "too few seeds") == (min(len(first), len(second)) < 5)


@pytest.mark.parametrize("shift", [0, 0.3, -1])
def test_many_seeds_get_scipys_normal_approximation(shift):
    first, second = np.random.default_rng(0).normal([[shift], [0]], size=(2, 70)).round(1)
    assert mann_whitney(first, second[:50]).p_value == pytest.approx(
        stats.mannwhitneyu(first, second[:50]).pvalue
    )


def test_the_mean_height_is_the_trapezoids_area_over_the_span():
    x, y = np.array([0.0, 1, 3, 4]), np.array([2.0, 6, np.nan, 0])
    assert mean_height(x, y, 0, 4) == pytest.approx(np.trapezoid([2, 6, 0], [0, 1, 4]) / 4)
    assert mean_height(x, y, 2, 4) == pytest.approx(2)


def test_gradient_figures_allow_for_the_references_noise_and_their_intervals_cover():
    dice, truth = np.random.default_rng(0), np.eye(50)[0] * 2
    bias = np.eye(50)[1]
    expected = {"variance": 12.5, "bias_sq": 1, "snr": 5 / 12.5, "cosine": 4 / np.sqrt(17.5 * 4)}
    trials = [
        GradientStatistics(
            truth + bias + dice.normal(0, 0.5, (32, 50)),
            Reference(truth + dice.normal(0, 1, (128, 50))),
        )
        for _ in range(300)
    ]
    for name, value in expected.items():
        found = [getattr(each, name) for each in trials]
        assert np.mean([each.value for each in found]) == pytest.approx(value, rel=0.05)
        assert 0.9 < np.mean([abs(each.value - value) < each.margin for each in found]) < 1
