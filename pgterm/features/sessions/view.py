"""Sessions as rows of a list, in which a variant's seeds are one, and a preview of a row."""

import collections
import contextlib
import functools
import math
import re
import textwrap
from collections.abc import Sequence
from datetime import datetime
from pathlib import Path

import numpy as np
from rich.text import Text

from pgterm.config.spelling import as_flags, fewest_options
from pgterm.config.variants import labels, settings_in_brief
from pgterm.envs.catalogue import config_as_trained
from pgterm.stats.seeds import interquartile_mean
from pgterm.store import folders, housekeeping
from pgterm.store.columns import ColumnLog
from pgterm.ui.charts.lines import SMALLEST, Mark, line_chart
from pgterm.ui.curves import AXES, METRICS, seeds_series, solved_level, source_of
from pgterm.ui.layout import Column, fitted, lines, table_row
from pgterm.ui.render import RenderContext
from pgterm.ui.status import final_return, outcome_line
from pgterm.ui.tui.runs import Run, curves_of
from pgterm.ui.words import STATUS_STYLES, command_line, count, counted, number, printable

_is_example = functools.cache(folders.is_example)

_NAMED_BY_PGTERM = re.compile(r"\d{8}-\d{6}_|.*seed=\d+$")

FIGURES = {
    "seeds": "A row with + holds all the seeds of one setting. Right unfolds it.",
    "curve": "The training return from start to end. A ▼ after it means that it collapsed.",
    "return": "The last evaluation return. Over several seeds, their interquartile mean.",
}


