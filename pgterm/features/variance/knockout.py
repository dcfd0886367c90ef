"""The rule by which the lab recommends: a knockout among whole runs, on new seeds.

`benchmarks/advice.py` scored it against cheaper rules, and docs/variance.md has the results.
"""

import math
import sys
from collections.abc import Mapping, Sequence

import numpy as np

from pgterm.features.variance.records import Verdict
from pgterm.jobs.search import Round
from pgterm.stats.seeds import SIGNIFICANCE, t_quantile

Scores = Mapping[str, Sequence[float]]  # each candidate's mean return on each of its seeds


def rounds(first_seed: int = 0) -> list[Round]:
    """All have two seeds, the best four have four, and the best three have eight."""
    seeds = range(first_seed, first_seed + 8)
    return [Round(sys.maxsize, seeds[:2]), Round(4, seeds[2:4]), Round(3, seeds[4:])]


def verdict(scores: Scores) -> Verdict:
    """Judge a finished knockout. Two seeds say little of a variance, so all share one."""
    names = [*scores]
    winner, runner_up, *_ = sorted(names, key=lambda x: (-len(scores[x]), -np.mean(scores[x])))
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
