"""The application: its screens, and the trainers that it has started."""

from collections.abc import Sequence
from typing import ClassVar

from textual import on
from textual.app import App
from textual.binding import Binding, BindingType
from textual.filter import LineFilter

from pgterm.errors import UsageError
from pgterm.store import folders
from pgterm.store.log import SessionLog
from pgterm.tui.ascii import AsciiFilter
from pgterm.tui.child import ChildTrainer
from pgterm.tui.setup import SetupScreen
from pgterm.views.words import printable, session_command


class PgtermApp(App[None]):
    TITLE = "pgterm"
    CSS_PATH = "app.tcss"
    ENABLE_COMMAND_PALETTE = False
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("q", "quit", "Quit"),
        Binding("ctrl+c", "quit", show=False, priority=True),
    ]

    def __init__(self, ascii_only: bool = False, replaying: SessionLog | None = None) -> None:
        super().__init__()
        self._ascii_only, self._replaying = ascii_only, replaying
        self._ascii_filters = [AsciiFilter()] if ascii_only else []
        self.trainers: list[ChildTrainer] = []

    def get_line_filters(self) -> Sequence[LineFilter]:
        return [*super().get_line_filters(), *self._ascii_filters]

    def on_mount(self) -> None:
        self.set_class(self._ascii_only, "ascii")
        if self._replaying:
            self._watch_session(self._replaying)
        else:
            self.push_screen(SetupScreen(self._ascii_only))

    def _watch_session(self, source: SessionLog | ChildTrainer) -> None:
        from pgterm.tui.watch import WatchScreen  # the first screen need not wait for NumPy

        self.push_screen(WatchScreen(source, self._ascii_only))

    @on(SetupScreen.Started)
    def _start(self, started: SetupScreen.Started) -> None:
        try:
            folder = folders.new_folder(started.config, folders.root())
        except UsageError as error:
            self.notify(printable(error), severity="error", markup=False)
            return
        self.trainers.append(ChildTrainer(started.options, folder))
        self._watch_session(self.trainers[-1])

    def on_unmount(self) -> None:
        for trainer in self.trainers:
            trainer.stop()
        for trainer in self.trainers:
            trainer.wait()

    def parting_words(self) -> list[str]:
        """The command that takes each run up again, for after the screen is gone."""
        lines = []
        for folder in (trainer.folder for trainer in self.trainers):
            try:
                finished = SessionLog(folder).status() == "finished"
            except UsageError:  # it was stopped before it wrote anything
                continue
            word, command = ("Finished", "replay") if finished else ("Unfinished", "resume")
            lines.append(f"{word}: {session_command(command, folder)}")
        return lines
