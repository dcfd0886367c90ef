import numpy as np
import pytest
from scipy import stats

from pgterm.stats.seeds import aligned, interval_band


@pytest.mark.parametrize("seeds", [1, 2, 4, 5, 10, 23])
def test_the_centre_is_scipys_trimmed_mean(seeds):
    values = np.random.default_rng(seeds).exponential(size=(seeds, 7))
    assert interval_band(values).centre == pytest.approx(stats.trim_mean(values, 0.25))


@pytest.mark.parametrize("seeds", [5, 10, 23])
def test_the_band_is_scipys_percentile_bootstrap(seeds):
    values = np.random.default_rng(seeds).normal(size=(seeds, 7))
    theirs = stats.bootstrap(
        [values],
        lambda x, axis: stats.trim_mean(x, 0.25, axis),
        n_resamples=50_000,
        rng=0,
        method="percentile",
    ).bootstrap_distribution
    ours = interval_band(values)
    # 2,000 resamples place a 2.5% quantile to within 0.35% (one standard deviation).
    for edge, share in ((ours.low, 0.025), (ours.high, 0.975)):
        least, most = np.quantile(theirs, [share - 0.012, share + 0.012], axis=-1)
        assert (least - 1e-12 <= edge).all() and (edge <= most + 1e-12).all()


def test_few_seeds_give_their_range_and_a_seed_counts_only_where_it_has_run():
    x = np.array([0.0, 1, 2])
    curves = [(x, np.array([0, np.nan, 4])), (x[:2], np.array([10.0, 20]))]
    centre, low, high, seeds = interval_band(aligned(curves, np.array([0, 1, 2, 3])))
    assert seeds.tolist() == [2, 2, 1, 0]
    np.testing.assert_array_equal(
        [centre, low, high], [[5, 11, 4, np.nan], [0, 2, 4, np.nan], [10, 20, 4, np.nan]]
    )
