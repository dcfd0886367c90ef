"""A session's curve as it unfolds. A live run and a replay differ only in who writes the log."""

import math
import time
from pathlib import Path
from typing import ClassVar

from rich.text import Text
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.screen import Screen
from textual.widgets import Footer, Static

from pgterm.errors import UsageError
from pgterm.store import folders
from pgterm.store.log import SessionLog
from pgterm.tui.child import ChildTrainer
from pgterm.tui.playhead import Playhead
from pgterm.views import progress, table, words
from pgterm.views.curves import learning_curve

FRAME_SECONDS = 0.1


class WatchScreen(Screen[None]):
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("space", "play_or_pause", "Pause"),
        Binding("left,h", "step(-1)", "Step", key_display="h l"),
        Binding("right,l", "step(1)", show=False),
        Binding("minus", "speed(0.5)", "Speed", key_display="- +"),
        Binding("plus,equals_sign", "speed(2)", show=False),
        Binding("home,g", "rewind", show=False),
        Binding("end,G", "catch_up", "End", key_display="end"),
        Binding("x", "stop", "Stop"),
        Binding("escape", "back", "Back"),
    ]

    def __init__(self, source: SessionLog | ChildTrainer, ascii_only: bool) -> None:
        super().__init__()
        self.session = source if isinstance(source, SessionLog) else None
        self.child = source if isinstance(source, ChildTrainer) else None
        self.playhead = Playhead()
        self._folder: Path = source.folder
        self._ascii_only = ascii_only
        self._writing, self._trouble = True, ""
        self._began = self._ticked = time.monotonic()
        self._drawn: object = None

    def compose(self) -> ComposeResult:
        yield Static("Starting", id="name", classes="title")
        yield Static(id="chart")
        yield Static(id="figures")
        yield Static(id="status")
        yield Footer()

    def on_mount(self) -> None:
        self.set_interval(FRAME_SECONDS, self._tick)

    def on_resize(self) -> None:
        self.call_after_refresh(self._draw)

    def _tick(self) -> None:
        previous, self._ticked = self._ticked, time.monotonic()
        if self._writing:
            self._read()
        if self.session:
            logged = len(self.session.iterations)
            self.playhead.advance(self._ticked - previous, logged, self._expected(self.session))
        self._draw()

    def _read(self) -> None:
        alive = bool(self.child and self.child.alive)  # asked first, so no last record is missed
        try:
            if self.session:
                self.session.refresh()
            elif (self._folder / folders.LOG).exists():
                self.session = SessionLog(self._folder)
            self._writing = alive or bool(self.session and self.session.status() == "running")
        except UsageError as error:
            self._writing, self._trouble = False, words.printable(error)
        if not self._writing:
            self.refresh_bindings()
            if self.child and not (self.session and self.session.end):
                self._trouble = self._trouble or self.child.failure or ""

    def _expected(self, log: SessionLog) -> int:
        config = log.header.config
        if not self._writing:
            return len(log.iterations)
        return math.ceil(config.length / (max(config.batch_size, 1) if config.total_steps else 1))

    def _status(self) -> Text:
        log, playhead = self.session, self.playhead
        logged = len(log.iterations) if log else 0
        if self._writing and not logged:
            said = self.child.last_message if self.child else ""
            waiting = said if said.startswith("Compiling") else "Starting the trainer."
            return Text(f"{waiting} ({self._ticked - self._began:.0f} s)")
        if not playhead.playing or playhead.shown < logged:
            doing = f"Playing at {playhead.speed:g}x" if playhead.playing else "Paused"
            holds = f"{logged} iterations" + (" so far" if self._writing else "")
            return Text(f"{doing}. The log holds {holds}.")
        if self._writing:
            return Text("Live.", "green")
        failed = self._trouble or (log and log.end and log.end.error)
        outcome = f"{table.outcome(log) if log else 'Not started.'} {self._trouble}"
        return Text(outcome, "red" if failed else "")

    def _draw(self) -> None:
        log, shown, status = self.session, self.playhead.shown, self._status()
        chart = self.query_one("#chart", Static)
        frame = shown, status, chart.content_size, bool(log)
        if frame == self._drawn:
            return
        self._drawn = frame
        self.query_one("#status", Static).update(status, layout=False)
        if not log:
            return
        width, height = chart.content_size
        live = self._writing and shown == len(log.iterations)
        bar = progress.progress_line(log, width, self._ascii_only, shown, live)
        self.query_one("#name", Static).update(
            Text(words.title(log.header.config), "bold"), layout=False
        )
        self.query_one("#figures", Static).update(
            Text("\n").join([progress.readings(log, shown), bar]), layout=False
        )
        chart.update(learning_curve(log, width, height, self._ascii_only, shown), layout=False)

    def _logged(self) -> int:
        return len(self.session.iterations) if self.session else 0

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        if action == "stop":
            return bool(self.child) and self._writing
        return bool(self.child) if action == "back" else True

    def action_play_or_pause(self) -> None:
        if not self._writing and self.playhead.shown == self._logged():
            self.action_rewind()
        else:
            self.playhead.playing = not self.playhead.playing

    def action_step(self, iterations: int) -> None:
        self.playhead.step(iterations, self._logged())
        self._draw()

    def action_speed(self, factor: float) -> None:
        self.playhead.change_speed(factor)

    def action_rewind(self) -> None:
        self.playhead.position, self.playhead.playing = 0, True

    def action_catch_up(self) -> None:
        self.playhead.position, self.playhead.playing = self._logged(), True
        self._draw()

    def action_stop(self) -> None:
        assert self.child
        self.child.stop()

    def action_back(self) -> None:
        self.action_stop()
        self.dismiss()
