"""The text chart behind every curve that pgterm draws."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from rich.text import Text

from pgterm.charts import axes, raster
from pgterm.charts.axes import Axis
from pgterm.charts.raster import Numbers

SMALLEST = (24, 7)
_LARGEST_VALUE = 1e100  # so that differences of values stay finite

# Okabe and Ito's colours, which stay apart under colour blindness, on dark or light.
COLOURS = ("#56b4e9", "#e69f00", "#009e73", "#cc79a7", "#d55e00", "#0072b2", "#b8ad1e", "#999999")
_MARKERS = "*o+x#@%&"


@dataclass(frozen=True)
class Series:
    """A line through (x, y) in order of x, over an optional band. NaN and None are skipped."""

    label: str
    x: ArrayLike
    y: ArrayLike
    band: tuple[ArrayLike, ArrayLike] | None = None
    band_label: str = ""


class Level(NamedTuple):
    """A horizontal line to measure against."""

    label: str
    value: float


class _Glyphs(NamedTuple):
    side: str
    side_tick: str
    corner: str
    base: str
    base_tick: str
    band: str
    level: str


_UNICODE, _ASCII = _Glyphs(*"│┤└─┬░╌"), _Glyphs(*"|++-+.-")


class _Canvas:
    """A character and a style for each cell, bottom row first."""

    def __init__(self, x: Axis, y: Axis, ascii_only: bool) -> None:
        self.x, self.y, self.ascii_only = x, y, ascii_only
        self.characters = np.full((y.cells, x.cells), ord(" "), "<u4")
        self.styles = np.zeros((y.cells, x.cells), np.intp)
        self.palette = [""]
        self._braille = np.zeros((y.cells, x.cells), np.uint32)

    def paint(self, cells: raster.Dots, characters: ArrayLike, style: str) -> None:
        self.characters[cells] = characters
        self.styles[cells] = len(self.palette)
        self.palette.append(style)

    def between(
        self, x: Numbers, low: Numbers, high: Numbers, dots: tuple[int, int]
    ) -> raster.Dots:
        across, columns = raster.in_dots(x, self.x, dots[0]), self.x.cells * dots[0]
        lowest, highest = raster.column_ranges(
            across, raster.in_dots(low, self.y, dots[1]), columns
        )
        if high is not low:
            _, highest = raster.column_ranges(
                across, raster.in_dots(high, self.y, dots[1]), columns
            )
        return raster.fill_between(lowest, highest, self.y.cells * dots[1])

    def line(self, x: Numbers, y: Numbers, marker: str, style: str) -> None:
        if self.ascii_only:
            self.paint(self.between(x, y, y, (1, 1)), ord(marker), style)
            return
        bits = raster.braille_bits(self.between(x, y, y, (2, 4)))
        self._braille |= bits  # where lines share a cell, the dots of both show
        self.paint(bits > 0, raster.BRAILLE_BLANK + self._braille[bits > 0], style)

    def append_row(self, text: Text, row: int) -> None:
        line, styles = self.characters[row].tobytes().decode("utf-32-le"), self.styles[row]
        starts = [0, *(np.flatnonzero(np.diff(styles)) + 1).tolist()]
        for start, stop in zip(starts, [*starts[1:], len(line)], strict=True):
            text.append(line[start:stop], self.palette[styles[start]] or None)


def _known(*columns: ArrayLike) -> Numbers:
    """The points at which every column is a number."""
    table = np.array(columns, np.float64)
    return table[:, ~np.isnan(table).any(axis=0)].clip(-_LARGEST_VALUE, _LARGEST_VALUE)


def _extent(values: list[Numbers]) -> tuple[float, float]:
    every = np.concatenate([np.empty(0), *(each.ravel() for each in values)])
    return (float(every.min()), float(every.max())) if len(every) else (0.0, 1.0)


def line_chart(
    series: Sequence[Series],
    width: int,
    height: int,
    *,
    x_label: str = "",
    y_label: str = "",
    x_range: tuple[float, float] | None = None,
    level: Level | None = None,
    ascii_only: bool = False,
) -> Text:
    """Exactly `height` lines of at most `width` cells, legend and axes included."""
    if width < SMALLEST[0] or height < SMALLEST[1]:
        return Text("(no room for the chart)"[:width] + "\n" * (height - 1))
    glyphs = _ASCII if ascii_only else _UNICODE
    lines = [_known(each.x, each.y) for each in series]
    bands = [_known(each.x, *each.band) if each.band else np.empty((3, 0)) for each in series]

    low, high = _extent([points[1:] for points in lines + bands])
    # A level far from the data would flatten the curves, so it waits until they come near.
    if level and low - 2 * (high - low) <= level.value <= high + 2 * (high - low):
        low, high = min(low, level.value), max(high, level.value)
    else:
        level = None
    y = axes.vertical(low, high, height - 3)
    margin = max(map(len, y.ticks.values()), default=0)
    x_extent = x_range or _extent([points[0] for points in lines + bands])
    canvas = _Canvas(axes.horizontal(*x_extent, width - margin - 1), y, ascii_only)

    legend = Text(y_label, no_wrap=True)
    legend.stylize("bold")
    colours = [COLOURS[index % len(COLOURS)] for index in range(len(series))]
    for points, colour in zip(bands, colours, strict=True):
        if points.size:
            cells = canvas.between(points[0], points[1], points[2], (1, 1))
            canvas.paint(cells, ord(glyphs.band), f"dim {colour}")
    if level:
        ends, flat = np.array([canvas.x.low, canvas.x.high]), np.full(2, level.value)
        canvas.paint(canvas.between(ends, flat, flat, (1, 1)), ord(glyphs.level), "dim")
    for index, (each, points, colour) in enumerate(zip(series, lines, colours, strict=True)):
        marker = _MARKERS[index % len(_MARKERS)]
        if points.size:
            canvas.line(points[0], points[1], marker, colour)
        _add_key(legend, marker if ascii_only else "⠒⠒", colour, each.label)
        if each.band_label and bands[index].size:
            _add_key(legend, glyphs.band, f"dim {colour}", each.band_label)
    if level:
        _add_key(legend, glyphs.level * 2, "dim", level.label)
    legend.truncate(width, overflow="crop")
    return _framed(canvas, legend, margin, x_label, glyphs)


def _add_key(legend: Text, sample: str, style: str, label: str) -> None:
    legend.append("   " if legend else "").append(sample, style).append(f" {label}")


def _framed(canvas: _Canvas, legend: Text, margin: int, x_label: str, glyphs: _Glyphs) -> Text:
    x, y = canvas.x, canvas.y
    chart = Text(no_wrap=True, overflow="crop").append(legend).append("\n")
    for row in reversed(range(y.cells)):
        side = glyphs.side_tick if row in y.ticks else glyphs.side
        chart.append(f"{y.ticks.get(row, ''):>{margin}}{side}", "dim")
        canvas.append_row(chart, row)
        chart.append("\n")
    base = "".join(glyphs.base_tick if cell in x.ticks else glyphs.base for cell in range(x.cells))
    chart.append(f"{' ' * margin}{glyphs.corner}{base}\n", "dim")

    labels, width = "", margin + 1 + x.cells
    x_label = x_label[:width]
    for cell, label in x.ticks.items():
        start = max(margin + 1 + cell - len(label) // 2, 0)
        if start > len(labels) and start + len(label) + bool(x_label) <= width - len(x_label):
            labels = labels.ljust(start) + label
    return chart.append(labels.ljust(width - len(x_label)), "dim").append(x_label, "bold")
