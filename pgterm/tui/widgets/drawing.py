"""A widget that shows whatever a function draws for its size."""

from collections.abc import Callable
from typing import TYPE_CHECKING

from rich.segment import Segment
from rich.text import Text
from textual import events
from textual.geometry import Size
from textual.strip import Strip
from textual.widget import Widget

from pgterm.views.ascii import spelt_out_styled

if TYPE_CHECKING:
    from pgterm.tui.app import PgtermApp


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
        rows = [*Segment.split_lines(Segment.apply_style(text.render(console), style))]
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
