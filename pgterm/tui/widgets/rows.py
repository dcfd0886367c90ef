"""A table with a cursor, which draws only the rows in view."""

from collections.abc import Callable
from typing import Any

from rich.text import Text

from pgterm.tui.widgets.drawing import Drawing
from pgterm.views.layout import Table, lines


class Rows(Drawing):
    def __init__(self, table: Callable[[int], Table | None], moved: Callable[[], object]) -> None:
        super().__init__(self._picture, self._click, id="rows")
        self._table, self._moved = table, moved
        self.at = self._top = 0

    @property
    def chosen(self) -> Any:
        table = self._table(self.size.width)
        return table.items[min(self.at, len(table.items) - 1)] if table and table.items else None

    def move(self, by: int) -> None:
        if table := self._table(self.size.width):
            self.at = min(max(self.at + by, 0), len(table.items) - 1)
            self._moved()

    def _picture(self, width: int, height: int) -> Text:
        if not (table := self._table(width)):
            return Text()
        room, self.at = max(height - 1, 1), min(self.at, len(table.items) - 1)
        self._top = max(min(self._top, self.at, len(table.items) - room), self.at - room + 1, 0)
        rows = [table.row(item) for item in table.items[self._top : self._top + room]]
        rows[self.at - self._top].stylize("reverse", 0, len(table.heading))
        return lines([table.heading, *rows])

    def _click(self, _: int, line: int) -> None:
        self.move(self._top + max(line - 1, 0) - self.at)

    def on_mouse_scroll_up(self) -> None:
        self.move(-3)

    def on_mouse_scroll_down(self) -> None:
        self.move(3)
