"""A grid of styled cells, which dots and characters can both be painted onto."""

import itertools

import numpy as np
from numpy.typing import ArrayLike
from rich.text import Span, Text

from pgterm.charts import raster
from pgterm.charts.looks import Rgb, hex_of, mixed

_TINT = 0.2


class Canvas:
    """Row 0 is the bottom. A cell holds 2 by 4 dots, or in ASCII one."""

    def __init__(self, width: int, height: int, ascii_only: bool) -> None:
        self.ascii_only = ascii_only
        self.dots_across, self.dots_up = (1, 1) if ascii_only else (2, 4)
        self.characters = np.full((height, width), ord(" "), "<u4")
        self._styles = np.zeros((height, width), np.intp)
        self._palette = [""]
        self._braille = np.zeros((height, width), np.uint32)
        self._tints = np.zeros((height, width), np.intp)
        self._tint_colours: list[Rgb | None] = [None]

    def tint(self, cells: raster.Dots, colour: str, paper: Rgb) -> None:
        """Shade the background, so that what is painted there still shows. Tints add up."""
        for under in np.unique(self._tints[cells]).tolist():
            self._tints[cells & (self._tints == under)] = len(self._tint_colours)
            self._tint_colours.append(mixed(self._tint_colours[under] or paper, colour, _TINT))

    def paint(self, cells: raster.Cells, characters: ArrayLike, style: str) -> None:
        self.characters[cells] = characters
        self._styles[cells] = len(self._palette)
        self._palette.append(style)

    def paint_dots(
        self, dots: raster.Dots, ascii_character: ArrayLike, style: str, behind: bool = False
    ) -> None:
        """Where shapes share a cell the dots of both show, unless the first was `behind`."""
        if self.ascii_only:
            self.paint(dots, ascii_character, style)
            return
        bits = raster.braille_bits(dots)
        touched = bits > 0
        if not behind:
            bits = self._braille = self._braille | bits
        self.paint(touched, raster.BRAILLE_BLANK + bits[touched], style)

    def append_row(self, text: Text, row: int) -> None:
        characters, tints = self.characters[row], self._tints[row]
        # A blank takes the style before it, which halves the pieces that the terminal is sent.
        inked = np.maximum.accumulate(np.arange(len(characters)) * (characters != ord(" ")))
        line, styles = characters.tobytes().decode("utf-32-le"), self._styles[row][inked]
        changes = (styles[1:] != styles[:-1]) | (tints[1:] != tints[:-1])
        starts = [0, *(np.flatnonzero(changes) + 1).tolist()]
        styles, tints = styles.tolist(), tints.tolist()
        offset, spans = len(text), text.append(line).spans
        for start, stop in itertools.pairwise([*starts, len(line)]):
            style, tint = self._palette[styles[start]], self._tint_colours[tints[start]]
            if style := f"{style} on {hex_of(tint)}" if tint else style:
                spans.append(Span(offset + start, offset + stop, style))

    def text(self) -> Text:
        text = Text(no_wrap=True, overflow="crop")
        for row in reversed(range(len(self.characters))):
            self.append_row(text, row)
            text.append("\n" * (row > 0))
        return text
