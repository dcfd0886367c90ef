"""The Learn tab: the stepper, the lessons with how far each has got, and the network."""

from typing import ClassVar

from rich.text import Text
from textual import on
from textual.app import ComposeResult
from textual.containers import Container
from textual.widgets import OptionList

from pgterm.errors import UsageError
from pgterm.features.lessons import progress
from pgterm.features.lessons.lesson import Lesson, checked_lesson, lesson_files, read_lesson
from pgterm.features.lessons.screen import LessonScreen
from pgterm.features.lessons.stepper import STAGES, Stepper
from pgterm.ui.charts.looks import BLUE, GREEN, ORANGE, bar
from pgterm.ui.layout import fitted, lines, wrapped
from pgterm.ui.render import RenderContext
from pgterm.ui.tui.controls import Choices
from pgterm.ui.tui.drawing import Drawing
from pgterm.ui.tui.page import Keys, Page, framed, key, set_titles
from pgterm.ui.words import printable

_TOOLS = {
    "stepper": ("The stepper", "One REINFORCE update, a key at a time, with any numbers you like."),
    "network": (
        "A network learns",
        "Train a real policy on CartPole, one update at a time: play, find the advantages, open "
        "one step, sum over the batch, and take Adam's step.",
    ),
}

# For each result of a page: its sign, in Unicode and in ASCII, and its style.
_SIGNS = {
    "right": ("✓+", GREEN),
    "corrected": ("✓+", GREEN),
    "revealed": ("●*", BLUE),
    "read": ("●*", BLUE),
    "tried": ("○o", ""),
    None: ("○o", "dim"),
}


class ContentsScreen(Page):
    """The list of lessons, beside the pages of the highlighted one."""

    ABOUT = (
        "Each lesson asks before it shows, and then leaves you its dials. It opens at the first "
        "page that you have not done. Lessons in $PGTERM_LESSONS are listed too."
    )
    BINDINGS: ClassVar[Keys] = [key("enter", "open", "Open the lesson", "Open")]

    def body(self) -> ComposeResult:
        self._list = Choices("lessons", "Learn")
        self._files = lesson_files()
        self._outline = framed(Drawing(self._describe, id="outline"))
        self._lessons: dict[str, Lesson | UsageError] = {}
        for index, file in enumerate(self._files):
            try:
                self._lessons[str(index)] = read_lesson(file)
            except UsageError as error:
                self._lessons[str(index)] = error
        with Container(id="contents"):
            yield self._list.add_class("pane")
            yield self._outline

    def figures(self) -> dict[str, str]:
        return {
            "3 of 5": "How many of the lesson's pages you have got right, without revealing the "
            "answer. `pgterm learn --progress` prints it for a lecturer."
        }

    def on_screen_resume(self) -> None:
        gap = "\n" if self.size.height >= 2 * len(self._lessons) + 10 else ""
        rows = [("stepper", self._row("", _TOOLS["stepper"][0], Text(gap)))]
        for index, (id, lesson) in enumerate(self._lessons.items()):
            if isinstance(lesson, UsageError):
                title, state = self._files[index].name, Text("unreadable", "red")
            else:
                title, state = lesson.title, self._progress(lesson)
            rows.append((id, self._row(f"{index + 1}.", title, state.append(gap))))
        self._list.show([*rows, ("network", self._row("", _TOOLS["network"][0], Text(gap)))])
        self.redraw()

    def on_resize(self) -> None:
        self.call_after_refresh(self.on_screen_resume)

    def _progress(self, lesson: Lesson) -> Text:
        results = progress.results_of(lesson)
        right = sum(result in ("right", "corrected") for result in results)
        asked = sum(bool(page.ask) for page in lesson.pages)
        if right == asked and all(map(progress.is_done, results)):
            return Text("done", "bold green")
        return Text(f"{right} of {asked}", "" if any(results) else "dim")

    def _row(self, number: str, title: str, state: Text) -> Text:
        name = fitted(printable(self.app.context.spelt(title)), max(self._list.size.width - 13, 8))
        return Text.assemble(f"{number:>3} ", (name, "bold"), " ", state)

    @on(OptionList.OptionHighlighted)
    def _highlighted(self) -> None:
        chosen = self._list.chosen or "stepper"
        lesson = self._lessons.get(chosen)
        title = lesson.title if isinstance(lesson, Lesson) else ""
        if chosen in _TOOLS:
            title = _TOOLS[chosen][0]
        set_titles(self._outline, printable(self.app.context.spelt(title)))
        self.redraw()

    def _describe(self, context: RenderContext) -> Text:
        chosen = self._list.chosen or "stepper"
        lesson = self._lessons.get(chosen)
        if isinstance(lesson, UsageError):
            return Text(printable(lesson), "red")
        summary = context.spelt(printable(lesson.summary if lesson else _TOOLS[chosen][1]))
        rows = [*wrapped(Text(summary), context.width), Text()]
        if not lesson:
            room = context.resized(height=context.height - len(rows))
            if chosen == "stepper" and room.width >= 72 and room.height >= 14:
                rows.append(Stepper(stage=STAGES - 2).draw(room))
            return lines(rows)
        results = progress.results_of(lesson)
        for page, result in zip(lesson.pages, results, strict=True):
            signs, style = _SIGNS[result]
            title = context.spelt(printable(page.title))
            sign = context.glyphs(*signs)
            row = Text.assemble((sign, style), f" {title}  ", (result or "", "dim"))
            rows += wrapped(row, context.width)
            if context.height > 30:
                rows.append(Text())
        done = sum(map(progress.is_done, results)) / len(results)
        rows += [Text(), bar(done, min(context.width, 40), BLUE, context)]
        if terms := lesson.terms():
            listed = Text(", ").join(Text(context.spelt(printable(x)), ORANGE) for x in terms)
            rows += [Text(), *wrapped(Text.assemble("It defines: ", listed), context.width)]
        return lines(rows)

    def action_open(self) -> None:
        chosen = self._list.chosen or "stepper"
        if chosen == "stepper":
            self.app.open_stepper()
        elif chosen == "network":
            self.app.open_walkthrough()
        else:
            try:
                self.app.push_screen(LessonScreen(checked_lesson(self._files[int(chosen)])))
            except UsageError as error:
                self.app.say(error, error=True)
