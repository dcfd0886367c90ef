"""The rule by which the lab recommends: a knockout among whole runs, on new seeds.

`benchmarks/advice.py` scored it against cheaper rules, as reported in docs/results/checks.md.
"""

import math
import statistics
import sys
from collections.abc import Mapping, Sequence

import numpy as np

from pgterm.features.variance.estimators import candidates_for
from pgterm.features.variance.records import RaceRequest, Verdict
from pgterm.jobs.search import Round, trials_in
from pgterm.machine import usable_cores
from pgterm.stats.seeds import SIGNIFICANCE, t_quantile
from pgterm.store.log import SessionLog

Scores = Mapping[str, Sequence[float]]  # each candidate's mean return on each of its seeds


def rounds(first_seed: int = 0) -> list[Round]:
    """All have two seeds, the best four have four, and the best three have eight."""
    seeds = range(first_seed, first_seed + 8)
    return [Round(sys.maxsize, seeds[:2]), Round(4, seeds[2:4]), Round(3, seeds[4:])]


def entrants(request: RaceRequest, log: SessionLog) -> list[str]:
    """The candidates' names. A user's estimator is imported, unless it is the run's own."""
    config = log.header.config
    return list(candidates_for(config, request.gae_lambdas, request.permit, request.estimator_args))


def expected_seconds(request: RaceRequest, log: SessionLog) -> float:
    """About how long a race would take here, at the log's pace. It is 0 with nothing to race."""
    count = len(entrants(request, log))
    if count <= 1:
        return 0.0
    config = log.header.config
    reached = config.position(log.length, log.iterations[-1].env_steps)
    iterations = log.length * config.length / reached
    each = statistics.median_low((x.collect_s or 0) + (x.update_s or 0) for x in log.iterations)
    return 1 + sum(trials_in(rounds(), count)) * iterations * each / usable_cores()


def verdict(scores: Scores) -> Verdict:
    """Judge a finished knockout. Two seeds say little of a variance, so it is pooled."""
    names = list(scores)
    winner, runner_up, *_ = sorted(names, key=lambda x: (-len(scores[x]), -np.mean(scores[x])))
    means = np.array([np.mean(each) for each in scores.values()])
    seeds = np.array([len(each) for each in scores.values()])
    freedom = int((seeds - 1).sum())
    std = math.sqrt(sum(np.var(each) * len(each) for each in scores.values()) / freedom)
    at = names.index(winner)
    gaps = means[at] - means
    errors = std * np.sqrt(1 / seeds + 1 / seeds[at])
    margins = t_quantile(1 - SIGNIFICANCE / 2, freedom) * errors
    # The winner was picked from among all the pairs, so beating one must allow for their number.
    clear = gaps > t_quantile(1 - SIGNIFICANCE / 2 / math.comb(len(names), 2), freedom) * errors
    return Verdict(
        winner,
        runner_up,
        lead=float(gaps[names.index(runner_up)]),
        margin=float(margins[names.index(runner_up)]),
        tied=[x for x, tied in zip(names, gaps <= margins, strict=True) if tied and x != winner],
        decisive=bool(clear.any()),
    )
