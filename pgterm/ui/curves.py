"""Learning curves from logs: one run, or several variants whose seeds make a line and a band."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
from rich.text import Text

from pgterm.envs.catalogue import CATALOGUE, STEP_CAP
from pgterm.stats.claims import solved_line
from pgterm.stats.curves import smoothed
from pgterm.stats.seeds import (
    FEWEST_FOR_INTERVAL,
    Estimate,
    Numbers,
    aligned,
    band_name,
    interval_band,
    limits_of,
)
from pgterm.store.columns import ColumnLog, is_return
from pgterm.store.log import SessionLog
from pgterm.store.records import Iteration
from pgterm.ui.charts.lines import Level, Series, line_chart
from pgterm.ui.charts.looks import legend
from pgterm.ui.layout import lines
from pgterm.ui.render import RenderContext
from pgterm.ui.words import count, counted, number, printable

_MOST_GRID_POINTS = 400


class Metric(NamedTuple):
    """One of the log's figures that can be plotted, with a long and a short label."""

    column: str
    label: str
    brief: str


METRICS = (
    Metric("train_return", "training return", "train"),
    Metric("eval_return", "evaluation return", "eval"),
    Metric("baseline_loss", "value loss", "v. loss"),
    Metric("entropy", "entropy", "entropy"),
    Metric("kl", "KL moved", "KL"),
    Metric("grad_norm", "gradient norm", "gradient"),
    Metric("advantage_std", "advantage std", "adv. sd"),
    Metric("explained_variance", "explained variance", "expl."),
)
AXES = (
    Metric("env_steps", "steps", "steps"),
    Metric("iteration", "iterations", "iteration"),
    Metric("wall_s", "seconds", "seconds"),
)


def metric_for(column: str) -> Metric:
    """Any column of a log, as a metric. An info's key is a user's text."""
    usual = next((each for each in METRICS if each.column == column), None)
    label = printable(column.removeprefix("info/") if "/" in column else column.replace("_", " "))
    return usual or Metric(column, label, label)


def metrics_in(logs: Iterable[ColumnLog]) -> list[Metric]:
    """Each figure that any of the logs has: the usual ones, the infos of training, and the rest."""
    had = dict.fromkeys(name for log in logs for name in log.names)
    first = [*(each.column for each in METRICS), *sorted(x for x in had if x.startswith("info/"))]
    axes = [each.column for each in AXES]
    return [metric_for(x) for x in dict.fromkeys([*first, *had]) if x in had and x not in axes]


def solved_level(logs: Sequence[ColumnLog], metric: Metric) -> Level | None:
    """The solved line, on a chart of returns whose runs all agree on it."""
    bars = {solved_line(log.header) for log in logs}
    bar = bars.pop() if len(bars) == 1 and is_return(metric.column) else None
    return Level(f"solved ({bar:g})", bar) if isinstance(bar, float) else None


def variant_series(
    logs: Sequence[ColumnLog],
    look: int,
    axis: Metric,
    metric: Metric,
    window: int = 1,
    x_range: tuple[float, float] = (-np.inf, np.inf),
    label: str = "",
    whole_range: bool = False,
) -> list[Series]:
    """One run, smoothed over its raw curve, or the seeds of one variant."""
    curves = [(log.along(axis.column), smoothed(log[metric.column], window)) for log in logs]
    if len(logs) == 1:
        (x, y), raw = curves[0], logs[0][metric.column]
        behind = [Series("", x, raw, look=look, kind="faint")] if window > 1 else []
        return [*behind, Series(label, x, y, look=look)]

    return [_banded(curves, _grid(logs, axis, x_range), look, label, whole_range)]


def _banded(
    curves: Sequence[tuple[Numbers, Numbers]],
    grid: Numbers,
    look: int,
    label: str,
    whole_range: bool,
) -> Series:
    values = aligned(curves, grid)
    centre, low, high, seeds = interval_band(
        values, limits_of(np.concatenate([y for _, y in curves]))
    )
    counts = seeds[seeds > 0]
    if whole_range:
        low, high, counts = np.fmin.reduce(values), np.fmax.reduce(values), counts.clip(max=1)
    name = f"IQM, {band_name(counts.min(), counts.max())}" if len(counts) else ""
    return Series(label, grid, centre, (low, high), name, look)


def under_one_band_name(series: Sequence[Series]) -> list[Series]:
    """The series with one name for all their bands, as the legend has one swatch."""
    if len({each.band_label for each in series if each.band_label}) < 2:
        return [*series]
    name = f"IQM, {band_name(1, FEWEST_FOR_INTERVAL)}"
    return [each._replace(band_label=name) if each.band_label else each for each in series]


def _grid(logs: Sequence[ColumnLog], axis: Metric, x_range: tuple[float, float]) -> Numbers:
    """Finished seeds end a little apart, and the line would jump as each dropped out."""
    spans = [log.along(axis.column) for log in logs]
    whole = [
        x[-1]
        for x, log in zip(spans, logs, strict=True)
        if log.finished and log.header.config.target is None
    ]
    first = max(*(x[0] for x in spans), x_range[0])
    last = min(min(whole, default=max(x[-1] for x in spans)), x_range[1])
    points = min(2 * max(map(len, spans)), _MOST_GRID_POINTS)
    return np.linspace(first, last, points if last >= first else 0)


