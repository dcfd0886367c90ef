"""Where text is drawn: the room there, whether it shows only ASCII, and printing it on stdout."""

import itertools
import os
import shutil
import sys
import unicodedata
from collections.abc import Iterable
from typing import NamedTuple, TypeVar

from rich.text import Span, Text

from pgterm.ui import output
from pgterm.ui.words import printable

_GREEK = (
    "alpha beta gamma delta epsilon zeta eta theta iota kappa lambda mu nu xi omicron pi rho sigma "
    "tau upsilon phi chi psi omega"
)
_LETTERS = dict(zip("αβγδεζηθικλμνξοπρστυφχψω", _GREEK.split(), strict=True))
_LETTERS |= {letter.upper(): name.title() for letter, name in _LETTERS.items()}
_LETTERS |= {"Σ": "sum", "∑": "sum", "∇": "grad", "√": "sqrt"}

_SIGNS = dict(zip("−–—×·Â‘’“”⁄′●✓★▼", "---**A''\"\"/'*S*V", strict=True))
_SIGNS |= {"ₜ": "_t", "₀": "_0", "₁": "_1", "₂": "_2", "ⁿ": "^n", "ᵗ": "^t", "ˡ": "^l", "²": "^2"}
_SIGNS |= {"≠": "!=", "≥": ">=", "≤": "<=", "≈": "~", "±": "+-", "∈": "in", "→": "->", "←": "<-"}
_SIGNS |= {"…": "...", "∞": "inf", "°": " deg", "‖": "||"}

_WIDEST = 120
_CHART_HEIGHT = 18

T = TypeVar("T")


def _pieces(text: str) -> list[str]:
    """What each character becomes. A Greek letter is a word, so it needs room around it."""
    pieces = []
    for before, character, after in zip(f" {text}", text, f"{text} "[1:], strict=False):
        if character in _LETTERS:
            lead = " " if before.isascii() and before.isalnum() else ""
            joined = (after.isalnum() or after in _LETTERS) and after not in _SIGNS
            pieces.append(lead + _LETTERS[character] + (" " if joined else ""))
        else:
            pieces.append(_SIGNS.get(character, character))
    return pieces


def spelt_out(text: str) -> str:
    """Text with its Greek letters and mathematical signs written in ASCII."""
    return text if text.isascii() else "".join(_pieces(text))


def pure(text: str) -> str:
    """Pure ASCII: the text spelt out and without accents, with ? for whatever is left."""
    split = unicodedata.normalize("NFKD", spelt_out(text))
    bare = "".join(each for each in split if not unicodedata.combining(each))
    return spelt_out(bare).encode("ascii", "replace").decode()


class RenderContext(NamedTuple):
    """The room that a picture has, in cells, and what the terminal there can show."""

    width: int
    height: int = 0
    ascii_only: bool = False
    # The background's colour, where it is known and there are enough colours to tint it.
    paper: tuple[int, int, int] | None = None
    colourless: bool = False

    @property
    def is_plain(self) -> bool:
        """Whether lines are told apart by their characters, and not by colour alone."""
        return self.ascii_only or self.colourless

    def resized(self, width: int | None = None, height: int | None = None) -> "RenderContext":
        """The same terminal, with other room."""
        return self._replace(
            width=self.width if width is None else width,
            height=self.height if height is None else height,
        )

    def glyphs(self, unicode: T, plain: T) -> T:
        """Whichever of the two can be shown here."""
        return plain if self.ascii_only else unicode

    def spelt(self, text: str) -> str:
        """The text, with its symbols spelt out if they cannot be shown. Its length may change."""
        return spelt_out(text) if self.ascii_only else text

    def spelt_styled(self, text: Text) -> Text:
        """`spelt`, with each style kept on its part of the text."""
        if not self.ascii_only or text.plain.isascii():
            return text
        pieces = _pieces(text.plain)
        starts = [0, *itertools.accumulate(map(len, pieces))]
        spelt = text.blank_copy("".join(pieces))
        spelt.spans = [Span(starts[start], starts[end], style) for start, end, style in text.spans]
        return spelt


class Printer:
    """Charts and paragraphs for stdout: in colour on a terminal, and as plain ASCII when piped."""

    def __init__(self, ascii_asked: bool) -> None:
        from rich.console import Console  # slow to import

        # With no colour to tell series apart, they need ASCII's different markers.
        plain = output.only_ascii(ascii_asked) or not sys.stdout.isatty()
        width = min(shutil.get_terminal_size().columns, _WIDEST)
        colourless = bool(os.environ.get("NO_COLOR"))
        self.context = RenderContext(width, _CHART_HEIGHT, plain, colourless=colourless)
        self._console = Console(highlight=False, soft_wrap=True, force_terminal=sys.stdout.isatty())

    def _rendered(self, lines: Iterable[Text]) -> str:
        with self._console.capture() as captured:
            for line in lines:
                line.rstrip()
                self._console.print(line)
        return captured.get().removesuffix("\n")

    def block(self, text: Text) -> str:
        """A chart or table, ready to print, with its lines as they are."""
        return self._rendered(self.context.spelt_styled(text).split(allow_blank=True))

    def prose(self, *paragraphs: str | Text, indent: int = 0) -> str:
        """Paragraphs, ready to print, wrapped to the width."""
        room = max(self.context.width - indent, 20)
        lines: list[Text] = []
        for each in paragraphs:
            text = Text(printable(each)) if isinstance(each, str) else each
            lines += self.context.spelt_styled(text).wrap(self._console, room, no_wrap=False)
        return self._rendered(Text(" " * indent).append(line) for line in lines)
