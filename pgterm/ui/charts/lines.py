"""The text chart behind every curve that pgterm draws."""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from rich.text import Text

from pgterm.ui.charts import axes
from pgterm.ui.charts.axes import Axis
from pgterm.ui.charts.canvas import Canvas, Dots, Numbers, column_ranges, fill_between, in_dots
from pgterm.ui.charts.looks import GREY, Look, hex_of, look, mixed
from pgterm.ui.render import RenderContext

SMALLEST = (24, 7)
_LARGEST_VALUE = 1e100  # so that differences of values stay finite
ENDS_SHORT = "×X"  # in Unicode, and in ASCII
_LAYERS = {"faint": 0, "points": 2}  # the other kinds of series lie between these


class Series(NamedTuple):
    """A line through (x, y) in order of x, over an optional band. NaN and None are skipped."""

    label: str  # with none, it stays out of the legend
    x: ArrayLike
    y: ArrayLike
    band: tuple[ArrayLike, ArrayLike] | None = None
    band_label: str = ""
    look: int | None = None  # by default, its place among the series
    kind: str = "line"  # or "faint", behind the lines; or "points", "scatter" or "dots", by size
    ends_short: bool = False  # its last point is then marked
    has_gaps: bool = False  # whether nothing is drawn at a NaN


class Level(NamedTuple):
    """A horizontal line to measure against."""

    label: str
    value: float


class Mark(NamedTuple):
    """One character on the x axis."""

    x: float
    character: str
    style: str


class Chart(NamedTuple):
    """A drawn chart, and what is needed to turn a click into an x."""

    text: Text
    left: int = 0  # the column at which the x axis starts
    x: Axis | None = None

    def x_at(self, column: int) -> float | None:
        return self.x.value_at(column - self.left) if self.x else None


class _Glyphs(NamedTuple):
    side: str
    side_tick: str
    corner: str
    base: str
    base_tick: str
    band: str
    level: str


_UNICODE, _ASCII = _Glyphs(*"│┤└─┬░╌"), _Glyphs(*"|++-+.-")


class _Plot(Canvas):
    def __init__(self, x: Axis, y: Axis, context: RenderContext) -> None:
        super().__init__(context.resized(x.cells, y.cells))
        self.x, self.y = x, y
        self.lines_of_markers = False  # with no colour, only that tells lines apart

    def between(self, points: Numbers, across: int = 1, up: int = 1) -> Dots:
        """What a line (x, y) passes through, or a band (x, low, high) covers."""
        x = in_dots(points[0], self.x, across)
        columns = self.x.cells * across
        edges = [column_ranges(x, in_dots(y, self.y, up), columns) for y in points[1:]]
        return fill_between(edges[0][0], edges[-1][1], self.y.cells * up)

    def markers(self, points: Numbers, marker: str, style: str) -> None:
        columns = in_dots(points[0], self.x, 1).astype(np.intp)
        rows = in_dots(points[1], self.y, 1).astype(np.intp)
        self.paint((rows, columns), ord(marker), style)

    def bands(self, shapes: list[tuple[Numbers, str]]) -> None:
        """Each is a band and its colour. Where they overlap is grey, as mixed tints make mud."""
        covered = np.array([self.between(band) for band, _ in shapes])
        colours = [colour for _, colour in shapes]
        overlaps = covered.sum(axis=0) > 1
        for cells, colour in [*zip(covered & ~overlaps, colours, strict=True), (overlaps, GREY)]:
            if self.context.paper:
                self.tint(cells, colour, self.context.paper)
            else:
                self.paint(cells, ord(self.context.glyphs("░", ".")), f"dim {colour}")

    def series(self, kind: str, points: Numbers, look: Look) -> None:
        colour, marker, _ = look
        paper = self.context.paper
        if kind == "faint":
            faint = hex_of(mixed(paper, colour, 0.4)) if paper else f"dim {colour}"
            self.paint_dots(self._line(points), ord("."), faint, behind=True)
        elif kind == "dots":
            self.paint_dots(self._dots(points), ord("."), colour, behind=True)
        elif kind == "scatter":
            self.markers(points, self.context.glyphs("•", "."), colour)
        elif kind == "points":
            self.markers(points, marker, f"bold {colour}")
        elif self.lines_of_markers:
            self.paint(self.between(points), ord(marker), colour)
        else:
            self.paint_dots(self._line(points), ord(marker), colour)

    def _line(self, points: Numbers) -> Dots:
        return self.between(points, self.dots_across, self.dots_up)

    def _dots(self, points: Numbers) -> Dots:
        dots = np.zeros((self.y.cells * self.dots_up, self.x.cells * self.dots_across), bool)
        columns = in_dots(points[0], self.x, self.dots_across).astype(np.intp)
        dots[in_dots(points[1], self.y, self.dots_up).astype(np.intp), columns] = True
        return dots


