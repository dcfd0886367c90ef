"""Learning curves from logs: one run, or several variants whose seeds make a line and a band."""

import math
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from rich.text import Text

from pgterm.envs.catalogue import CATALOGUE, STEP_CAP
from pgterm.stats.claims import solved_line
from pgterm.stats.curves import smoothed
from pgterm.stats.horizon import Extent, reasons_to_leave_out
from pgterm.stats.seeds import (
    FEWEST_FOR_INTERVAL,
    Estimate,
    Numbers,
    aligned,
    band_name,
    interval_band,
    range_of,
)
from pgterm.store.columns import SIGNAL_SHARE, ColumnLog, is_return
from pgterm.store.log import SessionLog
from pgterm.ui.charts.lines import ENDS_SHORT, SMALLEST, Level, Series, line_chart, ranges_of
from pgterm.ui.charts.looks import GREY_LOOK, legend
from pgterm.ui.layout import beside, fitted, lines, wrapped
from pgterm.ui.render import RenderContext
from pgterm.ui.words import count, counted, number, printable

_MOST_GRID_POINTS = 400
_MOST_BANDS_TOGETHER = 2
_TALLEST_PANEL = 13


class Metric(NamedTuple):
    """One of the log's figures that can be plotted, with a long and a short label."""

    column: str
    label: str
    brief: str


SIGNAL = Metric(SIGNAL_SHARE, "signal's share of the gradient", "signal")
METRICS = (
    Metric("train_return", "training return", "train"),
    Metric("eval_return", "evaluation return", "eval"),
    SIGNAL,
    Metric("baseline_loss", "value loss", "v. loss"),
    Metric("entropy", "entropy", "entropy"),
    Metric("kl", "KL moved", "KL"),
    Metric("grad_norm", "gradient norm", "gradient"),
    Metric("explained_variance", "explained variance", "expl."),
)
AXES = (
    Metric("env_steps", "steps", "steps"),
    Metric("iteration", "iterations", "iteration"),
    Metric("wall_s", "seconds", "seconds"),
)


def metric_for(column: str) -> Metric:
    """Any column of a log, as a metric. An info's key is a user's text, so it is escaped."""
    for metric in METRICS:
        if metric.column == column:
            return metric
    label = printable(column.removeprefix("info/") if "/" in column else column.replace("_", " "))
    return Metric(column, label, label)


def metrics_in(logs: Iterable[ColumnLog]) -> list[Metric]:
    """Each figure that any of the logs has: the usual ones, the infos of training, and the rest."""
    logged = [name for log in logs for name in log.names]
    usual = [each.column for each in METRICS if each.column in logged]
    infos = sorted(name for name in logged if name.startswith("info/"))
    axes = [each.column for each in AXES]
    return [metric_for(name) for name in dict.fromkeys(usual + infos + logged) if name not in axes]


def those_that_count(logs: Sequence[ColumnLog]) -> list[ColumnLog]:
    """The runs that statistics are taken over: not those that stopped, or ended far short."""
    logs = [log for log in logs if log.length]
    reasons = reasons_to_leave_out([[_extent_of(log)] for log in logs])
    return [log for log, (why,) in zip(logs, reasons, strict=True) if not why]


def _extent_of(log: ColumnLog) -> Extent:
    status = log.end.status if log.end else "unfinished"
    return Extent(log.along("env_steps")[-1], True, log.length, status, log.finished_early)


def solved_level(logs: Sequence[ColumnLog], metric: Metric) -> Level | None:
    """The solved line, on a chart of returns whose runs all agree on it."""
    bars = {solved_line(log.header) for log in logs}
    if len(bars) > 1:
        bars = {solved_line(log.header) for log in those_that_count(logs)}
    bar = bars.pop() if len(bars) == 1 and is_return(metric.column) else None
    return Level(f"solved ({bar:g})", bar) if isinstance(bar, float) else None


class Curve(NamedTuple):
    """One run's metric along an axis."""

    x: Numbers
    y: Numbers
    extent: Extent
    log: ColumnLog | None = None  # None for a curve from another program
    left_out: str = ""  # why it takes no part in the statistics
    has_gaps: bool = False  # whether a missing value breaks the line


