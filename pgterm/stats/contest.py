"""Whether one variant beats another, judged from their seeds."""

import math
from typing import Literal, NamedTuple

import numpy as np

from pgterm.stats.seeds import FEWEST_FOR_INTERVAL, Numbers

SIGNIFICANCE = 0.05
_MOST_FOR_EXACT = 60  # seeds in all


class Contest(NamedTuple):
    probability: float  # that a seed of the first beats a seed of the second; a tie counts half
    p_value: float  # two-sided, of Mann and Whitney's test
    verdict: Literal["better", "worse", "cannot tell", "too few seeds"]


def contest(first: Numbers, second: Numbers) -> Contest:
    pooled, n, m = np.concatenate([first, second]), len(first), len(second)
    ordered = np.sort(pooled)
    ranks = ordered.searchsorted(pooled) + ordered.searchsorted(pooled, "right") + 1  # doubled
    total = int(ranks[:n].sum())
    probability = (total - n * (n + 1)) / (2 * n * m)
    p_value = _exact(ranks, n, total) if n + m <= _MOST_FOR_EXACT else _normal(ranks, n, total)
    if min(n, m) < FEWEST_FOR_INTERVAL:
        return Contest(probability, p_value, "too few seeds")
    if p_value >= SIGNIFICANCE:
        return Contest(probability, p_value, "cannot tell")
    return Contest(probability, p_value, "better" if probability > 0.5 else "worse")


def _exact(ranks: np.ndarray, n: int, total: int) -> float:
    """Count the ways to deal n of these ranks to the first variant, by their sum."""
    ways = np.zeros((n + 1, ranks.sum() + 1))
    ways[0, 0] = 1
    for rank in ranks.tolist():
        ways[1:, rank:] += ways[:-1, :-rank].copy()
    tail = min(ways[n, : total + 1].sum(), ways[n, total:].sum())
    return min(2 * float(tail / ways[n].sum()), 1.0)


def _normal(ranks: np.ndarray, n: int, total: int) -> float:
    spread = math.sqrt(ranks.var() * n * (len(ranks) - n) / (len(ranks) - 1))
    gap = max(abs(total - n * ranks.mean()) - 1, 0)
    return math.erfc(gap / spread / math.sqrt(2)) if spread else 1.0
