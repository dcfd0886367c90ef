"""A list to choose from, and a field to search it with."""

from collections.abc import Sequence
from typing import ClassVar

from rich.text import Text
from textual import events
from textual.binding import Binding
from textual.widgets import Input, OptionList
from textual.widgets.option_list import Option

from pgterm.tui.keys import Keys


class Choices(OptionList):
    """Enter and the side arrows are left to the screen. A double click counts as enter."""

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
        return self.highlighted_option.id if self.highlighted_option else None

    def show(self, rows: Sequence[tuple[str, Text | str]], chosen: str | None = None) -> None:
        """Each row is an id and its text. The highlight stays on its row, or goes to `chosen`."""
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
    """The arrows move in the list that it narrows."""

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
        return all(word in text.casefold() for word in self.value.casefold().split())
