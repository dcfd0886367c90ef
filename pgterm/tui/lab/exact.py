"""The exact lab: a table of errors and four pictures, which follow the dials."""

from collections.abc import Sequence
from typing import Any, ClassVar

from msgspec.structs import replace
from rich.text import Text
from textual.app import ComposeResult

from pgterm.lab.dials import Dial, choice
from pgterm.reports import variance as reports
from pgterm.reports.variance import Exact, ExactRequest
from pgterm.tui.keys import Keys, key
from pgterm.tui.lab.bench import Bench
from pgterm.tui.page import tab_at, tab_strip
from pgterm.tui.widgets import dials
from pgterm.tui.widgets.drawing import Drawing
from pgterm.views import variance as views
from pgterm.views.words import printable

_TASKS: dict[str, tuple[str, dict[str, Any]]] = {
    "chain": ("chain", {}),
    "corridor": ("corridor", {}),
    "lake 4x4": ("FrozenLake-v1", {}),
    "lake 8x8": ("FrozenLake-v1", {"map_name": "8x8"}),
    "cliff": ("CliffWalking-v1", {}),
}
_SECTIONS = ("Table", "By lambda", "By samples", "By horizon", "Best lambda")
_MOST_STEPS_MEASURED = 10**8  # beyond it the wait would be long, so only the exact figures show


class ExactScreen(Bench[Exact]):
    ABOUT = (
        "An estimate averages some episodes, and its error is the squared bias plus the variance "
        "over their number. All three are exact; measured is the error of 2,000 sampled estimates, "
        "and * marks the least. The action-baseline is there to show bias, and does not compete. "
        f"Weighted means that step t counts γᵗ. {dials.HOW}"
    )
    BINDINGS: ClassVar[Keys] = [
        key("tab", "section(1)", "Go to the next picture", "Picture", first=True),
        key("shift+tab", "section(-1)", "Go to the picture before", first=True),
    ]

    def __init__(self, first: ExactRequest) -> None:
        self._first, self._section, self._tasks = first, 0, dict(_TASKS)
        task, chain = (first.env, first.env_args), first.env_args if first.env == "chain" else {}
        if (
            first.env == "chain"
            and chain.keys() <= {"length", "noise"}
            and all(isinstance(v, int | float) for v in chain.values())
        ):
            task = _TASKS["chain"]
        elif task not in _TASKS.values():
            self._tasks[printable(first.env)[-24:] + "*"], chain = task, {}
        super().__init__(
            Exact,
            [
                choice("task", "task", *self._tasks, default=[*self._tasks.values()].index(task)),
                Dial("episodes", "episodes", first.episodes, 1, reports.MOST_EPISODES, whole=True),
                choice("zero", "critic", "on", "zero", default=first.critic_error is None),
                Dial("critic_error", "% wrong", 100 * (first.critic_error or 0), 0, 1000, 10),
                Dial("gae_lambda", "λ", first.gae_lambdas[0], 0, 1, 0.1),
                Dial("horizon", "horizon", first.horizon, 1, reports.MOST_HORIZON, whole=True),
                Dial("discount", "γ", first.discount, 0, 1, 0.05),
                Dial("n_step", "n", first.n_step, 1, reports.MOST_N_STEP, 1, whole=True),
                Dial("trained", "trained", first.trained, 0, reports.MOST_TRAINED, 10, whole=True),
                Dial("length", "length", chain.get("length", 5), 1, 100, 1, whole=True),
                Dial("noise", "noise", chain.get("noise", 0.5), 0, 100, 0.25),
                choice("weighted", "weighted", "no", "yes", default=first.weighted),
            ],
        )

    def body(self) -> ComposeResult:
        yield Drawing(
            lambda *_: tab_strip(_SECTIONS, _SECTIONS[self._section]), self._click, "pictures"
        )
        yield from super().body()

    def caption(self) -> str:
        return "The variance lab"

    def dials(self) -> Sequence[Dial]:
        chain, values = self.values["task"] == 0, self.values
        hidden = {"length": not chain, "noise": not chain, "critic_error": values["zero"]}
        hidden["weighted"] = not self._section or values["discount"] == 1
        return [dial for dial in self.all_dials if not hidden.get(dial.name)]

    def request(self) -> ExactRequest:
        values = self.values
        whole: dict[str, Any] = {
            name: int(values[name]) for name in ("episodes", "horizon", "n_step", "trained")
        }
        env, arguments = [*self._tasks.values()][int(values["task"])]
        if values["task"] == 0:
            arguments = {"length": int(values["length"]), "noise": values["noise"]}
        quick = self._first.repeats * whole["episodes"] * whole["horizon"] <= _MOST_STEPS_MEASURED
        return replace(
            self._first,
            env=env,
            env_args=arguments,
            discount=values["discount"],
            critic_error=None if values["zero"] else values["critic_error"] / 100,
            gae_lambdas=(values["gae_lambda"],),
            repeats=self._first.repeats if quick and not self._section else 0,
            pictures=reports.PICTURES[self._section - 1 : self._section] if self._section else (),
            weighted=bool(values["weighted"]),
            **whole,
        )

    def picture(self, answer: Exact, width: int, height: int) -> Text:
        if answer.lambda_map:
            return views.draw_map(answer.lambda_map)
        if answer.curves:
            return views.draw_curves(answer.curves[0], width, height, self.app.ascii_only)
        return views.errors_table(answer)

    def remark(self, answer: Exact) -> Text:
        if answer.lambda_map:
            return Text(
                "More episodes shrink the variance, but not the bias that a "
                "wrong critic adds at low λ."
            )
        return views.verdict(answer)

    def _click(self, column: int, _: int) -> None:
        if (index := tab_at(_SECTIONS, column)) is not None:
            self.action_section(index - self._section)

    def action_section(self, by: int) -> None:
        self._section = (self._section + by) % len(_SECTIONS)
        self.ask()
