"""Tuning the Train tab's run, from the Lab tab."""

import math
from typing import ClassVar

from rich.text import Text
from textual import events
from textual.app import ComposeResult

from pgterm.config.spelling import as_flags
from pgterm.features.tune import view
from pgterm.features.tune.records import TuneRequest, Tuning
from pgterm.runs.origins import Origin
from pgterm.ui.charts.looks import BLUE, ORANGE, bar
from pgterm.ui.dials import Dial
from pgterm.ui.render import RenderContext
from pgterm.ui.tui.answerer import Answerer
from pgterm.ui.tui.answers import LatestAnswer
from pgterm.ui.tui.controls import Dials
from pgterm.ui.tui.drawing import Drawing, Prose
from pgterm.ui.tui.page import Keys, Page, key, set_titles
from pgterm.ui.words import command_line, printable

_BUDGET = Dial("budget", "seconds", 20, 5, 86_400, whole=True)
_BAR = 16


class TuneScreen(Page):
    """A budget's dial, above each setting's chart and then the verdict."""

    ABOUT = (
        "It searches around the run that the Train tab has set up, and holds whatever is typed "
        "there. Poor settings stop early, and the leaders meet on several seeds. The winner and "
        "the defaults are then tested on seeds that took no part. A larger budget goes on from "
        "where it stopped."
    )
    AUTO_FOCUS = ""
    BINDINGS: ClassVar[Keys] = [
        key("enter", "start", "Tune, or go on under a larger budget", "Tune"),
        key("tab", "turn_page", "Show more charts, and then the settings", "More", first=True),
        key("c", "use", "Put the winner's settings on the Train tab", "Use the winner"),
        key("escape", "app.pop_screen", "Go back. What was tried is kept", "Back"),
    ]

    def __init__(self, given: dict[str, object], origin: Origin) -> None:
        super().__init__()
        self._given = given
        self._origin = origin
        self._budget = _BUDGET.default
        self._page = 0
        self._worker = Answerer()
        self._dials = Dials(self._turn)
        self._asking = LatestAnswer(self, Tuning, self._heard, self._worker)

    def body(self) -> ComposeResult:
        yield self._dials
        yield Drawing(self._picture, id="exhibit", classes="pane")
        yield Prose(self._remark, "outcome")

    def on_mount(self) -> None:
        self._turn(_BUDGET.name, self._budget)

    def on_unmount(self) -> None:
        self._worker.close()

    def caption(self) -> str:
        return printable(f"Tuning on {self._given['env']}")

    def figures(self) -> dict[str, str]:
        return {
            "•": "The final return of one candidate. One that was stopped early has none.",
            "■": "The winner. Its search's seeds were kind to it, so trust the test.",
            "final return": "The mean training return over the last tenth of a run.",
            "area": "The same over the whole run. It is higher for one that learns sooner.",
        }

    def _heard(self) -> None:
        self.redraw()
        self.refresh_bindings()

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        tuning, waiting = self._asking.answer, self._asking.waiting
        allowed = {
            "start": not waiting,
            "turn_page": bool(tuning),
            "use": bool(tuning and tuning.config and not waiting),
        }
        return allowed.get(action, True)

    def _turn(self, _: str, value: float) -> None:
        self._budget = value
        self._dials.show([_BUDGET], lambda _: self._budget)
        self.redraw()

    def on_key(self, event: events.Key) -> None:
        if not self._asking.waiting:
            self._dials.offer(event)

    def _picture(self, context: RenderContext) -> Text:
        tuning = self._asking.answer
        if not tuning:
            words = ["pgterm", "tune", "--budget", f"{self._budget:g}", *as_flags(self._given)]
            return Text.assemble(f"\n{self.ABOUT}\n\n", (f"$ {command_line(words)}", "dim"))
        pane = self.query_one("#exhibit")
        at_once = view.panels_that_fit(context)
        pages = math.ceil(len(tuning.ranges) / at_once) + 1
        page = self._page % pages
        if page == pages - 1:
            set_titles(pane, "Settings", f"{pages} of {pages}")
            return view.settings_table(tuning, context)
        set_titles(pane, "Final return, against each setting", f"{page + 1} of {pages}")
        return view.draw_settings(tuning, context, slice(page * at_once, (page + 1) * at_once))

    def _remark(self) -> Text:
        tuning = self._asking.answer
        context = self.app.context.resized(self.size.width - 2)
        if self._asking.waiting and tuning and not tuning.verdict:
            done = bar(tuning.seconds / tuning.budget, _BAR, BLUE, context)
            return Text.assemble(done, f" {view.progress_words(tuning)}")
        if status := self._asking.status():
            return status
        if not (tuning and tuning.verdict):
            return Text("Set the seconds with left and right. Enter starts.", f"bold {ORANGE}")
        parts = [Text(view.verdict(tuning), "bold"), view.scores_table(tuning, context)]
        if self.has_class("tall"):
            parts.append(Text(" ".join(view.remarks(tuning)), "dim"))
        return Text("\n").join(parts)

    def action_start(self) -> None:
        self._asking.want(TuneRequest(self._given, self._origin, [], self._budget, nice=True))
        self._heard()

    def action_turn_page(self) -> None:
        self._page += 1
        self.redraw()

    def action_use(self) -> None:
        if (tuning := self._asking.answer) and tuning.config:
            self.app.adopt(tuning.config)
