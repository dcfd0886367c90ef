"""Group runs by the settings that differ, and compare them over their seeds."""

import argparse
import shlex

from pgterm.cli import output, plotting
from pgterm.cli.parser import Parser, number, within
from pgterm.cli.printer import Printer
from pgterm.errors import UsageError
from pgterm.store import folders
from pgterm.store.course import COURSE_COLUMNS
from pgterm.studies.comparison import compare
from pgterm.studies.gathering import Table, shared_target
from pgterm.studies.sweep.grid import MOST_RUNS
from pgterm.views import comparison as views
from pgterm.views.words import printable

_USUAL_SEEDS = 10
_COURSE_CONVENTIONS = {"time_limit": "terminal", "raw_actions": True}


def add_arguments(parser: Parser) -> None:
    plotting.add_curve_options(parser)
    parser.add_argument(
        "--target",
        type=number,
        metavar="R",
        help="count who reaches it (default: the runs' own, or the solved line)",
    )
    parser.add_argument(
        "--against",
        metavar='"OPTIONS"',
        help="train these options of `pgterm train` too, in quotes, to lay your CSV over",
    )
    parser.add_argument(
        "--seeds",
        type=within(1, MOST_RUNS),
        metavar="N",
        help=f"for --against (default {_USUAL_SEEDS})",
    )
    parser.add_json("the statistics, on a line for each environment")


def _train_against(options: str, seeds: int, tables: list[Table]) -> list[str]:
    from pgterm.cli import sweeping, train
    from pgterm.studies.sweep.grid import grid
    from pgterm.studies.sweep.local import LocalCrew

    parser = Parser("pgterm train", None)
    train.add_run_options(parser)
    try:
        words = shlex.split(options)
    except ValueError as error:
        raise UsageError(f"--against: {error}") from error
    first = next((index for index, word in enumerate(words) if word.startswith("-")), len(words))
    given = train.options_from(parser.parse(words[first:]))  # past any `python run_hw2.py`
    if any(
        table.columns.names[1].lower() in map(str.lower, COURSE_COLUMNS.values())
        for table in tables
    ):
        output.say(
            "As that is the coursework's log, pgterm runs with --time-limit terminal --raw-actions."
        )
        given = _COURSE_CONVENTIONS | given
    jobs = grid(given, [], seeds, None)
    if sweeping.train_all(jobs, LocalCrew(None)) == len(jobs):
        raise UsageError("no run of --against succeeded")
    folder = printable(shlex.quote(str(folders.as_typed(jobs[0].folder.parent))))
    output.say(f"For a figure, give your file and {folder} to `pgterm export`.")
    return [str(job.folder) for job in jobs if job.folder.exists()]


def run(arguments: argparse.Namespace) -> int:
    if arguments.against is not None:
        tables, *_ = plotting.read_tables(arguments)  # a bad file is told before any training
        arguments.runs += _train_against(arguments.against, arguments.seeds or _USUAL_SEEDS, tables)
    elif arguments.seeds:
        raise UsageError("--seeds has no effect without --against")
    by_env, tables, axis, metric = plotting.gather(arguments)
    printer = Printer(arguments.ascii)
    for env, variants in by_env.items():
        shown = views.picture(env, variants, tables, axis, metric, arguments.smooth)
        target = arguments.target
        if target is None and metric.column == "eval_return":
            target = shared_target(log for each in variants for log in each.logs)
        if target is None and shown.level:
            target = shown.level.value
        comparison = compare(variants, tables, axis.column, metric.column, target)
        if arguments.json:
            print(output.json_line(comparison))
            continue
        blocks = (
            views.draw(shown, printer.width, 18, printer.ascii_only),
            *views.score_tables(comparison, printer.width, printer.ascii_only),
        )
        print(
            *map(printer.block, blocks),
            printer.prose(*views.remarks(comparison, shown.x_label)),
            sep="\n\n",
        )
    return 0
