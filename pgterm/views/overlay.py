"""Several runs on one chart, with the seeds of each variant drawn as a line and a band."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from pgterm.charts.lines import Level, Series
from pgterm.stats.curve import smoothed
from pgterm.stats.seeds import FEWEST_FOR_INTERVAL, Numbers, aligned, band_name, spread
from pgterm.store.columns import ColumnLog
from pgterm.studies.reaching import solved_line

_MOST_GRID_POINTS = 400


class Figure(NamedTuple):
    column: str
    label: str
    brief: str


METRICS = (
    Figure("train_return", "training return", "train"),
    Figure("eval_return", "evaluation return", "eval"),
    Figure("baseline_loss", "value loss", "v. loss"),
    Figure("entropy", "entropy", "entropy"),
    Figure("kl", "KL moved", "KL"),
    Figure("grad_norm", "gradient norm", "gradient"),
    Figure("advantage_std", "advantage spread", "adv. sd"),
    Figure("explained_variance", "explained variance", "expl."),
)
AXES = (
    Figure("env_steps", "steps", "steps"),
    Figure("iteration", "iterations", "iteration"),
    Figure("wall_s", "seconds", "seconds"),
)


def solved_level(logs: Sequence[ColumnLog], metric: Figure) -> Level | None:
    """Only where all the runs agree on it."""
    bars = {solved_line(log.header) for log in logs}
    bar = bars.pop() if len(bars) == 1 and metric.column.endswith("return") else None
    return Level(f"solved ({bar:g})", bar) if isinstance(bar, float) else None


def variant_series(
    logs: Sequence[ColumnLog],
    look: int,
    axis: Figure,
    metric: Figure,
    window: int = 1,
    x_range: tuple[float, float] = (-np.inf, np.inf),
    label: str = "",
    whole_range: bool = False,
) -> list[Series]:
    """One run, smoothed over its raw curve, or the seeds of one variant."""
    curves = [(log[axis.column], smoothed(log[metric.column], window)) for log in logs]
    if len(logs) == 1:
        (x, y), raw = curves[0], logs[0][metric.column]
        behind = [Series("", x, raw, look=look, kind="faint")] if window > 1 else []
        return [*behind, Series(label, x, y, look=look)]

    grid = _grid(logs, axis, x_range)
    values = aligned(curves, grid)
    centre, low, high, seeds = spread(values)
    counts = seeds[seeds > 0]
    if whole_range:
        low, high, counts = np.fmin.reduce(values), np.fmax.reduce(values), counts.clip(max=1)
    name = f"IQM, {band_name(counts.min(), counts.max())}" if len(counts) else ""
    return [Series(label, grid, centre, (low, high), name, look)]


def under_one_band_name(series: Sequence[Series]) -> list[Series]:
    """The legend has one swatch for all the bands."""
    if len({each.band_label for each in series if each.band_label}) < 2:
        return [*series]
    name = f"IQM, {band_name(1, FEWEST_FOR_INTERVAL)}"
    return [each._replace(band_label=name) if each.band_label else each for each in series]


def _grid(logs: Sequence[ColumnLog], axis: Figure, x_range: tuple[float, float]) -> Numbers:
    """Finished seeds end a little apart, and the line would jump as each dropped out."""
    spans = [log[axis.column] for log in logs]
    whole = [
        x[-1]
        for x, log in zip(spans, logs, strict=True)
        if log.end and log.end.status == "finished" and log.header.config.target is None
    ]
    first = max(*(x[0] for x in spans), x_range[0])
    last = min(min(whole, default=max(x[-1] for x in spans)), x_range[1])
    points = min(2 * max(map(len, spans)), _MOST_GRID_POINTS)
    return np.linspace(first, last, points if last >= first else 0)
