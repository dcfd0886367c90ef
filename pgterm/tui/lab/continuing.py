"""The actor-critic on the queue that never ends."""

from rich.text import Text

from pgterm.lab.dials import Dial
from pgterm.reports.variance import ContinuingRequest, RewardRates
from pgterm.tui.lab.bench import Bench
from pgterm.tui.widgets import dials
from pgterm.views import variance as views

_USUAL = ContinuingRequest()


class QueueScreen(Bench[RewardRates]):
    ABOUT = (
        "With no end, there is no return to maximise, only the reward a step. The learner keeps an "
        "estimate of that rate, and subtracts it from each reward. Exact is the true rate of its "
        f"policy at each moment. {dials.HOW}"
    )

    def __init__(self) -> None:
        super().__init__(
            RewardRates,
            [
                Dial("trace_decay", "λ", _USUAL.trace_decay, 0, 1, 0.1),
                Dial("learning_rate", "actor's step", _USUAL.learning_rate, 0, 1),
                Dial("steps", "steps", _USUAL.steps, 1000, 10**8, whole=True),
                Dial("seed", "seed", _USUAL.seed, 0, 10**6, 1, whole=True),
            ],
        )

    def caption(self) -> str:
        return "The queue"

    def request(self) -> ContinuingRequest:
        values = self.values
        return ContinuingRequest(
            int(values["steps"]),
            values["trace_decay"],
            values["learning_rate"],
            int(values["seed"]),
        )

    def picture(self, answer: RewardRates, width: int, height: int) -> Text:
        return views.draw_rates(answer, width, height, self.app.ascii_only)

    def remark(self, answer: RewardRates) -> Text:
        return Text(views.about_rates(answer))