def _unbroken(series: Series) -> Iterator[Series]:
    """Its stretches between gaps. Only the first has its label, and only the last its end."""
    known = ~np.isnan(np.asarray(series.y, np.float64))
    if not series.has_gaps or known.all() or not known.any():
        yield series
        return
    stretches = np.flatnonzero(np.diff(known, prepend=False, append=False)).reshape(-1, 2)
    for index, (start, stop) in enumerate(stretches):
        columns = series.x, series.y, *(series.band or ())
        x, y, *band = (np.asarray(each)[start:stop] for each in columns)
        yield series._replace(
            label="" if index else series.label,
            x=x,
            y=y,
            band=(band[0], band[1]) if band else None,
            ends_short=series.ends_short and index == len(stretches) - 1,
        )


def _known(*columns: ArrayLike) -> Numbers:
    """The points at which every column is a number."""
    table = np.array(columns, np.float64)
    return table[:, ~np.isnan(table).any(axis=0)].clip(-_LARGEST_VALUE, _LARGEST_VALUE)


def _cut(points: Numbers, low: float, high: float) -> Numbers:
    """The part of a line or band from x = low to high."""
    x = points[0]
    if not len(x) or (low <= x[0] and x[-1] <= high):
        return points
    low, high = max(low, x[0]), min(high, x[-1])
    if low > high:
        return points[:, :0]
    first, last = ([[np.interp(end, x, row)] for row in points] for end in (low, high))
    return np.hstack([first, points[:, x.searchsorted(low) : x.searchsorted(high)], last])


def _extent(values: list[Numbers]) -> tuple[float, float]:
    some = [each for each in values if each.size]
    if not some:
        return 0.0, 1.0
    return float(min(each.min() for each in some)), float(max(each.max() for each in some))


def ranges_of(series: Sequence[Series]) -> tuple[tuple[float, float], tuple[float, float]]:
    """The x and the y that hold all of these, for charts that are to share their axes."""
    tables = [_known(each.x, each.y, *(each.band or ())) for each in series]
    return _extent([each[0] for each in tables]), _extent([each[1:] for each in tables])


def line_chart(
    series: Sequence[Series],
    context: RenderContext,
    *,
    x_label: str = "",
    y_label: str = "",
    x_range: tuple[float, float] | None = None,
    y_range: tuple[float, float] | None = None,
    drawn_to: float = math.inf,
    level: Level | None = None,
    cursor: float | None = None,
    marks: Sequence[Mark] = (),
    logarithmic: bool = False,
    x_ticks: Mapping[float, str] | None = None,
) -> Chart:
    """A chart that fills the context exactly, legend and axes included.

    What lies past x = `drawn_to` is left out, but the axes leave room for it. Where the colour of
    the paper is known, bands are tints of it, which hide no line; otherwise they are characters.
    """
    if context.width < SMALLEST[0] or context.height < SMALLEST[1]:
        return Chart(Text("(no room for the chart)"[: context.width] + "\n" * (context.height - 1)))
    glyphs = context.glyphs(_UNICODE, _ASCII)
    series = [
        each if each.look is not None else each._replace(look=i) for i, each in enumerate(series)
    ]
    series = [stretch for each in series for stretch in _unbroken(each)]
    lines = [_known(each.x, each.y) for each in series]
    if logarithmic:  # on both axes, for lines alone
        lines = [np.log10(points[:, (points > 0).all(axis=0)]) for points in lines]
    bands = [_known(each.x, *each.band) if each.band else np.empty((3, 0)) for each in series]
    x_range = x_range or _extent([points[0] for points in lines + bands])
    ends = [points[:, -1:] for points in lines]
    lines = [_cut(points, *x_range) for points in lines]
    bands = [_cut(points, *x_range) for points in bands]

    low, high = y_range or _extent([points[1:] for points in lines + bands])
    # A level far from the data would flatten the curves, so it waits until they come near.
    if level and low - 2 * (high - low) <= level.value <= high + 2 * (high - low):
        low, high = min(low, level.value), max(high, level.value)
    else:
        level = None
    looks = [look(each.look or 0, context) for each in series]
    legend = _legend(series, looks, y_label, level, context)
    y = axes.vertical(low, high, context.height - 2 - len(legend))
    if logarithmic:
        y = axes.as_powers(y)
    margin = max(map(len, y.ticks.values()), default=0)
    x = axes.horizontal(*x_range, context.width - margin - 1, whole=x_label.startswith("iteration"))
    if x_ticks:
        x = x._replace(ticks={x.cell_of(at): x_ticks[at] for at in sorted(x_ticks)})
    plot = _Plot(axes.as_powers(x) if logarithmic else x, y, context)
    looks_of_lines = {looks[i] for i, each in enumerate(series) if each.kind == "line"}
    plot.lines_of_markers = context.colourless and len(looks_of_lines) > 1
    lines = [_cut(points, -math.inf, drawn_to) for points in lines]
    bands = [_cut(points, -math.inf, drawn_to) for points in bands]

    drawn = [i for i, points in enumerate(lines) if points.size]
    if shapes := [(bands[i], looks[i].colour) for i in drawn if bands[i].size]:
        plot.bands(shapes)
    if level:
        flat = np.array([[plot.x.low, plot.x.high], [level.value] * 2])
        plot.paint(plot.between(flat), ord(glyphs.level), "dim")
    if cursor is not None and plot.x.low <= cursor <= plot.x.high:
        plot.paint((slice(None), plot.x.cell_of(cursor)), ord(glyphs.side), "")
    for i in sorted(drawn, key=lambda i: _LAYERS.get(series[i].kind, 1)):
        plot.series(series[i].kind, lines[i], looks[i])
    for each, end, (colour, *_) in zip(series, ends, looks, strict=True):
        if each.ends_short and end.size and x_range[0] <= end[0, 0] <= min(x_range[1], drawn_to):
            plot.markers(end, context.glyphs(*ENDS_SHORT), f"bold {colour}")

    text = _framed(plot, legend, margin, context.spelt(x_label), marks)
    return Chart(text, margin + 1, plot.x)


