"""What `compare` and `export` share: which runs and CSV files, and which of their curves."""

import argparse
from collections.abc import Sequence
from typing import NamedTuple

from pgterm.cli.parser import Parser, within
from pgterm.errors import UsageError
from pgterm.store.course import COURSE_COLUMNS
from pgterm.store.spreadsheets import plain_name
from pgterm.studies import gathering
from pgterm.studies.gathering import Table, Variant
from pgterm.views.overlay import AXES, METRICS, Figure


class Gathered(NamedTuple):
    variants: dict[str, list[Variant]]  # by environment
    tables: list[Table]
    axis: Figure
    metric: Figure


def add_curve_options(parser: Parser) -> None:
    parser.add_argument(
        "runs",
        nargs="+",
        metavar="RUN",
        help="a session, a folder of them, a pattern such as 'examples/cartpole*', or a CSV file",
    )
    for name, figures in (("axis", AXES), ("metric", METRICS)):
        known = ", ".join(each.column for each in figures)
        parser.add_argument(f"--{name}", metavar="NAME", help=f"{known} (default: the first)")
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


def _figure(figures: Sequence[Figure], flag: str, asked: str | None, column: str | None) -> Figure:
    """Unless one is asked for, the sessions follow the CSV's column where they know it."""
    known = {
        plain_name(name): each
        for each in figures
        for name in (
            each.column,
            each.label,
            each.brief,
            COURSE_COLUMNS.get(each.column, each.column),
        )
    }
    if asked and plain_name(asked) not in known:
        raise UsageError(
            f"{flag} must be one of {', '.join(each.column for each in figures)}, not {asked!r}"
        )
    return known.get(plain_name(asked or column or ""), figures[0])


def read_tables(arguments: argparse.Namespace) -> tuple[list[Table], Figure, Figure]:
    axis = _figure(AXES, "--axis", arguments.axis, arguments.x)
    metric = _figure(METRICS, "--metric", arguments.metric, arguments.y)
    files = [path for name in arguments.runs if (path := gathering.table_in(name))]
    if not files and (arguments.x or arguments.y or arguments.decimal):
        raise UsageError(
            "--x, --y and --decimal are for CSV files; for sessions, use --axis and --metric"
        )
    how = axis.column, metric.column, arguments.x, arguments.y, arguments.decimal
    return [gathering.read_table(path, *how) for path in files], axis, metric


def gather(arguments: argparse.Namespace) -> Gathered:
    tables, axis, metric = read_tables(arguments)
    logs = gathering.read_logs(
        gathering.log_paths(name for name in arguments.runs if not gathering.table_in(name))
    )
    variants = gathering.by_environment(logs)
    if not (variants or tables):
        raise UsageError("none of those sessions has a curve")
    if tables and len(variants) > 1:
        raise UsageError(
            f"a CSV file can lie over only one environment, not {' and '.join(variants)}"
        )
    if logs and all(
        getattr(each, metric.column) is None for log in logs for each in log.iterations
    ):
        raise UsageError(f"none of those sessions logs {metric.column}: choose another --metric")
    return Gathered(variants or {"": []}, tables, axis, metric)
