"""The walkthrough's screen: six stages of each update, and a key for each."""

from typing import ClassVar

from msgspec.structs import replace
from rich.text import Text
from textual.app import ComposeResult
from textual.containers import Horizontal

from pgterm.features.inspector import one_step
from pgterm.features.play.screen import AGENT_FIGURES
from pgterm.features.walkthrough import view
from pgterm.features.walkthrough.records import ESTIMATORS, Walk, WalkRequest
from pgterm.ui.layout import centred
from pgterm.ui.render import RenderContext
from pgterm.ui.tui.answers import LatestAnswer
from pgterm.ui.tui.drawing import Drawing, Prose, Ticker
from pgterm.ui.tui.page import (
    Keys,
    Page,
    framed,
    grouped,
    key,
    key_hints,
    set_titles,
    tab_at,
    tab_strip,
)
from pgterm.ui.worksheet import draw_worksheet

PLAY, ADVANTAGES, STEP, SUM, ADAM, RESULT = range(6)
_TABS = ("Play", "Advantages", "One step", "Sum", "Adam", "Result")
_TITLES = (
    "Play a batch of episodes",
    "Rewards become advantages",
    "",
    "Sum over the batch",
    "Take Adam's step",
    "The policy has moved",
)
_PICTURES = {PLAY: view.playing, ADVANTAGES: view.advantages, SUM: view.summing, ADAM: view.adam}
_WORDS = {
    PLAY: view.about_playing,
    ADVANTAGES: view.about_advantages,
    SUM: view.about_summing,
    ADAM: view.about_adam,
    RESULT: view.about_result,
}
_FIGURES = {
    PLAY: {name: AGENT_FIGURES[name] for name in ("probability", "return")},
    ADVANTAGES: {
        "sum to go Q": "The reward-to-go: the discounted sum of the rewards from this step on.",
        "value V": "The critic's estimate of Q, from the observation alone.",
        "TD error δ": "r + γ V(s') − V(s).",
        "advantage Â": "What multiplies this step's ∇ ln π. Its sign says which way π moves.",
    },
    STEP: one_step.FIGURES,
    SUM: {
        "Σ Â ∇ ln π": "The sum of one episode's terms, along one weight.",
        "bias of right": "The weight that is added to the logit of the action right.",
        "g": "The estimate of the policy gradient along that weight.",
    },
    ADAM: {
        "mean m": "A running mean of this weight's gradients, which gives the step momentum.",
        "size √v": "The root of a running mean of their squares.",
        "change": "α m / √v, where α is the learning rate.",
    },
    RESULT: {
        "π(right)": "The probability of pushing right, with the cart still and the pole upright.",
        "angular velocity": "The pole's. Above 0 it is falling to the right.",
        "mean return": "Of the episodes of each batch, which was played before its update.",
    },
}
_ROWS = one_step.STAGES - 1  # of the worksheet; its last is the result, which comes later
_STEPS_A_SECOND = 12
_MOST_UPDATES = 1000


class _Bookmark:
    """Where the walkthrough was left."""

    request = WalkRequest()


