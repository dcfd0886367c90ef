"""Widgets that show whatever a function draws for their size, and the timer that animates them."""

import functools
import itertools
import time
from collections.abc import Callable
from typing import Any

from rich.segment import Segment
from rich.style import Style, StyleType
from rich.text import Text
from textual import events
from textual.color import Color
from textual.filter import LineFilter
from textual.geometry import Size
from textual.message_pump import MessagePump
from textual.strip import Strip
from textual.widget import Widget

from pgterm.ui.charts.looks import BLUE
from pgterm.ui.layout import Table, lines
from pgterm.ui.render import RenderContext, pure
from pgterm.ui.tui.shell import Shell
from pgterm.ui.tui.theme import INKS

_REST_FOR_WORK = 3  # seconds of rest for each second spent drawing
_LONGEST_TICK = 0.5  # so that a stall does not become a leap
_SLOWEST, _FASTEST = 1 / 8, 16

_BORDERS = str.maketrans("╭╮╰╯┌┐└┘├┤┬┴┼─━▔│┃▏▕▁…←→", "+++++++++++++---||||_.<>")


@functools.lru_cache(16384)
def _combined(base: Style, dark: bool, *styles: StyleType) -> Style:
    """Styles laid over each other, with pgterm's colours as this theme has them."""

    def themed(style: str) -> Style:
        return Style.parse(" ".join(INKS[dark].get(word, word) for word in style.split()))

    return Style.combine([base, *(themed(s) if isinstance(s, str) else s for s in styles)])


def _rows_of(text: Text, base: Style, dark: bool) -> list[list[Segment]]:
    """As `Text.render` gives, in a third of the time for a chart's thousand spans."""
    plain, spans = text.plain, text.spans
    cuts = sorted({0, len(plain), *(at for span in spans for at in span[:2] if at < len(plain))})
    piece_at = {at: index for index, at in enumerate(cuts)}
    styles: list[list[StyleType]] = [[text.style] for _ in cuts[1:]]
    for start, stop, style in spans:
        for each in styles[piece_at.get(start, len(cuts)) : piece_at.get(stop)]:
            each.append(style)
    rows: list[list[Segment]] = [[]]
    for (start, stop), each in zip(itertools.pairwise(cuts), styles, strict=True):
        style = _combined(base, dark, *each)
        first, *more = plain[start:stop].split("\n")
        rows[-1].append(Segment(first, style))
        rows += ([Segment(line, style)] for line in more)
    return rows


class Drawing(Widget):
    """A widget that shows whatever a function draws for its size.

    `point` hears the cell where the mouse is pressed or dragged.
    """

    ALLOW_SELECT = False
    app: Shell

    def __init__(
        self,
        draw: Callable[[RenderContext], Text],
        point: Callable[[int, int], object] | None = None,
        id: str | None = None,
        classes: str | None = None,
    ) -> None:
        super().__init__(id=id, classes=classes)
        self._draw = draw
        self._point = point
        self._strips: list[Strip] | None = None
        self._drawn_for = self.size

    @property
    def _paper(self) -> tuple[int, int, int] | None:
        """The background's colour, where it is known and there are enough colours to tint it."""
        if self.app.native_ansi_color or self.app.console.color_system != "truecolor":
            return None
        return self.background_colors[1].rgb

    def redraw(self) -> None:
        """Call the function again before the next frame."""
        self._strips = None
        self.refresh()

    def notify_style_update(self) -> None:
        super().notify_style_update()
        self._strips = None

    def render_line(self, y: int) -> Strip:
        if self._strips is None or self._drawn_for != self.size:
            self._strips = self._rendered(*self.size)
            self._drawn_for = self.size
        return self._strips[y] if y < len(self._strips) else Strip([])

    def _rendered(self, width: int, height: int) -> list[Strip]:
        context = self.app.context._replace(width=width, height=height, paper=self._paper)
        text = context.spelt_styled(self._draw(context))
        if not text.no_wrap:
            text = Text("\n").join(text.wrap(self.app.console, max(width, 2)))
        style = self.rich_style
        rows = _rows_of(text, style, self.app.current_theme.dark)
        rows += [[]] * (height - len(rows))
        return [Strip(row).adjust_cell_length(width, style) for row in rows]

    def on_mouse_down(self, event: events.MouseEvent) -> None:
        offset = event.get_content_offset(self)
        if self._point and event.button == 1 and offset is not None:
            self._point(*offset)

    on_mouse_move = on_mouse_down


