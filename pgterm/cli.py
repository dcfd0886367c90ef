"""The command line's entry point: a table of commands, and how their failures are reported."""

import argparse
import difflib
import importlib
import io
import os
import sys
import traceback
from collections.abc import Sequence

import pgterm
from pgterm.errors import RunError, UsageError, UserCodeCrash, notices_to
from pgterm.pipes import FIXED_HASHES
from pgterm.ui import output
from pgterm.ui.options import Parser

# Each command's feature and summary. The feature's `commands.py` has `add_NAME_arguments(parser)`
# and `run_NAME(arguments)`, which returns an exit status, or else what to open in the TUI.
COMMANDS = {
    "train": ("train", "train without the TUI, and save a session"),
    "resume": ("train", "continue or extend a session"),
    "replay": ("watch", "play a session back, or follow a live one"),
    "play": ("play", "watch a saved policy act, or score it"),
    "sessions": ("sessions", "list the saved sessions"),
    "envs": ("train", "list what can be trained"),
    "sweep": ("sweep", "train many seeds and settings, on every core"),
    "tune": ("tune", "search for good settings within a time, and test them"),
    "compare": ("compare", "compare runs over their seeds, or with your own CSV"),
    "export": ("export", "write runs as CSV, a figure or tables, or a policy as ONNX"),
    "reproduce": ("experiments", "run one of the four experiments, and judge its claims"),
    "step": ("lessons", "work through one REINFORCE update"),
    "learn": ("lessons", "take a lesson, or open the stepper"),
    "check": ("check", "check your own return or GAE function, or an environment"),
    "inspect": ("inspector", "take one update of a session apart"),
    "variance": ("variance", "each estimator's bias and variance, exact or measured"),
    "bench": ("bench", "measure how fast pgterm runs here"),
}


def main(words: Sequence[str] | None = None) -> int:
    if words is None and any(":" in word for word in sys.argv[1:]):  # it may name a user's module
        _restart_with_fixed_hashes()
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        with notices_to(output.say):
            status = _dispatch(sys.argv[1:] if words is None else words)
        sys.stdout.flush()
    except (UsageError, RunError) as error:
        if isinstance(error, UserCodeCrash) and error.__cause__:
            _show_users_traceback(error.__cause__)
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


def _restart_with_fixed_hashes() -> None:
    """Start again under PYTHONHASHSEED=0, as the workers do, so that sets have one order in all."""
    if sys.platform == "win32" or sys.orig_argv[1:2] == ["-c"]:
        return
    is_debugged = sys.gettrace() or sys.getprofile()  # a debugger would lose hold of the process
    if not is_debugged and "PYTHONHASHSEED" not in os.environ:
        os.execve(sys.executable, [sys.executable, *sys.orig_argv[1:]], os.environ | FIXED_HASHES)


def _dispatch(words: Sequence[str]) -> int:
    if len(words) > 1 and words[0] == "--ascii" and words[1] in COMMANDS:
        words = [words[1], words[0], *words[2:]]
    if not words or words[0].startswith("-"):
        return _open_tui(words)
    name = words[0]
    if name not in COMMANDS:
        close = difflib.get_close_matches(name.lower(), COMMANDS, 1)
        advice = f"did you mean {close[0]}?" if close else f"there are {', '.join(COMMANDS)}"
        raise UsageError(f"no command {name!r}; {advice}")
    feature, _ = COMMANDS[name]
    commands = importlib.import_module(f"pgterm.features.{feature}.commands")
    run = getattr(commands, f"run_{name}")
    parser = Parser(f"pgterm {name}", run.__doc__)
    getattr(commands, f"add_{name}_arguments")(parser)
    parser.add_ascii()
    arguments = parser.parse(words[1:])
    outcome = run(arguments)
    if isinstance(outcome, int):
        return outcome
    from pgterm.app import open_tui

    return open_tui(arguments.ascii, outcome)


def _open_tui(words: Sequence[str]) -> int:
    listing = "\n".join(f"  {name:<11}{summary}" for name, (_, summary) in COMMANDS.items())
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
    from pgterm.app import open_tui

    return open_tui(arguments.ascii)


_CALLERS = ("pgterm.", "importlib", "contextlib")


def _show_users_traceback(error: BaseException) -> None:
    """Print a traceback without the frames through which pgterm called the user's code."""
    frames = error.__traceback__
    while frames and frames.tb_frame.f_globals.get("__name__", "").startswith(_CALLERS):
        frames = frames.tb_next
    for line in "".join(traceback.format_exception(type(error), error, frames)).splitlines():
        output.say(line)
