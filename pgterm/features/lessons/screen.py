"""A lesson a page at a time: its question, then its exhibit, and last its recap and a real run."""

import itertools
import re
from typing import ClassVar

from msgspec.structs import replace
from rich.text import Text
from textual import events
from textual.app import ComposeResult
from textual.containers import Container, Vertical, VerticalScroll

from pgterm.features.lessons import progress
from pgterm.features.lessons.diagram import draw_diagram
from pgterm.features.lessons.lesson import Lesson, LessonPage, find_lesson, read_lesson
from pgterm.ui.charts.looks import BLUE, ORANGE
from pgterm.ui.layout import centred, lines, wrapped
from pgterm.ui.render import RenderContext
from pgterm.ui.tui.controls import DIALS_HELP, Dials
from pgterm.ui.tui.drawing import Drawing, Prose
from pgterm.ui.tui.page import Keys, Page, framed, key, key_hints, set_titles
from pgterm.ui.words import TERM, printable, printable_lines

STEPPER = Lesson("The stepper", [LessonPage("", "", "update")])

_LONGEST_ANSWER = 60
_SIDE_BY_SIDE = 160  # columns
_ROOMY_CHART = 16  # rows, which a diagram may not take from it


def exercise() -> Lesson:
    """Lesson 1's exercise, standing alone. Once it is answered, the stepper has the screen."""
    first = read_lesson(find_lesson("1"))
    text = (
        "A policy gives each action a score, or **logit**, and a softmax turns those into "
        "probabilities π. After an episode with return G, **REINFORCE** moves the logit of the "
        "action that was taken by α G (1 − π), and the other action's by −α G times its own "
        "probability. α is the step size.\n\n"
        "Here π = {prob}, G = {episode_return} and α = {alpha}."
    )
    page = replace(
        first.pages[2], text=text, dials_after={"stage": 1}, after="Press space to see why."
    )
    return Lesson("The exercise", [page], slips=first.slips)


def _marked_up(text: str, gap: str = "\n") -> Text:
    """The text with each **term** in bold, and this gap between its paragraphs."""
    parts = re.split(TERM, printable_lines(text).replace("\n", gap))
    return Text.assemble(*((x, f"bold {ORANGE}" if at % 2 else "") for at, x in enumerate(parts)))


