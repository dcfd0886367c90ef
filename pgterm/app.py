"""The TUI's front door: its table of tabs, the runs that they share, and the ways between them."""

import asyncio
import contextlib
import functools
import gc
import importlib
import io
import os
import signal
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Literal

from textual.app import App, SystemCommand
from textual.filter import LineFilter
from textual.screen import Screen

from pgterm.config import RunConfig
from pgterm.config.permits import Permit
from pgterm.features.play.records import PlayRequest
from pgterm.features.train.draft import Draft, WarmUp
from pgterm.palette import Places
from pgterm.ui import output, preferences
from pgterm.ui.tui import theme
from pgterm.ui.tui.answerer import Answerer
from pgterm.ui.tui.drawing import AsciiFilter, Ticker
from pgterm.ui.tui.help import Help, by_group
from pgterm.ui.tui.page import TABS, Keys, Page, grouped, key, key_names, keys_of
from pgterm.ui.tui.question import Question
from pgterm.ui.tui.runs import Run
from pgterm.ui.tui.shell import Opening, Shell
from pgterm.ui.words import counted

if TYPE_CHECKING:
    from pgterm.features.watch.board import Board
    from pgterm.runs.origins import Origin
    from pgterm.store.columns import ColumnLog
    from pgterm.store.log import SessionLog


_PULSE_SECONDS = 0.1
# Each tab's screen: its module in `features/`, and its class.
_SCREENS = {
    "train": ("train.screen", "SetupScreen"),
    "watch": ("watch.screen", "WatchScreen"),
    "sessions": ("sessions.screen", "SessionsScreen"),
    "learn": ("lessons.contents", "ContentsScreen"),
    "lab": ("experiments.screen", "LabScreen"),
}


def _open(tab: str) -> Screen[Any]:
    """Each screen is imported when it is first shown, so the first one comes up sooner."""
    module, name = _SCREENS[tab]
    screen: Screen[Any] = getattr(importlib.import_module(f"pgterm.features.{module}"), name)()
    return screen


