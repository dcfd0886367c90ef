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
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Literal

from textual.app import App, SystemCommand
from textual.filter import LineFilter
from textual.screen import Screen

from pgterm.config import RunConfig
from pgterm.config.permits import Permit
from pgterm.features.play.records import PlayRequest
from pgterm.features.train.draft import Draft, WarmUp
from pgterm.features.variance.records import ExactRequest
from pgterm.palette import Places
from pgterm.ui import output, preferences
from pgterm.ui.output import Opening
from pgterm.ui.render import RenderContext
from pgterm.ui.tui import theme
from pgterm.ui.tui.answers import Answerer
from pgterm.ui.tui.drawing import AsciiFilter, Ticker
from pgterm.ui.tui.help import Help, by_group
from pgterm.ui.tui.page import TABS, Keys, Page, Question, grouped, key, key_names, keys_of
from pgterm.ui.tui.runs import Run, Trainers
from pgterm.ui.words import counted, listed, printable

if TYPE_CHECKING:
    from pgterm.features.lessons.lesson import Lesson
    from pgterm.features.walkthrough.records import WalkRequest
    from pgterm.features.watch.board import Board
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


class PgtermApp(App[None]):
    """The TUI: five tabs, and the runs, draft and worker that they share."""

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
        super().__init__(ansi_color=True if os.environ.get("NO_COLOR") else None)
        self._first = first
        for each in (theme.DARK, theme.LIGHT):
            self.register_theme(each)
        self.ansi_theme_dark, self.ansi_theme_light = map(
            theme.named_colours, (theme.DARK, theme.LIGHT)
        )
        wanted = "ansi-dark" if self.no_color else preferences.remembered().theme
        self.theme = self._first_theme = (
            wanted if wanted in self.available_themes else theme.DARK.name
        )
        self.context = RenderContext(0, 0, ascii_only, colourless=self.no_color)  # widgets size it
        self._ascii_filters = [AsciiFilter()] if ascii_only else []
        self.animation_level = "none"
        self.draft, self.trainers, self.answerer = Draft(), Trainers(), Answerer()
        self.walk: WalkRequest | None = None  # where the walkthrough was left
        self.warms_up, self._warmer = False, Answerer()
        self.library: dict[Path, Run] = {}
        self._trusted: set[tuple[str, str]] = set()
        self._pulse = Ticker(self, _PULSE_SECONDS, self._follow_runs)
        self._seen: object = None
        self.came_from = "sessions"  # where esc leads from the charts

    @functools.cached_property
    def board(self) -> "Board":
        """What the Watch tab shows. It is made when first needed, as it loads NumPy."""
        from pgterm.features.watch.board import Board

        return Board()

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
        if self.theme != self._first_theme and not self.no_color:
            with preferences.changing() as saved:
                saved.theme, self._first_theme = self.theme, ""

    def on_unmount(self) -> None:
        self.answerer.close()
        self._warmer.close()

    def get_system_commands(self, screen: Screen[Any]) -> Iterable[SystemCommand]:
        for node in (screen, self):
            for binding in keys_of(node):
                act = functools.partial(node.run_action, binding.action)
                yield SystemCommand(
                    binding.tooltip, key_names(binding.key).replace("[", r"\["), act
                )
        yield SystemCommand("Choose a theme", "", self.action_change_theme)

    def say(self, message: object, error: bool = False) -> None:
        """Show a passing message. Users' text in it stays text."""
        self.notify(printable(message), severity="error" if error else "information", markup=False)

    def action_tab(self, tab: str) -> None:
        if tab != "watch":
            self.came_from = tab
        self.switch_mode(tab)
        self._pulse.wake()

    def action_help(self) -> None:
        if isinstance(page := self.screen, Page):
            sections = by_group(keys_of(page), "Here") | by_group(keys_of(self), "Everywhere")
            self.push_screen(Help("Help", page.ABOUT, sections))

    def action_explain(self) -> None:
        if isinstance(page := self.screen, Page):
            figures = page.figures()
            about = "" if figures else page.ABOUT
            self.push_screen(Help("Explain", about, {"On this screen": figures} if figures else {}))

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
        for run in self.board.runs if "board" in vars(self) else ():
            if run.growing and run not in self.trainers.busy:  # another process trains it
                run.refresh()
        runs = [*self.trainers.runs, *(self.board.runs if "board" in vars(self) else ())]
        seen = [(run.length, run.status, run.progress) for run in runs]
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
            self._trusted.update(Permit.of(run.config).imports())
            if not (run.worker or run.status == "finished"):
                self.trainers.queue(run)
        self.board.add(runs)
        self.action_tab("watch")
        self._seen = None

    def start(self, configs: Sequence[RunConfig]) -> list[Run]:
        """Train these and watch them. One that this TUI has already trained is not repeated."""
        runs = [self.trainers.same_as(config) or Run(config) for config in configs]
        self.train(runs)
        return runs

    def race(self, configs: Sequence[RunConfig]) -> None:
        """Train these runs, with nothing else on the chart."""
        self.board.replace(runs := self.start(configs))
        # One with a critic has a map of its values to show too.
        self.board.chosen = next((x for x in runs if x.config.method.has_critic), runs[0])

    def replay(self, runs: Sequence[Run]) -> None:
        """Watch these runs from their start, in place of those on the chart."""
        self.library |= {run.folder: run for run in runs if run.folder}
        self.board.replace(runs)
        self.action_tab("watch")

    def play(self, config: RunConfig, request: PlayRequest) -> None:
        """Show a saved policy on the whole screen."""
        from pgterm.features.play.screen import PlayScreen

        if self.current_mode not in TABS:  # straight from the command line
            self.action_tab("sessions")
        self.push_screen(PlayScreen(config, request))

    def play_run(self, run: Run, at: int | Literal["best"] | None = None) -> None:
        """Show one of a run's policies, once the user trusts its environment."""
        if run.log:
            path, config = str(run.log.path), run.config

            def play() -> None:
                self.play(config, PlayRequest(path, self.permit_for(config), at))

            self.if_trusted(config, play, training=False)

    def inspect(self, run: Run, update: int) -> None:
        """Open one of a run's updates in the inspector."""
        from pgterm.features.inspector.screen import InspectorScreen

        assert run.log
        if run not in self.board.runs:
            self.replay([run])
        self.push_screen(InspectorScreen(run.log, update))

    def _open_over(self, tab: str, screen: Screen[Any] | None) -> None:
        """Go to a tab, and put a screen on top of its first."""
        self.action_tab(tab)
        while len(self.screen_stack) > 1 and screen:
            self.pop_screen()
        if screen:
            self.push_screen(screen)

    def open_lesson(self, lesson: "Lesson | None") -> None:
        """Go to the Learn tab, and into the lesson if one is given."""
        from pgterm.features.lessons.screen import LessonScreen

        self._open_over("learn", LessonScreen(lesson) if lesson else None)

    def open_stepper(self, asking: bool = False) -> None:
        """Open the stepper. With `asking`, the user first tries its exercise by hand."""
        from pgterm.features.lessons.screen import STEPPER, exercise

        self.open_lesson(exercise() if asking else STEPPER)

    def branch_from(self, log: "SessionLog", updates: int) -> None:
        """Set up a run that goes on from that one's networks, after those updates."""
        self.draft.branch_from(log, updates)
        self.action_tab("train")

    def open_walkthrough(self) -> None:
        """Train a real network, one update at a time."""
        from pgterm.features.walkthrough.screen import WalkthroughScreen

        self._open_over("learn", WalkthroughScreen())

    def open_variance_lab(self, request: ExactRequest, guess_first: bool = False) -> None:
        """Go to the exact variance lab, with its dials set to this request."""
        from pgterm.features.variance.screens import ExactScreen

        self._open_over("lab", ExactScreen(request, guess_first))

    def open_queue(self) -> None:
        """Go to the lab's task that never ends."""
        from pgterm.features.variance.screens import QueueScreen

        self._open_over("lab", QueueScreen())

    def forget(self, folder: Path) -> None:
        """Drop a session that has been deleted from every list."""
        if run := self.library.pop(folder, None):
            self.board.remove([run])
            self.trainers.runs = [each for each in self.trainers.runs if each is not run]

    def _untrusted(self, config: RunConfig, training: bool) -> list[tuple[str, str]]:
        return [x for x in Permit.of(config, training).imports() if x not in self._trusted]

    def trusts(self, config: RunConfig, training: bool = True) -> bool:
        """Whether the run may be trained, or else played, without asking the user."""
        return not self._untrusted(config, training)

    def permit_for(self, config: RunConfig) -> Permit:
        """For playing a trusted run. Its estimator is needed only to train a policy again."""
        return Permit.of(config, training=self.trusts(config))

    def if_trusted(
        self, config: RunConfig, then: Callable[[], object], training: bool = True
    ) -> None:
        """Call `then`, after asking the user if the session names a module to import."""
        if not (untrusted := self._untrusted(config, training)):
            then()
            return

        def answered(answer: str | None) -> None:
            if answer == "Import it":
                self._trusted.update(untrusted)
                then()

        names = printable(listed([name for _, name in untrusted])[:300])
        text = f"This session trained with {names}. Running it imports that code."
        self.push_screen(Question("Do you trust it?", text, "Cancel", "Import it"), answered)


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
