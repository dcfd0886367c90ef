"""What every screen has: the tabs above, the keys below, and a way to redraw."""

from typing import TYPE_CHECKING

from rich.text import Text
from textual.app import ComposeResult
from textual.screen import Screen
from textual.widgets import Footer

from pgterm.tui.widgets.drawing import Drawing
from pgterm.views.layout import fitted

if TYPE_CHECKING:
    from pgterm.tui.app import PgtermApp

TABS = ("train", "watch", "sessions")
_BRAND = " pgterm  "


class Page(Screen[None]):
    HORIZONTAL_BREAKPOINTS = [(0, "narrow"), (120, "wide")]  # noqa: RUF012
    VERTICAL_BREAKPOINTS = [(0, "short"), (34, "tall")]  # noqa: RUF012
    ABOUT = ""  # the first lines of its help
    app: "PgtermApp"

    def compose(self) -> ComposeResult:
        yield Drawing(self._tabs, self._click_tab, id="tabs")
        yield from self.body()
        yield Footer(compact=True, show_command_palette=False)

    def body(self) -> ComposeResult:
        raise NotImplementedError

    def caption(self) -> str:
        """What stands beside the tabs."""
        return ""

    def runs_changed(self) -> None:
        """A log has grown, or a run's status has changed."""
        self.query_one("#tabs", Drawing).redraw()

    def redraw(self) -> None:
        for drawing in self.query(Drawing):
            drawing.redraw()

    def _tabs(self, width: int, _: int) -> Text:
        bar = Text.assemble((_BRAND, "bold"), no_wrap=True)
        for number, name in enumerate(TABS, 1):
            here = name == self.app.current_mode
            bar.append(f" {number} {name.title()} ", "bold reverse" if here else "")
        busy = len(self.app.trainers.busy)
        room = width - len(bar) - 2
        right = self.caption() or f"{busy} training" * bool(busy)
        return bar.append(" " + fitted(right, room).rstrip().rjust(room), "dim")

    def _click_tab(self, column: int, _: int) -> None:
        column -= len(_BRAND)
        for name in TABS:
            if 0 <= column < len(name) + 4:
                self.app.action_tab(name)
            column -= len(name) + 4

    def leave(self) -> None:
        """Close a screen that was opened over a tab, or straight from the command line."""
        if self.app.current_mode in TABS:
            self.app.pop_screen()
        else:
            self.app.action_tab("sessions")
