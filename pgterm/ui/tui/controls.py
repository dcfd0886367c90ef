"""Widgets that take input: a list to choose from, fields of text, and dials."""

import itertools
from collections.abc import Callable, Mapping, Sequence
from typing import ClassVar

from rich.style import Style
from rich.text import Text
from textual import events
from textual.app import ComposeResult
from textual.binding import Binding
from textual.containers import Vertical
from textual.content import Content, Span
from textual.geometry import Size
from textual.screen import ModalScreen
from textual.strip import Strip
from textual.widgets import Input, OptionList
from textual.widgets.option_list import Option

from pgterm.errors import UsageError
from pgterm.ui.charts.looks import BLUE
from pgterm.ui.dials import Dial, read_number
from pgterm.ui.layout import lines
from pgterm.ui.render import RenderContext
from pgterm.ui.tui.drawing import Drawing
from pgterm.ui.tui.page import Keys, key_hints

MOVES = {"down": 1, "j": 1, "up": -1, "k": -1}
_TURN = {"right": 1, "l": 1, "left": -1, "h": -1}
_VALUE_WIDTH = 4
_THEMED = {"red": "$error", "green": "$success", "yellow": "$accent", "blue": "$primary"}
HEADING = "\0"
DIALS_HELP = "Up and down (j k) choose a dial. Left and right (h l) turn it, or type a number."


def _in_theme(prompt: Text | str) -> Content:
    """With red, green, yellow and blue as the theme has them."""
    text = Text(prompt) if isinstance(prompt, str) else prompt
    spans = [
        Span(start, stop, " ".join(_THEMED.get(word, word) for word in str(style).split()))
        for start, stop, style in [(0, len(text), text.style), *text.spans]
        if style
    ]
    return Content(text.plain, spans)


class Choices(OptionList):
    """A list that leaves enter and the side arrows to the screen. A double click is enter."""

    BINDINGS: ClassVar[Keys] = [
        Binding("j", "cursor_down", show=False),
        Binding("k", "cursor_up", show=False),
        Binding("g", "first", show=False),
        Binding("G", "last", show=False),
    ]

    def __init__(self, id: str, title: str = "") -> None:
        super().__init__(id=id, markup=False)
        self.border_title = title
        self._prompts: list[Text | str] = []
        for name in ("enter", "left", "right"):
            self._bindings.key_to_bindings.pop(name)

    def on_click(self, event: events.Click) -> None:
        if event.chain == 2:
            self.app.simulate_key("enter")

    def render_line(self, y: int) -> Strip:
        """With no colours, Textual has none to swap, so the focused row is reversed here."""
        strip = super().render_line(y)
        if not (self.app.no_color and self.has_focus):
            return strip
        options = {each.style.meta.get("option") for each in strip if each.style}
        if self.highlighted is not None and self.highlighted in options:
            return strip.apply_style(Style(reverse=True))
        return strip

    @property
    def chosen(self) -> str | None:
        """The id of the highlighted row."""
        return self.highlighted_option.id if self.highlighted_option else None

    def show(self, rows: Sequence[tuple[str, Text | str]], chosen: str | None = None) -> None:
        """List rows of an id and its text. The highlight stays put, or goes to `chosen`.

        A row whose id starts with HEADING cannot be chosen.
        """
        ids = [id for id, _ in rows]
        wanted = chosen or self.chosen
        place = min(self.highlighted or 0, len(ids) - 1)
        if ids == [option.id for option in self.options]:
            for before, (id, prompt) in zip(self._prompts, rows, strict=True):
                if before != prompt:
                    self.replace_option_prompt(id, _in_theme(prompt))
        else:
            self.set_options(
                Option(_in_theme(prompt), id, id.startswith(HEADING)) for id, prompt in rows
            )
        self._prompts = [prompt for _, prompt in rows]
        if wanted in ids:
            self.highlighted = ids.index(wanted)
        elif ids:
            self.highlighted = place + 1 if ids[place].startswith(HEADING) else place

    def move(self, rows: int) -> None:
        if rows > 0:
            self.action_cursor_down()
        else:
            self.action_cursor_up()

    def scroll_to_highlight(self, top: bool = False) -> None:
        super().scroll_to_highlight(top)
        if self.highlighted == 1 and self.options[0].disabled:  # its heading shows too
            self.scroll_home(animate=False, immediate=True)


class Field(Input):
    """A line of text. It does not blink, so an idle screen costs nothing."""

    def __init__(self, id: str, placeholder: str) -> None:
        super().__init__(id=id, placeholder=placeholder, compact=True, max_length=200)
        self.cursor_blink = False

    def check_consume_key(self, key: str, character: str | None) -> bool:
        is_ours = key in ("left", "right", "enter", "slash")
        return is_ours or super().check_consume_key(key, character)


