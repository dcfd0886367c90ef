"""The variance lab's screens. A worker computes each anew as its dials turn."""

import random
from collections.abc import Sequence
from typing import Any, ClassVar, Generic, TypeVar

from msgspec.structs import replace
from rich.text import Text
from textual import events
from textual.app import ComposeResult

from pgterm.config.options import options_of
from pgterm.features.variance import records, view
from pgterm.features.variance.estimators import ACTION_BASELINE
from pgterm.features.variance.records import ContinuingRequest, Exact, ExactRequest, RewardRates
from pgterm.jobs.messages import Request
from pgterm.ui.dials import Dial, choice, dial_for, option_values
from pgterm.ui.layout import lines, wrapped
from pgterm.ui.render import RenderContext
from pgterm.ui.tui.answers import LatestAnswer
from pgterm.ui.tui.controls import DIALS_HELP, Dials
from pgterm.ui.tui.drawing import Drawing, Prose
from pgterm.ui.tui.page import Keys, Page, key, key_hints, tab_at, tab_strip
from pgterm.ui.words import printable

R = TypeVar("R", bound=Request)
T = TypeVar("T")

_TASKS: dict[str, tuple[str, dict[str, Any]]] = {
    "chain": ("chain", {}),
    "corridor": ("corridor", {}),
    "lake 4x4": ("FrozenLake-v1", {}),
    "lake 8x8": ("FrozenLake-v1", {"map_name": "8x8"}),
    "cliff": ("CliffWalking-v1", {}),
}
_SECTIONS = ("Table", "By lambda", "By samples", "By horizon", "Best lambda")
_WRONGS = (10, 20, 50, 100)
_EPISODES = (1, 10, 100, 1000)  # for new questions
_MOST_STEPS_MEASURED = 10**8  # beyond it the wait would be long, so only the exact figures show


class DialScreen(Page, Generic[R, T]):
    """Dials that make a request, above a picture of its answer."""

    AUTO_FOCUS = ""
    BINDINGS: ClassVar[Keys] = [key("escape", "app.pop_screen", "Go back", "Back")]

    def __init__(self, first: R, answer: type[T], dials: Sequence[str | Dial]) -> None:
        """Each of `dials` is the name of one of the request's options, or a dial of its own."""
        super().__init__()
        self.first = first
        options = options_of(type(first))
        self._options = [options[each] for each in dials if isinstance(each, str)]
        self.all_dials = [
            dial_for(options[each], getattr(first, each)) if isinstance(each, str) else each
            for each in dials
        ]
        self.values = {dial.name: dial.default for dial in self.all_dials}
        self._asking = LatestAnswer(self, answer, self.redraw)
        self._dials = Dials(self._turn)

    def request(self) -> R:
        return replace(self.first, **option_values(self._options, self.values))

    def picture(self, answer: T, context: RenderContext) -> Text:
        """The answer's table or chart."""
        raise NotImplementedError

    def remark(self, answer: T) -> Text:
        """The words under the picture."""
        raise NotImplementedError

    def dials(self) -> Sequence[Dial]:
        """The dials that apply just now."""
        return self.all_dials

    def body(self) -> ComposeResult:
        yield self._dials
        yield Drawing(self._picture, id="exhibit", classes="pane-if-tall")
        yield Prose(self._remark, "outcome")
        yield Drawing(lambda _: self._asking.status() or self.hint(), id="hints")

    def hint(self) -> Text:
        """The line of keys under everything."""
        return self._dials.hint()

    def _picture(self, context: RenderContext) -> Text:
        answer, error = self._asking.answer, self._asking.error
        if error:
            return Text(error, "red")
        if not answer:
            return Text(f"\n{self.ABOUT}", "dim")
        return self.picture(answer, context)

    def _remark(self) -> Text:
        answer = self._asking.answer
        return self.remark(answer) if answer and not self._asking.error else Text()

    def on_screen_resume(self) -> None:
        self.ask()

    def ask(self) -> None:
        """Send the request that the dials make."""
        self._dials.show(self.dials(), self.values.__getitem__)
        self._asking.want(self.request())
        self.redraw()

    def _turn(self, name: str, value: float) -> None:
        self.values[name] = value
        self.ask()

    def on_key(self, event: events.Key) -> None:
        self._dials.offer(event)