class Prose(Drawing):
    """Text that wraps, and is as tall as it needs to be."""

    def __init__(self, words: Callable[[], Text], id: str) -> None:
        super().__init__(lambda _: words(), id=id)

    def get_content_height(self, container: Size, viewport: Size, width: int) -> int:
        return len(self._rendered(width, 0))

    def redraw(self) -> None:
        super().redraw()
        self.refresh(layout=True)


class Rows(Drawing):
    """A table with a cursor, which draws only the rows in view."""

    def __init__(
        self, table: Callable[[RenderContext], Table | None], moved: Callable[[], object]
    ) -> None:
        super().__init__(self._picture, self._click, id="rows")
        self._table = table
        self._moved = moved
        self.at = self._top = 0

    @property
    def chosen(self) -> Any:
        """The item under the cursor."""
        table = self._table(self.app.context.resized(*self.size))
        return table.items[min(self.at, len(table.items) - 1)] if table and table.items else None

    def move(self, by: int) -> None:
        if table := self._table(self.app.context.resized(*self.size)):
            self.at = min(max(self.at + by, 0), len(table.items) - 1)
            self._moved()

    def _picture(self, context: RenderContext) -> Text:
        if not (table := self._table(context)):
            return Text()
        room = max(context.height - 1, 1)
        self.at = min(self.at, len(table.items) - 1)
        self._top = max(min(self._top, self.at, len(table.items) - room), self.at - room + 1, 0)
        rows = [table.row(item) for item in table.items[self._top : self._top + room]]
        rows[self.at - self._top].stylize(f"bold reverse {BLUE}", 0, len(table.heading))
        return lines([table.heading, *rows])

    def _click(self, _: int, line: int) -> None:
        self.move(self._top + max(line - 1, 0) - self.at)

    def on_mouse_scroll_up(self) -> None:
        self.move(-3)

    def on_mouse_scroll_down(self) -> None:
        self.move(3)


class Ticker:
    """Calls `tick(seconds passed)` until that returns False, and again after each `wake`."""

    def __init__(self, owner: MessagePump, every: float, tick: Callable[[float], bool]) -> None:
        self._owner = owner
        self._every = every
        self._tick = tick
        self._last: float | None = None
        self._worked = 0.0

    def wake(self) -> None:
        if self._last is None:
            self._last, self._worked = time.monotonic(), time.thread_time()
            self._owner.set_timer(self._every, self._fire)

    def _fire(self) -> None:
        assert self._last is not None
        last, worked = self._last, self._worked
        self._last, self._worked = time.monotonic(), time.thread_time()
        if self._tick(min(self._last - last, _LONGEST_TICK)):
            # Costly frames come less often, so that a key seldom finds one being drawn.
            rest = min(_REST_FOR_WORK * (self._worked - worked), _LONGEST_TICK / 2)
            self._owner.set_timer(max(self._every, rest), self._fire)
        else:
            self._last = None


def changed_speed(speed: float, factor: float) -> float:
    return min(max(speed * factor, _SLOWEST), _FASTEST)


class AsciiFilter(LineFilter):
    """Turns what Textual draws on its own into ASCII, with each cell kept in its place."""

    def apply(self, segments: list[Segment], background: Color) -> list[Segment]:
        return [each if each.text.isascii() else _in_ascii(each) for each in segments]


def _in_ascii(segment: Segment) -> Segment:
    text = segment.text.translate(_BORDERS)
    return segment._replace(text="".join(c if c.isascii() else _stand_in(c) for c in text))


def _stand_in(character: str) -> str:
    cells = Segment(character).cell_length
    if "─" <= character <= "▟":  # the other lines and blocks
        return " " * cells
    return pure(character)[:cells].ljust(cells, "?")
