"""What every screen has: the tabs above, one table of keys below, and framed panes."""

import dataclasses
import itertools
from collections.abc import Iterator, Mapping, Sequence
from typing import ClassVar, TypeVar

from rich.text import Text
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import VerticalScroll
from textual.dom import DOMNode
from textual.keys import key_to_character
from textual.screen import Screen
from textual.widget import Widget
from textual.widgets import Footer

from pgterm.ui.charts.looks import BLUE, ORANGE
from pgterm.ui.layout import fitted
from pgterm.ui.render import RenderContext
from pgterm.ui.tui.drawing import Drawing
from pgterm.ui.tui.shell import Shell

Keys = list[BindingType]
W = TypeVar("W", bound=Widget)

_NAMES = {"escape": "esc", "pageup": "pgup", "pagedown": "pgdn", "space": "space"}
_NAMES |= {"slash": "/", "minus": "-", "plus": "+"}
_NAMES |= {"shift+left": "", "shift+right": ""}  # which the help leaves out

TABS = ("train", "watch", "sessions", "learn", "lab")
_LABELS = [f"{number} {name.title()}" for number, name in enumerate(TABS, 1)]
_BRAND = " pgterm "
_NO_KEY = "command_"


def key(
    keys: str, action: str, does: str, footer: str = "", shown: str = "", first: bool = False
) -> Binding:
    """One row of a screen's keys, which drives its footer, its help and the command palette.

    With a `footer` word it shows there, under `shown`. A `first` key is taken before widgets.
    """
    shown = shown or key_names(keys).split()[0]
    return Binding(keys, action, footer, bool(footer), shown, priority=first, tooltip=does)


def command(action: str, does: str) -> Binding:
    """A row that has no key, and is found in the command palette."""
    return key(_NO_KEY + action.partition("(")[0], action, does)


def grouped(heading: str, *keys: Binding) -> Keys:
    """Keys that stand together under a heading of the help."""
    return [dataclasses.replace(each, id=f"{heading}/{each.action}") for each in keys]


def framed(widget: W, title: str = "") -> W:
    set_titles(widget, title)
    return widget.add_class("pane")


def set_titles(pane: Widget, title: str, subtitle: str = "") -> None:
    """Put these on a pane's border. A user's text in them stays text."""
    if getattr(pane, "titles", None) != (title, subtitle):
        pane.titles = title, subtitle  # type: ignore[attr-defined]
        pane.border_title = Text(title) if title else None
        pane.border_subtitle = Text(subtitle) if subtitle else None


def key_names(keys: str) -> str:
    """Textual's names for some keys, as a person knows them."""

    def name(word: str) -> str:
        if word.startswith(_NO_KEY):
            return ":"
        character = key_to_character(word)
        return _NAMES.get(word, character if character and character.isprintable() else word)

    return " ".join(filter(None, map(name, keys.split(","))))


def key_hints(keys: Mapping[str, str]) -> Text:
    """A line of hints, for keys that a widget takes and the footer does not know."""
    hints = (
        Text.assemble((name, f"bold {BLUE}"), f" {does.lower()}") for name, does in keys.items()
    )
    return Text("  ", no_wrap=True).join(hints)


def keys_of(node: DOMNode) -> Iterator[Binding]:
    """The rows made by `key` that apply just now on a screen or the app."""
    own_classes = [each for each in type(node).__mro__ if each.__module__.startswith("pgterm")]
    for own in own_classes:
        for each in vars(own).get("BINDINGS", ()):
            if each.tooltip and node.check_action(each.action.partition("(")[0], ()):
                yield each


def tab_strip(labels: Sequence[str], here: str, colour: str = ORANGE) -> Text:
    tabs = [(f" {each} ", f"bold reverse {colour}" if each == here else "") for each in labels]
    return Text.assemble(*tabs, no_wrap=True)


def tab_at(labels: Sequence[str], column: int) -> int | None:
    """The index of the tab at a column of `tab_strip`'s line."""
    stops = itertools.accumulate(len(each) + 2 for each in labels)
    return next((index for index, stop in enumerate(stops) if 0 <= column < stop), None)


class Page(Screen[None]):
    HORIZONTAL_BREAKPOINTS = [(0, "narrow"), (120, "wide")]  # noqa: RUF012
    VERTICAL_BREAKPOINTS = [(0, "short"), (34, "tall")]  # noqa: RUF012
    ABOUT = ""  # the first lines of its help
    app: Shell

    def compose(self) -> ComposeResult:
        yield Drawing(self._tabs, self._click_tab, id="tabs")
        yield from self.body()
        yield Footer(compact=True, show_command_palette=False)

    def body(self) -> ComposeResult:
        """The widgets between the tabs and the footer."""
        raise NotImplementedError

    def caption(self) -> str:
        """What stands beside the tabs."""
        return ""

    def figures(self) -> Mapping[str, str]:
        """Each figure that is on the screen now, and what it means in a sentence."""
        return {}

    def runs_changed(self) -> None:
        """Called when a log has grown, or a run's status has changed."""
        self.query_one("#tabs", Drawing).redraw()

    def redraw(self) -> None:
        for drawing in self.query(Drawing):
            drawing.redraw()

    def _tabs(self, context: RenderContext) -> Text:
        here = dict(zip(TABS, _LABELS, strict=True)).get(self.app.current_mode, "")
        bar = Text.assemble((_BRAND, f"bold {ORANGE}"), no_wrap=True)
        bar.append(tab_strip(_LABELS, here, BLUE))
        room = context.width - len(bar) - 10
        right = self.caption() or self.app.trainers.summary()
        bar.append(" " + fitted(right, room).rstrip().rjust(room), "dim")
        return bar.append("  q", f"bold {BLUE}").append(" Quit")

    def _click_tab(self, column: int, _: int) -> None:
        if (index := tab_at(_LABELS, column - len(_BRAND))) is not None:
            self.app.action_tab(TABS[index])


class Scroller(VerticalScroll):
    BINDINGS: ClassVar[Keys] = [
        Binding("j", "scroll_down", show=False),
        Binding("k", "scroll_up", show=False),
    ]
