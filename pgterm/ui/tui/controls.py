"""Widgets that take input: a list to choose from, a field to search it, and a row of dials."""

from collections.abc import Callable, Mapping, Sequence
from typing import ClassVar

from rich.text import Text
from textual import events
from textual.binding import Binding
from textual.geometry import Size
from textual.widgets import Input, OptionList
from textual.widgets.option_list import Option

from pgterm.errors import UsageError
from pgterm.ui.dials import Dial, read_number
from pgterm.ui.layout import lines
from pgterm.ui.render import RenderContext
from pgterm.ui.tui.drawing import Drawing
from pgterm.ui.tui.page import Keys, key_hints

_CHOOSE = {"down": 1, "j": 1, "up": -1, "k": -1}
_TURN = {"right": 1, "l": 1, "left": -1, "h": -1}
_VALUE_WIDTH = 4
DIALS_HELP = "Up and down (j k) choose a dial. Left and right (h l) turn it, or type a number."


class Choices(OptionList):
    """A list to choose from.

    Enter and the side arrows are left to the screen. A double click counts as enter.
    """

    BINDINGS: ClassVar[Keys] = [
        Binding("j", "cursor_down", show=False),
        Binding("k", "cursor_up", show=False),
        Binding("g", "first", show=False),
        Binding("G", "last", show=False),
    ]

    def __init__(self, id: str, title: str = "") -> None:
        super().__init__(id=id, markup=False)
        self.border_title = title
        for name in ("enter", "left", "right"):
            self._bindings.key_to_bindings.pop(name)

    def on_click(self, event: events.Click) -> None:
        if event.chain == 2:
            self.app.simulate_key("enter")

    @property
    def chosen(self) -> str | None:
        """The id of the highlighted row."""
        return self.highlighted_option.id if self.highlighted_option else None

    def show(self, rows: Sequence[tuple[str, Text | str]], chosen: str | None = None) -> None:
        """List rows of an id and its text. The highlight stays put, or goes to `chosen`."""
        ids, wanted = [id for id, _ in rows], chosen or self.chosen
        if ids == [option.id for option in self.options]:
            for option, (id, prompt) in zip(self.options, rows, strict=True):
                if option.prompt != prompt:
                    self.replace_option_prompt(id, prompt)
            place = self.highlighted or 0
        else:
            place = min(self.highlighted or 0, len(ids) - 1)
            self.set_options(Option(prompt, id) for id, prompt in rows)
        if ids:
            self.highlighted = ids.index(wanted) if wanted in ids else place


class Field(Input):
    """A line of text. It does not blink, so an idle screen costs nothing."""

    def __init__(self, id: str, placeholder: str) -> None:
        super().__init__(id=id, placeholder=placeholder, compact=True, max_length=200)
        self.cursor_blink = False

    def check_consume_key(self, key: str, character: str | None) -> bool:
        return key in ("left", "right", "enter", "slash") or super().check_consume_key(
            key, character
        )


class Search(Field):
    """A field that narrows a list. The arrows move in that list."""

    BINDINGS: ClassVar[Keys] = [
        Binding("down", "move(1)", show=False),
        Binding("up", "move(-1)", show=False),
        Binding("escape", "leave", show=False),
    ]

    def __init__(self, id: str, placeholder: str, choices: Choices) -> None:
        super().__init__(id, placeholder)
        self._choices = choices

    def action_move(self, rows: int) -> None:
        (self._choices.action_cursor_down if rows > 0 else self._choices.action_cursor_up)()

    def action_leave(self) -> None:
        self.clear()
        self.screen.set_focus(self._choices)

    def matches(self, text: str) -> bool:
        """Whether the text holds every word that is typed."""
        return all(word in text.casefold() for word in self.value.casefold().split())


