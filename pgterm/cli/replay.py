"""Play a session back from its log, or follow a live one. The TUI takes a folder of them too."""

import argparse
import shutil
import sys
import time
from collections.abc import Iterator

from pgterm.cli import output
from pgterm.cli.parser import Parser
from pgterm.cli.reporters import JsonLines, PlainLines
from pgterm.store.log import SessionLog
from pgterm.store.records import Record
from pgterm.views import table


def add_arguments(parser: Parser) -> None:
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


def _open_in_tui(arguments: argparse.Namespace) -> int:
    from pgterm.cli.opening import open_tui
    from pgterm.store.columns import ColumnLog
    from pgterm.studies.gathering import log_paths
    from pgterm.tui.runs import Run

    runs = [Run(log.header.config, log) for log in map(ColumnLog, log_paths([arguments.session]))]
    return open_tui(arguments, lambda app: app.replay(runs))


def run(arguments: argparse.Namespace) -> int:
    if output.interactive() and not (arguments.plain or arguments.json):
        return _open_in_tui(arguments)

    log = SessionLog(arguments.session)
    reporter = (JsonLines if arguments.json else PlainLines)(sys.stdout)
    for record in _follow(log):
        reporter.show(record)
    if arguments.json:
        if log.end:
            reporter.show(log.end)
        return 0

    from pgterm.store.columns import ColumnLog
    from pgterm.views.curves import learning_curve
    from pgterm.views.notes import notes_on

    if log.iterations:
        # With no colour to tell the series apart, they need ASCII's different markers.
        chart = learning_curve(log, min(shutil.get_terminal_size().columns, 140), 20, True)
        print(f"\n{output.plain(chart)}\n")
    for note in notes_on(ColumnLog(log.path)):
        print(f"Iteration {note.iteration}. {note.text}")
    print(table.outcome(log))
    return 0
