"""`pgterm compare`, and the options that choose its curves, which `export` shares."""

import argparse
import glob
import os
import shlex
from collections.abc import Sequence
from typing import Any, NamedTuple

from pgterm.errors import UsageError
from pgterm.features.compare import view
from pgterm.features.compare.comparison import compare
from pgterm.features.compare.spreadsheets import COURSE_COLUMNS
from pgterm.features.compare.variants import (
    by_environment,
    figures_for,
    read_logs,
    read_table,
    table_in,
    target_for,
    that_log,
)
from pgterm.features.sweep.grid import MOST_RUNS
from pgterm.store import folders
from pgterm.store.columns import ColumnLog
from pgterm.store.folders import log_paths
from pgterm.ui import output
from pgterm.ui.curves import (
    AXES,
    CsvCurve,
    Metric,
    Variant,
    draw_picture,
    picture,
)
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


def _train_against(options: str, seeds: int, tables: list[CsvCurve]) -> list[str]:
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
    if any(table.names[1].lower() in map(str.lower, COURSE_COLUMNS.values()) for table in tables):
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
        tables, *_ = read_tables(arguments, [])  # a bad file is told before any training
        arguments.runs += _train_against(arguments.against, arguments.seeds or _USUAL_SEEDS, tables)
    elif arguments.seeds:
        raise UsageError("--seeds has no effect without --against")
    by_env, tables, axis, metric = chosen_curves(arguments)
    printer = Printer(arguments.ascii)
    for env, variants in by_env.items():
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


class ChosenCurves(NamedTuple):
    """The sessions and CSV files that a command line names, and what to plot of them."""

    variants: dict[str, list[Variant]]  # by environment
    tables: list[CsvCurve]
    axis: Metric
    metric: Metric


class _Expanded(argparse.Action):
    """A quoted pattern of paths is expanded as a shell would. One of sessions' names is left."""

    def __call__(self, _: object, arguments: argparse.Namespace, names: Any, *__: object) -> None:
        found = ([name] if os.path.lexists(name) else sorted(glob.glob(name)) for name in names)  # noqa: PTH207
        arguments.runs = [
            each for name, paths in zip(names, found, strict=True) for each in paths or [name]
        ]


def add_curve_options(parser: Parser) -> None:
    """Add the arguments that choose runs, CSV files, an axis and a metric."""
    parser.add_argument(
        "runs",
        nargs="+",
        action=_Expanded,
        metavar="RUN",
        help="a session, a folder of them, a pattern such as 'examples/cartpole*', or a CSV file",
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
    group = parser.add_argument_group("CSV files, if they are not the coursework's")
    group.add_argument("--x", metavar="COLUMN", help="the column that stands for --axis")
    group.add_argument("--y", metavar="COLUMN", help="the column that stands for --metric")
    group.add_argument(
        "--decimal", choices=("point", "comma"), help="needed only if the file leaves it in doubt"
    )


def read_tables(
    arguments: argparse.Namespace, logs: Sequence[ColumnLog]
) -> tuple[list[CsvCurve], Metric, Metric]:
    """The CSV files among the arguments, with the axis and the metric that apply."""
    files = [path for name in arguments.runs if (path := table_in(name))]
    metric = arguments.metric or ("train_return" if files and not arguments.y else None)
    axis, metric = figures_for(logs, arguments.axis, metric, arguments.x, arguments.y)
    if not files and (arguments.x or arguments.y or arguments.decimal):
        raise UsageError(
            "--x, --y and --decimal are for CSV files; for sessions, use --axis and --metric"
        )
    how = axis.column, metric.column, arguments.x, arguments.y, arguments.decimal
    return [read_table(path, *how) for path in files], axis, metric


def chosen_curves(arguments: argparse.Namespace) -> ChosenCurves:
    """Read everything that `add_curve_options`'s arguments name."""
    logs = read_logs(log_paths(name for name in arguments.runs if not table_in(name)))
    tables, axis, metric = read_tables(arguments, logs)
    variants = by_environment(logs)
    if not (variants or tables):
        raise UsageError("none of those sessions has a curve")
    if tables and len(variants) > 1:
        raise UsageError(
            f"a CSV file can lie over only one environment, not {' and '.join(variants)}"
        )
    if logs:
        variants = that_log(metric, variants)
    return ChosenCurves(variants or {"": []}, tables, axis, metric)
