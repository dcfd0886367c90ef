"""`pgterm compare`, and the options that choose its curves, which `export` shares."""

import argparse
import shlex

from pgterm.errors import UsageError
from pgterm.features.compare import view
from pgterm.features.compare.choosing import Choice, chosen_curves, read_files
from pgterm.features.compare.comparison import compare
from pgterm.features.compare.foreign import layouts
from pgterm.features.compare.variants import target_for
from pgterm.features.sweep.grid import MOST_RUNS
from pgterm.store import folders
from pgterm.ui import output
from pgterm.ui.curves import AXES, FileCurve, draw_picture, picture
from pgterm.ui.options import Parser, number, within
from pgterm.ui.render import Printer
from pgterm.ui.words import command_line

_USUAL_SEEDS = 10
_COURSE_CONVENTIONS = {"time_limit": "terminal", "raw_actions": True}


def add_compare_arguments(parser: Parser) -> None:
    """Add the arguments of `pgterm compare`."""
    add_curve_options(parser)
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


def _train_against(options: str, seeds: int, tables: list[FileCurve]) -> list[str]:
    from pgterm.features.sweep.commands import train_all
    from pgterm.features.sweep.grid import grid
    from pgterm.jobs.scheduler import LocalScheduler
    from pgterm.ui.options import add_run_options, options_from

    parser = Parser("pgterm train", None)
    add_run_options(parser)
    try:
        words = shlex.split(options)
    except ValueError as error:
        raise UsageError(f"--against: {error}") from error
    first = next((index for index, word in enumerate(words) if word.startswith("-")), len(words))
    given = options_from(parser.parse(words[first:]))  # past any `python run_hw2.py`
    stated = {table.env for table in tables} - {""}
    if len(stated) == 1 and ":" not in min(stated):  # a file never causes an import
        given = {"env": stated.pop()} | given
    if any(table.layout == layouts.COURSE.name for table in tables):
        output.say(
            "As that is the coursework's log, pgterm runs with --time-limit terminal --raw-actions."
        )
        given = _COURSE_CONVENTIONS | given
    jobs = grid(given, [], seeds, None)
    if train_all(jobs, LocalScheduler()) == len(jobs):
        raise UsageError("no run of --against succeeded")
    folder = command_line([str(folders.as_typed(jobs[0].folder.parent))])
    output.say(f"For a figure, give your file and {folder} to `pgterm export`.")
    return [str(job.folder) for job in jobs if job.folder.exists()]


def run_compare(arguments: argparse.Namespace) -> int:
    """Group runs by the settings that differ, and compare them over their seeds."""
    if arguments.against is not None:
        tables, *_ = read_files(
            choice_from(arguments), []
        )  # a bad file is told before any training
        arguments.runs += _train_against(arguments.against, arguments.seeds or _USUAL_SEEDS, tables)
    elif arguments.seeds:
        raise UsageError("--seeds has no effect without --against")
    panels, axis, metric = chosen_curves(choice_from(arguments))
    printer = Printer(arguments.ascii)
    for env, (variants, tables) in panels.items():
        shown = picture(env, variants, tables, axis, metric, arguments.smooth)
        comparison = compare(
            variants,
            tables,
            axis.column,
            metric.column,
            target_for(variants, metric, arguments.target),
        )
        if arguments.json:
            print(output.json_line(comparison))
            continue
        blocks = (
            draw_picture(shown, printer.context),
            *view.score_tables(comparison, printer.context),
        )
        print(
            *map(printer.block, blocks),
            printer.prose(*view.remarks(comparison, shown.x_label)),
            sep="\n\n",
        )
    return 0


def add_curve_options(parser: Parser) -> None:
    """Add the arguments that choose runs, CSV files, an axis and a metric."""
    parser.add_argument(
        "runs",
        nargs="+",
        metavar="RUN",
        help="a session, a folder of them, a pattern such as 'examples/cartpole*', or another "
        "program's log; NAME=PATTERN makes all that it finds the seeds of one variant",
    )
    axes = ", ".join(each.column for each in AXES)
    parser.add_argument("--axis", metavar="NAME", help=f"{axes} (default: the first)")
    parser.add_argument(
        "--metric",
        metavar="NAME",
        help="any figure of the log, such as kl or info/is_success (default: train_return)",
    )
    parser.add_argument(
        "--smooth",
        type=within(1),
        default=1,
        metavar="N",
        help="draw the mean of the last N iterations",
    )
    group = parser.add_argument_group("other programs' logs, if their layout is not known")
    group.add_argument("--x", metavar="COLUMN", help="the column that stands for --axis")
    group.add_argument("--y", metavar="COLUMN", help="the column that stands for --metric")
    group.add_argument(
        "--decimal", choices=("point", "comma"), help="needed only if the file leaves it in doubt"
    )
    group.add_argument(
        "--same-task", action="store_true", help="compare files that name another environment"
    )


def choice_from(arguments: argparse.Namespace) -> Choice:
    """What was given of `add_curve_options`'s arguments."""
    return Choice(*(getattr(arguments, name) for name in Choice._fields))