class WalkthroughScreen(Page):
    """A real policy on CartPole, trained one update at a time."""

    ABOUT = (
        "This is the trainer that `pgterm train -rtg -b 500 --discount 0.99 -lr 0.002` runs, "
        "stopped at each stage of each update. Nothing is saved."
    )
    BINDINGS: ClassVar[Keys] = [
        *grouped(
            "Stages",
            key("space,enter", "stage(1)", "Go on; after the result, to the next update", "Next"),
            key("b", "stage(-1)", "Go back", "Back"),
            key("u", "train(1)", "Make the whole of the next update"),
            key("m", "train(10)", "Make ten more updates", "10 updates"),
            key("R", "restart", "Start again, with the untrained network"),
            key("escape", "app.pop_screen", "Leave", "Leave"),
        ),
        *grouped(
            "What to look at",
            key("tab", "estimator", "Switch to the next estimator", "Estimator", first=True),
            key("left,h", "step(-1)", "The step before"),
            key("right,l", "step(1)", "The next step"),
            key("down,j", "episode(1)", "The next episode"),
            key("up,k", "episode(-1)", "The episode before"),
        ),
    ]

    def __init__(self) -> None:
        super().__init__()
        self._request = self.app.kept(_Bookmark).request
        self._stage = PLAY
        self._row = 1  # of the worksheet, at the stage that shows one step
        self._film: float | None = 0.0  # the step on show, while the episode plays by itself
        self._asking = LatestAnswer(self, Walk, self.redraw)
        self._ticker = Ticker(self, 1 / _STEPS_A_SECOND, self._tick)

    def body(self) -> ComposeResult:
        self._main = Drawing(self._picture, id="sheet")
        self._said = Prose(self._words, "said")
        yield Drawing(self._strip, self._click, "stages")
        with Horizontal(id="stalls"):
            yield self._main
            yield framed(Drawing(self._curve, id="progress"), "Learning curve")
        yield self._said

    def caption(self) -> str:
        return f"Update {len(self._request.history)}"

    def figures(self) -> dict[str, str]:
        return _FIGURES[self._stage]

    def on_screen_resume(self) -> None:
        self._go(self._stage)

    def _go(self, stage: int, **changes: object) -> None:
        self._stage = stage
        self._request = replace(self._request, **changes)
        self.app.kept(_Bookmark).request = self._request
        self._main.set_class(stage != STEP, "pane")
        self._said.display = stage != STEP
        set_titles(self._main, _TITLES[stage], f"estimator: {self._request.estimator}")
        self._asking.want(self._request)
        self._ticker.wake()
        self.redraw()

    @property
    def _walk(self) -> Walk | None:
        return None if self._asking.error else self._asking.answer

    def _tick(self, seconds: float) -> bool:
        if self._film is None or self._stage != PLAY or not self.is_current or self._asking.error:
            return False
        if (walk := self._walk) and not self._asking.waiting:
            pace = max(_STEPS_A_SECOND, len(walk.steps) / 8)
            # It rests on the last step, and then plays again.
            self._film = (self._film + seconds * pace) % (len(walk.steps) + 1.5 * pace)
            self._main.redraw()
        return True

    def _t(self, walk: Walk) -> int:
        """The step on show."""
        t = int(self._film) if self._film is not None and self._stage == PLAY else self._request.t
        return min(t, len(walk.steps) - 1)

    def _strip(self, context: RenderContext) -> Text:
        strip = tab_strip(_TABS, _TABS[self._stage])
        across, down = context.glyphs(("←→", "↑↓"), ("h l", "j k"))
        hints = key_hints({across: "step", down: "episode"})
        return strip.append(" " * max(context.width - len(strip) - len(hints), 1)).append(hints)

    def _picture(self, context: RenderContext) -> Text:
        if not (walk := self._walk) or walk.request.history != self._request.history:
            return centred(self._asking.status() or Text(), context.width, context.height)
        if self._stage == STEP:
            return draw_worksheet(one_step.worksheet(walk.opened, _ROWS), self._row, context)
        if self._stage == RESULT:
            return view.result(walk, not self.has_class("wide"), context)
        return _PICTURES[self._stage](walk, self._t(walk), context)

    def _curve(self, context: RenderContext) -> Text:
        return view.curve(self._walk, self._stage == RESULT, context) if self._walk else Text()

    def _words(self) -> Text:
        walk = self._walk
        return Text(_WORDS[self._stage](walk)) if walk and self._stage in _WORDS else Text()

    def _click(self, column: int, _: int) -> None:
        if (stage := tab_at(_TABS, column)) is not None:
            self._go(stage)

    def action_stage(self, by: int) -> None:
        stage = self._stage + by
        history = self._request.history
        if self._stage == STEP and 1 <= self._row + by <= _ROWS:
            self._row += by
            self.redraw()
        elif stage > RESULT:
            self.action_train(1, PLAY)
        elif stage >= PLAY:
            self._row = 1 if by > 0 else _ROWS
            self._go(stage)
        elif history:
            self._go(RESULT, history=history[:-1], estimator=history[-1], episode=0, t=0)

    def action_train(self, updates: int, stage: int = RESULT) -> None:
        history = self._request.history
        if stage == RESULT and self._stage != RESULT:
            updates -= 1  # finishing the update in hand counts as the first
        if len(history) + updates > _MOST_UPDATES:
            self.app.say(f"It stops at {_MOST_UPDATES:,} updates; R starts again.")
            return
        self._film = 0.0
        self._go(stage, history=history + (self._request.estimator,) * updates, episode=0, t=0)

    def action_restart(self) -> None:
        self._film = 0.0
        self._go(PLAY, history=(), episode=0, t=0)

    def action_estimator(self) -> None:
        following = ESTIMATORS[(ESTIMATORS.index(self._request.estimator) + 1) % len(ESTIMATORS)]
        self._go(self._stage, estimator=following)

    def action_step(self, by: int) -> None:
        if walk := self._walk:
            t = min(max(self._t(walk) + by, 0), len(walk.steps) - 1)
            self._film = None
            self._go(self._stage, t=t)

    def action_episode(self, by: int) -> None:
        if walk := self._walk:
            self._film = 0.0
            self._go(self._stage, episode=(self._request.episode + by) % len(walk.episodes), t=0)
