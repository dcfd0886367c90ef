"""A session in a list: its row, the words that find it, and a preview."""

import contextlib
import functools
import shlex
import textwrap
from datetime import datetime
from pathlib import Path

from rich.text import Text

from pgterm.charts.lines import SMALLEST, line_chart
from pgterm.config import RunConfig
from pgterm.config.spelling import as_flags, fewest_options
from pgterm.config.variants import settings_in_brief
from pgterm.store import folders
from pgterm.store.columns import ColumnLog
from pgterm.views.layout import Column, fitted, lines, table_row
from pgterm.views.overlay import AXES, METRICS, solved_level, variant_series
from pgterm.views.table import outcome, score
from pgterm.views.words import STATUS_STYLES, count, number, printable

_is_example = functools.cache(folders.is_example)


def columns(width: int) -> list[Column]:
    figures = [Column("seed", 4, True), Column("steps", 5, True), Column("return", 7, True)]
    before = [Column("", 1), Column("when", 11), Column("environment", 24 if width > 110 else 14)]
    after = [*figures, Column("status", 8)]
    room = width - sum(column.width + 1 for column in before + after)
    return [*before, Column("run", max(room, 8)), *after]


def row(
    columns: list[Column], folder: Path, log: ColumnLog | None, status: str, marked: bool
) -> Text:
    mark = "*" if marked else "", "bold"
    if not log:
        name = printable(folders.name_of(folder))
        return table_row(columns, [mark, "", "", name, "", "", "", ("damaged", "red")])
    config = log.header.config
    cells: list[str | tuple[str, str]] = [
        mark,
        ("example" if _is_example(folder) else _when(log), "dim"),
        printable(config.env[:200]),
        printable(settings_in_brief(config)[:400]),
        str(config.seed) if config.seed < 10_000 else f"..{config.seed % 100:02}",
        count(log["env_steps"][-1] if log.length else 0),
        number(score(log)),
        (status, STATUS_STYLES.get(status, "")),
    ]
    return table_row(columns, cells)


def _when(log: ColumnLog) -> str:
    with contextlib.suppress(ValueError, OverflowError):
        return datetime.fromisoformat(log.header.created or "").astimezone().strftime("%m-%d %H:%M")
    return ""


def train_command(config: RunConfig) -> str:
    return printable(shlex.join(["pgterm", "train", *as_flags(fewest_options(config))])[:2000])


def words_of(folder: Path, log: ColumnLog | None, status: str) -> str:
    config = log and log.header.config
    about = (
        f"{config.estimator} {settings_in_brief(config)} {train_command(config)}" if config else ""
    )
    return f"{folders.name_of(folder)} {status} {about}"


def preview(log: ColumnLog, width: int, height: int, ascii_only: bool) -> Text:
    def wrapped(words: str, style: str) -> list[Text]:
        return [Text(line, style) for line in textwrap.wrap(words, max(width, 8), max_lines=2)]

    text = [
        Text(fitted(printable(folders.name_of(log.folder)), width), "bold"),
        *wrapped(f"$ {train_command(log.header.config)}", "dim"),
        *wrapped(outcome(log), "red" if log.end and log.end.error else ""),
    ]
    if log.length and height - len(text) >= SMALLEST[1]:
        series = variant_series([log], 0, AXES[0], METRICS[0])
        level = solved_level([log], METRICS[0])
        chart = line_chart(
            series,
            width,
            height - len(text),
            x_label="steps",
            y_label="return",
            level=level,
            ascii_only=ascii_only,
        )
        text.append(chart.text)
    return lines(text)
