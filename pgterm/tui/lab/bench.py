"""A screen of dials, whose picture the worker computes anew as they turn."""

from collections.abc import Sequence
from typing import ClassVar, Generic, TypeVar

from rich.text import Text
from textual import events
from textual.app import ComposeResult

from pgterm.lab.dials import Dial
from pgterm.reports.messages import Request
from pgterm.tui.keys import Keys, key
from pgterm.tui.page import Page
from pgterm.tui.widgets.asking import Asking
from pgterm.tui.widgets.dials import Dials
from pgterm.tui.widgets.drawing import Drawing

T = TypeVar("T")


class Bench(Page, Generic[T]):
    AUTO_FOCUS = ""
    BINDINGS: ClassVar[Keys] = [key("escape", "app.pop_screen", "Go back", "Back")]

    def __init__(self, answered_by: type[T], dials: Sequence[Dial]) -> None:
        super().__init__()
        self.all_dials, self.values = dials, {dial.name: dial.default for dial in dials}
        self._asking, self._dials = Asking(self, answered_by, self.redraw), Dials(self._turn)

    def request(self) -> Request:
        raise NotImplementedError

    def picture(self, answer: T, width: int, height: int) -> Text:
        raise NotImplementedError

    def remark(self, answer: T) -> Text:
        raise NotImplementedError

    def dials(self) -> Sequence[Dial]:
        """Those that apply just now."""
        return self.all_dials

    def body(self) -> ComposeResult:
        yield self._dials
        yield Drawing(self._picture, id="exhibit")
        yield Drawing(self._remark, id="outcome")
        yield Drawing(lambda *_: self._asking.status() or self._dials.hint(), id="hints")

    def _picture(self, width: int, height: int) -> Text:
        answer, error = self._asking.answer, self._asking.error
        if error:
            return Text(error, "red")
        if not answer:
            return Text(f"\n{self.ABOUT}", "dim")
        return self.picture(answer, width, height)

    def _remark(self, *_: int) -> Text:
        answer = self._asking.answer
        return self.remark(answer) if answer and not self._asking.error else Text()

    def on_screen_resume(self) -> None:
        self.ask()

    def ask(self) -> None:
        self._dials.show(self.dials(), self.values.__getitem__)
        self._asking.want(self.request())
        self.redraw()

    def _turn(self, name: str, value: float) -> None:
        self.values[name] = value
        self.ask()

    def on_key(self, event: events.Key) -> None:
        self._dials.offer(event)
