"""Results go to stdout, and messages to stderr."""

import contextlib
import logging
import os
import sys
from collections.abc import Iterator, Sequence
from typing import Any, TextIO


def say(message: str) -> None:
    """A line on stderr. It may quote a stranger's log, so control characters are escaped."""
    from pgterm.views.words import printable

    try:
        print(printable(message), file=sys.stderr, flush=True)
    except OSError:  # the terminal is gone
        discard(sys.stderr)


class Notices(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        say(record.getMessage())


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
    return sys.stdin.isatty() and sys.stdout.isatty() and os.environ.get("TERM") != "dumb"


def ascii_only(asked: bool) -> bool:
    return asked or not (sys.stdout.encoding or "").lower().startswith("utf")


def print_json(value: Any) -> None:
    import json

    print(json.dumps(value, allow_nan=False))


def print_table(heading: Sequence[str], rows: Sequence[Sequence[str]], right: str = "") -> None:
    """Plain columns, which grep and awk can read. `right` names those to right-align."""
    widths = [max(len(row[i]) for row in (heading, *rows)) for i in range(len(heading))]
    for row in (heading, *rows):
        cells = (
            cell.rjust(width) if name in right.split(",") else cell.ljust(width)
            for name, cell, width in zip(heading, row, widths, strict=True)
        )
        print("  ".join(cells).rstrip())
