"""A command's output: results go to stdout, and messages and progress to stderr."""

import contextlib
import json
import os
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, Self, TextIO

import msgspec

from pgterm.errors import Progress
from pgterm.kernels import Compiling, compile_listeners
from pgterm.ui.words import Pace, printable

if TYPE_CHECKING:
    from rich.text import Text

    from pgterm.jobs.messages import Request


_BAR = 16


def say(message: str) -> None:
    """A line on stderr. It may quote a stranger's log, so control characters are escaped."""
    try:
        print(printable(message), file=sys.stderr, flush=True)
    except OSError:  # the terminal is gone
        discard(sys.stderr)


def discard(stream: TextIO) -> None:
    """Send a dead stream nowhere, so that flushing it at exit does not fail again."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


@contextlib.contextmanager
def results_only() -> Iterator[TextIO]:
    """Stdout, for results. Whatever an environment prints, from C too, goes to stderr instead."""
    results = sys.stdout
    if sys.__stdout__ and results is sys.__stdout__:
        results = os.fdopen(os.dup(1), "w", encoding=results.encoding, errors=results.errors)
        os.dup2(2, 1)  # for good: C flushes its own buffer only at exit
    with contextlib.redirect_stdout(sys.stderr):
        yield results


def interactive() -> bool:
    """Whether there is a terminal that the TUI can use."""
    return sys.stdin.isatty() and sys.stdout.isatty() and os.environ.get("TERM") != "dumb"


def only_ascii(asked: bool) -> bool:
    """Whether to draw in ASCII: if asked, or if stdout cannot encode more."""
    return asked or not (sys.stdout.encoding or "").lower().startswith("utf")


def json_line(value: Any) -> str:
    """Strict JSON, in ASCII: terminals act on some characters that JSON lets through."""
    line = msgspec.json.encode(value, enc_hook=str).decode()
    if line.isascii() and "\x7f" not in line:
        return line
    return json.dumps(json.loads(line), separators=(",", ":"))


def plain(block: "Text") -> str:
    """Text without its styles or trailing spaces."""
    return "\n".join(line.rstrip() for line in block.plain.split("\n"))


def print_json(value: Any) -> None:
    print(json.dumps(value, allow_nan=False))


class ProgressLine:
    """On a terminal's stderr, one line that rewrites itself. Elsewhere, a line now and then."""

    def __init__(self) -> None:
        self._rewrites = sys.stderr.isatty()
        self._showing = False
        self._shown_at = time.monotonic()
        self._pace = Pace()

    def show(self, line: str) -> None:
        """Show a line, unless the last was shown too lately."""
        if time.monotonic() - self._shown_at < (0.1 if self._rewrites else 15):
            return
        self._shown_at = time.monotonic()
        if self._rewrites:
            self._showing = True
            print(f"\r\x1b[K{line[:79]}\r", end="", file=sys.stderr, flush=True)
        else:
            say(line)

    def show_progress(self, progress: Progress) -> None:
        doing, done, of = progress
        filled = _BAR * done // max(of, 1)
        bar = f"[{'#' * filled}{'.' * (_BAR - filled)}]"
        self.show(f"{doing}: {bar} {self._pace.words(doing, done, of)}" if of else doing)

    def clear(self) -> None:
        """Erase the line, before something else is printed."""
        if self._showing:
            self._showing = False
            print("\x1b[K", end="", file=sys.stderr, flush=True)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.clear()


def print_table(heading: Sequence[str], rows: Sequence[Sequence[str]], right: str = "") -> None:
    """Plain columns, which grep and awk can read. `right` names those to right-align."""
    widths = [max(len(row[i]) for row in (heading, *rows)) for i in range(len(heading))]
    for row in (heading, *rows):
        cells = (
            cell.rjust(width) if name in right.split(",") else cell.ljust(width)
            for name, cell, width in zip(heading, row, widths, strict=True)
        )
        print("  ".join(cells).rstrip())


def explain_compiling(show: Callable[[Progress], None] = lambda _: None) -> None:
    """Say so when the first kernel misses the cache, and `show` how far compiling has come."""
    explained = False

    def listen(now: Compiling) -> None:
        nonlocal explained
        if not explained:
            say(f"{now.doing}. They are kept, for each kind of task and network.")
        explained = True
        show(Progress("Compiling", now.done, now.of))

    compile_listeners[:] = [listen]


def print_answer(request: "Request", in_words: Callable[[Any], str] | None) -> None:
    """Answer in this process, and print each record as `in_words` puts it, or as a line of JSON."""
    with results_only() as results, ProgressLine() as progress:
        explain_compiling(progress.show_progress)
        for record in request.answer():
            if isinstance(record, Progress):
                progress.show_progress(record)
                continue
            progress.clear()
            print((in_words or json_line)(record), file=results, flush=True)