def curve_of(log: ColumnLog, axis: str, metric: str, left_out: str = "") -> Curve:
    has_gaps = metric == SIGNAL_SHARE
    return Curve(log.along(axis), log[metric], _extent_of(log), log, left_out, has_gaps)


def seeds_series(
    curves: Sequence[Curve],
    look: int,
    window: int = 1,
    x_range: tuple[float, float] = (-np.inf, np.inf),
    label: str = "",
    whole_range: bool = False,
) -> list[Series]:
    """One run, smoothed over its raw curve, or a band of seeds; and behind it any left out."""
    kept = [each for each in curves if not each.left_out]
    kind = "faint" if kept else "line"
    series = [
        Series("", each.x, smoothed(each.y, window), look=look, kind=kind, ends_short=True)
        for each in curves
        if each.left_out
    ]
    if not kept:
        series[0] = series[0]._replace(label=label)
    elif len(kept) > 1:
        series.append(_banded(kept, window, _grid(kept, x_range), look, label, whole_range))
    else:
        (run,) = kept
        if window > 1:
            series.append(Series("", run.x, run.y, look=look, kind="faint"))
        series.append(Series(label, run.x, smoothed(run.y, window), look=look))
    return [each._replace(has_gaps=curves[0].has_gaps) for each in series]


def _banded(
    curves: Sequence[Curve], window: int, grid: Numbers, look: int, label: str, whole_range: bool
) -> Series:
    points = [(each.x, smoothed(each.y, window)) for each in curves]
    if curves[0].has_gaps:
        values = np.array([np.interp(grid, x, y, np.nan, np.nan) for x, y in points])
    else:
        values = aligned(points, grid)
    centre, low, high, seeds = interval_band(values, range_of([y for _, y in points]))
    counts = seeds[seeds > 0]
    if whole_range:
        low, high = np.fmin.reduce(values), np.fmax.reduce(values)
        counts = counts.clip(max=1)  # so that the band is named as a range
    name = f"IQM, {band_name(counts.min(), counts.max())}" if len(counts) else ""
    return Series(label, grid, centre, (low, high), name, look)


def under_one_band_name(series: Sequence[Series]) -> list[Series]:
    """The series with one name for all their bands, as the legend has one swatch."""
    if len({each.band_label for each in series if each.band_label}) < 2:
        return list(series)
    name = f"IQM, {band_name(1, FEWEST_FOR_INTERVAL)}"
    return [each._replace(band_label=name) if each.band_label else each for each in series]


def _grid(curves: Sequence[Curve], x_range: tuple[float, float]) -> Numbers:
    """The x values of a band. It ends where the first finished seed does, lest it jump."""
    ends = [
        each.x[-1]
        for each in curves
        if not each.log or (each.log.finished and each.log.header.config.target is None)
    ]
    first = max(*(each.x[0] for each in curves), x_range[0])
    last = min(ends) if ends else max(each.x[-1] for each in curves)
    last = min(last, x_range[1])
    points = min(2 * max(len(each.x) for each in curves), _MOST_GRID_POINTS)
    return np.linspace(first, last, points if last >= first else 0)


def _expected_steps(log: SessionLog) -> float:
    """Where the run will end, so that the curve grows across an axis that stays put."""
    config = log.header.config
    steps = log.iterations[-1].env_steps if log.length else 0
    if log.end and steps:
        return steps
    ahead = config.total_steps or steps + (config.length - log.length) * config.batch_size
    return max(steps, min(ahead, 10**18), 1)


def learning_curve(log: SessionLog, context: RenderContext) -> Text:
    def column(name: str) -> Numbers:
        return np.array([getattr(record, name) for record in log.iterations], np.float64)

    steps = column("env_steps")
    series = [Series("training", steps, column("train_return"))]
    if log.header.config.eval_batch_size:
        series.append(Series("evaluation", steps, column("eval_return")))
    solved = solved_line(log.header)
    level = None if solved is None else Level(f"solved ({solved:g})", solved)
    x_range = 0, _expected_steps(log)
    return line_chart(
        series, context, x_label="steps", y_label="return", x_range=x_range, level=level
    ).text


