"""One run of `train` or `resume`: showing its records, and stopping it on a signal."""

import argparse
import os
import sys
import threading
from collections.abc import Callable
from pathlib import Path
from typing import TextIO

from pgterm.config.permits import Permit
from pgterm.errors import RunError
from pgterm.jobs.signals import stop_on_signals
from pgterm.runs.run import Run
from pgterm.store.records import End, Record
from pgterm.ui import output
from pgterm.ui.output import explain_compiling
from pgterm.ui.status import JsonLines, PlainLines, Reporter, best_against_last
from pgterm.ui.words import counted, session_command


def drive(open_run: Callable[[], Run], arguments: argparse.Namespace) -> int:
    """Train until the run ends or is stopped, and return the exit status."""
    driver = None

    def abandon() -> None:
        try:
            if driver:
                driver.abandon()
        finally:
            os._exit(130)

    started_in = Path.cwd()
    with output.results_only() as results:
        reporter = _reporter_for(arguments, results)
        explain_compiling(reporter.wait)
        with stop_on_signals(abandon) as stopping:
            driver = _Driver(open_run(), started_in, reporter, results)
            return driver.see_through(stopping)


def _reporter_for(arguments: argparse.Namespace, results: TextIO) -> Reporter:
    if arguments.json:
        return JsonLines(results)
    if results.isatty() and sys.stderr.isatty():
        from pgterm.features.train.live import LiveCurve

        return LiveCurve(results, output.only_ascii(arguments.ascii))
    return PlainLines(results)


class _Driver:
    def __init__(self, run: Run, started_in: Path, reporter: Reporter, results: TextIO) -> None:
        self._run = run
        self._reporter = reporter
        self._results = results
        self._output_error: OSError | None = None
        self._folder = run.folder  # as the user would type it
        if run.folder.is_relative_to(started_in):
            self._folder = run.folder.relative_to(started_in)

    def see_through(self, stopping: threading.Event) -> int:
        run = self._run
        output.say(f"Session: {self._folder}")
        if parent := run.config.parent:
            output.say(f"A branch of {parent.session}, after {counted(parent.updates, 'update')}.")
        self._reporter.begin(run.folder)
        waiting = output.ProgressLine()
        run.on_progress = waiting.show_progress
        try:
            for record in run.records(stopping.is_set):
                waiting.clear()
                self._show(record)
                if self._output_error:
                    stopping.set()
        except RunError as error:
            waiting.clear()
            self._show(run.end or End("failed", str(error)))
            output.say(f"What was saved is in {self._folder}.")
            raise
        finally:
            self._reporter.close()

        if isinstance(self._output_error, BrokenPipeError):
            return 0
        assert isinstance(record, End)
        if record.status == "finished" and not self._output_error:
            output.say(f"Replay it with: {session_command('replay', self._folder)}")
            self._name_the_best(record)
            return 0
        self._name_the_best(record)
        self._say_how_to_resume()
        if self._output_error and not self._reporter.in_terminal:
            raise RunError(f"cannot write the output: {self._output_error.strerror}")
        return 130

    def _name_the_best(self, end: End) -> None:
        if end.best and end.best.last_is_much_worse:
            permit = Permit.of(self._run.config, training=False)
            command = session_command("play", self._folder, permit)
            output.say(f"{best_against_last(end.best)} Play it with: {command} --at best")

    def _show(self, record: Record) -> None:
        try:
            self._reporter.show(record)
        except OSError as error:
            self._output_error = error
            output.discard(self._results)

    def abandon(self) -> None:
        """Leave without waiting for the iteration in progress. It runs on the signals' thread."""
        self._run.abandon()
        # Output may be stuck behind a reader that has stalled, so it gets only a moment.
        parting = threading.Thread(target=self._part, daemon=True)
        parting.start()
        parting.join(0.3)

    def _part(self) -> None:
        self._show(self._run.end or End("stopped"))
        self._say_how_to_resume()

    def _say_how_to_resume(self) -> None:
        command = session_command("resume", self._folder, Permit.of(self._run.config))
        output.say(f"Stopped and saved. Continue with: {command}")
