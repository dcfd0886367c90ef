"""The entry point: picks the subcommand, and turns failures into messages and exit statuses."""

import argparse
import difflib
import importlib
import io
import sys
import traceback
from collections.abc import Sequence

import pgterm
from pgterm.cli import output
from pgterm.cli.parser import Parser
from pgterm.errors import EnvironmentCrash, RunError, UsageError, notices_to

# Each is a module of this package, with `add_arguments(parser)` and `run(arguments)`.
COMMANDS = {
    "train": "train without the TUI, and save a session",
    "resume": "continue or extend a session",
    "replay": "play a session back, or follow a live one",
    "play": "watch a saved policy act, or score it",
    "sessions": "list the saved sessions",
    "envs": "list what can be trained",
    "sweep": "train many seeds and settings, on every core",
    "compare": "compare runs over their seeds, or with your own CSV",
    "export": "write runs as CSV, TensorBoard events or a figure",
    "reproduce": "run one of the four experiments, and judge its claims",
    "step": "work through one REINFORCE update",
    "learn": "take a lesson, or open the stepper",
    "inspect": "take one update of a session apart",
    "variance": "each estimator's bias and variance, exact or measured",
    "bench": "measure how fast pgterm runs here",
}


def main(words: Sequence[str] | None = None) -> int:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        with notices_to(output.say):
            status = _dispatch(sys.argv[1:] if words is None else words)
        sys.stdout.flush()
    except (UsageError, RunError) as error:
        if isinstance(error, EnvironmentCrash) and error.__cause__:
            _show_their_traceback(error.__cause__)
        output.say(f"pgterm: {error}")
        return 2 if isinstance(error, UsageError) else 1
    except KeyboardInterrupt:
        return 130
    except OSError as error:
        output.discard(sys.stdout)
        if isinstance(error, BrokenPipeError):
            return 0  # the reader, such as `head`, has all it wants
        output.say(f"pgterm: {error}")
        return 1
    return status


def _dispatch(words: Sequence[str]) -> int:
    if len(words) > 1 and words[0] == "--ascii" and words[1] in COMMANDS:
        words = [words[1], words[0], *words[2:]]
    if not words or words[0].startswith("-"):
        return _open_tui(words)
    name = words[0]
    if name not in COMMANDS:
        close = difflib.get_close_matches(name.lower(), COMMANDS, 1)
        mend = f"did you mean {close[0]}?" if close else f"there are {', '.join(COMMANDS)}"
        raise UsageError(f"no command {name!r}; {mend}")
    command = importlib.import_module(f"pgterm.cli.{name}")
    parser = Parser(f"pgterm {name}", command.__doc__)
    command.add_arguments(parser)
    parser.add_ascii()
    return int(command.run(parser.parse(words[1:])))


def _open_tui(words: Sequence[str]) -> int:
    listing = "\n".join(f"  {name:<11}{summary}" for name, summary in COMMANDS.items())
    parser = Parser(
        "pgterm",
        "A terminal laboratory for policy gradients. With no command, it opens the TUI.",
        usage="pgterm [--ascii] | pgterm COMMAND [options]",
        epilog=f"commands:\n{listing}\n\nEach has its own --help.",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("--version", action="version", version=f"pgterm {pgterm.__version__}")
    parser.add_ascii()
    arguments = parser.parse(words)
    if not output.interactive():
        raise UsageError("the TUI needs a terminal; without one, try `pgterm train`, or --help")
    from pgterm.cli.opening import open_tui

    return open_tui(arguments)


_CALLERS = ("pgterm.", "importlib", "contextlib")


def _show_their_traceback(error: BaseException) -> None:
    """Without the frames through which pgterm called their code."""
    frames = error.__traceback__
    while frames and frames.tb_frame.f_globals.get("__name__", "").startswith(_CALLERS):
        frames = frames.tb_next
    for line in "".join(traceback.format_exception(type(error), error, frames)).splitlines():
        output.say(line)
