"""A grid of styled cells, and the rasterising of curves onto its dots."""

import itertools
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from rich.text import Span, Text

from pgterm.ui.charts.axes import Axis
from pgterm.ui.charts.looks import Rgb, hex_of, mixed
from pgterm.ui.render import RenderContext

Numbers = NDArray[np.float64]
Dots = NDArray[np.bool_]
Cells = Dots | tuple[Any, Any]  # a mask, or rows and columns

# Each dot's bit in a braille character, from the bottom row up.
_BRAILLE_BITS = np.array([[0x40, 0x80], [0x04, 0x20], [0x02, 0x10], [0x01, 0x08]], np.uint32)
_BRAILLE_BLANK = 0x2800

_TINT = 0.2


def in_dots(values: Numbers, axis: Axis, dots_per_cell: int) -> Numbers:
    """Positions along an axis, where dot n covers [n, n + 1)."""
    cells = (values - axis.low) / (axis.high - axis.low) * (axis.cells - 1) + 0.5
    return np.clip(cells * dots_per_cell, 0, axis.cells * dots_per_cell - 1e-6)


def column_ranges(x: Numbers, y: Numbers, columns: int) -> tuple[Numbers, Numbers]:
    """The lowest and highest point of a polyline within each column; empty ones get (inf, −inf).

    Thinning keeps both extremes, so a collapse that lasts one iteration in a million still shows.
    """
    crossings = np.interp(np.arange(columns + 1), x, y, left=np.nan, right=np.nan)
    lowest = np.fmin(np.fmin(crossings[:-1], crossings[1:]), np.inf)
    highest = np.fmax(np.fmax(crossings[:-1], crossings[1:]), -np.inf)
    np.minimum.at(lowest, x.astype(np.intp), y)
    np.maximum.at(highest, x.astype(np.intp), y)
    return lowest, highest


def fill_between(lowest: Numbers, highest: Numbers, rows: int) -> Dots:
    """The dots between each column's lowest and highest point. Row 0 is the bottom."""
    row = np.arange(rows)[:, np.newaxis]
    return (row >= np.floor(lowest)) & (row <= np.floor(highest))


def _braille_bits(dots: Dots) -> NDArray[np.uint32]:
    """Each cell of 4 by 2 dots as its offset from the blank braille character."""
    bits = np.zeros((len(dots) // 4, dots.shape[1] // 2), np.uint32)
    for (row, column), bit in np.ndenumerate(_BRAILLE_BITS):
        bits += bit * dots[row::4, column::2]
    return bits


class Canvas:
    """Styled cells, with row 0 at the bottom. A cell holds 2 by 4 dots, or in ASCII one."""

    def __init__(self, context: RenderContext) -> None:
        self.context = context
        height, width = context.height, context.width
        self.dots_across, self.dots_up = context.glyphs((2, 4), (1, 1))
        self.characters = np.full((height, width), ord(" "), "<u4")
        self._styles = np.zeros((height, width), np.intp)
        self._palette = [""]
        self._braille = np.zeros((height, width), np.uint32)
        self._tints = np.zeros((height, width), np.intp)
        self._tint_colours = [""]

    def tint(self, cells: Dots, colour: str, paper: Rgb) -> None:
        """Shade the background, so that what is painted there still shows."""
        self._tints[cells] = len(self._tint_colours)
        self._tint_colours.append(hex_of(mixed(paper, colour, _TINT)))

    def paint(self, cells: Cells, characters: ArrayLike, style: str) -> None:
        self.characters[cells] = characters
        self._styles[cells] = len(self._palette)
        self._palette.append(style)

    def write(self, row: int, column: int, words: str, style: str) -> None:
        """Write words from a cell onwards, moved sideways if they would not fit."""
        height, width = self.characters.shape
        words = words[:width]
        start = max(min(column, width - len(words)), 0)
        if 0 <= row < height:
            self.paint((row, slice(start, start + len(words))), list(map(ord, words)), style)

    def paint_dots(
        self, dots: Dots, ascii_character: ArrayLike, style: str, behind: bool = False
    ) -> None:
        """Draw dots. Where shapes share a cell both show, unless the first was `behind`."""
        if self.context.ascii_only:
            self.paint(dots, ascii_character, style)
            return
        bits = _braille_bits(dots)
        touched = bits > 0
        if not behind:
            bits = self._braille = self._braille | bits
        self.paint(touched, _BRAILLE_BLANK + bits[touched], style)

    def append_row(self, text: Text, row: int) -> None:
        characters, tints = self.characters[row], self._tints[row]
        # A blank takes the style before it, which halves the pieces that the terminal is sent.
        inked = np.maximum.accumulate(np.arange(len(characters)) * (characters != ord(" ")))
        line = characters.tobytes().decode("utf-32-le")
        styles = self._styles[row][inked]
        changes = (styles[1:] != styles[:-1]) | (tints[1:] != tints[:-1])
        starts = [0, *(np.flatnonzero(changes) + 1).tolist()]
        styles, tints = styles.tolist(), tints.tolist()
        offset = len(text)
        spans = text.append(line).spans
        for start, stop in itertools.pairwise([*starts, len(line)]):
            style, tint = self._palette[styles[start]], self._tint_colours[tints[start]]
            if tint:
                style = f"{style} on {tint}"
            if style:
                spans.append(Span(offset + start, offset + stop, style))

    def text(self) -> Text:
        text = Text(no_wrap=True, overflow="crop")
        for row in reversed(range(len(self.characters))):
            self.append_row(text, row)
            if row > 0:
                text.append("\n")
        return text
