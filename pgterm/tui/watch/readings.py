"""The table under the chart, which is also its legend, and the transport's line."""

import collections
import math

import numpy as np
from rich.text import Text

from pgterm.charts.looks import BLUE, look
from pgterm.stats.curve import smoothed
from pgterm.stats.seeds import interquartile_mean
from pgterm.tui.watch.board import Board, Row
from pgterm.tui.watch.timeline import Timeline
from pgterm.views.layout import Column, lines, table_heading, table_row, that_fit
from pgterm.views.overlay import Figure
from pgterm.views.progress import seconds_left
from pgterm.views.words import STATUS_STYLES, count, duration, number

_URGENCY = ("failed", "running", "starting", "queued", "paused", "cut off", "stopped", "finished")
_LOOK_BACK = 100  # for a return, as a PPO batch may finish no episode
STATE_WIDTH, _PLACE_WIDTH = 12, 30


def first_in_view(board: Board, height: int) -> int:
    at = board.row.look if board.row else 0
    return min(max(at - (height - 1) // 2, 0), max(len(board.rows) - (height - 1), 0))


def runs_table(board: Board, width: int, height: int, ascii_only: bool) -> Text:
    if not board.rows:
        return Text()
    metrics = [board.metric, *(each for each in board.metrics() if each != board.metric)]
    label = min(max(len(row.label) for row in board.rows), max(width - 46, width // 3))
    first, more = first_in_view(board, height), len(board.rows) >= height
    heading = f"run {board.row.look + 1} of {len(board.rows)}" if more and board.row else "run"
    fixed = [Column("", 3), Column(heading, max(label, 12)), Column("status", 12)]
    pace = [Column("steps/s", 7, True), Column("left", 11 if width > 100 else 7, True)]
    room = width - sum(column.width + 1 for column in fixed + pace)
    figures = that_fit([Column(each.brief, 8, True) for each in metrics], room)
    columns = [*fixed, *figures, *pace]

    table = [table_heading(columns)]
    for row in board.rows[first : first + height - 1]:
        colour, marker = look(row.look, ascii_only)
        chosen, shown = board.chosen in row.runs, board.is_shown(row)
        pointer = ">" if chosen and len(board.rows) > 1 else " "
        cells: list[str | tuple[str, str]] = [
            (f"{pointer} {marker if shown else ' '}", colour),
            (_label(row, fixed[1].width), "dim" if not shown else "bold" if chosen else ""),
            _status(row) if shown else ("hidden", "dim"),
            *(_reading(board, row, metric) for metric in metrics[: len(figures)]),
            *_pace(row, pace[1].width),
        ]
        table.append(table_row(columns, cells))
    return lines(table)


def _label(row: Row, width: int) -> str:
    """Short of room, the settings tell rows apart better than their number of seeds."""
    crowded = len(row.label) > width and len(row.runs) > 1
    return row.label.rpartition(", ")[0] if crowded else row.label


def _status(row: Row) -> tuple[str, str]:
    counts = collections.Counter(run.status for run in row.runs)
    status = min(counts, key=_URGENCY.index)
    if len(counts) == 1:
        words = status
    elif status in ("running", "starting"):
        words = f"{counts['finished']}/{len(row.runs)} done"
    else:
        words = f"{counts[status]} {status}"
    return words, STATUS_STYLES.get(status, "")


def _reading(board: Board, row: Row, metric: Figure) -> str:
    """The value on the chart at the playhead, or the last one of a run that ends before it."""
    values = []
    for log in row.logs:
        stop = board.timeline.iteration_in(log) + 1
        recent = log[metric.column][max(stop - board.smoothing - _LOOK_BACK, 0) : stop]
        recent = smoothed(recent, board.smoothing)
        values += recent[~np.isnan(recent)][-1:].tolist()
    return number(float(interquartile_mean(np.array(values))) if values else None)


def _pace(row: Row, width: int) -> tuple[str, str]:
    """Steps a second for one run, and the time until the row's last has finished."""
    newest = [log.iterations[-1] for log in row.logs]
    seconds = sum(record.wall_s for record in newest)
    if seconds < 1e-9:
        return "-", ""
    rate = count(sum(record.env_steps for record in newest) / seconds)
    live = [
        (r.config, r.log.iterations[-1])
        for r in row.runs
        if r.status == "running" and r.log and r.length
    ]
    if not live:
        return rate, ""
    lefts = [seconds_left(*each) for each in live]
    waiting = sum(run.status in ("queued", "starting") for run in row.runs)
    left = max(lefts) + math.ceil(waiting / len(live)) * (lefts[0] + live[0][1].wall_s)
    words = duration(left) if left >= 10 else f"{left:.0f} s"
    return rate, words if len(words) <= width else " ".join(words.split()[:2])


def slider_width(width: int) -> int:
    return max(width - STATE_WIDTH - _PLACE_WIDTH, 0)


def transport(timeline: Timeline, growing: bool, width: int, ascii_only: bool) -> Text:
    head, log = timeline.playhead, timeline.lead()
    if not log:
        return Text()
    if not head.playing:
        state = "paused", "bold"
    elif growing and timeline.logged - head.position < timeline.extent / 30:
        state = "live", "bold green"
    elif timeline.at_end:
        state = "end", "bold"
    else:
        state = f"playing {head.speed:g}x", "bold"
    size, extent = slider_width(width), timeline.extent
    at, logged = (min(int(x / extent * size), size - 1) for x in (head.position, timeline.logged))
    played, knob, ahead, unlogged = "=O-." if ascii_only else "━●─·"
    slider = (
        (played * at, BLUE),
        knob * (size > 0),
        (ahead * (logged - at) + unlogged * (size - 1 - max(logged, at)), "dim"),
    )
    iteration = max(timeline.iteration_in(log), 0)
    zoom = f"  zoom {timeline.zoom}x" if timeline.zoom > 1 else ""
    place = f"iteration {iteration}  {count(log['env_steps'][iteration])} steps"
    if zoom:
        place = f"iteration {iteration}{zoom}"
    return Text.assemble(
        (state[0].ljust(STATE_WIDTH), state[1]), *slider, place.rjust(_PLACE_WIDTH), no_wrap=True
    )
