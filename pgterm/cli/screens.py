"""Opening the TUI, for the commands that lead into it."""

import argparse
from collections.abc import Callable

from pgterm.cli import output
from pgterm.tui.app import PgtermApp


def open_tui(
    arguments: argparse.Namespace, first: Callable[[PgtermApp], object] | None = None
) -> int:
    """`first` goes to the screen that the command asked for."""
    app = PgtermApp(output.ascii_only(arguments.ascii), first)
    try:
        app.run()
    finally:
        for line in app.trainers.close():
            output.say(line)
    return app.return_code or 0
