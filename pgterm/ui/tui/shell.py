"""What a screen may ask of the app. `pgterm/app.py` supplies the parts that know the features."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, TypeVar

from textual.app import App
from textual.screen import Screen

from pgterm.config import RunConfig
from pgterm.config.permits import Permit
from pgterm.ui.render import RenderContext
from pgterm.ui.tui.answerer import Answerer
from pgterm.ui.tui.question import Question
from pgterm.ui.tui.runs import Run, Trainers
from pgterm.ui.words import listed, printable

if TYPE_CHECKING:
    from pgterm.runs.origins import Origin
    from pgterm.store.columns import ColumnLog
    from pgterm.store.log import SessionLog

T = TypeVar("T")

# What a command returns to lead into the TUI: a function that goes to the screen that it wants.
Opening = Callable[["Shell"], object]


class Shell(App[None]):
    def __init__(self, ascii_only: bool, ansi_color: bool | None) -> None:
        super().__init__(ansi_color=ansi_color)
        self.context = RenderContext(0, 0, ascii_only, colourless=self.no_color)  # widgets size it
        self.trainers = Trainers()
        self.answerer = Answerer()
        self.library: dict[Path, Run] = {}  # the saved sessions that have been opened
        self.came_from = "sessions"  # the tab that esc leads to from the charts
        self._trusted: set[tuple[str, str]] = set()
        self._kept: dict[type, Any] = {}

    def kept(self, kind: type[T]) -> T:
        """The app's one instance of a class, in which a feature keeps what outlives its screen."""
        if kind not in self._kept:
            self._kept[kind] = kind()
        instance: T = self._kept[kind]
        return instance

    def say(self, message: object, error: bool = False) -> None:
        """Show a passing message. Users' text in it stays text."""
        self.notify(printable(message), severity="error" if error else "information", markup=False)

    def action_tab(self, tab: str) -> None:
        if tab != "watch":
            self.came_from = tab
        self.switch_mode(tab)

    def open_over(self, tab: str, screen: Screen[Any]) -> None:
        """Go to a tab, and put a screen on top of its first."""
        self.action_tab(tab)
        while len(self.screen_stack) > 1:
            self.pop_screen()
        self.push_screen(screen)

    def _untrusted(self, config: RunConfig, training: bool) -> list[tuple[str, str]]:
        return [x for x in Permit.of(config, training).imports() if x not in self._trusted]

    def trusts(self, config: RunConfig, training: bool = True) -> bool:
        """Whether the run may be trained, or else played, without asking the user."""
        return not self._untrusted(config, training)

    def permit_for(self, config: RunConfig) -> Permit:
        """The imports for playing a trusted run, with its estimator if that is trusted too."""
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

    def train(self, runs: Sequence[Run]) -> None:
        """Start or resume these runs, and watch them."""
        raise NotImplementedError

    def start(self, configs: Sequence[RunConfig]) -> list[Run]:
        """Train these and watch them. One that this TUI has already trained is not repeated."""
        raise NotImplementedError

    def race(self, configs: Sequence[RunConfig]) -> None:
        """Train these, with nothing else on the chart."""
        raise NotImplementedError

    def replay(self, runs: Sequence[Run], hidden: Sequence[Run] = ()) -> None:
        """Watch these runs in place of those on the chart. The `hidden` are only listed."""
        raise NotImplementedError

    def point_at(self, log: "ColumnLog", update: int) -> None:
        raise NotImplementedError

    def forget(self, folder: Path) -> None:
        """Drop a session that has been deleted from every list."""
        raise NotImplementedError

    def play_run(self, run: Run, at: int | Literal["best"] | None = None) -> None:
        """Show one of a run's policies, once the user trusts its environment."""
        raise NotImplementedError

    def inspect(self, run: Run, update: int) -> None:
        raise NotImplementedError

    def clone(self, configs: Sequence[RunConfig]) -> None:
        """Put these runs' settings on the Train tab."""
        raise NotImplementedError

    def adopt(self, config: RunConfig) -> None:
        """Put a tuning's winner on the Train tab."""
        raise NotImplementedError

    def branch_from(self, log: "SessionLog", updates: int) -> None:
        """Set up a run that goes on from a session's networks, after that many updates."""
        raise NotImplementedError

    def settings_to_tune(self) -> "tuple[dict[str, Any], Origin]":
        """The Train tab's options, and what they start from."""
        raise NotImplementedError

    def open_stepper(self, asking: bool = False) -> None:
        """Open the stepper. With `asking`, the user first tries its exercise by hand."""
        raise NotImplementedError

    def open_walkthrough(self) -> None:
        """Train a real network, one update at a time."""
        raise NotImplementedError

    def open_queue(self) -> None:
        """Go to the lab's task that never ends."""
        raise NotImplementedError
