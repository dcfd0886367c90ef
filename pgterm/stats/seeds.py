"""One line and one band for many seeds."""

import functools
from collections.abc import Sequence
from typing import NamedTuple

import msgspec
import numpy as np
from numpy.typing import NDArray

Numbers = NDArray[np.float64]

Z_95 = 1.96
RESAMPLES = 2000
# Resampling fewer seeds than this only ever finds the few that were seen.
FEWEST_FOR_INTERVAL = 5


class Spread(NamedTuple):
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


def spread(values: Numbers) -> Spread:
    """`values` is [seeds, points], with NaN where a seed has none."""
    ordered, counts = np.sort(values, axis=0), (~np.isnan(values)).sum(axis=0)
    centre, low, high = np.full((3, values.shape[1]), np.nan)
    for seeds in set(counts.tolist()) - {0}:
        at = counts == seeds
        known = ordered[:seeds, at]
        centre[at], low[at], high[at] = interquartile_mean(known), known[0], known[-1]
        if seeds >= FEWEST_FOR_INTERVAL:
            means = np.sort(known.T @ _resample_weights(seeds).T)
            low[at], high[at] = means[:, RESAMPLES // 40], means[:, -1 - RESAMPLES // 40]
    return Spread(centre, low, high, counts)


def band_name(fewest: int, most: int) -> str:
    """What `spread`'s band is, on a curve that has from `fewest` to `most` seeds at each point."""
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
    """`spread`, for one figure of each seed."""

    iqm: float
    low: float
    high: float
    seeds: int


def estimate(values: Sequence[float]) -> Estimate:
    centre, low, high, seeds = spread(np.array(values, np.float64).reshape(-1, 1))
    return Estimate(float(centre[0]), float(low[0]), float(high[0]), int(seeds[0]))
