"""Opening the TUI, for the commands that lead into it."""

import argparse
import gc
import io
import sys
from collections.abc import Callable
from typing import Any

from pgterm.cli import output
from pgterm.tui.app import PgtermApp


class _Terminal(io.FileIO):
    """Once it is gone, writes go nowhere: one that raised would leave Textual waiting for ever."""

    def write(self, data: Any) -> int:
        try:
            return super().write(data)
        except OSError:
            return len(data)


def open_tui(
    arguments: argparse.Namespace, first: Callable[[PgtermApp], object] | None = None
) -> int:
    """`first` goes to the screen that the command asked for."""
    app = PgtermApp(output.ascii_only(arguments.ascii), first)
    screen = io.BufferedWriter(_Terminal(2, "w", closefd=False))  # Textual draws on stderr
    sys.__stderr__ = io.TextIOWrapper(screen, sys.stderr.encoding, sys.stderr.errors)  # type: ignore[misc]
    gc.freeze()  # or each full collection walks all of Textual, and stalls a frame
    gc.set_threshold(20_000)
    try:
        app.run()
    finally:
        for line in app.trainers.close():
            output.say(line)
    return app.return_code or 0
