"""The list of lessons."""

from typing import ClassVar

from rich.text import Text
from textual.app import ComposeResult

from pgterm.errors import UsageError
from pgterm.lessons.files import Lesson, checked_lesson, lesson_files, read_lesson
from pgterm.lessons.pages import Page as LessonPage
from pgterm.tui.keys import Keys, key
from pgterm.tui.page import Page
from pgterm.tui.widgets.choices import Choices
from pgterm.views.ascii import spelt_out
from pgterm.views.words import printable

_STEPPER = Lesson(
    "The stepper",
    [LessonPage("", "", "update")],
    "One REINFORCE update, a key at a time, with any numbers you like.",
)


class ContentsScreen(Page):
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
        title, summary = (
            printable(spelt_out(each) if self.app.ascii_only else each) for each in (title, summary)
        )
        gap = "\n" if number else ""
        return Text.assemble(f"{gap}{number:>3} ", (title, "bold"), f"\n    {summary}")

    def action_open(self) -> None:
        chosen = self._list.chosen or "stepper"
        try:
            self.app.study(
                _STEPPER if chosen == "stepper" else checked_lesson(self._files[int(chosen)])
            )
        except UsageError as error:
            self.app.say(error, error=True)


SCREEN = ContentsScreen
