"""The lab on a real run: each estimator's gradient at one update, and then a guess and a race."""

from typing import ClassVar

from msgspec.structs import replace
from rich.text import Text
from textual.app import ComposeResult

from pgterm.features.variance import knockout
from pgterm.features.variance import measured_view as view
from pgterm.features.variance.records import Measurement, MeasureRequest, Race, RaceRequest
from pgterm.features.variance.screens import DialScreen
from pgterm.features.variance.view import left_out
from pgterm.store.log import ThinnedLog
from pgterm.ui.charts.looks import ORANGE
from pgterm.ui.layout import beside, lines
from pgterm.ui.render import RenderContext
from pgterm.ui.tui.answers import LatestAnswer
from pgterm.ui.tui.drawing import Drawing, Prose
from pgterm.ui.tui.page import Keys, Page, key
from pgterm.ui.words import printable, roughly


class MeasuredScreen(DialScreen[MeasureRequest, Measurement]):
    """Every estimator's gradient, measured at one update of a real run."""

    ABOUT = (
        "The policy and critic are frozen, and each estimator's gradient is taken on many new "
        "batches. The reference is an unbiased estimator on four times as many, and its own noise "
        "is subtracted, so a bias may come out below zero. The cosine is that of one batch's "
        "gradient."
    )
    BINDINGS: ClassVar[Keys] = [
        key("r,enter", "race", "Guess which estimator learns best, and race them", "Guess and race")
    ]

    def __init__(self, first: MeasureRequest) -> None:
        super().__init__(replace(first, race=False), Measurement, ["batches"])

    def action_race(self) -> None:
        self.app.push_screen(RaceScreen(self.first.as_race()))

    def caption(self) -> str:
        return f"Variance at update {self.first.update}"

    def figures(self) -> dict[str, str]:
        return view.MEASURED_FIGURES

    def picture(self, answer: Measurement, context: RenderContext) -> Text:
        return view.measurement_table(answer, context)

    def remark(self, answer: Measurement) -> Text:
        invitation = " Which learns best? Press r to guess.", f"bold {ORANGE}"
        advice = Text.assemble(" ".join(view.advice(answer)), invitation)
        roomy = self.has_class("tall") or not answer.matches_log
        missing = Text(" ".join(left_out(answer.left_out)), "dim")
        parts = [view.about_measurement(answer), advice, missing] if roomy else [advice]
        return Text("\n").join(filter(None, parts))


class RaceScreen(Page):
    """The user's guess at the estimator that learns best, and then the race that decides."""

    ABOUT = (
        "Each candidate trains whole runs with this session's settings, on new seeds. After two "
        "seeds the best four stay in, and after four the best three, until they have eight. "
        "Nothing is saved."
    )
    BINDINGS: ClassVar[Keys] = [
        key("down,j", "move(1)", "Guess the next one"),
        key("up,k", "move(-1)", "Guess the one before"),
        key("enter", "start", "Start the race", "Race"),
        key("escape", "back", "Go back, and end the race", "Back"),
    ]

    def __init__(self, request: RaceRequest) -> None:
        super().__init__()
        log = ThinnedLog(request.session)
        self._request = request
        self._started = False
        self._at = 0
        self._names = knockout.entrants(request, log)
        self._seconds = knockout.expected_seconds(request, log)
        self._asking = LatestAnswer(self, Race, self.redraw)

    def body(self) -> ComposeResult:
        yield Drawing(self._picture, id="exhibit", classes="pane-if-tall")
        yield Prose(self._remark, "outcome")

    def caption(self) -> str:
        return "Which learns best?"

    def figures(self) -> dict[str, str]:
        return {
            "mean return": "The training return, averaged over a whole run and over the seeds.",
            "seeds": "How many runs it has had. The weaker drop out early, and are drawn faint.",
            "led": "The winner's mean return less the runner-up's, with its 95% margin.",
        }

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        return not (self._started and action in ("move", "start"))

    def on_screen_resume(self) -> None:
        if self._started:
            self._asking.want(self._request)

    def _picture(self, context: RenderContext) -> Text:
        race = self._asking.answer or Race({name: [] for name in self._names})
        table = view.race_table(race, context, self._names[self._at])
        width = max(len(line) for line in table.split()) + 1
        if not race.curves:
            return table
        if context.width < 2 * width:
            room = context.resized(height=context.height - len(table.split()))
            return lines([view.draw_race(race, room), table])
        room = context.resized(context.width - width - 2)
        return beside((view.draw_race(race, room), room.width + 2), (table, width))

    def _remark(self) -> Text:
        race, guess = self._asking.answer, self._names[self._at]
        if not self._started:
            return Text.assemble(
                ("Which of these will learn best with this run's settings? ", "bold"),
                f"Choose with up and down. Enter races them, for {roughly(self._seconds)}.",
            )
        if not (race and race.verdict):
            return self._asking.status() or Text()
        if guess == race.verdict.winner:
            judged = "won"
        else:
            judged = "may be as good" if guess in race.verdict.tied else "lost"
        return Text.assemble(
            (view.about_race(race), "bold"), f" Your guess, {printable(guess)}, {judged}."
        )

    def action_move(self, by: int) -> None:
        self._at = (self._at + by) % len(self._names)
        self.redraw()

    def action_start(self) -> None:
        self._started = True
        self._asking.want(self._request)
        self.refresh_bindings()

    def action_back(self) -> None:
        if self._asking.waiting:
            self.app.answerer.close()
        self.app.pop_screen()
