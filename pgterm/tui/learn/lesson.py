"""A lesson, a page at a time: its question, and then its exhibit."""

from typing import ClassVar

from rich.text import Text
from textual import events
from textual.app import ComposeResult

from pgterm.lessons.files import Lesson
from pgterm.tui.keys import Keys, key, key_hints
from pgterm.tui.page import Page
from pgterm.tui.widgets import dials
from pgterm.tui.widgets.drawing import Drawing, Prose
from pgterm.views.words import printable, printable_lines

_LONGEST_ANSWER = 24
_WIDEST_EXHIBIT, _TALLEST_EXHIBIT = 130, 30


class LessonScreen(Page):
    ABOUT = (
        "Type an answer and press enter; 0.3, +.3, 3/10 and 0,3 are all read. Enter alone gives "
        f"the answer away. {dials.HOW} The exhibit's own keys stand under it."
    )
    AUTO_FOCUS = ""
    BINDINGS: ClassVar[Keys] = [
        key("n,enter,pagedown", "page(1)", "Go to the next page", "Next"),
        key("p,pageup", "page(-1)", "Go to the page before", "Previous"),
        key("r", "again", "Start this page afresh", "Again"),
        key("escape", "back", "Go back to the lessons", "Lessons"),
    ]

    def __init__(self, lesson: Lesson) -> None:
        super().__init__()
        self._lesson, self._index, self._typed = lesson, 0, ""
        self._sittings = {0: lesson.sitting(0)}
        self._sitting = self._sittings[0]

    def body(self) -> ComposeResult:
        self._dials = dials.Dials(self._turn)
        yield Prose(self._prose, "prose")
        yield self._dials
        yield Drawing(self._exhibit, id="exhibit")
        yield Drawing(self._hints, id="hints")

    def caption(self) -> str:
        pages = len(self._lesson.pages)
        return printable(self._lesson.title) + (
            f", {self._index + 1} of {pages}" if pages > 1 else ""
        )

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        return action != "page" or len(self._lesson.pages) > 1

    def on_mount(self) -> None:
        self._show()

    def _show(self) -> None:
        exhibit = self._sitting.exhibit
        self._dials.show(() if self._sitting.open else exhibit.DIALS, exhibit.__getitem__)
        self.redraw()

    def _prose(self) -> Text:
        sitting, roomy = self._sitting, self.has_class("tall")
        gap = "\n\n" if roomy or (sitting.open and not sitting.page.shown_first) else "\n"
        parts = [Text(printable(sitting.page.title), "bold")]
        if sitting.open or roomy or not sitting.question:
            parts.append(Text(printable_lines(sitting.text).replace("\n", gap)))
        if sitting.open:
            asked = Text(printable(sitting.question), "bold")
            parts.append(
                asked.append(
                    Text("".join(f"\n  {printable(c)}" for c in sitting.choices), "not bold")
                )
            )
            parts.append(
                Text.assemble(
                    "> ",
                    (self._typed, "bold"),
                    (" ", "reverse"),
                    ("\n" + printable(sitting.verdict), "bold red"),
                )
            )
        elif sitting.question:
            verdict = Text(printable(sitting.verdict), "bold green" if sitting.right else "bold")
            if roomy:
                parts.append(Text.assemble((f"{printable(sitting.question)} ", "bold"), verdict))
            else:
                parts[0].append("  ").append(verdict)
        if not sitting.open:
            parts.append(Text(printable_lines(sitting.after)))
        return Text(gap).join(part for part in parts if part)

    def _exhibit(self, width: int, height: int) -> Text:
        if self._sitting.open and not self._sitting.page.shown_first:
            return Text()
        size = min(width, _WIDEST_EXHIBIT), min(height, _TALLEST_EXHIBIT)
        return self._sitting.exhibit.draw(*size, self.app.ascii_only)

    def _hints(self, *_: int) -> Text:
        if self._sitting.open:
            return key_hints({"enter": "checks your answer; with none, it shows it"})
        if not self._sitting.exhibit.DIALS:
            return Text()
        return self._dials.hint(self._sitting.exhibit.ACTIONS)

    def _turn(self, name: str, value: float) -> None:
        self._sitting.exhibit.turn(name, value)
        self.redraw()

    def on_key(self, event: events.Key) -> None:
        sitting = self._sitting
        if sitting.open:
            taken = self._type(event.key, event.character or "")
        elif not (taken := self._dials.offer(event)):
            taken = event.key in sitting.exhibit.ACTIONS
            if taken:
                sitting.exhibit.act(event.key)
                self._show()
        if taken:
            event.stop()
            event.prevent_default()

    def on_paste(self, event: events.Paste) -> None:
        if self._sitting.open:
            self._typed = printable(self._typed + event.text.strip())[:_LONGEST_ANSWER]
            self.redraw()

    def _type(self, key: str, character: str) -> bool:
        """The screen's own letters keep their meaning, as no answer holds them."""
        if key == "enter":
            self._sitting.answer(self._typed)
            self._typed = ""
        elif key == "backspace":
            self._typed = self._typed[:-1]
        elif character.isprintable() and character not in "npqrt?:":
            self._typed = (self._typed + character)[:_LONGEST_ANSWER]
        else:
            return False
        self._show()
        return True

    def action_page(self, by: int) -> None:
        if self._index + by == len(self._lesson.pages):
            self.action_back()
            return
        self._index = max(self._index + by, 0)
        if self._index not in self._sittings:
            self._sittings[self._index] = self._lesson.sitting(self._index)
        self._sitting, self._typed = self._sittings[self._index], ""
        self._show()

    def action_again(self) -> None:
        del self._sittings[self._index]
        self.action_page(0)

    def action_back(self) -> None:
        self.app.pop_screen()
