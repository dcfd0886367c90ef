"""The inspector's sections, and the keys that move between updates."""

from typing import ClassVar, Literal

from rich.text import Text
from textual import events
from textual.app import ComposeResult

from pgterm.config.permits import Permit
from pgterm.features.inspector import view
from pgterm.features.inspector.records import (
    Episode,
    Inspection,
    InspectRequest,
    Step,
)
from pgterm.features.inspector.what_if import WhatIfDials
from pgterm.features.variance.records import MeasureRequest
from pgterm.features.variance.screens import MeasuredScreen
from pgterm.store.columns import ColumnLog
from pgterm.ui.charts.lines import SMALLEST, line_chart
from pgterm.ui.curves import AXES, METRICS, variant_series
from pgterm.ui.layout import Table, lines
from pgterm.ui.notes import worst_collapse
from pgterm.ui.render import RenderContext
from pgterm.ui.tui.answers import LatestAnswer
from pgterm.ui.tui.controls import DIALS_HELP, Dials
from pgterm.ui.tui.drawing import Drawing, Prose, Rows
from pgterm.ui.tui.page import Keys, Page, key, tab_at, tab_strip
from pgterm.ui.words import title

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
    """One update's sections, and the keys that move between updates."""

    ABOUT = (
        "The update is computed again from the nearest checkpoint, and nothing is written. In the "
        "steps, prob. is π(a|s), the action's probability or density, and after is the same once "
        f"updated. Adv. is the advantage, and norm. the normalised advantage that the update used. "
        f"{_SHARE} In What if: {DIALS_HELP}"
    )
    AUTO_FOCUS = ""
    BINDINGS: ClassVar[Keys] = [
        key("tab", "section(1)", "Go to the next section", "Section", first=True),
        key("shift+tab", "section(-1)", "Go to the section before", first=True),
        key("left_square_bracket,left,h", "update(-1)", "The update before", "Update", "[ ]"),
        key("right_square_bracket,right,l", "update(1)", "The next update"),
        key("w", "worst", "Jump to the worst collapse", "Worst"),
        key("v", "variance", "Measure each estimator's variance here", "Variance"),
        key("down,j", "move(1)", "The next row"),
        key("up,k", "move(-1)", "The row before"),
        key("pagedown", "move(15)", "A page down"),
        key("pageup", "move(-15)", "A page up"),
        key("G,end", "move(100000000)", "The last row"),
        key("g,home", "move(-100000000)", "The first row"),
        key("enter", "open", "Open the steps of this episode"),
        key("escape", "back", "Go back to the curve", "Back"),
    ]

    def __init__(self, log: ColumnLog, update: int) -> None:
        super().__init__()
        self._log, self._update = log, update
        self._what_if = WhatIfDials(log.header.config)
        method, self._permit = log.header.config.method, Permit.of(log.header.config)
        searches = method.update_rule == "trust-region"
        shown = {"Epochs": method.reuses_batch and not searches, "Line search": searches}
        self._sections = [name for name in _SECTIONS if shown.get(name, True)]
        self._section = self._sections[0]
        self._steps_of: int | Literal["largest"] = "largest"
        self._wanted_step: int | None = None
        self._asking = LatestAnswer(self, Inspection, self._heard)

    def body(self) -> ComposeResult:
        self._rows, self._dials = Rows(self._table, self.redraw), Dials(self._turn)
        yield Prose(self._verdict, "verdict")
        yield Drawing(lambda _: tab_strip(self._sections, self._section), self._click, "sections")
        yield self._dials
        yield Prose(self._findings, "findings")
        yield Drawing(self._figure, id="figure")
        yield self._rows
        yield Drawing(self._footnote, id="footnote")

    def caption(self) -> str:
        return title(self._log.header.config)

    def on_screen_resume(self) -> None:
        self._ask()

    def _ask(self) -> None:
        log, trying = self._log, self._section == "What if"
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

    def _heard(self) -> None:
        if (seen := self._seen) and self._wanted_step is not None and not self._asking.waiting:
            self._rows.at, self._wanted_step = max(self._wanted_step - seen.steps[0].t, 0), None
        self.redraw()

    def _verdict(self) -> Text:
        status, seen = self._asking.status(), self._seen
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
            return view.what_if_table(seen)
        layers = view.layers_table(seen, context) if seen else Text()
        room = min(context.height - len(layers.split()), 25)
        gap = [""] if room > SMALLEST[1] + 3 else []
        if not seen or room < SMALLEST[1]:
            return layers
        series = variant_series([self._log], 0, AXES[1], METRICS[0])
        x = self._log.along("iteration")
        near = x[max(self._update - _AROUND, 0)], x[min(self._update + _AROUND, len(x) - 1)]
        chart = line_chart(
            series,
            context.resized(height=room - len(gap)),
            x_label="iteration",
            y_label="logged return",
            x_range=near,
            cursor=x[self._update],
        )
        return lines([layers, *gap, chart.text])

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
            return Text.assemble(where, view.step_in_full(step, self._seen.continuous))
        return Text(_SECTIONS[self._section], "dim")

    def _turn(self, name: str, value: float) -> None:
        self._what_if.values[name] = value
        self._ask()

    def on_key(self, event: events.Key) -> None:
        self._dials.offer(event)

    def _click(self, column: int, _: int) -> None:
        if (index := tab_at(self._sections, column)) is not None:
            self.action_section(index - self._sections.index(self._section))

    def action_section(self, by: int) -> None:
        self._section = self._sections[
            (self._sections.index(self._section) + by) % len(self._sections)
        ]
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

    def action_variance(self) -> None:
        request = MeasureRequest(str(self._log.path), self._update, self._permit)
        self.app.push_screen(MeasuredScreen(request))

    def action_move(self, by: int) -> None:
        self._rows.move(by)

    def action_open(self) -> None:
        if isinstance(chosen := self._rows.chosen, Episode | Step):
            self._steps_of, self._section = chosen.episode, "Steps"
            self._wanted_step = chosen.t if isinstance(chosen, Step) else 0
            self._ask()
            self._heard()

    def action_back(self) -> None:
        self.app.board.point_at(self.app.board.timeline.x_of(self._log, self._update))
        self.app.pop_screen()
