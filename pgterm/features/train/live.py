"""The live curve and progress bar that `train` shows in a terminal."""

import contextlib
import functools
import time
from typing import TextIO

from rich.console import Console, Group, RenderableType
from rich.live import Live
from rich.text import Text

from pgterm.errors import Progress, UsageError
from pgterm.store.log import SessionLog, ThinnedLog
from pgterm.store.records import End, Header, Record
from pgterm.ui.charts import looks
from pgterm.ui.curves import learning_curve
from pgterm.ui.render import RenderContext
from pgterm.ui.status import Reporter, fraction_done, latest, outcome_line, seconds_left
from pgterm.ui.words import count, duration, number, title

_BAR = 20


class LiveCurve(Reporter):
    """A run's curve and progress bar. Rich's thread reads the log and draws, not the trainer's."""

    in_terminal = True

    def __init__(self, stream: TextIO, ascii_only: bool) -> None:
        super().__init__(stream)
        self._ascii_only = ascii_only
        self._console = Console(file=self._stream, highlight=False)
        self._live: Live | None = None
        self._compiling: Progress | None = None
        self._compiling_since = 0.0

    def show(self, record: Record) -> None:
        if isinstance(record, Header):
            frame = functools.partial(self._frame, ThinnedLog(self._folder))
            self._live = Live(
                console=self._console, get_renderable=frame, refresh_per_second=5, transient=True
            )
            self._live.start(refresh=True)
        elif isinstance(record, End):
            self.close()
            log = ThinnedLog(self._folder)
            if log.iterations:
                self._console.print(self._curve(log))
            if not record.error:  # that is told once, on stderr
                self._console.print(Text(outcome_line(log)))
        else:
            self._compiling = None

    def wait(self, progress: Progress) -> None:
        if not self._compiling:
            self._compiling_since = time.monotonic()
        self._compiling = progress

    def close(self) -> None:
        with contextlib.suppress(OSError):
            if self._live:
                self._live.stop()

    def _curve(self, log: ThinnedLog) -> RenderableType:
        width, height = self._console.size
        context = RenderContext(min(width, 140), min(height - 7, 24), self._ascii_only)
        chart = learning_curve(log, context)
        return Group(Text(title(log.header.config), "bold", no_wrap=True), chart)

    def _frame(self, log: ThinnedLog) -> RenderableType:
        with contextlib.suppress(UsageError):  # the run's own error will say what is wrong
            log.refresh()
        context = RenderContext(*self._console.size, self._ascii_only)
        if now := self._compiling:
            seconds = time.monotonic() - self._compiling_since
            words = f" {now.done} of {now.of} kernels, {seconds:.0f} s"
            return Text.assemble(looks.bar(now.done / now.of, _BAR, "green", context), words)
        bar = _progress_line(log, context)
        return Group(self._curve(log), _readings(log), bar) if log.iterations else bar


def _progress_line(log: SessionLog, context: RenderContext) -> Text:
    config, iterations = log.header.config, log.iterations
    words = "starting"
    done = 0.0
    if iterations:
        last = iterations[-1]
        done = fraction_done(config, last)
        words = f"{last.iteration + 1}" + ("" if config.total_steps else f"/{config.length}")
        words += f" iterations  {count(last.env_steps)} steps"
        if last.wall_s > 1e-9:
            words += f"  {count(last.env_steps / last.wall_s)}/s"
        if 0 < done < 1:
            words += f"  {duration(seconds_left(config, last))} left"
    size = max(min(context.width - max(len(words) + 7, 64), 60), 0)
    full, empty = tuple(context.glyphs("━─", "#."))
    filled = round(done * size)
    parts = (full * filled, "green"), (empty * (size - filled), "dim"), f" {done:4.0%}  {words}"
    return Text.assemble(*parts, no_wrap=True, overflow="crop")


def _readings(log: SessionLog) -> Text:
    """The newest value of each figure that this run has."""
    recent = log.iterations[-100:]
    labels = {
        "train_return": "train",
        "eval_return": "eval",
        "entropy": "entropy",
        "kl": "KL",
        "explained_variance": "explained var.",
    }
    line = Text(no_wrap=True, overflow="crop")
    for name, label in labels.items():
        if (value := latest(recent, name)) is not None:
            line.append(f"{label} ", "dim").append(f"{number(value):<9}")
    return line
