"""Statistics over seeds: the interquartile mean, its interval, and a rank test."""

import functools
import math
import statistics
from collections.abc import Sequence
from typing import Literal, NamedTuple

import msgspec
import numpy as np
from numpy.typing import NDArray

Numbers = NDArray[np.float64]
Verdict = Literal["better", "worse", "cannot tell", "too few seeds"]

Z_95 = 1.96
DRAWS = 1000
# The range of fewer seeds than this misses even their median an eighth of the time or more.
FEWEST_FOR_INTERVAL = 5

SIGNIFICANCE = 0.05
_MOST_FOR_EXACT = 60  # seeds in all
_ENOUGH_FOR_RANKS = 8
_IQM_OVER_MEAN = 1.1  # the ratio of their standard errors, on Gaussian seeds
_UNLIMITED = -math.inf, math.inf
_POWER = 0.8
MOST_SEEDS_ADVISED = 1000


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
def _pessimistic_weights(seeds: int) -> Numbers:
    """Each row turns sorted values into the interquartile mean of one plausible distribution.

    n seeds cut a distribution into n + 1 shares, whose sizes are Dirichlet whatever its shape. Each
    share is put on the seed below it, and the first on the lowest. That does not depend on the
    values, so one matrix product serves every point of a curve.
    """
    shares = np.random.default_rng(seeds).dirichlet(np.ones(seeds + 1), DRAWS)
    reached = shares.cumsum(axis=1)[:, 1:].clip(0.25, 0.75)
    return 2 * np.diff(reached, prepend=0.25, axis=1)


def t_quantile(probability: float, freedom: int) -> float:
    """Student's t, by Fisher's expansion. From 4 degrees of freedom it is good to about 1%."""
    z = statistics.NormalDist().inv_cdf(probability)
    terms = (
        (z**3 + z) / 4,
        (5 * z**5 + 16 * z**3 + 3 * z) / 96,
        (3 * z**7 + 19 * z**5 + 17 * z**3 - 15 * z) / 384,
        (79 * z**9 + 776 * z**7 + 1482 * z**5 - 1920 * z**3 - 945 * z) / 92160,
    )
    return z + sum(term / freedom**power for power, term in enumerate(terms, 1))


def _interval(ordered: Numbers, centre: Numbers) -> tuple[Numbers, Numbers]:
    """A 95% interval by ranks. It never leaves the seeds' range, so a few get Student's too."""
    seeds = len(ordered)
    tail = DRAWS // 40
    weights = _pessimistic_weights(seeds).T
    low = np.partition(ordered.T @ weights, tail)[:, tail]
    high = np.partition(ordered[::-1].T @ weights, -1 - tail)[:, -1 - tail]
    error = _IQM_OVER_MEAN * ordered.clip(-1e150, 1e150).std(axis=0, ddof=1) / math.sqrt(seeds)
    # With many seeds the ranks are enough, and one wild seed would swell the standard error.
    quantile = t_quantile(0.975, seeds - 1) if seeds < _ENOUGH_FOR_RANKS else 0.0
    return np.minimum(low, centre - quantile * error), np.maximum(high, centre + quantile * error)


def range_of(curves: Sequence[Numbers]) -> tuple[float, float]:
    """The least and most that any point of these curves is. No interval over them goes further."""
    known = np.concatenate([[], *(curve[np.isfinite(curve)] for curve in curves)])
    return (known.min(), known.max()) if len(known) else _UNLIMITED


def _limits_of(values: Numbers) -> tuple[float, float]:
    """The least and most that a figure can be, as far as each seed's one value shows.

    One that is never negative stops at 0, and an extreme that comes up again is a ceiling or floor.
    """
    known = values[np.isfinite(values)]
    if not len(known):
        return _UNLIMITED
    least, most = known.min(), known.max()
    if np.isclose(known, least, rtol=1e-9, atol=0).sum() == 1:
        least = 0.0 if least >= 0 else -math.inf
    if np.isclose(known, most, rtol=1e-9, atol=0).sum() == 1:
        most = 0.0 if most <= 0 else math.inf
    return least, most