def _legend(
    series: Sequence[Series],
    looks: Sequence[Look],
    y_label: str,
    level: Level | None,
    context: RenderContext,
) -> list[Text]:
    """The lines above a chart. It takes a second or third where one would cut a name short."""
    glyphs = context.glyphs(_UNICODE, _ASCII)
    keys: list[tuple[str, str, str]] = []  # a sample, its style, and its label
    for each, (colour, marker, swatch) in zip(series, looks, strict=True):
        if each.label:
            sample = {"points": marker, "dots": "."}.get(each.kind, swatch)
            keys.append((sample, colour, each.label))
    for label in dict.fromkeys(each.band_label for each in series if each.band_label):
        if context.paper:
            keys.append(("  ", f"on {hex_of(mixed(context.paper, GREY, 0.4))}", label))
        else:
            keys.append((glyphs.band, "dim", label))
    if any(each.ends_short for each in series):
        keys.append((context.glyphs(*ENDS_SHORT), "bold", "ended short"))
    if level and level.label:
        keys.append((glyphs.level * 2, "dim", level.label))
    rows = [Text.assemble((context.spelt(y_label), "bold"))]
    for sample, style, label in keys:
        entry = Text.assemble((sample, style), f" {context.spelt(label)}")
        crowded = rows[-1] and len(rows[-1]) + 3 + len(entry) > context.width
        if crowded and len(rows) < min(context.height - SMALLEST[1] + 2, 3):
            rows.append(Text())
        rows[-1].append("   " if rows[-1] else "").append(entry)
    for row in rows:
        row.truncate(context.width, overflow="crop")
    return rows


def _framed(
    plot: _Plot, legend: list[Text], margin: int, x_label: str, marks: Sequence[Mark]
) -> Text:
    """The plot with its legend above, and its axes and their labels."""
    x, y = plot.x, plot.y
    glyphs = plot.context.glyphs(_UNICODE, _ASCII)
    chart = Text(no_wrap=True, overflow="crop").append(Text("\n").join(legend)).append("\n")
    for row in reversed(range(y.cells)):
        side = glyphs.side_tick if row in y.ticks else glyphs.side
        chart.append(f"{y.ticks.get(row, ''):>{margin}}{side}", "dim")
        plot.append_row(chart, row)
        chart.append("\n")

    base = Canvas(plot.context.resized(x.cells, 1))
    base.paint((0, slice(None)), ord(glyphs.base), "dim")
    base.paint((0, np.array(list(x.ticks), np.intp)), ord(glyphs.base_tick), "dim")
    for mark in marks:
        if x.low <= mark.x <= x.high:
            base.paint((0, x.cell_of(mark.x)), ord(mark.character), mark.style)
    base.append_row(chart.append(f"{' ' * margin}{glyphs.corner}", "dim"), 0)

    width = margin + 1 + x.cells
    x_label = x_label[:width]
    room = width - len(x_label) - 1 if x_label else width
    labels = ""
    for cell, label in x.ticks.items():
        start = max(margin + 1 + cell - len(label) // 2, 0)
        if start > len(labels) and start + len(label) <= room:
            labels = labels.ljust(start) + label
    return chart.append("\n" + labels.ljust(width - len(x_label)), "dim").append(x_label, "bold")
