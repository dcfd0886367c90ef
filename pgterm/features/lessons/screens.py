"""The Learn tab's list, and a lesson a page at a time: its question, then its exhibit."""

from typing import ClassVar

from rich.text import Text
from textual import events
from textual.app import ComposeResult

from pgterm.errors import UsageError
from pgterm.features.lessons.lesson import (
    Lesson,
    LessonPage,
    checked_lesson,
    lesson_files,
    read_lesson,
)
from pgterm.ui.render import RenderContext
from pgterm.ui.tui.controls import DIALS_HELP, Choices, Dials
from pgterm.ui.tui.drawing import Drawing, Prose
from pgterm.ui.tui.page import Keys, Page, key, key_hints
from pgterm.ui.words import printable, printable_lines

_STEPPER = Lesson(
    "The stepper",
    [LessonPage("", "", "update")],
    "One REINFORCE update, a key at a time, with any numbers you like.",
)

_LONGEST_ANSWER = 24
_WIDEST_EXHIBIT, _TALLEST_EXHIBIT = 130, 30


class ContentsScreen(Page):
    """The list of lessons, with the stepper first."""

    ABOUT = (
        "Each lesson asks before it shows, and then leaves you its dials. To take a real update "
        "apart, press i on any curve. Lessons in $PGTERM_LESSONS are listed too."
    )
    BINDINGS: ClassVar[Keys] = [key("enter", "open", "Open the lesson", "Open")]

    def body(self) -> ComposeResult:
        self._list, self._files = Choices("lessons", "Learn"), lesson_files()
        yield self._list.add_class("pane")

    def on_mount(self) -> None:
        rows = [("stepper", self._row("", _STEPPER.title, _STEPPER.summary))]
        for index, file in enumerate(self._files):
            try:
                lesson = read_lesson(file)
                words = lesson.title, lesson.summary
            except UsageError:
                words = file.name, "It cannot be read; enter says why."
            rows.append((str(index), self._row(f"{index + 1}.", *words)))
        self._list.show(rows)

    def _row(self, number: str, title: str, summary: str) -> Text:
        title, summary = (printable(self.app.context.spelt(each)) for each in (title, summary))
        gap = "\n" if number else ""
        return Text.assemble(f"{gap}{number:>3} ", (title, "bold"), f"\n    {summary}")

    def action_open(self) -> None:
        chosen = self._list.chosen or "stepper"
        try:
            self.app.open_lesson(
                _STEPPER if chosen == "stepper" else checked_lesson(self._files[int(chosen)])
            )
        except UsageError as error:
            self.app.say(error, error=True)


class LessonScreen(Page):
    """One lesson, a page at a time."""

    ABOUT = (
        "Type an answer and press enter; 0.3, +.3, 3/10 and 0,3 are all read. Enter alone gives "
        f"the answer away. {DIALS_HELP} The exhibit's own keys stand under it."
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
        self._attempts = {0: lesson.attempt(0)}
        self._attempt = self._attempts[0]

    def body(self) -> ComposeResult:
        self._dials = Dials(self._turn)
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
        exhibit = self._attempt.exhibit
        self._dials.show(() if self._attempt.open else exhibit.DIALS, exhibit.__getitem__)
        self.redraw()

    def _prose(self) -> Text:
        attempt, roomy = self._attempt, self.has_class("tall")
        gap = "\n\n" if roomy or (attempt.open and not attempt.page.shown_first) else "\n"
        parts = [Text(printable(attempt.page.title), "bold")]
        if attempt.open or roomy or not attempt.question:
            parts.append(Text(printable_lines(attempt.text).replace("\n", gap)))
        if attempt.open:
            asked = Text(printable(attempt.question), "bold")
            parts.append(
                asked.append(
                    Text("".join(f"\n  {printable(c)}" for c in attempt.choices), "not bold")
                )
            )
            parts.append(
                Text.assemble(
                    "> ",
                    (self._typed, "bold"),
                    (" ", "reverse"),
                    ("\n" + printable(attempt.verdict), "bold red"),
                )
            )
        elif attempt.question:
            verdict = Text(printable(attempt.verdict), "bold green" if attempt.right else "bold")
            if roomy:
                parts.append(Text.assemble((f"{printable(attempt.question)} ", "bold"), verdict))
            else:
                parts[0].append("  ").append(verdict)
        if not attempt.open:
            parts.append(Text(printable_lines(attempt.after)))
        return Text(gap).join(part for part in parts if part)

    def _exhibit(self, context: RenderContext) -> Text:
        if self._attempt.open and not self._attempt.page.shown_first:
            return Text()
        return self._attempt.exhibit.draw(
            context.resized(
                min(context.width, _WIDEST_EXHIBIT), min(context.height, _TALLEST_EXHIBIT)
            )
        )

    def _hints(self, _: RenderContext) -> Text:
        if self._attempt.open:
            return key_hints({"enter": "checks your answer; with none, it shows it"})
        if not self._attempt.exhibit.DIALS:
            return Text()
        return self._dials.hint(self._attempt.exhibit.ACTIONS)

    def _turn(self, name: str, value: float) -> None:
        self._attempt.exhibit.turn(name, value)
        self.redraw()

    def on_key(self, event: events.Key) -> None:
        attempt = self._attempt
        if attempt.open:
            taken = self._type(event.key, event.character or "")
        elif not (taken := self._dials.offer(event)):
            taken = event.key in attempt.exhibit.ACTIONS
            if taken:
                attempt.exhibit.act(event.key)
                self._show()
        if taken:
            event.stop()
            event.prevent_default()

    def on_paste(self, event: events.Paste) -> None:
        if self._attempt.open:
            self._typed = printable(self._typed + event.text.strip())[:_LONGEST_ANSWER]
            self.redraw()

    def _type(self, key: str, character: str) -> bool:
        """The screen's own letters keep their meaning, as no answer holds them."""
        if key == "enter":
            self._attempt.answer(self._typed)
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
        if self._index not in self._attempts:
            self._attempts[self._index] = self._lesson.attempt(self._index)
        self._attempt, self._typed = self._attempts[self._index], ""
        self._show()

    def action_again(self) -> None:
        del self._attempts[self._index]
        self.action_page(0)

    def action_back(self) -> None:
        self.app.pop_screen()