def _column(iterations: Sequence[Iteration], name: str) -> np.ndarray:
    return np.array([getattr(record, name) for record in iterations], np.float64)


def _expected_steps(log: SessionLog) -> float:
    """Where the run will end, so that the curve grows across an axis that stays put."""
    config, done = log.header.config, log.length
    steps = log.iterations[-1].env_steps if done else 0
    if log.end and steps:
        return steps
    ahead = config.total_steps or steps + (config.length - done) * config.batch_size
    return max(steps, min(ahead, 10**18), 1)


def learning_curve(log: SessionLog, context: RenderContext) -> Text:
    """A run's returns against its training steps."""
    iterations = log.iterations
    steps = _column(iterations, "env_steps")
    series = [Series("training", steps, _column(iterations, "train_return"))]
    if log.header.config.eval_batch_size:
        series.append(Series("evaluation", steps, _column(iterations, "eval_return")))
    solved = solved_line(log.header)
    return line_chart(
        series,
        context,
        x_label="steps",
        y_label="return",
        x_range=(0, _expected_steps(log)),
        level=None if solved is None else Level(f"solved ({solved:g})", solved),
    ).text


class Variant(NamedTuple):
    """The seeds of one setting, and what to call it."""

    label: str
    logs: list[ColumnLog]


class CsvCurve(NamedTuple):
    """One run's curve from another program's log. Those with the same label are one variant."""

    label: str
    x: Numbers
    y: Numbers
    names: tuple[str, str]  # of its two columns
    env: str = ""  # if the file says
    layout: str = ""
    by_episode: bool = False  # whether each point is one episode


def by_label(tables: Iterable[CsvCurve]) -> dict[str, list[CsvCurve]]:
    """The seeds of each variant among some files' curves."""
    variants: dict[str, list[CsvCurve]] = {}
    for each in tables:
        variants.setdefault(each.label, []).append(each)
    return variants


def source_of(log: SessionLog) -> str:
    """What tells apart the versions of one environment: a digest, a mask, or an older cap."""
    facts, config = log.header.environment, log.header.config
    entry = CATALOGUE.get(config.env)
    if facts and entry and entry.time_limit == STEP_CAP != facts.time_limit and not config.ep_len:
        return facts.source or f"cut-at-{facts.time_limit}"
    if facts and facts.masked and not facts.source:
        return "masked"  # which older sessions of Taxi are not
    return (facts and facts.source) or ""


def one_for_each_seed(logs: Iterable[ColumnLog]) -> list[ColumnLog]:
    """A run that was trained twice counts once, or its seed would narrow the band."""
    by_seed = {}
    for log in sorted(logs, key=lambda log: log.length):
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
    tables: Sequence[CsvCurve],
    axis: Metric,
    metric: Metric,
    window: int = 1,
    looks: Sequence[int] = (),
) -> Picture:
    """The variants and CSV files as one chart's series and labels."""
    series, theirs = [], by_label(tables)
    # One curve belongs within the seeds' range, not within the interval of their mean.
    has_single = any(len(each) == 1 for each in theirs.values())
    for index, (label, logs) in zip(looks or range(len(variants)), variants, strict=True):
        unfinished = sum(not log.finished for log in logs)
        seeds = counted(len(logs), "seed") + (f", {unfinished} unfinished" if unfinished else "")
        name = f"{printable(label)} ({seeds})"
        series += variant_series(
            logs, index, axis, metric, window, label=name, whole_range=has_single
        )
    for index, (label, runs) in enumerate(theirs.items(), len(variants)):
        curves = [(each.x, smoothed(each.y, window)) for each in runs]
        if len(curves) == 1:
            series.append(Series(printable(label), *curves[0], look=index))
            continue
        first, last = max(x[0] for x, _ in curves), min(x[-1] for x, _ in curves)
        grid = np.linspace(first, last, _MOST_GRID_POINTS * (last >= first))
        series.append(
            _banded(curves, grid, index, f"{printable(label)} ({len(runs)} seeds)", has_single)
        )
    x_label, y_label = (axis.label, metric.label) if variants else map(printable, tables[0].names)
    level = solved_level([log for each in variants for log in each.logs], metric)
    return Picture(
        printable(title),
        under_one_band_name(series),
        x_label,
        y_label + (f", mean of {window} iterations" if window > 1 else ""),
        level,
    )


def draw_picture(shown: Picture, context: RenderContext) -> Text:
    """A picture as text, with the legend underneath, where every name has room."""
    unnamed = [each._replace(label="") for each in shown.series]
    chart = line_chart(
        unnamed,
        context,
        x_label=shown.x_label,
        y_label=shown.y_label,
        level=shown.level,
    )
    names = [(each.look or 0, context.spelt(each.label)) for each in shown.series if each.label]
    return lines([Text(shown.title, "bold"), chart.text, *legend(names, context)])


def with_interval(found: Estimate) -> str:
    """An estimate as "mean [low, high]"."""
    if not found.seeds:
        return "-"
    show = count if 1e4 <= found.iqm < 1e12 else number
    return show(found.iqm) + (
        f" [{show(found.low)}, {show(found.high)}]" if found.seeds > 1 else ""
    )