class Variant(NamedTuple):
    label: str
    logs: list[ColumnLog]


class FileCurve(NamedTuple):
    """One run's curve from another program's log. Those with the same label are one variant."""

    label: str
    x: Numbers
    y: Numbers
    names: tuple[str, str]  # of its two columns
    rows: int  # before any were averaged
    env: str = ""  # if the file or its name says
    layout: str = ""
    by_episode: bool = False  # whether each point is one episode
    status: str = ""  # if the file says


class Seeds(NamedTuple):
    """One variant's curves, from sessions or from files."""

    label: str
    curves: list[Curve]

    @property
    def counted(self) -> list[Curve]:
        return [each for each in self.curves if not each.left_out]

    @property
    def left_out(self) -> dict[str, int]:
        """How many curves are left out of the statistics, for each reason."""
        return dict(Counter(each.left_out for each in self.curves if each.left_out))

    @property
    def unfinished(self) -> dict[str, int]:
        """How many counted runs did not finish, by status. They count only if none finished."""
        statuses = (each.extent.status for each in self.counted)
        return dict(Counter(each for each in statuses if each not in ("finished", "")))

    @property
    def is_one_file(self) -> bool:
        """Whether it is a single curve from another program, such as a homework's."""
        return len(self.counted) == 1 and not self.counted[0].log


def sifted(
    variants: Sequence[Variant], tables: Sequence[FileCurve], axis: str, metric: str
) -> list[Seeds]:
    """Each variant's curves, with `left_out` set on those that failed, stopped or ended short."""
    ours = [Seeds(label, [curve_of(log, axis, metric) for log in logs]) for label, logs in variants]
    theirs: dict[str, list[Curve]] = {}
    for each in tables:
        in_steps = axis == "env_steps"
        extent = Extent(each.x[-1], in_steps, each.rows, each.status, by_episode=each.by_episode)
        theirs.setdefault(each.label, []).append(Curve(each.x, each.y, extent))
    every = ours + [Seeds(label, curves) for label, curves in theirs.items()]
    reasons = reasons_to_leave_out([[curve.extent for curve in each.curves] for each in every])
    return [
        Seeds(label, [x._replace(left_out=why) for x, why in zip(curves, whys, strict=True)])
        for (label, curves), whys in zip(every, reasons, strict=True)
    ]


def in_words(left_out: Mapping[str, int]) -> str:
    """Such as "2 failed, 1 stopped"."""
    return ", ".join(f"{count} {reason}" for reason, count in left_out.items())


def source_of(log: SessionLog) -> str:
    """What tells apart the versions of one environment: a digest, a mask, or an older cap."""
    facts, config = log.header.environment, log.header.config
    entry = CATALOGUE.get(config.env)
    is_uncapped_now = entry and entry.time_limit == STEP_CAP and not config.ep_len
    if facts and is_uncapped_now and facts.time_limit != STEP_CAP:
        return facts.source or f"cut-at-{facts.time_limit}"
    if facts and facts.masked and not facts.source:
        return "masked"  # which older sessions of Taxi are not
    words = [facts.source] if facts and facts.source else []
    if log.header.conventions.nominal_bounds:
        words.append("unbounded")  # where older sessions took the bounds as meant
    if facts and facts.picture and not (entry and entry.picture):
        words.append("picture")  # which older sessions flattened
    return "-".join(words)


def one_for_each_seed(logs: Iterable[ColumnLog]) -> list[ColumnLog]:
    """A run that was trained twice counts once, or its seed would narrow the band."""
    by_seed = {}
    for log in sorted(logs, key=lambda log: (log.finished, log.length)):
        config = log.header.config
        by_seed[config.seed, config.parent.digest if config.parent else ""] = log
    return [by_seed[seed] for seed in sorted(by_seed)]


class Picture(NamedTuple):
    """What both the terminal and an image file draw."""

    title: str
    series: list[Series]
    x_label: str
    y_label: str
    level: Level | None