class Prompt(ModalScreen[str | None]):
    BINDINGS: ClassVar[Keys] = [Binding("escape", "dismiss")]

    def __init__(self, title: str, text: str) -> None:
        super().__init__()
        self._title, self._text = title, text
        self._field = Field("answer", "none")

    def compose(self) -> ComposeResult:
        with Vertical(classes="dialog") as dialog:
            dialog.border_title, dialog.border_subtitle = self._title, "enter saves, esc cancels"
            yield self._field

    def on_mount(self) -> None:
        self._field.value = self._text

    def on_input_submitted(self, submitted: Input.Submitted) -> None:
        if self.is_active:  # a second key may already be on its way
            self.dismiss(submitted.value.strip())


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
        self._choices.move(rows)

    def action_leave(self) -> None:
        self.clear()
        self.screen.set_focus(self._choices)

    def matches(self, text: str) -> bool:
        """Whether the text holds every word that is typed."""
        return all(word in text.casefold() for word in self.value.casefold().split())


class Dials(Drawing):
    """Dials in columns: up and down choose one, and left and right or a typed number turn it."""

    def __init__(self, turn: Callable[[str, float], object]) -> None:
        super().__init__(self._picture, id="dials")
        self._turn = turn
        self._dials: Sequence[Dial] = ()
        self._values: Callable[[str], float] = lambda _: 0
        self._at = 0
        self._typed = ""

    def show(self, dials: Sequence[Dial], values: Callable[[str], float]) -> None:
        """Show these dials. The choice stays on its dial, if that is still there."""
        names = [dial.name for dial in dials]
        chosen = self._dials[self._at].name if self._dials else ""
        self._at = names.index(chosen) if chosen in names else 0
        self._dials, self._values = dials, values
        self._typed = ""
        self._changed()

    def choose(self, name: str) -> None:
        """Move the choice to this dial, if it is on show."""
        names = [dial.name for dial in self._dials]
        if name in names:
            self._at = names.index(name)
            self._changed()

    def _changed(self) -> None:
        self.redraw()
        self.refresh(layout=True)

    def _column(self, indices: range) -> list[tuple[int, Text]]:
        dials = [self._dials[index] for index in indices]
        labels = [self.app.context.spelt(dial.label) for dial in dials]
        values = [dial.show(self._values(dial.name)) for dial in dials]
        room = max(_VALUE_WIDTH, *map(len, values))
        cells = []
        for index, label, value in zip(indices, labels, values, strict=True):
            label = label.rjust(max(map(len, labels)))
            if index == self._at:
                value = f"{self._typed}_" if self._typed else value
                knob = f"<{value.center(room)}>", f"bold reverse {BLUE}"
                cell = Text.assemble((label, "bold"), " ", knob, "  ")
            else:
                cell = Text.assemble(label, " ", (f" {value.center(room)} ", "bold"), "  ")
            cells.append((index, cell))
        return cells

    def _laid_out(self, width: int) -> list[list[tuple[int, Text]]]:
        """In rows. They run down each column, as the keys that choose them do."""
        count = len(self._dials)
        for rows in range(min(count, 3 if self.screen.has_class("tall") else 2), count + 1):
            starts = range(0, count, rows or 1)
            columns = [self._column(range(at, min(at + rows, count))) for at in starts]
            if sum(len(column[0][1]) for column in columns) - 2 <= width:
                break
        return [[cell for cell in row if cell] for row in itertools.zip_longest(*columns)] or [[]]

    def get_content_height(self, container: Size, viewport: Size, width: int) -> int:
        return len(self._laid_out(width)) if self._dials else 0

    def _picture(self, context: RenderContext) -> Text:
        return lines(Text().join(cell for _, cell in row) for row in self._laid_out(context.width))

    def on_click(self, event: events.Click) -> None:
        """A click chooses a dial, and one on its < or > turns it."""
        rows = self._laid_out(self.size.width)
        column = event.x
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
        choose, turn = self.app.context.glyphs(("↑↓", "←→"), ("j k", "h l"))
        return key_hints({**(more or {}), choose: "choose a dial", turn: "turn it"})

    def offer(self, event: events.Key) -> bool:
        """Act on a key if it is for the dials. The screen offers each, in the order typed."""
        if taken := self._take(event.key, event.character):
            event.stop()
            event.prevent_default()
        return taken

    def _take(self, key: str, character: str | None) -> bool:
        if not self._dials:
            return False
        dial = self._dials[self._at]
        typing = bool(self._typed)
        allowed = "0123456789.,-+/e" if typing else "0123456789.-"
        if character and character in allowed and not dial.names:
            self._typed = (self._typed + character)[:12]
        elif typing and key in ("backspace", "escape"):
            self._typed = self._typed[:-1] if key == "backspace" else ""
        else:
            self._commit()
            if key in MOVES:
                self._at = (self._at + MOVES[key]) % len(self._dials)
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
