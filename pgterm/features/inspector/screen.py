"""The inspector's sections, and the keys that move between updates."""

from typing import ClassVar, Literal

from msgspec.structs import replace
from rich.text import Text
from textual import events
from textual.app import ComposeResult
from textual.containers import Vertical

from pgterm.config.permits import Permit
from pgterm.features.inspector import one_step, view
from pgterm.features.inspector.records import (
    Episode,
    Inspection,
    InspectRequest,
    OpenedStep,
    Step,
    StepRequest,
)
from pgterm.features.inspector.what_if import WhatIfDials
from pgterm.features.variance.measured_screens import MeasuredScreen
from pgterm.features.variance.records import MeasureRequest
from pgterm.store.columns import ColumnLog
from pgterm.store.log import SessionLog
from pgterm.ui.charts.lines import SMALLEST, line_chart
from pgterm.ui.curves import curve_of, seeds_series
from pgterm.ui.layout import Table, lines
from pgterm.ui.notes import worst_collapse
from pgterm.ui.render import RenderContext
from pgterm.ui.tui.answers import LatestAnswer
from pgterm.ui.tui.controls import DIALS_HELP, Dials
from pgterm.ui.tui.drawing import Drawing, Prose, Rows
from pgterm.ui.tui.page import Keys, Page, framed, grouped, key, tab_at, tab_strip
from pgterm.ui.words import title
from pgterm.ui.worksheet import draw_worksheet

_SHARE = "Shares of the gradient add up to 100%, and a negative one pulled against it."
_SECTIONS = {
    "Overview": "",
    "Episodes": f"{_SHARE} Enter opens an episode's steps.",
    "Steps": "",
    "Largest": "",
    "Epochs": "The ratios of new to old probability, over the whole batch. Outside is past the "
    "clip; clipped is the part of that which then gives no gradient.",
    "Line search": "The full step along the natural gradient would just reach the KL's limit if "
    "the KL were quadratic. It shrinks until the true KL is within that, and the surrogate gains.",
    "What if": "The same batch, networks and Adam state, under other settings.",
}
_AROUND = 25  # iterations of the curve on each side