def interval_band(values: Numbers, limits: tuple[float, float] = _UNLIMITED) -> IntervalBand:
    """The seeds' interquartile mean and its interval, at each point of a curve.

    `values` is [seeds, points], with NaN where a seed has none. It keeps within `limits`.
    """
    ordered = np.sort(values, axis=0)
    counts = (~np.isnan(values)).sum(axis=0)
    centre, low, high = np.full((3, values.shape[1]), np.nan)
    for seeds in set(counts.tolist()) - {0}:
        at = counts == seeds
        known = ordered[:seeds, at]
        centre[at] = interquartile_mean(known)
        low[at], high[at] = known[0], known[-1]
        if seeds >= FEWEST_FOR_INTERVAL:
            low[at], high[at] = np.clip(_interval(known, centre[at]), *limits)
    return IntervalBand(centre, low, high, counts)


def band_name(fewest: int, most: int) -> str:
    """What an IntervalBand is, on a curve that has from `fewest` to `most` seeds at each point."""
    if most < FEWEST_FOR_INTERVAL:
        return "range of seeds"
    if fewest < FEWEST_FOR_INTERVAL:
        return f"95% interval, or range under {FEWEST_FOR_INTERVAL} seeds"
    return "95% interval"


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


def estimate(values: Sequence[float], limits: tuple[float, float] | None = None) -> Estimate:
    column = np.array(values, np.float64).reshape(-1, 1)
    centre, low, high, seeds = interval_band(column, limits or _limits_of(column))
    return Estimate(float(centre[0]), float(low[0]), float(high[0]), int(seeds[0]))


class MannWhitney(NamedTuple):
    probability: float  # that a seed of the first beats a seed of the second; a tie counts half
    p_value: float  # two-sided
    verdict: Verdict


def mann_whitney(first: Numbers, second: Numbers) -> MannWhitney:
    """Test whether the first variant's seeds tend to beat the second's. Ties are allowed."""
    n, m = len(first), len(second)
    pooled = np.concatenate([first, second])
    ordered = np.sort(pooled)
    ranks = ordered.searchsorted(pooled) + ordered.searchsorted(pooled, "right") + 1  # doubled
    total = int(ranks[:n].sum())
    probability = (total - n * (n + 1)) / (2 * n * m)
    p_value_of = _exact_p_value if n + m <= _MOST_FOR_EXACT else _normal_p_value
    p_value = p_value_of(ranks, n, total)
    return MannWhitney(probability, p_value, verdict_of(probability, p_value, min(n, m)))


def verdict_of(probability: float, p_value: float, seeds: int) -> Verdict:
    """What a test says of the first of two variants, if the smaller has this many `seeds`."""
    if seeds < FEWEST_FOR_INTERVAL:
        return "too few seeds"
    if p_value < SIGNIFICANCE:
        return "better" if probability > 0.5 else "worse"
    return "cannot tell"


def holm(p_values: Sequence[float]) -> list[float]:
    """The p-values, corrected so that the chance of any false difference among them is kept."""
    order = np.argsort(p_values)
    scaled = np.array(p_values)[order] * np.arange(len(order), 0, -1)
    corrected = np.empty(len(order))
    corrected[order] = np.maximum.accumulate(scaled).clip(max=1)
    return list(corrected.tolist())


def seeds_to_tell(probability: float, pairs: int) -> int | None:
    """The seeds of each that would show an edge of this size four times in five (Noether, 1987).

    None if that is more than MOST_SEEDS_ADVISED.
    """
    z = statistics.NormalDist().inv_cdf
    z_sum = z(1 - SIGNIFICANCE / pairs / 2) + z(_POWER)
    edge = probability - 0.5
    if z_sum**2 > 6 * edge**2 * MOST_SEEDS_ADVISED:
        return None
    return max(math.ceil(z_sum**2 / (6 * edge**2)), FEWEST_FOR_INTERVAL)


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