def listing_columns(width: int) -> list[Column]:
    """The list's columns, at this width. A narrow one has no room for the time and the steps."""
    wide = width > 110
    before = [Column("", 2), Column("when", 11), Column("environment", 24 if wide else 14)]
    after = [Column("seeds", 8, True), Column("steps", 5, True)]
    after += [Column("curve", max(width // 8, 8)), Column("return", 7, True), Column("status", 8)]
    if not wide:
        del before[1], after[1]
    room = width - sum(column.width + 1 for column in before + after)
    return [*before, Column("run", max(room, 8)), *after]


def _sparkline(logs: Sequence[ColumnLog], width: int, context: RenderContext) -> str:
    """The mean training return in equal parts of the run."""
    curves = []
    for log in logs:
        returns = log["train_return"]
        known = returns[np.isfinite(returns)].clip(-1e100, 1e100)
        if len(known):
            stretched = known.repeat(math.ceil(width / len(known)))
            curves.append([part.mean() for part in np.array_split(stretched, width)])
    if not curves:
        return ""
    heights = np.mean(curves, axis=0)
    ramp = context.glyphs("▁▂▃▄▅▆", "_.-=+*#")
    shares = (heights - heights.min()) / (np.ptp(heights) or 1)
    return "".join(ramp[round(share * (len(ramp) - 1))] for share in shares)


def _collapses(runs: Sequence[Run]) -> list[tuple[Run, int]]:
    return [(run, x.iteration) for run in runs for x in run.notes() if x.kind == "collapse"]


def damaged_row(columns: list[Column], folder: Path, sign: str) -> Text:
    cells = {"": sign, "run": printable(folders.name_of(folder)), "status": ("damaged", "red")}
    return table_row(columns, [cells.get(each.heading, "") for each in columns])  # type: ignore[misc]


def names_of(firsts: Sequence[Run], columns: list[Column]) -> list[str]:
    """A name for each variant, given one of its runs. Any that look alike say what differs."""
    width = next(column.width for column in columns if column.heading == "run")
    names = [settings_in_brief(run.config)[:400] for run in firsts]
    alike = collections.defaultdict(list)
    for index, (run, name) in enumerate(zip(firsts, names, strict=True)):
        alike[run.config.env, fitted(name, width)].append(index)
    for indices in (each for each in alike.values() if len(each) > 1):
        runs = [firsts[index] for index in indices]
        sources = [source_of(run.log) if run.log else "" for run in runs]
        for index, label in zip(indices, labels([x.config for x in runs], sources), strict=True):
            names[index] = label
    return names


def listing_row(
    columns: list[Column], runs: Sequence[Run], name: str, sign: str, context: RenderContext
) -> Text:
    logs = [run.log for run in runs if run.log]
    widths = {x.heading: x.width for x in columns}
    log = logs[0]
    config = log.header.config
    if runs[0].label:
        name = f"{runs[0].label}: {name}"[: widths["run"]]
    elif len(logs) == 1 and not _NAMED_BY_PGTERM.match(log.folder.name):
        name = f"{log.folder.name}: {name}"[: widths["run"]]
    whole = [run.log for run in runs if run.log and not run.ended_short] or logs
    finals = [x for each in whole if (x := final_return(each)) is not None]
    status = next((run.status for run in runs if run.status != "finished"), "finished")
    seed = f"seed {config.seed}" if config.seed < 1000 else f"..{config.seed % 10_000:04}"
    fell = context.glyphs("▼", "V") if len(runs) == 1 and _collapses(runs) else ""
    sparkline = _sparkline(whole, widths["curve"] - 1, context)
    cells: dict[str, str | tuple[str, str]] = {
        "": (sign, "bold yellow"),
        "when": "example" if _is_example(log.folder) else _when(log),
        "environment": printable(config.env[:200]),
        "run": printable(name),
        "seeds": (counted(len(logs), "seed"), "bold") if len(logs) > 1 else seed,
        "steps": count(whole[0]["env_steps"][-1] if whole[0].length else 0),
        "curve": (sparkline + fell, "red" if fell else "blue"),
        "return": number(float(interquartile_mean(np.array(finals))) if finals else None),
        "status": (status, STATUS_STYLES.get(status, "")),
    }
    return table_row(columns, [cells[each.heading] for each in columns])


def _when(log: ColumnLog) -> str:
    with contextlib.suppress(ValueError, OverflowError):
        return datetime.fromisoformat(log.header.created or "").astimezone().strftime("%m-%d %H:%M")
    return ""


def _train_command(log: ColumnLog) -> str:
    """The shortest command that trains this run."""
    config = config_as_trained(log.header)
    # Flags after --from would be changes to the parent's settings, which this log does not hold.
    again = ["--config", str(folders.as_typed(log.folder))]
    flags = again if config.parent else as_flags(fewest_options(config))
    return command_line(["pgterm", "train", *flags])[:2000]


def words_of(folder: Path, log: ColumnLog | None, status: str) -> str:
    """The text in which the filter looks for a session."""
    words = f"{folders.name_of(folder)} {housekeeping.title_of(folder)} {status}"
    if not log:
        return words
    config = log.header.config
    return f"{words} {config.env} {settings_in_brief(config)} {_train_command(log)}"


def preview(runs: Sequence[Run], context: RenderContext) -> Text:
    def wrapped(words: str, style: str, most: int = 2) -> list[Text]:
        width = max(context.width, 8)
        rows = textwrap.wrap(words, width, max_lines=most, break_on_hyphens=False)
        return [Text(row, style) for row in rows]

    logs = [run.log for run in runs if run.log]
    log = logs[0]
    falls = _collapses(runs)
    if len(logs) > 1:
        fell = len({run for run, _ in falls})
        said = f"{len(logs)} seeds, of which {fell or 'none'} collapsed. Right unfolds them."
    else:
        said = outcome_line(log)
        if falls:
            said += f" It has {counted(len(falls), 'collapse')}."
        if parent := log.header.config.parent:
            said = f"A branch of {printable(parent.session)} at {parent.updates}. {said}"
    text = wrapped(f"$ {_train_command(log)}", "dim", 3)
    text += wrapped(said, "red" if log.end and log.end.error else "")
    drawn = curves_of(runs, AXES[0].column, METRICS[0].column)
    if drawn and context.height - len(text) >= SMALLEST[1]:
        sign = context.glyphs("▼", "V")
        marks = [
            Mark(log.along("env_steps")[at], sign, "bold red") for _, at in falls if len(logs) == 1
        ]
        chart = line_chart(
            seeds_series(drawn, 0),
            context.resized(height=context.height - len(text)),
            x_label="steps",
            y_label="training return",
            level=solved_level(logs, METRICS[0]),
            marks=marks,
        )
        text.append(chart.text)
    return lines(text)