class InspectorScreen(Page):
    ABOUT = (
        "The update is computed again from the nearest checkpoint, and nothing is written. "
        f"In What if: {DIALS_HELP}"
    )
    AUTO_FOCUS = ""
    BINDINGS: ClassVar[Keys] = [
        *grouped(
            "The update",
            key("tab", "section(1)", "Go to the next section", "Section", first=True),
            key("shift+tab", "section(-1)", "Go to the section before", first=True),
            key("left_square_bracket,left,h", "update(-1)", "The update before", "Update", "[ ]"),
            key("right_square_bracket,right,l", "update(1)", "The next update"),
            key("W", "worst", "Jump to the worst collapse", "Worst"),
            key("V", "variance", "Measure each estimator's variance here"),
            key("f", "branch", "Branch: train on from before this update", "Branch"),
            key("escape", "back", "Go back to the curve", "Back"),
        ),
        *grouped(
            "Tables",
            key("enter", "open", "Open this episode's steps, or work through this step"),
            key("down,j", "move(1)", "The next row"),
            key("up,k", "move(-1)", "The row before"),
            key("pagedown", "move(15)", "A page down"),
            key("pageup", "move(-15)", "A page up"),
            key("G,end", "move(100000000)", "The last row"),
            key("g,home", "move(-100000000)", "The first row"),
        ),
    ]

    def __init__(self, log: ColumnLog, update: int) -> None:
        super().__init__()
        self._log, self._update = log, update
        self._what_if = WhatIfDials(log.header.config)
        method = log.header.config.method
        self._permit = Permit.of(log.header.config)
        searches = method.update_rule == "trust-region"
        shown = {"Epochs": method.reuses_batch and not searches, "Line search": searches}
        self._sections = [name for name in _SECTIONS if shown.get(name, True)]
        self._section = self._sections[0]
        self._steps_of: int | Literal["largest"] = "largest"
        self._asking = LatestAnswer(self, Inspection, self.redraw)

    def body(self) -> ComposeResult:
        self._rows = Rows(self._table, self.redraw)
        self._dials = Dials(self._turn)
        yield Prose(self._verdict, "verdict")
        yield Drawing(lambda _: tab_strip(self._sections, self._section), self._click, "sections")
        with framed(Vertical(id="section")):
            yield self._dials
            yield Prose(self._findings, "findings")
            yield Drawing(self._figure, id="figure")
            yield self._rows
        yield Drawing(self._footnote, id="footnote")

    def figures(self) -> dict[str, str]:
        return view.FIGURES.get(self._section, view.FIGURES["Steps"])

    def caption(self) -> str:
        return title(self._log.header.config)

    def on_screen_resume(self) -> None:
        self._ask()

    def _ask(self) -> None:
        log = self._log
        trying = self._section == "What if"
        change = self._what_if.change() if trying else None
        self._asking.want(
            InspectRequest(str(log.path), self._update, self._permit, self._steps_of, change)
        )
        self._dials.show(self._what_if.dials() if trying else (), self._what_if.values.__getitem__)
        self.set_class(trying, "trying")
        self.set_class(self._section == "Overview", "overview")
        self.set_class(self._section not in ("Overview", "What if"), "tabular")
        self.redraw()

    @property
    def _seen(self) -> Inspection | None:
        seen = self._asking.answer
        return seen if seen and seen.update == self._update else None

    def _verdict(self) -> Text:
        status = self._asking.status()
        seen = self._seen
        if seen and not (status and seen.matches_log):
            return view.verdict(seen)
        return Text.assemble((f"Update {self._update}. ", "bold"), status or "")

    def _findings(self) -> Text:
        return view.findings(self._seen) if self._seen and self._section == "Overview" else Text()

    def _figure(self, context: RenderContext) -> Text:
        seen = self._seen
        if self._section == "What if":
            if self._asking.error or not (seen and seen.what_if):
                return self._asking.status() or Text()
            table = view.what_if_table(seen)
            return lines([table, "", self._curve(context, len(table.split()) + 1)])
        if not seen:
            return Text()
        layers = view.layers_table(seen, context)
        gap = [""] if context.height - len(layers.split()) > SMALLEST[1] + 3 else []
        return lines([layers, *gap, self._curve(context, len(layers.split()) + len(gap))])

    def _curve(self, context: RenderContext, rows_above: int) -> Text:
        """The run's curve around this update, in the room that is left."""
        if (room := context.height - rows_above) < SMALLEST[1]:
            return Text()
        series = seeds_series([curve_of(self._log, "iteration", "train_return")], 0)
        x = self._log.along("iteration")
        near = x[max(self._update - _AROUND, 0)], x[min(self._update + _AROUND, len(x) - 1)]
        chart = line_chart(
            series,
            context.resized(height=room),
            x_label="iteration",
            y_label="training return",
            x_range=near,
            cursor=x[self._update],
        )
        return chart.text

    def _table(self, context: RenderContext) -> Table | None:
        seen = self._seen
        if not seen:
            return None
        if self._section == "Episodes":
            return view.episodes_table(seen, seen.episodes, context)
        if self._section in ("Steps", "Largest"):
            steps = seen.steps if self._section == "Steps" else seen.largest_steps
            return view.steps_table(seen, steps, context)
        if self._section == "Line search":
            return view.line_search_table(seen.line_search)
        return view.epochs_table(seen.epochs) if self._section == "Epochs" else None

    def _footnote(self, _: RenderContext) -> Text:
        if self._seen and isinstance(step := self._rows.chosen, Step):
            where = f"episode {step.episode}, step {step.t}   ", "bold"
            in_full = view.step_in_full(step, self._seen.continuous)
            return Text.assemble(where, in_full, "\n", view.about_step(step))
        left_out = self._what_if.left_out() if self._section == "What if" else ""
        return Text(f"{_SECTIONS[self._section]} {left_out}")

    def _turn(self, name: str, value: float) -> None:
        self._what_if.values[name] = value
        self._ask()

    def on_key(self, event: events.Key) -> None:
        self._dials.offer(event)

    def _click(self, column: int, _: int) -> None:
        if (index := tab_at(self._sections, column)) is not None:
            self.action_section(index - self._sections.index(self._section))

    def action_section(self, by: int) -> None:
        index = self._sections.index(self._section) + by
        self._section = self._sections[index % len(self._sections)]
        self._rows.at = 0
        self._ask()

    def action_update(self, by: int) -> None:
        self._update = min(max(self._update + by, 0), self._log.length - 1)
        self._steps_of = "largest"
        self._ask()

    def action_worst(self) -> None:
        if worst := worst_collapse(self._log):
            self.action_update(worst.iteration - self._update)
        else:
            self.app.say("This run has no collapse.")

    def action_branch(self) -> None:
        if self._seen:  # which shows that its settings can run
            self.app.pop_screen()
            self.app.branch_from(SessionLog(self._log.path), self._update)

    def action_variance(self) -> None:
        request = MeasureRequest(str(self._log.path), self._update, self._permit)
        self.app.push_screen(MeasuredScreen(request))

    def action_move(self, by: int) -> None:
        self._rows.move(by)

    def action_open(self) -> None:
        if isinstance(chosen := self._rows.chosen, Episode):
            self._steps_of = chosen.episode
            self._section = "Steps"
            self._rows.at = 0
            self._ask()
        elif isinstance(chosen, Step):
            session = str(self._log.path)
            request = StepRequest(session, self._update, self._permit, chosen.episode, chosen.t)
            self.app.push_screen(StepScreen(request))

    def action_back(self) -> None:
        self.app.point_at(self._log, self._update)
        self.app.pop_screen()


class StepScreen(Page):
    """One step of the update, worked through on the stepper's worksheet."""

    ABOUT = (
        "One step of the batch, from its observation to its term in the gradient, and then what "
        "the whole update did to its action's probability."
    )
    BINDINGS: ClassVar[Keys] = [
        key("space,down,j", "stage(1)", "Go to the next stage", "Next"),
        key("b,up,k", "stage(-1)", "Go to the stage before", "Back"),
        key("G,end", "stage(100)", "Go to the last stage", "Result"),
        key("left,h", "step(-1)", "Open the step before", "Other steps", "h l"),
        key("right,l", "step(1)", "Open the next step"),
        key("escape", "app.pop_screen", "Go back to the inspector", "Inspector"),
    ]

    def __init__(self, request: StepRequest) -> None:
        super().__init__()
        self._request = request
        self._stage = 1
        self._asking = LatestAnswer(self, OpenedStep, self.redraw)

    def body(self) -> ComposeResult:
        yield Drawing(self._sheet, id="sheet")

    def caption(self) -> str:
        return f"Update {self._request.update}"

    def figures(self) -> dict[str, str]:
        return one_step.FIGURES

    def on_screen_resume(self) -> None:
        self._asking.want(self._request)

    def _sheet(self, context: RenderContext) -> Text:
        if self._asking.error or not (opened := self._asking.answer):
            return self._asking.status() or Text()
        return draw_worksheet(one_step.worksheet(opened), self._stage, context)

    def action_stage(self, by: int) -> None:
        self._stage = min(max(self._stage + by, 1), one_step.STAGES)
        self.redraw()

    def action_step(self, by: int) -> None:
        if opened := self._asking.answer:
            self._request = replace(self._request, t=opened.step.t + by)
            self._asking.want(self._request)
