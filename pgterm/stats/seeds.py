"""Statistics over seeds: the interquartile mean, its bootstrap interval, and a rank test."""

import functools
import math
from collections.abc import Sequence
from typing import Literal, NamedTuple

import msgspec
import numpy as np
from numpy.typing import NDArray

Numbers = NDArray[np.float64]

Z_95 = 1.96
RESAMPLES = 2000
# Resampling fewer seeds than this only ever finds the few that were seen.
FEWEST_FOR_INTERVAL = 5

SIGNIFICANCE = 0.05
_MOST_FOR_EXACT = 60  # seeds in all


class IntervalBand(NamedTuple):
    """At each point, the interquartile mean, and a 95% interval or with few seeds their range."""

    centre: Numbers
    low: Numbers
    high: Numbers
    seeds: NDArray[np.intp]


def interquartile_mean(values: Numbers) -> Numbers:
    """The mean along the first axis, without the lowest and highest quarter (rounded down)."""
    cut = len(values) // 4
    mean: Numbers = np.sort(values, axis=0)[cut : len(values) - cut].mean(axis=0)
    return mean


@functools.lru_cache(64)
def _resample_weights(seeds: int) -> Numbers:
    """Each row turns sorted values into the interquartile mean of one resample of them.

    Which ranks a resample keeps does not depend on the values, so one matrix product
    bootstraps every point of a curve.
    """
    ranks = np.sort(np.random.default_rng(seeds).integers(seeds, size=(RESAMPLES, seeds)))
    kept = ranks[:, seeds // 4 : seeds - seeds // 4]
    weights = np.zeros((RESAMPLES, seeds))
    np.add.at(weights, (np.arange(RESAMPLES)[:, np.newaxis], kept), 1 / kept.shape[1])
    return weights


def interval_band(values: Numbers) -> IntervalBand:
    """The seeds' interquartile mean and its interval, at each point of a curve.

    `values` is [seeds, points], with NaN where a seed has none.
    """
    ordered, counts = np.sort(values, axis=0), (~np.isnan(values)).sum(axis=0)
    centre, low, high = np.full((3, values.shape[1]), np.nan)
    for seeds in set(counts.tolist()) - {0}:
        at = counts == seeds
        known = ordered[:seeds, at]
        centre[at], low[at], high[at] = interquartile_mean(known), known[0], known[-1]
        if seeds >= FEWEST_FOR_INTERVAL:
            means = np.sort(known.T @ _resample_weights(seeds).T)
            low[at], high[at] = means[:, RESAMPLES // 40], means[:, -1 - RESAMPLES // 40]
    return IntervalBand(centre, low, high, counts)


def band_name(fewest: int, most: int) -> str:
    """What an IntervalBand is, on a curve that has from `fewest` to `most` seeds at each point."""
    if most < FEWEST_FOR_INTERVAL:
        return "range of seeds"
    if fewest < FEWEST_FOR_INTERVAL:
        return f"95% interval, or range under {FEWEST_FOR_INTERVAL} seeds"
    return "95% bootstrap interval"


def aligned(curves: Sequence[tuple[Numbers, Numbers]], grid: Numbers) -> Numbers:
    """Each (x, y) curve at the grid's points, by straight lines; NaN outside it."""
    values = np.full((len(curves), len(grid)), np.nan)
    for row, (x, y) in zip(values, curves, strict=True):
        known = ~np.isnan(y)
        if known.any():
            row[:] = np.interp(grid, x[known], y[known], left=np.nan, right=np.nan)
    return values


class Estimate(msgspec.Struct, frozen=True):
    """One figure's interquartile mean over seeds, with its interval as in IntervalBand."""

    iqm: float
    low: float
    high: float
    seeds: int


def estimate(values: Sequence[float]) -> Estimate:
    """The Estimate from each seed's value."""
    centre, low, high, seeds = interval_band(np.array(values, np.float64).reshape(-1, 1))
    return Estimate(float(centre[0]), float(low[0]), float(high[0]), int(seeds[0]))


class MannWhitney(NamedTuple):
    """The result of a Mann-Whitney U test between two variants' seeds."""

    probability: float  # that a seed of the first beats a seed of the second; a tie counts half
    p_value: float  # two-sided, of Mann and Whitney's test
    verdict: Literal["better", "worse", "cannot tell", "too few seeds"]


def mann_whitney(first: Numbers, second: Numbers) -> MannWhitney:
    """Test whether the first variant's seeds tend to beat the second's. Ties are allowed."""
    pooled, n, m = np.concatenate([first, second]), len(first), len(second)
    ordered = np.sort(pooled)
    ranks = ordered.searchsorted(pooled) + ordered.searchsorted(pooled, "right") + 1  # doubled
    total = int(ranks[:n].sum())
    probability = (total - n * (n + 1)) / (2 * n * m)
    p_value = (
        _exact_p_value(ranks, n, total)
        if n + m <= _MOST_FOR_EXACT
        else _normal_p_value(ranks, n, total)
    )
    if min(n, m) < FEWEST_FOR_INTERVAL:
        return MannWhitney(probability, p_value, "too few seeds")
    if p_value >= SIGNIFICANCE:
        return MannWhitney(probability, p_value, "cannot tell")
    return MannWhitney(probability, p_value, "better" if probability > 0.5 else "worse")


def _exact_p_value(ranks: np.ndarray, n: int, total: int) -> float:
    """Count the ways to deal n of these ranks to the first variant, by their sum."""
    ways = np.zeros((n + 1, ranks.sum() + 1))
    ways[0, 0] = 1
    for rank in ranks.tolist():
        ways[1:, rank:] += ways[:-1, :-rank].copy()
    tail = min(ways[n, : total + 1].sum(), ways[n, total:].sum())
    return min(2 * float(tail / ways[n].sum()), 1.0)


def _normal_p_value(ranks: np.ndarray, n: int, total: int) -> float:
    std = math.sqrt(ranks.var() * n * (len(ranks) - n) / (len(ranks) - 1))
    gap = max(abs(total - n * ranks.mean()) - 1, 0)
    return math.erfc(gap / std / math.sqrt(2)) if std else 1.0
