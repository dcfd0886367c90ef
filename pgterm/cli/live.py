"""The live curve and progress bar that `train` shows in a terminal."""

import contextlib
import time
from typing import TextIO

from rich.console import Console, Group, RenderableType
from rich.live import Live
from rich.text import Text

from pgterm.cli.reporters import Reporter
from pgterm.errors import UsageError
from pgterm.store.records import End, Header, Record
from pgterm.store.thinned import ThinnedLog
from pgterm.views import progress, table, words
from pgterm.views.curves import learning_curve


class LiveCurve(Reporter):
    """Rich's own thread reads the log and draws, so the trainer does neither."""

    in_terminal = True

    def __init__(self, stream: TextIO, ascii_only: bool) -> None:
        super().__init__(stream)
        self._ascii_only = ascii_only
        self._console = Console(file=self._stream, highlight=False)
        self._log: ThinnedLog | None = None
        self._live: Live | None = None
        self._compiling, self._compiling_since = "", 0.0

    def show(self, record: Record) -> None:
        if isinstance(record, Header):
            self._log = ThinnedLog(self._folder)
            self._live = Live(
                console=self._console,
                get_renderable=self._frame,
                refresh_per_second=5,
                transient=True,
            )
            self._live.start(refresh=True)
        elif isinstance(record, End):
            self.close()
            log = ThinnedLog(self._folder)
            if log.iterations:
                self._console.print(self._curve(log))
            if not record.error:  # that is told once, on stderr
                self._console.print(Text(table.outcome(log)))
        else:
            self._compiling = ""

    def compiling(self, kernel: str) -> None:
        if not self._compiling:
            self._compiling_since = time.monotonic()
        self._compiling = kernel

    def close(self) -> None:
        with contextlib.suppress(OSError):
            if self._live:
                self._live.stop()

    def _curve(self, log: ThinnedLog) -> RenderableType:
        width, height = self._console.size
        chart = learning_curve(log, min(width, 140), min(height - 7, 24), self._ascii_only)
        return Group(Text(words.title(log.header.config), "bold", no_wrap=True), chart)

    def _frame(self) -> RenderableType:
        log = self._log
        assert log
        with contextlib.suppress(UsageError):  # the run's own error will say what is wrong
            log.refresh()
        if self._compiling:
            return Text(
                f"compiling {self._compiling} ({time.monotonic() - self._compiling_since:.0f} s)"
            )
        bar = progress.progress_line(log, self._console.width, self._ascii_only)
        return Group(self._curve(log), progress.readings(log), bar) if log.iterations else bar
