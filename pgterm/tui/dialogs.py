"""Questions, and the help."""

from collections.abc import Iterable
from typing import ClassVar

from rich.table import Table
from rich.text import Text
from textual import events, on
from textual.app import ComposeResult
from textual.binding import Binding
from textual.containers import Horizontal, Vertical, VerticalScroll
from textual.screen import ModalScreen
from textual.widgets import Button, Static

from pgterm.tui.keys import Keys, key_names


class Question(ModalScreen[str | None]):
    """Each answer's first letter is its key. The first has the focus, so put the safe one there."""

    BINDINGS: ClassVar[Keys] = [
        Binding("escape", "dismiss"),
        Binding("left,h", "move(-1)"),
        Binding("right,l", "move(1)"),
    ]

    def __init__(self, title: str, text: str, *answers: str) -> None:
        super().__init__()
        self._title, self._text, self._answers = title, text, answers

    def compose(self) -> ComposeResult:
        with Vertical(classes="dialog") as dialog:
            dialog.border_title = self._title
            yield Static(Text(self._text))
            with Horizontal():
                for answer in self._answers:
                    label = Text.assemble((answer[0], "underline"), answer[1:])
                    yield Button(label, name=answer, compact=True)

    def on_key(self, event: events.Key) -> None:
        for answer in self._answers:
            if event.key == answer[0].lower():
                event.stop()
                self._answer(answer)

    def action_move(self, by: int) -> None:
        (self.focus_next if by > 0 else self.focus_previous)()

    @on(Button.Pressed)
    def _pressed(self, pressed: Button.Pressed) -> None:
        self._answer(pressed.button.name)

    def _answer(self, answer: str | None) -> None:
        if self.is_active:  # a second key may already be on its way
            self.dismiss(answer)


class Scroller(VerticalScroll):
    BINDINGS: ClassVar[Keys] = [
        Binding("j", "scroll_down", show=False),
        Binding("k", "scroll_up", show=False),
    ]


class Help(ModalScreen[None]):
    BINDINGS: ClassVar[Keys] = [Binding("escape,question_mark,f1,q,enter", "dismiss")]

    def __init__(self, about: str, here: Iterable[Binding], everywhere: Iterable[Binding]) -> None:
        super().__init__()
        self._about, self._sections = about, {"Here": [*here], "Everywhere": [*everywhere]}

    def compose(self) -> ComposeResult:
        table = Table.grid(padding=(0, 2))
        for heading, bindings in self._sections.items():
            table.add_row()
            table.add_row(Text(heading, "italic"))
            for binding in bindings:
                table.add_row(Text(key_names(binding.key), "bold"), Text(binding.tooltip))
        with Scroller(classes="dialog", id="help") as dialog:
            dialog.border_title, dialog.border_subtitle = "Help", "arrows scroll, esc closes"
            yield Static(Text(self._about))
            yield Static(table)
