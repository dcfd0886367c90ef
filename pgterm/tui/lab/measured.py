"""Every estimator's gradient, measured at one update of a real run."""

from msgspec.structs import replace
from rich.text import Text

from pgterm.lab.dials import Dial
from pgterm.reports.variance import Measurement, MeasureRequest
from pgterm.tui.lab.bench import Bench
from pgterm.views import measurement as views


class MeasuredScreen(Bench[Measurement]):
    ABOUT = (
        "The policy and critic are frozen, and each estimator's gradient is taken on many new "
        "batches. The reference is an unbiased estimator on four times as many, and its own noise "
        "is subtracted, so a bias may come out below zero. The cosine is that of one batch's "
        "gradient."
    )

    def __init__(self, first: MeasureRequest) -> None:
        super().__init__(
            Measurement, [Dial("batches", "batches", first.batches, 10, 10_000, whole=True)]
        )
        self._first = first
        self.add_class("wordy")

    def caption(self) -> str:
        return f"Variance at update {self._first.update}"

    def request(self) -> MeasureRequest:
        return replace(self._first, batches=int(self.values["batches"]))

    def picture(self, answer: Measurement, width: int, height: int) -> Text:
        return views.table(answer, self.app.ascii_only)

    def remark(self, answer: Measurement) -> Text:
        advice = Text(" ".join(views.advice(answer)))
        roomy = self.has_class("tall") or not answer.matches_log
        return Text("\n").join([views.about(answer), advice]) if roomy else advice
