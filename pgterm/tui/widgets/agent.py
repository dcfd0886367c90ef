"""A saved policy playing, episode after episode. The worker films each, and this shows it."""

from msgspec.structs import replace
from rich.text import Text

from pgterm.reports.messages import Done, Progress
from pgterm.reports.play import Episode, Film, Frame, Player, PlayRequest
from pgterm.tui.widgets.drawing import Drawing
from pgterm.tui.widgets.ticker import Ticker
from pgterm.views.agent import draw_step
from pgterm.views.layout import lines
from pgterm.views.words import counted, number, printable

_FRAME_SECONDS = 0.04
_REST_SECONDS = 1.0  # at the end of an episode


class Agent(Drawing):
    def __init__(self, id: str) -> None:
        super().__init__(self._picture, id=id)
        self.request: PlayRequest | None = None
        self.playing, self.speed = True, 1.0
        self.player: Player | None = None
        self._ticker = Ticker(self, _FRAME_SECONDS, self._tick)
        self._asked: PlayRequest | None = None
        self._upcoming: PlayRequest | None = None
        self._filming, self._said, self._failed = False, "", False
        self._frames: list[Frame] = []
        self._episode: Episode | None = None
        self._position, self._per_second = 0.0, 1.0

    def show(self, request: PlayRequest | None) -> None:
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
        self._ticker.wake()
        self.redraw()

    def next_episode(self) -> None:
        if self.request:
            following = self.request.first_episode + 1
            self.show(replace(self._upcoming or self.request, first_episode=following))

    def step(self, frames: int) -> None:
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
            self._asked, self._filming = self.request, True
            self.run_worker(self._film(self.request))
        before = self._shown
        self._position += seconds * self.speed * self._per_second * self.playing
        if self._filming:
            self._position = min(self._position, len(self._frames))
        elif (
            self._episode and self._position > len(self._frames) + _REST_SECONDS * self._per_second
        ):
            self.next_episode()
        if self._shown != before:
            self.redraw()
        return self._filming or (self.playing and not self._failed)

    async def _film(self, request: PlayRequest) -> None:
        frames: list[Frame] = []
        record = None
        async for record in self.app.worker.ask(request):
            if isinstance(record, Player):
                player = record
            elif isinstance(record, Film):
                if not frames:  # the last episode stays on show until now
                    self.player, self._frames, self._episode = player, frames, None
                    self._position, self._failed = 0.0, False
                frames += record.frames
                self._per_second = record.per_second
            elif isinstance(record, Episode):
                self._episode = record
            elif isinstance(record, Progress):
                self._said = record.doing + (f", {record.done} of {record.of}" * bool(record.of))
            elif isinstance(record, Done) and record.error:
                self._said, self._failed, self._episode = printable(record.error), True, None
            self.redraw()
        if not isinstance(record, Done):  # another screen took the worker
            self._asked = None
        self._filming = False
        self.wake()

    def _picture(self, width: int, height: int) -> Text:
        if not self.request:
            return Text("No policy is saved yet.", "dim")
        if self._failed:
            return Text(self._said, "red")
        if not (self.player and self._frames):
            return Text(f"{self._said or 'Loading the policy'}...", "dim")
        shown, player, episode = self._shown, self.player, self._episode
        total = sum(frame.reward for frame in self._frames[: shown + 1])
        how = "greedy" if player.greedy else "sampled"
        top = Text(
            f"{'the best, ' * player.best}after {counted(player.updates, 'update')}, {how}", "dim"
        )
        where = Text.assemble(
            ("step ", "dim"), f"{shown + 1:<5}", ("return ", "dim"), number(total)
        )
        if episode and shown + 1 == episode.length:
            where.append(f"  {episode.ending}", "bold")
        elif not self.playing or self.speed != 1:
            where.append(f"  {self.speed:g}x" if self.playing else "  paused", "bold")
        step = draw_step(
            player, self._frames[shown], width, max(height - 2, 1), self.app.ascii_only
        )
        return lines([top, where, step])
