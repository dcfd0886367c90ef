"""What can be said of some variants from their seeds, over the steps that they all reached."""

import itertools
import math
import statistics
from collections.abc import Sequence
from typing import NamedTuple, TypeVar

import msgspec
import numpy as np

from pgterm.config.variants import shared_settings
from pgterm.errors import UsageError
from pgterm.stats.claims import reached
from pgterm.stats.curves import collapses, final_height, first_reaching, mean_height
from pgterm.stats.seeds import (
    Estimate,
    Numbers,
    aligned,
    estimate,
    holm,
    mann_whitney,
    range_of,
    seeds_to_tell,
    verdict_of,
)
from pgterm.store.columns import is_return
from pgterm.ui.curves import Curve, FileCurve, Seeds, Variant, sifted

_MOST_VARIANTS_PAIRED = 40

T = TypeVar("T")


class Summary(msgspec.Struct):
    """One variant's statistics over its seeds. docs/reference/statistics.md defines each."""

    label: str
    seeds: int
    left_out: int  # seeds that failed, stopped or ended far short
    left_out_as: dict[str, int]  # those, by the reason
    unfinished: dict[str, int]  # of the seeds that count, by status; only if no run has finished
    final: Estimate  # at the end of each run, however long
    at_horizon: Estimate  # the same, where the shortest variant ends
    length: float | None  # the median of its runs'
    area: Estimate
    reached: int | None
    to_target: float | None  # the median, if at least half of the seeds got there
    collapsed: int
    collapses: int
    stopped_at_target: int
    seed_numbers: list[int | None]  # in the order of `finals` and `areas`
    finals: list[float]
    areas: list[float]


class Pair(msgspec.Struct):
    """A Mann-Whitney test of two variants, by the areas under their curves."""

    first: str
    second: str
    probability: float
    p_value: float
    p_corrected: float  # for the number of pairs, by Holm's method. It decides the verdict
    verdict: str
    seeds_needed: int | None  # of each, if these cannot tell and some number would


class SingleCurve(msgspec.Struct):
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
    settings: str  # those that all the sessions that count share
    start: float  # where the last curve to begin does, or 0 if they all begin there
    horizon: float
    longest: float  # how far the longest run got
    target: float | None
    variants: list[Summary]
    pairs: list[Pair]
    homework: list[SingleCurve]


class _Curve(NamedTuple):
    x: Numbers
    y: Numbers
    seed: int | None = None
    stops_early: bool = False  # by its --target, so its last value stands for the rest
    reached: float | None = None  # where a session's policy reached the target; infinite if never
    begins: float = 0.0  # for a branch beside its parent, where it left that
    untrained: float | None = None  # for a branch, the return that its ancestors began with


def _curve(curve: Curve, axis: str, metric: str, target: float | None) -> _Curve:
    if not (log := curve.log):
        return _Curve(curve.x, curve.y)
    claim = None if target is None else reached(log, target, metric)
    return _Curve(
        x=curve.x,
        y=curve.y,
        seed=log.header.config.seed,
        stops_early=log.finished_early,
        reached=float(curve.x[claim.iteration]) if claim else math.inf,
        begins=log.shift.get(axis, 0.0),
        untrained=log.untrained_return if is_return(metric) else None,
    )


def _from_zero(curve: _Curve) -> _Curve:
    arrival = curve.reached - curve.begins if curve.reached else curve.reached
    return curve._replace(x=curve.x - curve.begins, reached=arrival, begins=0.0)


def _horizon(curves: Sequence[_Curve]) -> float:
    """How far all got. A run that stopped at its target does not hold the others back."""
    whole = [curve.x[-1] for curve in curves if not curve.stops_early]
    return float(min(whole, default=max(curve.x[-1] for curve in curves)))


def _start(curves: Sequence[_Curve]) -> float:
    """Where the last curve begins. A first point soon after 0 stands for all before it."""
    late = []
    for curve in curves:
        x = curve.x
        if curve.begins:
            late.append(curve.begins)
        elif len(x) > 1 and x[0] > max(3 * np.median(np.diff(x)), x[-1] / 20):
            late.append(x[0])
    return float(max(late, default=min(0, *(each.x[0] for each in curves))))


def paired(ranked: Sequence[T]) -> list[tuple[T, T]]:
    """Every pair of these variants, or of very many only the first with each other."""
    if len(ranked) > _MOST_VARIANTS_PAIRED:
        return [(ranked[0], each) for each in ranked[1:]]
    return list(itertools.combinations(ranked, 2))


