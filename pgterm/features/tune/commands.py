"""`pgterm tune`."""

import argparse
import contextlib
import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from pgterm.config import configure
from pgterm.config.resolve import say_if_meant_as_minibatch
from pgterm.errors import UsageError, notices_to
from pgterm.features.sweep.commands import add_scheduler_options
from pgterm.features.sweep.grid import InMemory
from pgterm.features.tune import view
from pgterm.features.tune.ranges import read_range, typed_ranges
from pgterm.features.tune.records import BUDGET_LIMITS, TuneRequest, Tuning
from pgterm.runs.origins import Origin
from pgterm.store import folders
from pgterm.ui import options, output
from pgterm.ui.options import Parser
from pgterm.ui.render import Printer
from pgterm.ui.words import command_line


def add_tune_arguments(parser: Parser) -> None:
    parser.usage = "pgterm tune --budget SECONDS [--vary OPTION=LOW..HIGH ...] [train's options]"
    parser.add_argument(
        "--budget",
        type=options.number,
        required=True,
        metavar="SECONDS",
        help="for the search and its test, without starting and compiling",
    )
    parser.add_argument(
        "--vary",
        action="append",
        default=[],
        metavar="OPTION=LOW..HIGH",
        help="narrow a range or add one, as in lr=1e-4..1e-2, activation=tanh,relu or an option of "
        "your own estimator; repeatable. An option that you set is not varied",
    )
    parser.add_argument("--out", type=Path, metavar="DIR", help="for best.toml, and its trials")
    add_scheduler_options(parser)
    parser.add_json("the result, on one line")
    options.add_run_options(parser)
    options.add_origin_options(parser)


def request_for(
    given: dict[str, Any],
    origin: Origin,
    vary: Sequence[str] | Mapping[str, Any],
    budget: float,
    out: Path | None,
    in_memory: InMemory = lambda _: ("", None),
) -> TuneRequest:
    """The checked request. `vary` is Python's, or the texts of --vary."""
    least, most = BUDGET_LIMITS
    if type(budget) not in (int, float) or not least <= budget <= most:
        raise UsageError(f"--budget must be from {least} to {most:,} seconds, not {budget!r}")
    with notices_to(lambda _: None):  # the tuning gives them
        default = configure(**origin.merged(given))
    say_if_meant_as_minibatch(default, given)
    if isinstance(vary, Mapping):
        varied = typed_ranges(vary, default)
    else:
        varied = [read_range(each, default) for each in vary]
    folder = out.expanduser().absolute() if out else None
    return TuneRequest(given, origin, varied, float(budget), folder, script=in_memory(default)[1])


def see_through(request: TuneRequest) -> Tuning:
    """Tune in this process, with a line of progress."""
    with output.ProgressLine() as line, contextlib.closing(request.answer()) as answers:

        def hear(text: str) -> None:
            line.clear()
            output.say(text)

        with notices_to(hear):
            for news in answers:
                if isinstance(news, Tuning):
                    tuning = news
                    line.show(view.progress_words(tuning))
                else:
                    line.show_progress(news)
    return tuning


def run_tune(arguments: argparse.Namespace) -> int:
    """Search for good settings, and test the winner against the defaults on fresh seeds."""
    given, origin = options.options_from(arguments), options.origin_from(arguments)
    request = request_for(given, origin, arguments.vary, arguments.budget, arguments.out)
    with output.results_only() as results:  # Ray prints
        try:
            tuning = see_through(replace(request, threads=arguments.threads, ray=arguments.ray))
        except KeyboardInterrupt:
            output.say("Stopped. The same command goes on from here.")
            raise
    shown = output.json_line(tuning) if arguments.json else _in_words(tuning, arguments.ascii)
    print(shown, file=results, flush=True)
    file = str(folders.as_typed(Path(tuning.file or "")))
    output.say(f"Train with it: {command_line(['pgterm', 'train', '--config', file])}")
    return 0


def _in_words(tuning: Tuning, ascii_asked: bool) -> str:
    printer = Printer(ascii_asked)
    context = printer.context
    rows = math.ceil(len(tuning.ranges) / view.panels_across(context))
    blocks = (
        view.draw_settings(tuning, context.resized(height=rows * view.PANEL_HEIGHT)),
        view.settings_table(tuning, context),
        view.scores_table(tuning, context),
    )
    heading = printer.prose("The final return of each whole run's settings, against each setting:")
    words = printer.prose(view.verdict(tuning), *view.remarks(tuning))
    return "\n\n".join([heading, *map(printer.block, blocks), words])
