"""A saved policy playing episode after episode, as a widget and on the whole screen."""

import time
from pathlib import Path
from typing import ClassVar

from msgspec.structs import replace
from rich.text import Text
from textual.app import ComposeResult

from pgterm.config import RunConfig
from pgterm.errors import Progress
from pgterm.features.play.records import Episode, Film, Frame, Player, PlayRequest
from pgterm.features.play.view import draw_step
from pgterm.jobs.messages import Done, Notice
from pgterm.store.checkpoints import milestones
from pgterm.ui.layout import lines
from pgterm.ui.render import RenderContext
from pgterm.ui.tui.answers import progress_line
from pgterm.ui.tui.drawing import Drawing, Ticker, changed_speed
from pgterm.ui.tui.page import Keys, Page, framed, key
from pgterm.ui.words import Pace, counted, number, printable, title

_FRAME_SECONDS = 0.04
_REST_SECONDS = 1.0  # at the end of an episode

AGENT_FIGURES = {
    "probability": "π(a|s): how likely the policy was to take each action in this state.",
    "mean action": "For continuous actions, the centre of the Gaussian that one is drawn from.",
    "value": "V(s): the critic's estimate of the discounted return still to come.",
    "return": "The sum of this episode's rewards so far.",
}


class Agent(Drawing):
    """A saved policy playing, episode after episode. The worker films each, and this shows it."""

    def __init__(self, id: str) -> None:
        super().__init__(self._picture, id=id)
        self.request: PlayRequest | None = None
        self.playing = True
        self.speed = 1.0
        self.player: Player | None = None
        self._ticker = Ticker(self, _FRAME_SECONDS, self._tick)
        self._asked: PlayRequest | None = None
        self._upcoming: PlayRequest | None = None
        self._filming = False
        self._error = ""
        self._progress = Progress("Loading the policy")
        self._since = 0.0
        self._pace = Pace()
        self._noticed: set[str] = set()
        self._frames: list[Frame] = []
        self._episode: Episode | None = None
        self._position = 0.0
        self._per_second = 1.0

    def show(self, request: PlayRequest | None) -> None:
        """Change to another policy or episode now. None shows nothing."""
        self.request = request and replace(request, filmed=True, episodes=1)
        self.wake()

    def follow(self, request: PlayRequest | None, at_once: bool) -> None:
        """Change to another policy, now or when this episode ends."""
        same_run = request and self.request and request.session == self.request.session
        self._upcoming = request
        if not same_run or (at_once and request and self.request and request.at != self.request.at):
            self.show(request)
        self._ticker.wake()

    def wake(self) -> None:
        """Draw again, and let the animation go on."""
        self._ticker.wake()
        self.redraw()

    def next_episode(self) -> None:
        """Go on to the next episode, with any policy that was waiting its turn."""
        if self.request:
            following = self.request.first_episode + 1
            self.show(replace(self._upcoming or self.request, first_episode=following))

    def step(self, frames: int) -> None:
        """Pause, and move by some frames."""
        self.playing = False
        self._position = min(max(self._shown + frames, 0), max(len(self._frames) - 1, 0))
        self.redraw()

    @property
    def _shown(self) -> int:
        return min(int(self._position), len(self._frames) - 1)

    def _tick(self, seconds: float) -> bool:
        if not (self.request and self.display and self.screen.is_active):
            return False
        # An answer takes a moment, but abandoning one would restart the worker.
        if self.request != self._asked and not self._filming:
            self._asked = self.request
            self._filming = True
            self._since = time.monotonic()
            self.run_worker(self._film(self.request))
        before = self._shown
        if self.playing:
            self._position += seconds * self.speed * self._per_second
        end_of_rest = len(self._frames) + _REST_SECONDS * self._per_second
        if self._filming:
            self._position = min(self._position, len(self._frames))
        elif self._episode and self._position > end_of_rest:
            self.next_episode()
        if self._shown != before or not self._frames:
            self.redraw()
        return self._filming or (self.playing and not self._error)

    async def _film(self, request: PlayRequest) -> None:
        frames: list[Frame] = []
        record = None
        async for record in self.app.answerer.ask(request):
            if isinstance(record, Player):
                player = record
            elif isinstance(record, Film):
                if not frames:  # the last episode stays on show until now
                    self.player = player
                    self._frames = frames
                    self._episode = None
                    self._position = 0.0
                    self._error = ""
                frames += record.frames
                self._per_second = record.per_second
            elif isinstance(record, Episode):
                self._episode = record
            elif isinstance(record, Progress):
                self._progress = record
            elif isinstance(record, Notice) and record.text not in self._noticed:
                self._noticed.add(record.text)
                self.app.say(record.text)
            elif isinstance(record, Done) and record.error:
                self._error = printable(record.error)
                self._episode = None
            self.redraw()
        if not isinstance(record, Done):  # another screen took the worker
            self._asked = None
        self._filming = False
        self.wake()

    def _picture(self, context: RenderContext) -> Text:
        if not self.request:
            return Text("No policy is saved yet.", "dim")
        if self._error:
            return Text(self._error, "red")
        if not (self.player and self._frames):
            waited = time.monotonic() - self._since
            return progress_line(self._progress, waited, self._pace, context)
        shown = self._shown
        player = self.player
        episode = self._episode
        total = sum(frame.reward for frame in self._frames[: shown + 1])
        how = "greedy" if player.greedy else "sampled"
        which = "the best, after" if player.best else "after"
        top = Text(f"{which} {counted(player.updates, 'update')}, {how}", "dim")
        where = Text.assemble(
            ("step ", "dim"), f"{shown + 1:<5}", ("return ", "dim"), number(total)
        )
        if episode and shown + 1 == episode.length:
            where.append(f"  {episode.ending}", "bold")
        elif not self.playing or self.speed != 1:
            where.append(f"  {self.speed:g}x" if self.playing else "  paused", "bold")
        room = context.resized(height=max(context.height - 2, 1))
        return lines([top, where, draw_step(player, self._frames[shown], room)])


