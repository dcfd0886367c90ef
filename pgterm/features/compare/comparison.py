"""What can be said of some variants from their seeds, over the steps that they all reached."""

import itertools
import math
from collections.abc import Sequence
from typing import NamedTuple

import msgspec
import numpy as np

from pgterm.stats.claims import reached_at
from pgterm.stats.curves import collapses, first_reaching, mean_height
from pgterm.stats.seeds import Estimate, Numbers, aligned, estimate, mann_whitney
from pgterm.store.columns import ColumnLog
from pgterm.ui.curves import CsvCurve, Variant

FINAL_SHARE = 0.1
MOST_VARIANTS_PAIRED = 40  # with more, each meets only the best


class Summary(msgspec.Struct):
    """One variant's statistics over its seeds. docs/studies.md defines each."""

    label: str
    seeds: int
    left_out: int  # seeds that failed or stopped short of the horizon
    final: Estimate
    area: Estimate
    reached: int | None
    to_target: float | None  # the median, if at least half of the seeds got there
    collapsed: int
    collapses: int
    stopped_at_target: int
    seed_numbers: list[int | None]  # of the next two
    finals: list[float]
    areas: list[float]


class Pair(msgspec.Struct):
    """A Mann-Whitney test of two variants, by the areas under their curves."""

    first: str
    second: str
    probability: float
    p_value: float
    verdict: str


class Homework(msgspec.Struct):
    """One CSV's curve among a variant's seeds."""

    label: str
    variant: str
    seeds: int
    inside: float  # the share of its points within the seeds' range
    seeds_inside: tuple[float, float] | None  # the least and most that a seed has, among the rest
    seeds_below: int  # by area under the curve
    deviations: float | None  # of that area from the seeds' mean, in their standard deviations


class Comparison(msgspec.Struct, tag="comparison"):
    """All that `compare` finds on one environment, as --json prints it."""

    env: str | None
    axis: str
    metric: str
    horizon: float
    longest: float  # how far the longest run got
    target: float | None
    variants: list[Summary]
    pairs: list[Pair]
    homework: list[Homework]


class _Curve(NamedTuple):
    x: Numbers
    y: Numbers
    seed: int | None = None
    finished: bool = True
    stops_early: bool = False  # by its --target, so its last value stands for the rest
    reached: float | None = None  # where a session's policy reached the target; infinite if never


def _curve(log: ColumnLog, axis: str, metric: str, target: float | None) -> _Curve:
    config, finished = log.header.config, bool(log.end and log.end.status == "finished")
    at = None if target is None else reached_at(log, target, metric)
    reached = math.inf if at is None else float(log[axis][at])
    return _Curve(
        x=log[axis],
        y=log[metric],
        seed=config.seed,
        finished=finished,
        stops_early=log.finished_early,
        reached=reached,
    )


def _horizon(variants: Sequence[Sequence[_Curve]]) -> float:
    """How far all got. A run that stopped at its target does not hold the others back."""
    reaches = []
    for curves in variants:
        whole = [curve.x[-1] for curve in curves if curve.finished and not curve.stops_early]
        if whole or not any(curve.stops_early for curve in curves):
            reaches.append(min(whole, default=max(curve.x[-1] for curve in curves)))
    return float(min(reaches, default=max(curve.x[-1] for each in variants for curve in each)))


def compare(
    variants: Sequence[Variant],
    tables: Sequence[CsvCurve],
    axis: str,
    metric: str,
    target: float | None,
) -> Comparison:
    """Summarise each variant, test them in pairs, and place each CSV among their seeds."""
    ours = [
        (label, [_curve(log, axis, metric, target) for log in logs]) for label, logs in variants
    ]
    theirs = [(each.label, [_Curve(each.x, each.y)]) for each in tables]
    horizon = _horizon([curves for _, curves in ours + theirs])
    summaries = [_summary(label, curves, horizon, target) for label, curves in ours + theirs]

    ranked = sorted(
        (each for each in summaries[: len(ours)] if each.areas), key=lambda each: -each.area.iqm
    )
    if len(ranked) <= MOST_VARIANTS_PAIRED:
        pairs = [*itertools.combinations(ranked, 2)]
    else:
        pairs = [(ranked[0], each) for each in ranked[1:]]
    homework = [
        _homework(mine, curves[0], summary, seeds, horizon)
        for mine, (_, curves) in zip(summaries[len(ours) :], theirs, strict=True)
        for summary, (_, seeds) in zip(summaries, ours, strict=False)
        if summary.seeds > 1
    ]
    return Comparison(
        env=variants[0].logs[0].header.config.env if variants else None,
        axis=axis,
        metric=metric,
        horizon=horizon,
        longest=float(max(curve.x[-1] for _, curves in ours + theirs for curve in curves)),
        target=target,
        variants=summaries,
        pairs=[_pair(first, second) for first, second in pairs],
        homework=homework,
    )


def _pair(first: Summary, second: Summary) -> Pair:
    test = mann_whitney(np.array(first.areas), np.array(second.areas))
    return Pair(first.label, second.label, **test._asdict())


def _summary(label: str, curves: list[_Curve], horizon: float, target: float | None) -> Summary:
    lasting = [each for each in curves if each.stops_early or each.x[-1] >= horizon]
    counted = [each for each in lasting if not np.isnan(each.y).all()]
    kept = [(each.x, each.y) for each in counted]
    finals = [mean_height(x, y, (1 - FINAL_SHARE) * horizon, horizon) for x, y in kept]
    areas = [mean_height(x, y, 0, horizon) for x, y in kept]
    falls = [len(collapses(y[: x.searchsorted(horizon) + 1])) for x, y in kept]
    reached, median = None, math.inf
    if target is not None and kept:
        times = [
            first_reaching(each.x, each.y, target) if each.reached is None else each.reached
            for each in counted
        ]
        times = sorted(time if time <= horizon else math.inf for time in times)
        reached, median = sum(map(math.isfinite, times)), times[(len(times) - 1) // 2]
    return Summary(
        label=label,
        seeds=len(kept),
        left_out=len(curves) - len(lasting),
        final=estimate(finals),
        area=estimate(areas),
        reached=reached,
        to_target=median if math.isfinite(median) else None,
        collapsed=sum(map(bool, falls)),
        collapses=sum(falls),
        stopped_at_target=sum(each.stops_early for each in counted),
        seed_numbers=[each.seed for each in counted],
        finals=finals,
        areas=areas,
    )


def _share_inside(curve: _Curve, others: Sequence[_Curve], horizon: float) -> float:
    grid = np.linspace(max(each.x[0] for each in (curve, *others)), horizon, 200)
    mine, *rest = aligned([(each.x, each.y) for each in (curve, *others)], grid)
    return float(np.mean((np.fmin.reduce(rest) <= mine) & (mine <= np.fmax.reduce(rest))))


def _homework(
    mine: Summary, curve: _Curve, variant: Summary, seeds: list[_Curve], horizon: float
) -> Homework:
    """A right curve strays outside the range too, so each seed is given the same test."""
    own = [
        _share_inside(each, seeds[:i] + seeds[i + 1 :], horizon)
        for i, each in enumerate(seeds[:50])
    ]
    std = float(np.std(variant.areas, ddof=1))
    return Homework(
        label=mine.label,
        variant=variant.label,
        seeds=variant.seeds,
        inside=_share_inside(curve, seeds, horizon),
        seeds_inside=(min(own), max(own)) if len(seeds) > 2 else None,
        seeds_below=sum(area < mine.area.iqm for area in variant.areas),
        deviations=(mine.area.iqm - float(np.mean(variant.areas))) / std if std else None,
    )
