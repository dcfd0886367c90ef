"""Showing a run's records as they come: as JSON or as plain lines."""

from pathlib import Path
from typing import TextIO

from pgterm.cli.output import json_line
from pgterm.store.records import Header, Iteration, Record
from pgterm.store.thinned import ThinnedLog
from pgterm.views import table, words


class Reporter:
    in_terminal = False

    def __init__(self, stream: TextIO) -> None:
        self._stream = stream

    def begin(self, folder: Path) -> None:
        self._folder = folder

    def show(self, record: Record) -> None:
        raise NotImplementedError

    def compiling(self, kernel: str) -> None:
        """A kernel has started to compile."""

    def close(self) -> None:
        """Give the terminal back."""


class JsonLines(Reporter):
    def show(self, record: Record) -> None:
        print(json_line(record), file=self._stream, flush=True)


class PlainLines(Reporter):
    def show(self, record: Record) -> None:
        if isinstance(record, Header):
            line = f"{words.title(record.config)}\n{table.HEADING}"
        elif isinstance(record, Iteration):
            line = table.row(record)
        else:
            line = table.outcome(ThinnedLog(self._folder))
        print(line, file=self._stream, flush=True)
