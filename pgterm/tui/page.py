"""What every screen has: the tabs above, the keys below, and a way to redraw."""

import itertools
from collections.abc import Sequence
from typing import TYPE_CHECKING

from rich.text import Text
from textual.app import ComposeResult
from textual.screen import Screen
from textual.widgets import Footer

from pgterm.tui.widgets.drawing import Drawing
from pgterm.views.layout import fitted

if TYPE_CHECKING:
    from pgterm.tui.app import PgtermApp

TABS = ("train", "watch", "sessions", "learn", "lab")
_LABELS = [f"{number} {name.title()}" for number, name in enumerate(TABS, 1)]
_BRAND = " pgterm "


def tab_strip(labels: Sequence[str], here: str) -> Text:
    return Text.assemble(
        *((f" {each} ", "bold reverse" if each == here else "") for each in labels), no_wrap=True
    )


def tab_at(labels: Sequence[str], column: int) -> int | None:
    stops = itertools.accumulate(len(each) + 2 for each in labels)
    return next((index for index, stop in enumerate(stops) if 0 <= column < stop), None)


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
        here = _LABELS[TABS.index(mode)] if (mode := self.app.current_mode) in TABS else ""
        bar = Text.assemble((_BRAND, "bold"), tab_strip(_LABELS, here), no_wrap=True)
        room = width - len(bar) - 2
        right = self.caption() or self.app.trainers.standing()
        return bar.append(" " + fitted(right, room).rstrip().rjust(room), "dim")

    def _click_tab(self, column: int, _: int) -> None:
        if (index := tab_at(_LABELS, column - len(_BRAND))) is not None:
            self.app.action_tab(TABS[index])
