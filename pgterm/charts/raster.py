"""Curves onto a grid of dots."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from pgterm.charts.axes import Axis

Numbers = NDArray[np.float64]
Dots = NDArray[np.bool_]
Cells = Dots | tuple[Any, Any]  # a mask, or rows and columns

# Each dot's bit in a braille character, from the bottom row up.
_BRAILLE_BITS = np.array([[0x40, 0x80], [0x04, 0x20], [0x02, 0x10], [0x01, 0x08]], np.uint32)
BRAILLE_BLANK = 0x2800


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
    """Row 0 is the bottom."""
    row = np.arange(rows)[:, np.newaxis]
    return (row >= np.floor(lowest)) & (row <= np.floor(highest))


def braille_bits(dots: Dots) -> NDArray[np.uint32]:
    """Each cell of 4 by 2 dots as its offset from the blank braille character."""
    bits = np.zeros((len(dots) // 4, dots.shape[1] // 2), np.uint32)
    for (row, column), bit in np.ndenumerate(_BRAILLE_BITS):
        bits += bit * dots[row::4, column::2]
    return bits
