"""A widget that shows whatever a function draws for its size."""

import functools
import itertools
from collections.abc import Callable
from typing import TYPE_CHECKING

from rich.segment import Segment
from rich.style import Style, StyleType
from rich.text import Text
from textual import events
from textual.geometry import Size
from textual.strip import Strip
from textual.widget import Widget

from pgterm.views.ascii import spelt_out_styled

if TYPE_CHECKING:
    from pgterm.tui.app import PgtermApp


@functools.lru_cache(4096)
def _combined(base: Style, *styles: StyleType) -> Style:
    return Style.combine([base, *(Style.parse(s) if isinstance(s, str) else s for s in styles)])


def _rows_of(text: Text, base: Style) -> list[list[Segment]]:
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
        style = _combined(base, *each)
        first, *more = plain[start:stop].split("\n")
        rows[-1].append(Segment(first, style))
        rows += ([Segment(line, style)] for line in more)
    return rows


class Drawing(Widget):
    """`point` hears the cell where the mouse is pressed or dragged."""

    ALLOW_SELECT = False
    app: "PgtermApp"

    def __init__(
        self,
        draw: Callable[[int, int], Text],
        point: Callable[[int, int], object] | None = None,
        id: str | None = None,
        classes: str | None = None,
    ) -> None:
        super().__init__(id=id, classes=classes)
        self._draw, self._point = draw, point
        self._strips: list[Strip] | None = None
        self._drawn_for = self.size

    @property
    def paper(self) -> tuple[int, int, int] | None:
        """The background's colour, where it is known and there are enough colours to tint it."""
        app = self.app
        if app.native_ansi_color or app.console.color_system != "truecolor":
            return None
        return self.background_colors[1].rgb

    def redraw(self) -> None:
        self._strips = None
        self.refresh()

    def notify_style_update(self) -> None:
        super().notify_style_update()
        self._strips = None

    def render_line(self, y: int) -> Strip:
        if self._strips is None or self._drawn_for != self.size:
            self._strips, self._drawn_for = self._rendered(*self.size), self.size
        return self._strips[y] if y < len(self._strips) else Strip([])

    def _rendered(self, width: int, height: int) -> list[Strip]:
        text, console, style = self._draw(width, height), self.app.console, self.rich_style
        if self.app.ascii_only:
            text = spelt_out_styled(text)
        if not text.no_wrap:
            text = Text("\n").join(text.wrap(console, max(width, 2)))
        rows = _rows_of(text, style)
        rows += [[]] * (height - len(rows))
        return [Strip(row).adjust_cell_length(width, style) for row in rows]

    def on_mouse_down(self, event: events.MouseEvent) -> None:
        if (
            self._point
            and event.button == 1
            and (offset := event.get_content_offset(self)) is not None
        ):
            self._point(*offset)

    on_mouse_move = on_mouse_down


class Prose(Drawing):
    """Text that wraps, and is as tall as it needs to be."""

    def __init__(self, words: Callable[[], Text], id: str) -> None:
        super().__init__(lambda *_: words(), id=id)

    def get_content_height(self, container: Size, viewport: Size, width: int) -> int:
        return len(self._rendered(width, 0))

    def redraw(self) -> None:
        super().redraw()
        self.refresh(layout=True)
