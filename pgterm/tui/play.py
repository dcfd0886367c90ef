"""A saved policy on the whole screen."""

from pathlib import Path
from typing import ClassVar

from msgspec.structs import replace
from textual.app import ComposeResult

from pgterm.config import RunConfig
from pgterm.reports.play import PlayRequest
from pgterm.store.checkpoints import saved_in
from pgterm.tui.keys import Keys, key
from pgterm.tui.page import Page
from pgterm.tui.watch.playhead import changed_speed
from pgterm.tui.widgets.agent import Agent
from pgterm.views.words import title


class PlayScreen(Page):
    ABOUT = (
        "A saved policy plays new episodes. The bars are what it makes of each observation, and "
        "the value is the critic's estimate of the discounted return still to come."
    )
    BINDINGS: ClassVar[Keys] = [
        key("space", "pause", "Pause or play", "Pause"),
        key("left,h", "step(-1)", "One step back", "Step", "h l"),
        key("right,l", "step(1)", "One step on"),
        key("minus", "speed(0.5)", "Halve the speed"),
        key("plus,equals_sign", "speed(2)", "Double the speed"),
        key("n", "next", "Play the next episode", "Next"),
        key("m", "mode", "Switch between sampled and greedy actions", "Greedy"),
        key("left_square_bracket", "policy(-1)", "An earlier saved policy", "Policy", "[ ]"),
        key("right_square_bracket", "policy(1)", "A later saved policy"),
        key("B", "best", "The run's best policy", "Best"),
        key("escape", "app.pop_screen", "Go back", "Back"),
    ]

    def __init__(self, config: RunConfig, request: PlayRequest) -> None:
        super().__init__()
        self._config, self._first = config, request
        self._agent = Agent("stage")

    def body(self) -> ComposeResult:
        yield self._agent

    def caption(self) -> str:
        return title(self._config)

    def on_screen_resume(self) -> None:
        self._agent.show(self._agent.request or self._first)

    def action_pause(self) -> None:
        self._agent.playing = not self._agent.playing
        self._agent.wake()

    def action_step(self, frames: int) -> None:
        self._agent.step(frames)

    def action_speed(self, factor: float) -> None:
        self._agent.speed = changed_speed(self._agent.speed, factor)
        self._agent.wake()

    def action_next(self) -> None:
        self._agent.next_episode()

    def action_mode(self) -> None:
        if request := self._agent.request:
            self._agent.show(replace(request, greedy=not request.greedy))

    def action_policy(self, by: int) -> None:
        if request := self._agent.request:
            saved = sorted({0, *saved_in(Path(request.session).parent)})
            shown = self._agent.player.updates if self._agent.player else saved[-1]
            now = request.at if isinstance(request.at, int) else shown
            onward = [each for each in saved[::by] if (each - now) * by > 0]
            self._agent.show(replace(request, at=onward[0] if onward else now))

    def action_best(self) -> None:
        if request := self._agent.request:
            self._agent.show(replace(request, at="best"))
