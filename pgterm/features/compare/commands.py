"""`pgterm compare`, and the options that choose its curves, which `export` shares."""

import argparse
import shlex
from collections.abc import Iterable

from rich.text import Text

from pgterm.errors import UsageError
from pgterm.features.compare import across_view, view
from pgterm.features.compare.across import across_tasks, compare_each, read_scales
from pgterm.features.compare.choosing import Choice, Panel, chosen_curves, read_files
from pgterm.features.compare.comparison import Comparison
from pgterm.features.compare.foreign import layouts
from pgterm.features.sweep.grid import MOST_RUNS, grid
from pgterm.store import folders
from pgterm.ui import output
from pgterm.ui.curves import AXES, FileCurve, Picture, draw_picture, picture
from pgterm.ui.options import Parser, add_run_options, number, options_from, within
from pgterm.ui.render import Printer
from pgterm.ui.words import command_line

_USUAL_SEEDS = 10
_COURSE_CONVENTIONS = {"time_limit": "terminal", "raw_actions": True}


def add_compare_arguments(parser: Parser) -> None:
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
    parser.add_json("the statistics, on a line for each environment, and then one across them")


def _train_against(options: str, seeds: int, tables: list[FileCurve]) -> list[str]:
    from pgterm.features.sweep.commands import train_all
    from pgterm.jobs.scheduler import LocalScheduler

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
        tables, *_ = read_files(choice_from(arguments), [])  # to refuse a bad file before training
        arguments.runs += _train_against(arguments.against, arguments.seeds or _USUAL_SEEDS, tables)
    elif arguments.seeds:
        raise UsageError("--seeds has no effect without --against")
    chosen = chosen_curves(choice_from(arguments))
    comparisons = compare_each(chosen, arguments.target)
    across = across_tasks(chosen, comparisons, read_scales(arguments.normalize))
    if arguments.json:
        for found in (*comparisons.values(), across):
            if found:
                print(output.json_line(found))
        return 0
    printer = Printer(arguments.ascii)
    for env, comparison in comparisons.items():
        variants, tables = _best_of(chosen.panels[env], comparison)
        shown = picture(env, variants, tables, chosen.axis, chosen.metric, arguments.smooth)
        scores = view.score_tables(comparison, printer.context)
        _print(printer, shown, scores, view.remarks(comparison, shown.x_label))
    if across:
        rows = across_view.standing_rows(across.variants[: view.MOST_LISTED])
        scores = view.as_tables(rows, printer.context, split=3)
        scores += view.as_tables(across_view.scale_rows(across), printer.context)
        _print(printer, across_view.profiles(across), scores, across_view.remarks(across))
    return 0


def _best_of(panel: Panel, comparison: Comparison) -> Panel:
    """The curves that a chart has room for. A single file's is why the user came, so it stays."""
    labels = {each.label for each in view.by_area(comparison)[: view.MOST_DRAWN]}
    labels |= {each.label for each in comparison.homework[:1]}
    variants = [each for each in panel.variants if each.label in labels]
    return Panel(variants, [each for each in panel.tables if each.label in labels])


def _print(printer: Printer, shown: Picture, tables: list[Text], remarks: Iterable[str]) -> None:
    blocks = map(printer.block, [draw_picture(shown, printer.context), *tables])
    print(*blocks, printer.prose(*remarks), sep="\n\n", end="\n\n")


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
    parser.add_argument(
        "--normalize",
        action="append",
        default=[],
        metavar="ENV=LOW..HIGH",
        help="across tasks, the returns that score 0 and 1 there; repeatable, and without ENV= for "
        "every task (default: from untrained to solved, or else to the best run)",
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
    return Choice(*(getattr(arguments, name) for name in Choice._fields))