class Dials(Drawing):
    """A row of dials: up and down choose one, left and right turn it, and a number can be typed."""

    def __init__(self, turn: Callable[[str, float], object]) -> None:
        super().__init__(self._picture, id="dials")
        self._turn = turn
        self._dials: Sequence[Dial] = ()
        self._values: Callable[[str], float] = lambda _: 0
        self._at, self._typed = 0, ""

    def show(self, dials: Sequence[Dial], values: Callable[[str], float]) -> None:
        """Show these dials. The choice stays on its dial, if that is still there."""
        names = [dial.name for dial in dials]
        chosen = self._dials[self._at].name if self._dials else ""
        self._at = names.index(chosen) if chosen in names else 0
        self._dials, self._values, self._typed = dials, values, ""
        self._changed()

    def _changed(self) -> None:
        self.redraw()
        self.refresh(layout=True)

    def _laid_out(self, width: int) -> list[list[tuple[int, Text]]]:
        rows: list[list[tuple[int, Text]]] = [[]]
        for index, dial in enumerate(self._dials):
            here, value = index == self._at, dial.show(self._values(dial.name))
            value = (f"{self._typed}_" if here and self._typed else value).center(_VALUE_WIDTH)
            label = self.app.context.spelt(dial.label)
            ends = "<>" if here else "  "
            cell = Text.assemble(
                (label, "bold" if here else "dim"),
                " ",
                (ends[0] + value + ends[1], "bold reverse" if here else "bold"),
                " ",
            )
            if rows[-1] and sum(len(each) for _, each in rows[-1]) + len(cell) - 1 > width:
                rows.append([])
            rows[-1].append((index, cell))
        return rows

    def get_content_height(self, container: Size, viewport: Size, width: int) -> int:
        return len(self._laid_out(width)) if self._dials else 0

    def _picture(self, context: RenderContext) -> Text:
        return lines(Text().join(cell for _, cell in row) for row in self._laid_out(context.width))

    def on_click(self, event: events.Click) -> None:
        """A click chooses a dial, and one on its < or > turns it."""
        rows, column = self._laid_out(self.size.width), event.x
        for index, cell in rows[min(event.y, len(rows) - 1)]:
            if 0 <= column < len(cell):
                self._commit()
                self._at = index
                self._take({"<": "left", ">": "right"}.get(cell.plain[column], ""), None)
                self._changed()
            column -= len(cell)

    def on_mouse_scroll_up(self) -> None:
        self._take("right", None)

    def on_mouse_scroll_down(self) -> None:
        self._take("left", None)

    def hint(self, more: Mapping[str, str] | None = None) -> Text:
        """A line that names the dials' keys, and any `more`."""
        return key_hints({"j k": "choose a dial", "h l": "turn it"} | dict(more or {}))

    def offer(self, event: events.Key) -> bool:
        """The screen offers each key, in the order typed. One for the dials stops here."""
        if taken := self._take(event.key, event.character):
            event.stop()
            event.prevent_default()
        return taken

    def _take(self, key: str, character: str | None) -> bool:
        if not self._dials:
            return False
        dial, typing = self._dials[self._at], bool(self._typed)
        if (
            character
            and not dial.names
            and character in ("0123456789.,-+/e" if typing else "0123456789.-")
        ):
            self._typed = (self._typed + character)[:12]
        elif typing and key in ("backspace", "escape"):
            self._typed = self._typed[:-1] if key == "backspace" else ""
        else:
            self._commit()
            if key in _CHOOSE:
                self._at = (self._at + _CHOOSE[key]) % len(self._dials)
            elif key in _TURN:
                self._turn(dial.name, dial.turned(self._values(dial.name), _TURN[key]))
            elif not (typing and key == "enter"):
                self.redraw()
                return False
        self._changed()
        return True

    def _commit(self) -> None:
        typed, self._typed = self._typed, ""
        if typed:
            dial = self._dials[self._at]
            try:
                self._turn(dial.name, dial.checked(read_number(typed)))
            except UsageError as error:
                self.app.say(error, error=True)