class ExactScreen(DialScreen[ExactRequest, Exact]):
    """The exact lab: a table of errors and four pictures."""

    ABOUT = (
        "An estimate averages some episodes, and its error is the squared bias plus the variance "
        "over their number. All three are exact; measured is the error of 2,000 sampled estimates, "
        "and * marks the least. The action-baseline is there to show bias, and does not compete. "
        f"Weighted means that step t counts γᵗ. {DIALS_HELP}"
    )
    BINDINGS: ClassVar[Keys] = [
        key("tab", "section(1)", "Go to the next picture", "Picture", first=True),
        key("shift+tab", "section(-1)", "Go to the picture before", first=True),
        key("enter", "reveal", "Show the errors, and judge your guess", "Reveal"),
        key("n", "guess", "Guess again, for another critic and number of episodes", "Guess"),
    ]

    def __init__(self, first: ExactRequest, guess_first: bool = False) -> None:
        self._section = 0
        self._tasks = dict(_TASKS)
        self._guessing = guess_first
        self._guess_index = 0
        self._guessed = "", first  # the last guess, and the request that it was about
        task = (first.env, first.env_args)
        chain = first.env_args if first.env == "chain" else {}
        is_numeric = all(isinstance(value, int | float) for value in chain.values())
        if first.env == "chain" and chain.keys() <= {"length", "noise"} and is_numeric:
            task = _TASKS["chain"]
        elif task not in _TASKS.values():
            self._tasks[printable(first.env)[-24:] + "*"] = task
            chain = {}
        dials: list[str | Dial] = [
            choice("task", "task", *self._tasks, default=list(self._tasks.values()).index(task)),
            "episodes",
            choice("zero", "critic", "on", "zero", default=first.critic_error is None),
            Dial("critic_error", "% wrong", 100 * (first.critic_error or 0), 0, 1000, 10),
            Dial("gae_lambda", "λ", first.gae_lambdas[0], 0, 1, 0.1),
            *("horizon", "discount", "n_step", "trained"),
            Dial("length", "length", chain.get("length", 5), 1, 100, 1, whole=True),
            Dial("noise", "noise", chain.get("noise", 0.5), 0, 100, 0.25),
            "weighted",
        ]
        super().__init__(first, Exact, dials)

    def body(self) -> ComposeResult:
        yield Drawing(
            lambda _: tab_strip(_SECTIONS, _SECTIONS[self._section]), self._click, "pictures"
        )
        yield from super().body()

    def caption(self) -> str:
        return "The variance lab"

    def figures(self) -> dict[str, str]:
        task = view.ABOUT_TASKS.get(self.request().env)
        return ({"task": task} if task else {}) | view.FIGURES

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        return {"reveal": self._guessing, "guess": not self._guessing}.get(action, True)

    def _guess(self, answer: Exact) -> str:
        names = [row.name for row in answer.estimators if row.name != ACTION_BASELINE]
        return names[self._guess_index % len(names)]

    def on_key(self, event: events.Key) -> None:
        """While the user guesses, up and down move in the list, and there are no dials."""
        if self._guessing and (by := {"down": 1, "j": 1, "up": -1, "k": -1}.get(event.key)):
            self._guess_index += by
            self.redraw()

    def _set_guessing(self, guessing: bool) -> None:
        self._guessing = guessing
        self.refresh_bindings()
        self.ask()

    def action_reveal(self) -> None:
        if answer := self._asking.answer:
            self._guessed = self._guess(answer), self.request()
            self._set_guessing(False)

    def action_guess(self) -> None:
        """A new question: the same task, with another critic and number of episodes."""
        self.values["critic_error"] = random.choice(_WRONGS)
        self.values["episodes"] = random.choice(_EPISODES)
        self.values["zero"] = 0
        self._section = 0
        self._set_guessing(True)

    def hint(self) -> Text:
        if self._guessing:
            return key_hints({"j k": "choose an estimator", "enter": "reveal"})
        return super().hint()

    def dials(self) -> Sequence[Dial]:
        if self._guessing:
            return ()
        chain = self.values["task"] == 0
        values = self.values
        hidden = {"length": not chain, "noise": not chain, "critic_error": values["zero"]}
        hidden["weighted"] = not self._section or values["discount"] == 1
        return [dial for dial in self.all_dials if not hidden.get(dial.name)]

    def request(self) -> ExactRequest:
        values = self.values
        request = super().request()
        env, arguments = list(self._tasks.values())[int(values["task"])]
        if values["task"] == 0:
            arguments = {"length": int(values["length"]), "noise": values["noise"]}
        quick = request.repeats * request.episodes * request.horizon <= _MOST_STEPS_MEASURED
        return replace(
            request,
            env=env,
            env_args=arguments,
            critic_error=None if values["zero"] else values["critic_error"] / 100,
            gae_lambdas=(values["gae_lambda"],),
            repeats=request.repeats if quick and not self._section else 0,
            pictures=(records.PICTURES[self._section - 1],) if self._section else (),
        )

    def picture(self, answer: Exact, context: RenderContext) -> Text:
        if answer.lambda_map:
            return view.draw_map(answer.lambda_map)
        if answer.curves:
            return view.draw_curves(answer.curves[0], context)
        if self._guessing:
            asked = "Which estimator's gradient will have the least mean squared error?"
            task = view.ABOUT_TASKS.get(answer.request.env, "")
            said = f"{task} {view.about_exact(answer, briefly=True)}"
            question = Text.assemble(said, " ", (asked, "bold"))
            words = wrapped(context.spelt_styled(question), context.width)
            return lines([*words, "", view.hidden_table(answer, self._guess(answer))])
        table = view.errors_table(answer)
        room = context.resized(height=context.height - len(table.split()) - 1)
        fits = room.height > len(answer.estimators)
        return lines([table, "", view.error_bars(answer, room)]) if fits else table

    def remark(self, answer: Exact) -> Text:
        if self._guessing:
            return Text()
        if answer.lambda_map:
            return Text(
                "More episodes shrink the variance, but not the bias that a "
                "wrong critic adds at low λ."
            )
        missing = view.left_out(answer.left_out) if self.has_class("tall") else []
        guess, asked = self._guessed
        judged = view.about_guess(answer, guess) if asked == answer.request else Text()
        parts = [judged, view.verdict(answer), *(Text(each, "dim") for each in missing)]
        return Text(" ").join(filter(None, parts))

    def _click(self, column: int, _: int) -> None:
        if (index := tab_at(_SECTIONS, column)) is not None:
            self.action_section(index - self._section)

    def action_section(self, by: int) -> None:
        self._section = (self._section + by) % len(_SECTIONS)
        self._set_guessing(False)


class QueueScreen(DialScreen[ContinuingRequest, RewardRates]):
    """The actor-critic on the queue that never ends."""

    ABOUT = (
        "With no end, there is no return to maximise, only the reward a step. The learner keeps an "
        "estimate of that rate, and subtracts it from each reward. Exact is the true rate of its "
        f"policy at each moment. {DIALS_HELP}"
    )

    def __init__(self) -> None:
        dials = "trace_decay", "learning_rate", "steps", "seed"
        super().__init__(ContinuingRequest(), RewardRates, dials)

    def caption(self) -> str:
        return "The queue"

    def figures(self) -> dict[str, str]:
        return {
            "earned": "The mean reward a step that the learner has lately had.",
            "its estimate": "The rate that it believes in, and subtracts from each reward.",
            "exact": "The true long-run rate of its policy at that moment.",
            "optimum": "The rate of the best possible policy.",
        }

    def picture(self, answer: RewardRates, context: RenderContext) -> Text:
        return view.draw_rates(answer, context)

    def remark(self, answer: RewardRates) -> Text:
        return Text(view.about_rates(answer))
