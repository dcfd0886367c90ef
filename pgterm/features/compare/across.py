"""Variants compared across tasks, by normalised scores."""

import itertools
from collections.abc import Mapping, Sequence
from typing import Literal

import msgspec
import numpy as np

from pgterm.config.schedules import read_span
from pgterm.errors import UsageError, notice
from pgterm.features.compare.choosing import ChosenCurves, is_same_task
from pgterm.features.compare.comparison import Comparison, compare, paired
from pgterm.features.compare.variants import target_for
from pgterm.stats import tasks
from pgterm.stats.seeds import Estimate, Verdict, holm, verdict_of
from pgterm.stats.tasks import Interval, Profile, Scores
from pgterm.ui.curves import sifted, solved_level
from pgterm.ui.words import listed

EVERY_TASK = ""  # as a key of Scales
_THRESHOLDS = 51

Scales = Mapping[str, tuple[float, float]]  # by task: the values that are to score 0 and 1


class Scale(msgspec.Struct, frozen=True):
    """One task's score is (final − zero) / (one − zero)."""

    env: str
    zero: float
    one: float
    zero_is: Literal["given", "untrained", "the worst run"]
    one_is: Literal["given", "solved", "the best run"]


class Standing(msgspec.Struct, frozen=True):
    """One variant across the tasks."""

    label: str
    score: Estimate  # the interquartile mean of all its runs; `seeds` is the fewest on any task
    mean: Interval
    median: Interval
    optimality_gap: Interval
    profile: Profile
    scores: dict[str, list[float]]  # by task, for each seed


class Improvement(msgspec.Struct, frozen=True):
    """How likely a run of one variant is to beat one of another, on a random task."""

    first: str
    second: str
    probability: float
    low: float
    high: float
    p_corrected: float  # for the number of pairs, by Holm's method
    verdict: Verdict


class AcrossTasks(msgspec.Struct, frozen=True, tag="across_tasks", omit_defaults=True):
    """All that `compare` finds across environments, as the last line of --json has it."""

    metric: str
    scales: list[Scale]
    variants: list[Standing]  # best first
    pairs: list[Improvement]
    thresholds: list[float]  # of the profiles
    left_out: list[str]  # the labels of variants that lack one of the tasks
    tasks: dict[str, Comparison] = {}  # in Python; --json gives each a line of its own


def read_scales(texts: Sequence[str]) -> Scales:
    """From --normalize's `ENV=LOW..HIGH`, or `LOW..HIGH` for every task."""
    scales = {}
    for text in texts:
        env, _, span = text.rpartition("=")
        zero, one = read_span(f"--normalize {env}".strip(), span)
        if zero is None or zero == one:
            raise UsageError(
                f"--normalize needs two different returns, as in {env or 'ENV'}=0..500"
            )
        scales[env.strip()] = zero, one
    return scales


def compare_each(chosen: ChosenCurves, target: float | None) -> dict[str, Comparison]:
    panels, axis, metric = chosen
    return {
        env: compare(
            variants, tables, axis.column, metric.column, target_for(variants, metric, target)
        )
        for env, (variants, tables) in panels.items()
    }


def across_tasks(
    chosen: ChosenCurves, comparisons: dict[str, Comparison], given: Scales
) -> AcrossTasks | None:
    """The scores on the most tasks that any label has runs on. None if that is under two."""
    for name in given.keys() - {EVERY_TASK}:
        if not any(is_same_task(name, env) for env in comparisons):
            raise UsageError(
                f"--normalize names {name}, but the runs are on {listed(list(comparisons))}"
            )
    finals: dict[str, dict[str, list[float]]] = {}
    for env, comparison in comparisons.items():
        for summary in comparison.variants:
            if env and summary.finals:
                finals.setdefault(summary.label, {})[env] = summary.finals
    envs = max((list(own) for own in finals.values()), key=len, default=[])
    if len(envs) < 2:
        if given:
            raise UsageError("--normalize has no effect unless a variant has runs on several tasks")
        if len(comparisons) > 1:
            notice("No variant has one label on two tasks. NAME=PATTERN gives its runs one.")
        return None
    if apart := [env for env in comparisons if env and env not in envs]:
        notice("No variant is on %s and all the others, so it has no score.", listed(apart))

    scales = [_scale(env, chosen, comparisons[env], given) for env in envs]
    scores = {
        label: [(np.array(own[x.env]) - x.zero) / (x.one - x.zero) for x in scales]
        for label, own in finals.items()
        if own.keys() >= set(envs)
    }
    every = np.concatenate(list(itertools.chain(*scores.values())))
    thresholds = np.linspace(min(every.min(), 0), max(every.max(), 1), _THRESHOLDS)
    standings = [_standing(label, envs, own, thresholds) for label, own in scores.items()]
    standings.sort(key=lambda each: -each.score.iqm)
    return AcrossTasks(
        metric=chosen.metric.column,
        scales=scales,
        variants=standings,
        pairs=_improvements(standings, scores),
        thresholds=thresholds.tolist(),
        left_out=[label for label in finals if label not in scores],
    )


def _scale(env: str, chosen: ChosenCurves, comparison: Comparison, given: Scales) -> Scale:
    named = [ends for name, ends in given.items() if name and is_same_task(name, env)]
    ends = named[-1] if named else given.get(EVERY_TASK)
    if ends:
        return Scale(env, *ends, "given", "given")
    variants, tables = chosen.panels[env]
    metric = chosen.metric
    firsts: list[float] = []
    for seeds in sifted(variants, tables, chosen.axis.column, metric.column):
        for curve in seeds.counted:
            firsts.extend(curve.y[~np.isnan(curve.y)][:1])
    finals = [final for each in comparison.variants for final in each.finals]
    untrained = float(np.median(firsts))
    best = max(finals)
    solved = solved_level([log for each in variants for log in each.logs], metric)
    if solved and solved.value > untrained:
        return Scale(env, untrained, solved.value, "untrained", "solved")
    if best > untrained:
        return Scale(env, untrained, best, "untrained", "the best run")
    worst = min(finals)  # as no run has learnt
    return Scale(env, worst, best if best > worst else worst + 1, "the worst run", "the best run")


def _standing(label: str, envs: list[str], scores: Scores, thresholds: np.ndarray) -> Standing:
    iqm, mean, median, gap = tasks.aggregates(scores)
    return Standing(
        label=label,
        score=Estimate(iqm.value, iqm.low, iqm.high, min(map(len, scores))),
        mean=mean,
        median=median,
        optimality_gap=gap,
        profile=tasks.profile(scores, thresholds),
        scores={env: own.tolist() for env, own in zip(envs, scores, strict=True)},
    )


def _improvements(ranked: list[Standing], scores: Mapping[str, Scores]) -> list[Improvement]:
    pairs = paired(ranked)
    p_values = [tasks.improvement_p_value(scores[a.label], scores[b.label]) for a, b in pairs]
    found = []
    for (a, b), p_value in zip(pairs, holm(p_values), strict=True):
        chance = tasks.improvement(scores[a.label], scores[b.label])
        verdict = verdict_of(chance.value, p_value, min(a.score.seeds, b.score.seeds))
        found.append(
            Improvement(a.label, b.label, chance.value, chance.low, chance.high, p_value, verdict)
        )
    return found
