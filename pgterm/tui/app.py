"""The application: its screens, the runs that they share, and the ways between them."""

import asyncio
import contextlib
import functools
import importlib
import os
import signal
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

from textual.app import App, SystemCommand
from textual.filter import LineFilter
from textual.screen import Screen

from pgterm.config import RunConfig
from pgterm.reports.play import PlayRequest
from pgterm.reports.variance import ExactRequest
from pgterm.tui.ascii import AsciiFilter
from pgterm.tui.dialogs import Help, Question
from pgterm.tui.keys import Keys, key, key_names, keys_of
from pgterm.tui.page import TABS, Page
from pgterm.tui.runs import Run
from pgterm.tui.setup.draft import Draft
from pgterm.tui.trainers import Trainers
from pgterm.tui.widgets.ticker import Ticker
from pgterm.tui.worker import Worker
from pgterm.views.ascii import spelt_out
from pgterm.views.words import counted, printable

if TYPE_CHECKING:
    from pgterm.lessons.files import Lesson
    from pgterm.tui.watch.board import Board

_PULSE_SECONDS = 0.1
_SCREENS = {
    "train": "setup.screen",
    "watch": "watch.screen",
    "sessions": "sessions",
    "learn": "learn.contents",
    "lab": "lab.contents",
}


def _open(tab: str) -> Screen[Any]:
    """Each screen is imported when it is first shown, so the first one comes up sooner."""
    return importlib.import_module(f"pgterm.tui.{_SCREENS[tab]}").SCREEN()  # type: ignore[no-any-return]


class PgtermApp(App[None]):
    TITLE = "pgterm"
    CSS_PATH = "app.tcss"
    MODES: ClassVar = {tab: functools.partial(_open, tab) for tab in TABS}
    BINDINGS: ClassVar[Keys] = [
        *(key(str(n), f"tab('{tab}')", f"Go to {tab.title()}") for n, tab in enumerate(TABS, 1)),
        key("question_mark,f1", "help", "Show the keys", "Help"),
        key("ctrl+p,colon", "command_palette", "Search the commands"),
        key("t", "toggle_dark", "Switch between light and dark"),
        key("q", "quit", "Quit", "Quit"),
        key("ctrl+c", "quit", "", first=True),
    ]

    def __init__(
        self, ascii_only: bool = False, first: Callable[["PgtermApp"], object] | None = None
    ) -> None:
        # Textual answers NO_COLOR with greys, unless it is left to the terminal's own colours.
        super().__init__(ansi_color=True if os.environ.get("NO_COLOR") else None)
        self.ascii_only, self._first = ascii_only, first
        self._ascii_filters = [AsciiFilter()] if ascii_only else []
        self.animation_level = "none"
        self.draft, self.trainers, self.worker = Draft(), Trainers(), Worker()
        self.library: dict[Path, Run] = {}
        self._trusted: set[str] = set()
        self._pulse = Ticker(self, _PULSE_SECONDS, self._follow_runs)
        self._seen: object = None
        self.came_from = "sessions"  # where esc leads from the charts

    @functools.cached_property
    def board(self) -> "Board":
        from pgterm.tui.watch.board import Board

        return Board()

    def get_line_filters(self) -> Sequence[LineFilter]:
        return [*super().get_line_filters(), *self._ascii_filters]

    def on_mount(self) -> None:
        if self.no_color:
            self.theme = "ansi-dark"
        # Windows has neither these signals nor their handlers.
        with contextlib.suppress(AttributeError, NotImplementedError, RuntimeError):
            for number in (signal.SIGHUP, signal.SIGTERM):  # the trainers do not hear these
                asyncio.get_running_loop().add_signal_handler(number, self.exit)
        if self._first:
            self._first(self)
        else:
            self.action_tab("train")

    def on_unmount(self) -> None:
        self.worker.close()

    def get_system_commands(self, screen: Screen[Any]) -> Iterable[SystemCommand]:
        for node in (screen, self):
            for binding in keys_of(node):
                act = functools.partial(node.run_action, binding.action)
                yield SystemCommand(
                    binding.tooltip, key_names(binding.key).replace("[", r"\["), act
                )
        yield SystemCommand("Choose a theme", "", self.action_change_theme)

    def say(self, message: object, error: bool = False) -> None:
        self.notify(printable(message), severity="error" if error else "information", markup=False)

    def action_tab(self, tab: str) -> None:
        if tab != "watch":
            self.came_from = tab
        self.switch_mode(tab)
        self._pulse.wake()

    def action_help(self) -> None:
        if isinstance(page := self.screen, Page):
            about = spelt_out(page.ABOUT) if self.ascii_only else page.ABOUT
            self.push_screen(Help(about, keys_of(page), keys_of(self)))

    def action_toggle_dark(self) -> None:
        if not self.no_color:
            super().action_toggle_dark()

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
        self.trainers.tend()
        for run in self.board.runs if "board" in vars(self) else ():
            if run.growing and run not in self.trainers.busy:  # another process trains it
                run.refresh()
        runs = [*self.trainers.runs, *(self.board.runs if "board" in vars(self) else ())]
        seen = [(run.length, run.status, run.child and run.child.last_message()) for run in runs]
        if seen != self._seen:
            self._seen = seen
            if "board" in vars(self):
                self.board.logs_changed()
            for page in self.screen_stack:
                if isinstance(page, Page) and page.is_mounted:
                    page.runs_changed()
        return any(run.growing for run in runs)

    def train(self, runs: Sequence[Run]) -> None:
        """Start or resume these, and watch them."""
        for run in runs:
            self._trusted.add(run.config.env)
            self.trainers.queue(run)
        self.trainers.tend()
        self.board.add(runs)
        self.action_tab("watch")
        self._seen = None

    def replay(self, runs: Sequence[Run]) -> None:
        self.library |= {run.folder: run for run in runs if run.folder}
        self.board.replace(runs)
        self.action_tab("watch")

    def play(self, config: RunConfig, request: PlayRequest) -> None:
        from pgterm.tui.play import PlayScreen

        if self.current_mode not in TABS:  # straight from the command line
            self.action_tab("sessions")
        self.push_screen(PlayScreen(config, request))

    def inspect(self, run: Run, update: int) -> None:
        from pgterm.tui.inspector.screen import InspectorScreen

        assert run.log
        if run not in self.board.runs:
            self.replay([run])
        self.push_screen(InspectorScreen(run.log, update))

    def study(self, lesson: "Lesson | None") -> None:
        from pgterm.tui.learn.lesson import LessonScreen

        self.action_tab("learn")
        if lesson:
            self.push_screen(LessonScreen(lesson))

    def weigh(self, request: ExactRequest) -> None:
        from pgterm.tui.lab.exact import ExactScreen

        self.action_tab("lab")
        self.push_screen(ExactScreen(request))

    def forget(self, folder: Path) -> None:
        """A session has been deleted."""
        if run := self.library.pop(folder, None):
            self.board.remove([run])
            self.trainers.runs = [each for each in self.trainers.runs if each is not run]

    def trusts(self, config: RunConfig) -> bool:
        return ":" not in config.env or config.env in self._trusted

    def if_trusted(self, config: RunConfig, then: Callable[[], object]) -> None:
        """A session that names a module runs that module's code, so the user is asked first."""
        if self.trusts(config):
            then()
            return

        def answered(answer: str | None) -> None:
            if answer == "Import it":
                self._trusted.add(config.env)
                then()

        text = f"This session trained on {printable(config.env)}. Running it imports that module."
        self.push_screen(Question("Do you trust it?", text, "Cancel", "Import it"), answered)
