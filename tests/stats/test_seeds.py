import numpy as np
import pytest
from scipy import stats

from intervals import SHAPES, coverage
from pgterm.stats.seeds import aligned, holm, interval_band, seeds_to_tell, t_quantile


@pytest.mark.parametrize("seeds", [1, 2, 4, 5, 10, 23])
def test_the_centre_is_scipys_trimmed_mean(seeds):
    values = np.random.default_rng(seeds).exponential(size=(seeds, 7))
    assert interval_band(values).centre == pytest.approx(stats.trim_mean(values, 0.25))


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("seeds", [5, 6, 7, 8, 10, 20])
def test_the_interval_covers_at_least_93_percent(shape, seeds):
    assert coverage(SHAPES[shape], seeds, 4000)[0] >= 0.93


def test_the_interval_is_not_needlessly_wide():
    assert coverage(SHAPES["Gaussian"], 50, 500)[1] < 1.25 * 2 * 1.96 * 1.1 / 50**0.5


@pytest.mark.parametrize("freedom", [4, 7, 30])
def test_students_t_is_scipys(freedom):
    assert t_quantile(0.975, freedom) == pytest.approx(stats.t.ppf(0.975, freedom), rel=0.01)


def test_holms_correction():
    assert holm([0.01, 0.04, 0.03, 0.005, 0.5]) == pytest.approx([0.04, 0.09, 0.09, 0.025, 0.5])


def test_the_seeds_advised_would_tell_about_four_times_in_five():
    seeds, dice = seeds_to_tell(stats.norm.cdf(1 / 2**0.5), 1), np.random.default_rng(0)
    first, second = dice.normal(size=(2, 1000, seeds))
    assert 0.75 < np.mean(stats.mannwhitneyu(first + 1, second, axis=1).pvalue < 0.05) < 0.9
    assert seeds_to_tell(0.5, 1) is None


def test_few_seeds_give_their_range_and_a_seed_counts_only_where_it_has_run():
    x = np.array([0.0, 1, 2])
    curves = [(x, np.array([0, np.nan, 4])), (x[:2], np.array([10.0, 20]))]
    centre, low, high, seeds = interval_band(aligned(curves, np.array([0, 1, 2, 3])))
    assert seeds.tolist() == [2, 2, 1, 0]
    np.testing.assert_array_equal(
        [centre, low, high], [[5, 11, 4, np.nan], [0, 2, 4, np.nan], [10, 20, 4, np.nan]]
    )