class PlayScreen(Page):
    ABOUT = (
        "A saved policy plays new episodes. The bars are what it makes of each observation, and "
        "the value is the critic's estimate of the discounted return still to come."
    )
    BINDINGS: ClassVar[Keys] = [
        key("space", "pause", "Pause", "Pause"),
        key("space", "play", "Play", "Play"),
        key("left,h", "step(-1)", "One step back", "Step", "h l"),
        key("right,l", "step(1)", "One step on"),
        key("minus", "speed(0.5)", "Halve the speed"),
        key("plus,equals_sign", "speed(2)", "Double the speed"),
        key("n", "next", "Play the next episode", "Next"),
        key("tab", "mode", "Switch between sampled and greedy actions", "Greedy", first=True),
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
        yield framed(self._agent, "Agent")

    def figures(self) -> dict[str, str]:
        return AGENT_FIGURES

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        return action != ("play" if self._agent.playing else "pause")

    def caption(self) -> str:
        return title(self._config)

    def on_screen_resume(self) -> None:
        self._agent.show(self._agent.request or self._first)

    def action_pause(self) -> None:
        self._agent.playing = not self._agent.playing
        self._agent.wake()
        self.refresh_bindings()

    action_play = action_pause

    def action_step(self, frames: int) -> None:
        self._agent.step(frames)
        self.refresh_bindings()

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
            stops = milestones(Path(request.session).parent)
            shown = self._agent.player.updates if self._agent.player else stops[-1]
            now = request.at if isinstance(request.at, int) else shown
            onward = [each for each in stops[::by] if (each - now) * by > 0]
            self._agent.show(replace(request, at=onward[0] if onward else now))

    def action_best(self) -> None:
        if request := self._agent.request:
            self._agent.show(replace(request, at="best"))
