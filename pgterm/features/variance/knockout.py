"""The rule by which the lab recommends: a knockout among whole runs, on new seeds.

`tests/benchmarks/advice.py` scored it against cheaper rules, and docs/variance.md has the results.
"""

import math
from collections.abc import Mapping, Sequence

import numpy as np

from pgterm.features.variance.records import Verdict
from pgterm.stats.seeds import SIGNIFICANCE, t_quantile

# So many of the candidates stay in, until each has so many seeds.
ROUNDS = ((math.inf, 2), (4, 4), (3, 8))

Scores = Mapping[str, Sequence[float]]  # each candidate's mean return on each of its seeds


def runs_in_all(candidates: int) -> int:
    """How many runs a knockout trains."""
    seeds = [0, *(each for _, each in ROUNDS)]
    return sum(
        int(min(n, candidates)) * (seeds[i + 1] - seeds[i]) for i, (n, _) in enumerate(ROUNDS)
    )


def leaders(scores: Scores, count: float) -> list[str]:
    """The best of those that are still in, which are those with the most seeds."""
    most = max(map(len, scores.values()))
    standing = [name for name in scores if len(scores[name]) == most]
    standing.sort(key=lambda name: -np.mean(scores[name]) if most else 0)
    return standing[: int(min(count, len(standing)))]


def verdict(scores: Scores) -> Verdict:
    """Judge a finished knockout. Two seeds say little of a variance, so all share one."""
    (winner, runner_up), names = leaders(scores, 2), [*scores]
    means, seeds = (np.array([how(scores[name]) for name in names]) for how in (np.mean, len))
    freedom = int((seeds - 1).sum())
    std = math.sqrt(sum(np.var(scores[name]) * len(scores[name]) for name in names) / freedom)
    at = names.index(winner)
    gaps, errors = means[at] - means, std * np.sqrt(1 / seeds + 1 / seeds[at])
    margins = t_quantile(1 - SIGNIFICANCE / 2, freedom) * errors
    # The winner was picked from among all the pairs, so beating one must allow for their number.
    clear = gaps > t_quantile(1 - SIGNIFICANCE / 2 / math.comb(len(names), 2), freedom) * errors
    return Verdict(
        winner,
        runner_up,
        float(gaps[names.index(runner_up)]),
        float(margins[names.index(runner_up)]),
        [x for x, tied in zip(names, gaps <= margins, strict=True) if tied and x != winner],
        bool(clear.any()),
    )
