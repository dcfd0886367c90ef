"""What `compare` and `export` share: which runs and CSV files, and which of their curves."""

import argparse
import glob
import os
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from pgterm.cli.parser import Parser, within
from pgterm.errors import UsageError, notice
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


class _Expanded(argparse.Action):
    """A quoted pattern of paths is expanded as a shell would. One of sessions' names is left."""

    def __call__(self, _: object, arguments: argparse.Namespace, names: Any, *__: object) -> None:
        found = ([name] if os.path.lexists(name) else sorted(glob.glob(name)) for name in names)  # noqa: PTH207
        arguments.runs = [
            each for name, paths in zip(names, found, strict=True) for each in paths or [name]
        ]


def add_curve_options(parser: Parser) -> None:
    parser.add_argument(
        "runs",
        nargs="+",
        action=_Expanded,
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
    if not (arguments.metric or tables) and gathering.shared_target(logs) is not None:
        metric = _figure(METRICS, "--metric", "eval_return", None)
    if not (variants or tables):
        raise UsageError("none of those sessions has a curve")
    if tables and len(variants) > 1:
        raise UsageError(
            f"a CSV file can lie over only one environment, not {' and '.join(variants)}"
        )
    if logs:
        variants = _that_log(metric, variants)
    return Gathered(variants or {"": []}, tables, axis, metric)


def _that_log(metric: Figure, by_env: dict[str, list[Variant]]) -> dict[str, list[Variant]]:
    kept: dict[str, list[Variant]] = {}
    lacking = []
    for env, variants in by_env.items():
        for variant in variants:
            if all(np.isnan(log[metric.column]).all() for log in variant.logs):
                lacking.append(variant.label)
            else:
                kept.setdefault(env, []).append(variant)
    if not kept:
        raise UsageError(f"none of those sessions logs {metric.column}: choose another --metric")
    for label in lacking:
        notice("Left out: %s, which logs no %s.", label, metric.label)
    return kept
