"""Opening the TUI, for the commands that lead into it."""

import argparse
import gc
from collections.abc import Callable

from pgterm.cli import output
from pgterm.tui.app import PgtermApp


def open_tui(
    arguments: argparse.Namespace, first: Callable[[PgtermApp], object] | None = None
) -> int:
    """`first` goes to the screen that the command asked for."""
    app = PgtermApp(output.ascii_only(arguments.ascii), first)
    gc.freeze()  # or each full collection walks all of Textual, and stalls a frame
    gc.set_threshold(20_000)
    try:
        app.run()
    finally:
        for line in app.trainers.close():
            output.say(line)
    return app.return_code or 0