class PgtermApp(Shell):
    TITLE = "pgterm"
    CSS_PATH = "app.tcss"
    COMMANDS: ClassVar = {*App.COMMANDS, Places}
    MODES: ClassVar = {tab: functools.partial(_open, tab) for tab in TABS}
    BINDINGS: ClassVar[Keys] = [
        *grouped(
            "Tabs",
            *(key(str(n), f"tab('{x}')", f"Go to {x.title()}") for n, x in enumerate(TABS, 1)),
        ),
        key("E", "explain", "Explain the figures on the screen", "Explain"),
        key("question_mark,f1", "help", "Show the keys", "Help"),
        key("ctrl+p,colon", "command_palette", "Find a lesson, task, session or command"),
        key("t", "toggle_dark", "Switch between light and dark"),
        key("q", "quit", "Quit"),
        key("ctrl+c", "quit", "", first=True),
    ]

    def __init__(self, ascii_only: bool = False, first: Opening | None = None) -> None:
        # Textual answers NO_COLOR with greys, unless it is left to the terminal's own colours.
        super().__init__(ascii_only, ansi_color=True if os.environ.get("NO_COLOR") else None)
        self._first = first
        for each in (theme.DARK, theme.LIGHT):
            self.register_theme(each)
        self.ansi_theme_dark = theme.named_colours(theme.DARK)
        self.ansi_theme_light = theme.named_colours(theme.LIGHT)
        wanted = "ansi-dark" if self.no_color else preferences.remembered().theme
        self.theme = wanted if wanted in self.available_themes else theme.DARK.name
        self._saved_theme = self.theme
        self._ascii_filters = [AsciiFilter()] if ascii_only else []
        self.animation_level = "none"
        self.draft = self.kept(Draft)
        self.warms_up = False
        self._warmer = Answerer()
        self._has_board = False
        self._pulse = Ticker(self, _PULSE_SECONDS, self._follow_runs)
        self._seen: object = None

    @property
    def board(self) -> "Board":
        """What the Watch tab shows. It is made when first needed, as it loads NumPy."""
        from pgterm.features.watch.board import Board

        self._has_board = True
        return self.kept(Board)

    def get_line_filters(self) -> Sequence[LineFilter]:
        return [*super().get_line_filters(), *self._ascii_filters]

    def on_mount(self) -> None:
        self.set_class(self.no_color, "colourless")
        self.theme_changed_signal.subscribe(self, self._remember_theme)
        # Windows has neither these signals nor their handlers.
        with contextlib.suppress(AttributeError, NotImplementedError, RuntimeError):
            for number in (signal.SIGHUP, signal.SIGTERM):  # the trainers do not hear these
                asyncio.get_running_loop().add_signal_handler(number, self.exit)
        if self._first:
            self._first(self)
        else:
            self.action_tab("train")
            if self.warms_up:
                self.call_after_refresh(self.run_worker, self._warm_up)

    async def _warm_up(self) -> None:
        async for _ in self._warmer.ask(WarmUp()):
            pass
        self._warmer.close()

    def _remember_theme(self, _: object) -> None:
        if self.theme != self._saved_theme and not self.no_color:
            with preferences.changing() as saved:
                saved.theme = self._saved_theme = self.theme

    def on_unmount(self) -> None:
        self.answerer.close()
        self._warmer.close()

    def get_system_commands(self, screen: Screen[Any]) -> Iterable[SystemCommand]:
        for node in (screen, self):
            for binding in keys_of(node):
                act = functools.partial(node.run_action, binding.action)
                keys = key_names(binding.key).replace("[", r"\[")  # or it would be read as markup
                yield SystemCommand(binding.tooltip, keys, act)
        yield SystemCommand("Choose a theme", "", self.action_change_theme)

    def action_tab(self, tab: str) -> None:
        super().action_tab(tab)
        self._pulse.wake()

    def action_help(self) -> None:
        if isinstance(page := self.screen, Page):
            sections = by_group(keys_of(page), "Here") | by_group(keys_of(self), "Everywhere")
            self.push_screen(Help("Help", page.ABOUT, sections))

    def action_explain(self) -> None:
        if isinstance(page := self.screen, Page):
            if figures := page.figures():
                self.push_screen(Help("Explain", "", {"On this screen": figures}))
            else:
                self.push_screen(Help("Explain", page.ABOUT, {}))

    def action_toggle_dark(self) -> None:
        if not self.no_color:
            self.theme = (theme.LIGHT if self.current_theme.dark else theme.DARK).name

    async def action_quit(self) -> None:
        busy = len(self.trainers.busy)
        if not busy or self.screen.id == "quitting":  # a second Ctrl-C means it
            self.exit()
            return

        def answered(answer: str | None) -> None:
            if answer in ("Stop and quit", "Keep training"):
                self.trainers.leave_running = answer == "Keep training"
                self.exit()

        text = (
            f"{counted(busy, 'run')} still training or queued. A stopped run is saved and can be "
            "resumed. One that keeps training goes on in the background, to its end."
        )
        question = Question("Quit", text, "Stop and quit", "Keep training", "Cancel")
        question.id = "quitting"
        self.push_screen(question, answered)

    def _follow_runs(self, _: float) -> bool:
        for text in self.trainers.tend():
            self.say(text)
        watched = self.board.runs if self._has_board else []
        for run in watched:
            if run.growing and run not in self.trainers.busy:  # another process trains it
                run.refresh()
        runs = self.trainers.runs + watched
        seen = [(run.length, run.status, run.progress) for run in runs]
        if seen != self._seen:
            self._seen = seen
            if self._has_board:
                self.board.logs_changed()
            for page in self.screen_stack:
                if isinstance(page, Page) and page.is_mounted:
                    page.runs_changed()
        return any(run.growing for run in runs)

    def train(self, runs: Sequence[Run]) -> None:
        for run in runs:
            self._trusted.update(Permit.of(run.config).imports())
            if not (run.worker or run.status == "finished"):
                self.trainers.queue(run)
        self.board.add(runs)
        self.action_tab("watch")
        self._seen = None

    def start(self, configs: Sequence[RunConfig]) -> list[Run]:
        runs = [self.trainers.same_as(config) or Run(config) for config in configs]
        self.train(runs)
        return runs

    def race(self, configs: Sequence[RunConfig]) -> None:
        runs = self.start(configs)
        self.board.replace(runs)
        # One with a critic has a map of its values to show too.
        self.board.chosen = next((x for x in runs if x.config.method.has_critic), runs[0])

    def replay(self, runs: Sequence[Run], hidden: Sequence[Run] = ()) -> None:
        self.library |= {run.folder: run for run in runs if run.folder}
        self.board.replace(runs)
        self.board.hidden.update(hidden)
        self.action_tab("watch")

    def point_at(self, log: "ColumnLog", update: int) -> None:
        self.board.point_at(self.board.timeline.x_of(log, update))

    def clone(self, configs: Sequence[RunConfig]) -> None:
        self.draft.copy(configs)
        self.action_tab("train")

    def adopt(self, config: RunConfig) -> None:
        self.draft.adopt(config)
        self.action_tab("train")

    def settings_to_tune(self) -> "tuple[dict[str, Any], Origin]":
        return self.draft.to_tune()

    def play_run(self, run: Run, at: int | Literal["best"] | None = None) -> None:
        from pgterm.features.play.screen import PlayScreen

        def play() -> None:
            assert run.log
            request = PlayRequest(str(run.log.path), self.permit_for(run.config), at)
            self.push_screen(PlayScreen(run.config, request))

        if run.log:
            self.if_trusted(run.config, play, training=False)

    def inspect(self, run: Run, update: int) -> None:
        from pgterm.features.inspector.screen import InspectorScreen

        assert run.log
        if run not in self.board.runs:
            self.replay([run])
        self.push_screen(InspectorScreen(run.log, update))

    def open_stepper(self, asking: bool = False) -> None:
        from pgterm.features.lessons.screen import STEPPER, LessonScreen, exercise

        self.open_over("learn", LessonScreen(exercise() if asking else STEPPER))

    def branch_from(self, log: "SessionLog", updates: int) -> None:
        self.draft.branch_from(log, updates)
        self.action_tab("train")

    def open_walkthrough(self) -> None:
        from pgterm.features.walkthrough.screen import WalkthroughScreen

        self.open_over("learn", WalkthroughScreen())

    def open_queue(self) -> None:
        from pgterm.features.variance.screens import QueueScreen

        self.open_over("lab", QueueScreen())

    def forget(self, folder: Path) -> None:
        if run := self.library.pop(folder, None):
            self.board.remove([run])
            self.trainers.runs = [each for each in self.trainers.runs if each is not run]


class _Terminal(io.FileIO):
    """Once it is gone, writes go nowhere: one that raised would leave Textual waiting for ever."""

    def write(self, data: Any) -> int:
        try:
            return super().write(data)
        except OSError:
            return len(data)


def open_tui(ascii_asked: bool, first: Opening | None = None) -> int:
    """Run the TUI, and return its exit status. `first` opens what a command asked for."""
    app = PgtermApp(output.only_ascii(ascii_asked), first)
    app.warms_up = True
    screen = io.BufferedWriter(_Terminal(1, "w", closefd=False))  # or Textual would draw on stderr
    sys.__stderr__ = io.TextIOWrapper(screen, sys.stdout.encoding, sys.stderr.errors)  # type: ignore[misc]
    gc.freeze()  # or each full collection walks all of Textual, and stalls a frame
    gc.set_threshold(20_000)
    try:
        app.run()
    finally:
        for line in app.trainers.close():
            output.say(line)
    return app.return_code or 0