def picture(
    title: str,
    variants: Sequence[Variant],
    tables: Sequence[FileCurve],
    axis: Metric,
    metric: Metric,
    window: int = 1,
    looks: Sequence[int] = (),
) -> Picture:
    """The variants and CSV files as one chart's series and labels."""
    every = sifted(variants, tables, axis.column, metric.column)
    # One curve belongs within the seeds' range, not within the interval of their mean.
    has_single = any(each.is_one_file for each in every)
    series = []
    for look, seeds in zip(looks or range(len(every)), every, strict=True):
        series += seeds_series(
            seeds.curves, look, window, label=_with_its_seeds(seeds), whole_range=has_single
        )
    x_label, y_label = (axis.label, metric.label) if variants else map(printable, tables[0].names)
    level = solved_level([log for each in variants for log in each.logs], metric)
    if window > 1:
        y_label += f", mean of {window} iterations"
    return Picture(printable(title), under_one_band_name(series), x_label, y_label, level)


def without_seeds(label: str) -> str:
    """A series' label without the brackets that `picture` ends it with."""
    return label.rpartition(" (")[0] or label


def _with_its_seeds(seeds: Seeds) -> str:
    if seeds.is_one_file and not seeds.left_out:
        return printable(seeds.label)
    parts = [counted(len(seeds.counted), "seed")] if seeds.counted else []
    if seeds.unfinished:
        parts.append(in_words(seeds.unfinished))
    if seeds.left_out:
        parts.append(f"left out: {in_words(seeds.left_out)}")
    return f"{printable(seeds.label)} ({'; '.join(parts)})"


def draw_picture(shown: Picture, context: RenderContext) -> Text:
    """A picture as text, with the legend underneath, where every name has room."""
    names = [(each.look or 0, context.spelt(each.label)) for each in shown.series if each.label]
    if sum(bool(each.band) for each in shown.series) > _MOST_BANDS_TOGETHER:
        chart = _small_panels(shown, context)
    else:
        unnamed = [each._replace(label="") for each in shown.series]
        chart = line_chart(
            unnamed, context, x_label=shown.x_label, y_label=shown.y_label, level=shown.level
        ).text
    return lines([Text(shown.title, "bold"), chart, *legend(names, context)])


def _small_panels(shown: Picture, context: RenderContext) -> Text:
    """A panel for each band, on the same axes, with the other bands' lines faint behind it."""
    banded = [each for each in shown.series if each.band]
    most_across = max(context.width // (SMALLEST[0] + 2), 1)
    down = math.ceil(len(banded) / most_across)
    across = math.ceil(len(banded) / down)
    width = context.width // across
    height = min(max(context.height // down, SMALLEST[1] + 1), _TALLEST_PANEL)
    room = context.resized(width - 1, height)
    x_range, y_range = ranges_of(shown.series)
    level = shown.level._replace(label="") if shown.level else None
    charts = []
    for own in banded:
        others = [each for each in banded if each is not own]
        series = [
            each._replace(label="", band=None, band_label="", kind="faint", look=GREY_LOOK)
            for each in others
            if not context.is_plain
        ]
        name = fitted(context.spelt(without_seeds(own.label)), room.width - 3)
        series.append(own._replace(label=name.rstrip(), band_label=""))
        for each in shown.series:
            if not each.band and all(each.look != other.look for other in others):
                series.append(each._replace(label=""))
        chart = line_chart(series, room, x_range=x_range, y_range=y_range, level=level)
        charts.append((chart.text, width))
    keys = [f"{shown.y_label} against {shown.x_label}", f"band: {banded[0].band_label}"]
    if shown.level:
        keys.append(f"dashed: {shown.level.label}")
    if any(each.ends_short for each in shown.series):
        keys.append(f"{context.glyphs(*ENDS_SHORT)} ended short")
    rows = (beside(*charts[first : first + across]) for first in range(0, len(charts), across))
    return lines([*wrapped(Text(context.spelt("; ".join(keys))), context.width), *rows])


def with_interval(found: Estimate) -> str:
    """An estimate as "mean [low, high]"."""
    if not found.seeds:
        return "-"
    show = count if 1e4 <= found.iqm < 1e12 else number
    if found.seeds == 1:
        return show(found.iqm)
    return f"{show(found.iqm)} [{show(found.low)}, {show(found.high)}]"