def compare(
    variants: Sequence[Variant],
    tables: Sequence[FileCurve],
    axis: str,
    metric: str,
    target: float | None,
) -> Comparison:
    """Summarise each variant, test them in pairs, and place each CSV among their seeds."""
    every = sifted(variants, tables, axis, metric)
    counted = [[_curve(x, axis, metric, target) for x in seeds.counted] for seeds in every]
    pooled = [curve for curves in counted for curve in curves]
    if _start(pooled) >= _horizon(pooled) and any(curve.begins for curve in pooled):
        # A parent that ended where its branches begin shares no span, so each counts from 0.
        counted = [list(map(_from_zero, curves)) for curves in counted]
        pooled = [curve for curves in counted for curve in curves]
    start, horizon = _start(pooled), _horizon(pooled)
    if start >= horizon and start:
        raise UsageError(
            f"one run starts at {start:g} and another ends at {horizon:g}, so they share nothing "
            "to compare: choose another --axis"
        )
    summaries = [
        _summary(seeds, curves, start, horizon, target)
        for seeds, curves in zip(every, counted, strict=True)
    ]
    singles = [at for at, seeds in enumerate(every) if seeds.is_one_file]

    rivals = (each for at, each in enumerate(summaries) if each.areas and at not in singles)
    ranked = sorted(rivals, key=lambda each: -each.area.iqm)
    homework = [
        _among_seeds(summaries[at], counted[at][0], summary, seeds, horizon)
        for at in singles
        for summary, seeds in zip(summaries, counted, strict=True)
        if summary.seeds > 1
    ]
    logs = [seeds.counted[0].log for seeds in every if seeds.counted]
    return Comparison(
        env=variants[0].logs[0].header.config.env if variants else tables[0].env or None,
        axis=axis,
        metric=metric,
        settings=shared_settings([log.header.config for log in logs if log]),
        start=start,
        horizon=horizon,
        longest=float(max(curve.x[-1] for curve in pooled)),
        target=target,
        variants=summaries,
        pairs=_tested(paired(ranked)),
        homework=homework,
    )


def _tested(pairs: Sequence[tuple[Summary, Summary]]) -> list[Pair]:
    tests = [mann_whitney(np.array(a.areas), np.array(b.areas)) for a, b in pairs]
    judged = [at for at, test in enumerate(tests) if test.verdict != "too few seeds"]
    corrected = dict(zip(judged, holm([tests[at].p_value for at in judged]), strict=True))
    tested = []
    for at, (a, b) in enumerate(pairs):
        probability, p_value, _ = tests[at]
        p_corrected = corrected.get(at, p_value)
        seeds = min(a.seeds, b.seeds)
        verdict = verdict_of(probability, p_corrected, seeds)
        needed = seeds_to_tell(probability, len(pairs)) if verdict == "cannot tell" else None
        if needed:
            needed = max(needed, seeds + 1)
        tested.append(Pair(a.label, b.label, probability, p_value, p_corrected, verdict, needed))
    return tested


def _summary(
    seeds: Seeds, curves: list[_Curve], start: float, horizon: float, target: float | None
) -> Summary:
    counted = [each for each in curves if not np.isnan(each.y).all()]
    finals, at_horizon, areas, falls = [], [], [], []
    for each in counted:
        x, y = each.x, each.y
        # One that stopped at its target keeps its last value for as long as the rest go on.
        finals.append(final_height(x, y, start, max(x[-1], horizon)))
        at_horizon.append(final_height(x, y, start, horizon))
        areas.append(mean_height(x, y, start, horizon))
        found = collapses(y[: x.searchsorted(horizon) + 1], each.untrained)
        falls.append(sum(x[fall.bottom] >= start for fall in found))
    limits = range_of([each.y for each in curves])
    arrived = None
    median = math.inf
    if target is not None and counted:
        times = sorted(
            first_reaching(each.x, each.y, target) if each.reached is None else each.reached
            for each in counted
        )
        arrived = sum(map(math.isfinite, times))
        median = statistics.median_low(times)
    return Summary(
        label=seeds.label,
        seeds=len(counted),
        left_out=sum(seeds.left_out.values()),
        left_out_as=seeds.left_out,
        unfinished=seeds.unfinished,
        final=estimate(finals, limits),
        at_horizon=estimate(at_horizon, limits),
        length=float(np.median([each.x[-1] for each in counted])) if counted else None,
        area=estimate(areas, limits),
        reached=arrived,
        to_target=median if math.isfinite(median) else None,
        collapsed=sum(map(bool, falls)),
        collapses=int(sum(falls)),
        stopped_at_target=sum(each.stops_early for each in counted),
        seed_numbers=[each.seed for each in counted],
        finals=finals,
        areas=areas,
    )


def _share_inside(curve: _Curve, others: Sequence[_Curve], horizon: float) -> float:
    grid = np.linspace(max(each.x[0] for each in (curve, *others)), horizon, 200)
    mine, *rest = aligned([(each.x, each.y) for each in (curve, *others)], grid)
    return float(np.mean((np.fmin.reduce(rest) <= mine) & (mine <= np.fmax.reduce(rest))))


def _among_seeds(
    mine: Summary, curve: _Curve, variant: Summary, seeds: list[_Curve], horizon: float
) -> SingleCurve:
    """Place one curve among a variant's seeds, which are each placed among the rest too."""
    own = [
        _share_inside(each, seeds[:i] + seeds[i + 1 :], horizon)
        for i, each in enumerate(seeds[:50])
    ]
    std = float(np.std(variant.areas, ddof=1))
    return SingleCurve(
        label=mine.label,
        variant=variant.label,
        seeds=variant.seeds,
        inside=_share_inside(curve, seeds, horizon),
        seeds_inside=(min(own), max(own)) if len(seeds) > 2 else None,
        seeds_below=sum(area < mine.area.iqm for area in variant.areas),
        deviations=(mine.area.iqm - float(np.mean(variant.areas))) / std if std else None,
    )
