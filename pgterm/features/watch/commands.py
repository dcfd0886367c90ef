"""`pgterm replay`."""

import argparse
import shutil
import sys
import time
from collections.abc import Iterator
from typing import TYPE_CHECKING

from pgterm.store.log import SessionLog
from pgterm.store.records import Record
from pgterm.ui import output
from pgterm.ui.options import Parser
from pgterm.ui.status import JsonLines, PlainLines, outcome_line

if TYPE_CHECKING:
    from pgterm.ui.tui.shell import Opening


def add_replay_arguments(parser: Parser) -> None:
    parser.add_session()
    parser.add_plain()
    parser.add_json("the log's records")


def _follow(log: SessionLog) -> Iterator[Record]:
    """The header and every iteration, waiting for more while the run has a writer."""
    yield log.header
    shown = 0
    while True:
        running = log.status() == "running"
        yield from log.iterations[shown:]
        shown = len(log.iterations)
        if not running:
            return
        time.sleep(0.1)
        log.refresh()


def _open_in_tui(arguments: argparse.Namespace) -> "int | Opening":
    from pgterm.store.columns import ColumnLog
    from pgterm.store.folders import log_paths
    from pgterm.ui.tui.runs import Run

    runs = [Run(log.header.config, log) for log in map(ColumnLog, log_paths([arguments.session]))]
    return lambda app: app.replay(runs)


def run_replay(arguments: argparse.Namespace) -> "int | Opening":
    """Play a session back from its log, or follow a live one. The TUI also takes a folder."""
    if output.interactive() and not (arguments.plain or arguments.json):
        return _open_in_tui(arguments)

    log = SessionLog(arguments.session)
    reporter = JsonLines(sys.stdout) if arguments.json else PlainLines(sys.stdout)
    for record in _follow(log):
        reporter.show(record)
    if arguments.json:
        if log.end:
            reporter.show(log.end)
        return 0

    from pgterm.store.columns import ColumnLog
    from pgterm.ui.curves import learning_curve
    from pgterm.ui.notes import notes_on
    from pgterm.ui.render import RenderContext

    if log.iterations:
        # With no colour to tell the series apart, they need ASCII's different markers.
        width = min(shutil.get_terminal_size().columns, 140)
        chart = learning_curve(log, RenderContext(width, 20, ascii_only=True))
        print(f"\n{output.plain(chart)}\n")
    for note in notes_on(ColumnLog(log.path)):
        print(f"Iteration {note.iteration}. {note.text}")
    print(outcome_line(log))
    return 0
