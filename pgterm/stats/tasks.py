"""Statistics across tasks, as Agarwal et al. (2021) define them and rliable computes them.

`Scores` holds an array for each task, of one variant's normalised score on each seed. Every task
weighs the same, however many seeds it has. Intervals come from a stratified bootstrap: each
task's seeds are drawn again, with replacement.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import msgspec
import numpy as np

from pgterm.stats.seeds import Numbers

Scores = Sequence[Numbers]

DRAWS = 4000


class Interval(msgspec.Struct, frozen=True):
    """A figure and its 95% interval."""

    value: float
    low: float
    high: float


class Aggregates(NamedTuple):
    """One variant's scores on all the tasks, summed up in four ways."""

    iqm: Interval  # of all its runs together
    mean: Interval  # of the tasks' means
    median: Interval  # likewise
    optimality_gap: Interval  # how far its runs fall short of 1, on average


def _shares(scores: Scores, stream: int = 0) -> list[Numbers]:
    """For each task, each seed's share of it: [1 + DRAWS, seeds]. The first row is the data's."""
    random = np.random.default_rng(stream)
    shares = []
    for seeds in map(len, scores):
        even = np.full(seeds, 1 / seeds)
        shares.append(np.vstack([even, random.multinomial(seeds, even, DRAWS) / seeds]))
    return shares


def _interval(values: Numbers) -> Interval:
    low, high = np.quantile(values[1:], [0.025, 0.975])
    return Interval(float(values[0]), float(low), float(high))


def _in_order(scores: Scores, shares: Sequence[Numbers]) -> tuple[Numbers, Numbers]:
    """All the runs' scores from the lowest, and in each draw their shares of the whole."""
    pooled = np.concatenate(scores)
    order = pooled.argsort()
    return pooled[order], np.hstack(shares)[:, order] / len(scores)


def aggregates(scores: Scores) -> Aggregates:
    shares = _shares(scores)
    ordered, weights = _in_order(scores, shares)
    cut = len(ordered) // 4 / len(ordered)  # a quarter, rounded down to whole runs
    middle = np.diff(weights.cumsum(axis=1).clip(cut, 1 - cut), prepend=cut, axis=1)
    means = np.array([own @ task for own, task in zip(shares, scores, strict=True)])
    return Aggregates(
        iqm=_interval(middle @ ordered / (1 - 2 * cut)),
        mean=_interval(means.mean(axis=0)),
        median=_interval(np.median(means, axis=0)),
        optimality_gap=_interval(weights @ (1 - ordered).clip(min=0)),
    )


class Profile(msgspec.Struct, frozen=True):
    """At each threshold, the share of runs that score above it, and its 95% interval."""

    share: list[float]
    low: list[float]
    high: list[float]


def profile(scores: Scores, thresholds: Numbers) -> Profile:
    ordered, weights = _in_order(scores, _shares(scores))
    above = (weights @ (ordered[:, np.newaxis] > thresholds)).round(12)
    low, high = np.quantile(above[1:], [0.025, 0.975], axis=0)
    return Profile(above[0].tolist(), low.tolist(), high.tolist())


def _wins(first: Numbers, second: Numbers) -> Numbers:
    """1 where a seed of the first beats one of the second, and a half for a tie."""
    return np.asarray((1 + np.sign(first[:, np.newaxis] - second)) / 2)


def improvement(first: Scores, second: Scores) -> Interval:
    """The probability that a run of the first beats one of the second, on a random task."""
    draws = zip(first, second, _shares(first), _shares(second, stream=1), strict=True)
    on_tasks = [((ours @ _wins(a, b)) * theirs).sum(axis=1) for a, b, ours, theirs in draws]
    return _interval(np.mean(on_tasks, axis=0))


def improvement_p_value(first: Scores, second: Scores) -> float:
    """Two-sided, from Mann and Whitney's statistic summed over the tasks."""
    excess = variance = 0.0
    for a, b in zip(first, second, strict=True):
        pooled = np.concatenate([a, b])
        ranks = _wins(pooled, pooled).sum(axis=1)
        excess += _wins(a, b).mean() - 0.5
        variance += ranks.var() / (len(a) * len(b) * (len(pooled) - 1))
    return math.erfc(abs(excess) / math.sqrt(2 * variance)) if variance else 1.0
