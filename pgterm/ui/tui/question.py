"""A dialog that asks a question."""

from typing import ClassVar

from rich.text import Text
from textual import events
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Horizontal, Vertical
from textual.screen import ModalScreen
from textual.widgets import Button, Static


class Question(ModalScreen[str | None]):
    """A dialog that asks the user to pick an answer.

    Each answer's first letter is its key. The first has the focus, so put the safe one there.
    """

    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("escape", "dismiss"),
        Binding("left,h", "app.focus_previous"),
        Binding("right,l", "app.focus_next"),
    ]

    def __init__(self, title: str, text: str, *answers: str) -> None:
        super().__init__()
        self._title = title
        self._text = text
        self._answers = answers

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

    def on_button_pressed(self, pressed: Button.Pressed) -> None:
        self._answer(pressed.button.name)

    def _answer(self, answer: str | None) -> None:
        if self.is_active:  # a second key may already be on its way
            self.dismiss(answer)
