"""Charts and paragraphs for stdout: in colour on a terminal, and as plain ASCII when piped."""

import shutil
import sys
from collections.abc import Iterable

from rich.console import Console
from rich.text import Text

from pgterm.cli import output
from pgterm.views.ascii import spelt_out_styled
from pgterm.views.words import printable

_WIDEST = 120


class Printer:
    def __init__(self, ascii_asked: bool) -> None:
        # With no colour to tell series apart, they need ASCII's different markers.
        self.ascii_only = output.ascii_only(ascii_asked) or not sys.stdout.isatty()
        self.width = min(shutil.get_terminal_size().columns, _WIDEST)
        self._console = Console(highlight=False, soft_wrap=True, force_terminal=sys.stdout.isatty())

    def _spelt(self, text: Text) -> Text:
        return spelt_out_styled(text) if self.ascii_only else text

    def _rendered(self, lines: Iterable[Text]) -> str:
        with self._console.capture() as captured:
            for line in lines:
                line.rstrip()
                self._console.print(line)
        return captured.get().removesuffix("\n")

    def block(self, text: Text) -> str:
        """Its lines as they are."""
        return self._rendered(self._spelt(text).split(allow_blank=True))

    def prose(self, *paragraphs: str | Text, indent: int = 0) -> str:
        texts = (
            self._spelt(Text(printable(each)) if isinstance(each, str) else each)
            for each in paragraphs
        )
        room = max(self.width - indent, 20)
        lines = (line for text in texts for line in text.wrap(self._console, room, no_wrap=False))
        return self._rendered(Text(" " * indent).append(line) for line in lines)
