"""The two dialogs that any screen can open: its keys, and what its figures mean."""

from collections.abc import Iterable, Mapping
from typing import ClassVar

from rich.text import Text
from textual.app import ComposeResult
from textual.binding import Binding
from textual.geometry import Size
from textual.screen import ModalScreen

from pgterm.ui.charts.looks import BLUE, ORANGE
from pgterm.ui.layout import beside, lines, wrapped
from pgterm.ui.render import RenderContext
from pgterm.ui.tui.drawing import Drawing
from pgterm.ui.tui.page import Keys, Scroller, key_names

_NARROWEST_COLUMN = 52
_LONGEST_NAME = 16

Sections = Mapping[str, Mapping[str, str]]  # under each heading, some names and their sentences


def by_group(bindings: Iterable[Binding], otherwise: str) -> dict[str, dict[str, str]]:
    """Keys and what they do, under the headings that `grouped` gave them."""
    sections: dict[str, dict[str, str]] = {}
    for each in bindings:
        heading = (each.id or "").partition("/")[0] or otherwise
        section = sections.setdefault(heading, {})
        keys = key_names(each.key)
        # The palette's commands all have its one key.
        section[keys] = f"{section[keys]}. {each.tooltip}" if keys in section else each.tooltip
    return sections


class _Sheet(Drawing):
    def __init__(self, about: str, sections: Sections) -> None:
        super().__init__(self._picture)
        self._about, self._sections = about, sections

    def get_content_height(self, container: Size, viewport: Size, width: int) -> int:
        return len(self._picture(self.app.context.resized(width)).split())

    def _picture(self, context: RenderContext) -> Text:
        count = min(max(context.width // _NARROWEST_COLUMN, 1), 2, len(self._sections) or 1)
        width = context.width // count
        columns: list[list[Text]] = [[] for _ in range(count)]
        for heading, entries in self._sections.items():
            min(columns, key=len).extend(_section(heading, entries, context.resized(width - 2)))
        about = wrapped(Text(context.spelt(self._about)), context.width) if self._about else []
        return lines([*about, beside(*((lines(each), width) for each in columns))])


def _section(heading: str, entries: Mapping[str, str], context: RenderContext) -> list[Text]:
    names = [context.spelt(name) for name in entries]
    indent = min(max(map(len, names), default=0), _LONGEST_NAME) + 2
    rows = [Text(), Text(context.spelt(heading), f"bold {ORANGE}")]
    for name, sentence in zip(names, entries.values(), strict=True):
        if len(name) > _LONGEST_NAME:
            rows.append(Text.assemble((name, f"bold {BLUE}")))
            name = ""
        for line in wrapped(Text(context.spelt(sentence)), context.width - indent):
            rows.append(Text.assemble((name.ljust(indent), f"bold {BLUE}"), line))
            name = ""
    return rows


class Help(ModalScreen[None]):
    BINDINGS: ClassVar[Keys] = [Binding("escape,question_mark,f1,E,q,enter", "dismiss")]

    def __init__(self, title: str, about: str, sections: Sections) -> None:
        super().__init__()
        self._title = title
        self._sheet = _Sheet(about, sections)

    def compose(self) -> ComposeResult:
        with Scroller(classes="dialog", id="help") as dialog:
            dialog.border_title, dialog.border_subtitle = self._title, "arrows scroll, esc closes"
            yield self._sheet