class LessonScreen(Page):
    ABOUT = (
        "Where a page asks, type an answer and press enter. It may be a sum, as 0.1*4*0.75 is. "
        f"Enter alone gives the answer away. {DIALS_HELP} While there are dials, digits go to "
        "them and not to the tabs. The figure's own keys stand under it."
    )
    AUTO_FOCUS = ""
    BINDINGS: ClassVar[Keys] = [
        key("s", "start", "Start the real run", "Start the run"),
        key("n,enter,pagedown", "page(1)", "Go to the next page", "Next"),
        key("p,pageup", "page(-1)", "Go to the page before", "Previous"),
        key("tab", "read", "Read the whole page, or see the figure", "Whole text", first=True),
        key("R", "again", "Start this page afresh", "Again"),
        key("escape", "back", "Go back to the lessons", "Lessons"),
    ]

    def __init__(self, lesson: Lesson) -> None:
        super().__init__()
        is_done = list(map(progress.is_done, progress.results_of(lesson)))
        self._index = 0 if all(is_done) else is_done.index(False)
        self._lesson = lesson
        self._typed = ""
        self._attempt = lesson.attempt(self._index)
        self._attempts = {self._index: self._attempt}
        self._words = Text()
        self._abridged = False  # whether the words leave out the text before the question
        self._reading = False  # whether the figure is hidden, to make room for the whole text

    def body(self) -> ComposeResult:
        self._dials = Dials(self._turn)
        self._page = framed(VerticalScroll(id="page", can_focus=False))
        self._figure = Drawing(self._exhibit, id="exhibit")
        with Container(id="spread"):
            with Vertical(id="leaf"):
                with self._page:
                    yield Prose(lambda: self._words, "prose")
                yield framed(Drawing(self._outline, id="pages"), "This lesson")
            with Vertical(id="bench"):
                yield self._figure
                yield self._dials
        yield Drawing(self._hints, id="hints")

    def caption(self) -> str:
        return printable(self._lesson.title)

    def figures(self) -> dict[str, str]:
        return self._attempt.exhibit.FIGURES

    @property
    def _at_recap(self) -> bool:
        return self._index == len(self._lesson.pages)

    @property
    def _exhibit_shows(self) -> bool:
        """Beside an open question, a short screen has room for only a diagram."""
        page = self._attempt.page
        shown_first = page.shown_first and (self.has_class("tall") or not page.diagram)
        return bool(page.exhibit) and (shown_first or not self._attempt.open)

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        return {
            "page": self._lesson.length > 1,
            "start": self._at_recap and bool(self._lesson.run),
            "read": self._abridged or self._reading,
        }.get(action, True)

    def on_resize(self) -> None:
        self.call_after_refresh(self._show)

    def _show(self) -> None:
        if not self.is_attached:  # it was closed while a resize was on its way
            return
        attempt, exhibit = self._attempt, self._attempt.exhibit
        self._dials.show(() if attempt.open else exhibit.DIALS, exhibit.__getitem__)
        has_figure = (self._exhibit_shows or bool(attempt.diagram)) and not self._reading
        beside = self.size.width >= _SIDE_BY_SIDE and has_figure and self._lesson.length > 1
        self.set_class(beside, "side-by-side")
        self.set_class(not has_figure, "text-only")
        own_frame = self._exhibit_shows and exhibit.IS_FRAMED
        self._figure.set_class(self.has_class("tall") and not own_frame, "pane")
        set_titles(self._figure, "" if self._exhibit_shows else "The problem")

        room = self.size.height - 5  # the tabs, the page's border, the hints and the footer
        width = (self.size.width * 3 // 10 if beside else min(self.size.width, 124)) - 5
        if has_figure and not beside:
            room -= self._rows_for_figure()
        self._words, self._abridged = self._prose(width, room)
        self._page.display = bool(self._words)
        self._page.styles.max_height = max(room, 3) + 2
        pages = self._lesson.length
        count = f"page {self._index + 1} of {pages}" if pages > 1 else ""
        set_titles(self._page, self.app.context.spelt(printable(attempt.page.title)), count)
        if attempt.open:
            self._page.scroll_end(animate=False)
        if attempt.result and not self._at_recap:
            progress.remember(self._lesson, self._index, attempt.result)
        self.refresh_bindings()
        self.redraw()

    def _rows_for_figure(self) -> int:
        size = self.size
        border = 2 if self._figure.has_class("pane") else 0
        if self._exhibit_shows:
            dials = self._dials.get_content_height(size, size, size.width - 2)
            return self._attempt.exhibit.LEAST_HEIGHT + dials + border
        smallest = draw_diagram(self._attempt.diagram, self.app.context.resized(size.width, 1))
        return len(smallest.split()) + border

    def _below_text(self) -> list[Text]:
        """The paragraphs that are never left out: the question, the answer, and what follows."""
        attempt = self._attempt
        question = Text(printable(attempt.question), "bold")
        verdict = printable(attempt.verdict)
        if attempt.open:
            choices = "".join(f"\n  {printable(each)}" for each in attempt.choices)
            question.append(Text(choices, "not bold"))
            below = Text.assemble(("> ", f"bold {BLUE}"), (self._typed, "bold"), (" ", "reverse"))
            below.append(f"\n{verdict}", "red")
        else:
            if question:
                style = "bold green" if attempt.right else f"bold {BLUE}"
                question = Text.assemble(question, " ", (verdict, style))
            below = _marked_up(attempt.after)
        if attempt.answered:
            question = Text.assemble((f"{printable(attempt.answered)}  ", "dim"), question)
        paragraphs = [question, below]
        if self._at_recap and self._lesson.run:
            offer = "Press s to start it.", f"bold {BLUE}"
            paragraphs.append(Text.assemble(offer, (f"  $ {self._lesson.run.command()}", "dim")))
        return paragraphs

    def _prose(self, width: int, room: int) -> tuple[Text, bool]:
        """The fullest version that fits, and whether it leaves out the text before the question."""
        attempt = self._attempt
        if attempt.open or self._reading or not attempt.question:
            abridgings = [False]
        elif self._lesson.length == 1 and attempt.exhibit.IS_FRAMED:
            abridgings = [True]  # the stepper, when it stands alone, states the problem itself
        else:
            abridgings = [False, True]
        below = self._below_text()
        for abridged, gap in itertools.product(abridgings, ["\n\n", "\n"]):
            paragraphs = below if abridged else [_marked_up(attempt.text, gap), *below]
            words = Text(gap).join(filter(None, paragraphs))
            if len(wrapped(self.app.context.spelt_styled(words), width)) <= room:
                break
        return words, abridged

    def _exhibit(self, context: RenderContext) -> Text:
        attempt = self._attempt
        if not self._exhibit_shows:
            return centred(draw_diagram(attempt.diagram, context), context.width, context.height)
        figure = attempt.exhibit.draw(context)
        height = len(figure.split())
        stretches = height >= context.height - 1
        if stretches:  # a chart, which can give some rows to the diagram
            height = max(_ROOMY_CHART, 2 * context.height // 3)
        spare = context.height - height - 1
        diagram = draw_diagram(attempt.diagram, context.resized(height=max(spare, 1)))
        diagram_height = len(diagram.split())
        above = []
        if diagram and diagram_height <= spare and not attempt.exhibit.IS_FRAMED:
            above = [centred(diagram, context.width), Text()]
            if stretches:
                room = context.resized(height=context.height - diagram_height - 1)
                figure = attempt.exhibit.draw(room)
        if stretches:
            return lines([*above, figure])
        return centred(lines([*above, centred(figure, context.width)]), 0, context.height)

    def _outline(self, context: RenderContext) -> Text:
        """The pages, and then what the figures on show mean."""
        titles = [*(page.title for page in self._lesson.pages), "Recap"][: self._lesson.length]
        rows = [
            Text(f"{at + 1}. {printable(title)}", f"bold {BLUE}" if at == self._index else "dim")
            for at, title in enumerate(titles)
        ]
        if self._exhibit_shows:
            for name, meaning in self.figures().items():
                rows += [Text(), Text.assemble((f"{name}  ", f"bold {ORANGE}"), meaning)]
        return Text("\n").join(rows)

    def _hints(self, _: RenderContext) -> Text:
        if self._attempt.open:
            what = "letter" if self._attempt.choices else "number or a sum"
            return key_hints(
                {f"Type a {what}, then enter.": "", "Enter alone": "gives the answer away."}
            )
        if not self._attempt.exhibit.DIALS or self._reading:
            return Text()
        return self._dials.hint(self._attempt.exhibit.ACTIONS)

    def _turn(self, name: str, value: float) -> None:
        self._attempt.exhibit.turn(name, value)
        self.redraw()

    def on_key(self, event: events.Key) -> None:
        attempt = self._attempt
        if attempt.open:
            taken = self._type(event.key, event.character or "")
        else:
            taken = self._dials.offer(event)
            if not taken and event.key in attempt.exhibit.ACTIONS:
                attempt.exhibit.act(event.key)
                self._show()
                taken = True
        if taken:
            event.stop()
            event.prevent_default()

    def on_paste(self, event: events.Paste) -> None:
        if self._attempt.open:
            self._typed = printable(self._typed + event.text.strip())[:_LONGEST_ANSWER]
            self._show()

    def _type(self, key: str, character: str) -> bool:
        """Whether the key went into the answer. The screen's own keys do not: none needs them."""
        if key == "enter":
            self._attempt.answer(self._typed)
            self._typed = ""
        elif key == "backspace":
            self._typed = self._typed[:-1]
        elif character.isprintable() and character not in "npqt?:ER":
            self._typed = (self._typed + character)[:_LONGEST_ANSWER]
        else:
            return False
        self._show()
        self._dials.choose(self._attempt.page.turn)
        return True

    def action_page(self, by: int) -> None:
        if self._index + by == self._lesson.length:
            self.action_back()
            return
        self._index = max(self._index + by, 0)
        if self._index not in self._attempts:
            self._attempts[self._index] = self._lesson.attempt(self._index)
        self._attempt = self._attempts[self._index]
        self._typed = ""
        self._reading = False
        self._page.scroll_home(animate=False)
        self._show()

    def action_read(self) -> None:
        self._reading = not self._reading
        self._show()

    def action_start(self) -> None:
        if (run := self._lesson.run) and run.vary:
            self.app.race(run.configs())
        elif run and run.opens == "queue":
            self.app.open_queue()
        else:
            self.app.open_walkthrough()

    def action_again(self) -> None:
        del self._attempts[self._index]
        self.action_page(0)

    def action_back(self) -> None:
        self.app.pop_screen()
