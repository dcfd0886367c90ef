"""The text around the chart: the table of runs, the playhead's slider, and the notes."""

import collections
import math
from typing import NamedTuple

import numpy as np
from rich.text import Text

from pgterm.errors import Progress
from pgterm.features.play.stills import stills
from pgterm.features.play.view import draw_scene
from pgterm.features.watch.board import Board, Row
from pgterm.stats.claims import solved_line
from pgterm.stats.curves import smoothed
from pgterm.stats.seeds import interquartile_mean
from pgterm.ui.charts.looks import BLUE, RED, look
from pgterm.ui.curves import Metric
from pgterm.ui.layout import Column, centred, lines, table_heading, table_row, that_fit
from pgterm.ui.notes import Note
from pgterm.ui.render import RenderContext
from pgterm.ui.status import outcome_line, seconds_left
from pgterm.ui.tui.answers import progress_line
from pgterm.ui.tui.runs import Run
from pgterm.ui.words import STATUS_STYLES, Pace, count, counted, duration, number

_URGENCY = ("failed", "running", "starting", "queued", "cut off", "stopped", "finished")
_LOOK_BACK = 100  # for a return, as a PPO batch may finish no episode
STATE_WIDTH, _PLACE_WIDTH = 12, 30  # on either side of the slider

# In Unicode, and in ASCII.
NOTE_SIGNS = {
    "solved": "✓S",
    "best": "★*",
    "collapse": "▼V",
    "zero advantages": "00",
    "no entropy": "!!",
    "blind critic": "CC",
    "noise": "~~",
    "unmeasured": "??",
}
NOTE_FIGURES = {
    "✓ ★ ▼": "Notes on the axis: first solved, the best policy, and a collapse. ] reads the next.",
    "0 ! C": "Notes too: a batch that taught nothing, no exploring left, and a weak critic.",
    "~ ?": "Notes on noise: a batch too small for it, or with too few episodes to tell.",
    "train, eval": "In the table: the training and evaluation returns, at the playhead.",
}


def first_in_view(board: Board, height: int) -> int:
    """The first row of the table that shows, so that the chosen one does too."""
    at = board.row.look if board.row else 0
    return min(max(at - (height - 1) // 2, 0), max(len(board.rows) - (height - 1), 0))


def runs_table(board: Board, context: RenderContext) -> Text:
    """The table under the chart, which is also its legend: each row's figures at the playhead."""
    if not board.rows:
        return Text()
    metrics = [board.metric, *(each for each in board.metrics() if each != board.metric)]
    most_for_label = max(context.width - 46, context.width // 3)
    label_width = max(min(max(len(row.label) for row in board.rows), most_for_label), 12)
    heading = "run"
    if board.row and len(board.rows) >= context.height:
        heading = f"run {board.row.look + 1} of {len(board.rows)}"
    fixed = [Column("", 3), Column(heading, label_width), Column("status", 12)]
    pace = [Column("steps/s", 7, True)]
    if any(run.growing for run in board.runs):
        pace.append(Column("time left", 11 if context.width > 100 else 9, True))
    room = context.width - sum(column.width + 1 for column in fixed + pace)
    figures = that_fit([Column(each.brief, 8, True) for each in metrics], room)
    columns = [*fixed, *figures, *pace]

    table = [table_heading(columns)]
    first = first_in_view(board, context.height)
    for row in board.rows[first : first + context.height - 1]:
        colour, _, swatch = look(row.look, context)
        chosen = board.chosen in row.runs
        shown = board.is_shown(row)
        pointer = ">" if chosen and len(board.rows) > 1 else " "
        style = "bold" if chosen else ""
        cells: list[str | tuple[str, str]] = [
            (f"{pointer} {swatch if shown else ' '}", colour),
            (_label(row, label_width), style if shown else "dim"),
            _status(row) if shown else ("hidden", "dim"),
            *(_reading(board, row, metric) for metric in metrics[: len(figures)]),
            *_pace(row, pace[-1].width),
        ]
        table.append(table_row(columns, cells))
    return lines(table)


def _label(row: Row, width: int) -> str:
    """Short of room, the settings tell rows apart better than their number of seeds."""
    crowded = len(row.label) > width and len(row.runs) > 1
    return row.name if crowded else row.label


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


def _reading(board: Board, row: Row, metric: Metric) -> str:
    """The value on the chart at the playhead, or the last one of a run that ends before it."""
    values = []
    for log in row.counted:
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
    running = [run for run in row.runs if run.status == "running" and run.length]
    live = [(run.config, run.log.iterations[-1]) for run in running if run.log]
    if not live:
        return rate, ""
    lefts = [seconds_left(config, last) for config, last in live]
    whole_run = lefts[0] + live[0][1].wall_s
    waiting = sum(run.status in ("queued", "starting") for run in row.runs)
    left = max(lefts) + math.ceil(waiting / len(live)) * whole_run
    words = duration(left) if left >= 10 else f"{left:.0f} s"
    return rate, words if len(words) <= width else " ".join(words.split()[:2])


def slider_width(width: int) -> int:
    return max(width - STATE_WIDTH - _PLACE_WIDTH, 0)


def transport(board: Board, context: RenderContext) -> Text:
    """The playhead's line: whether it plays, its slider, and where it is."""
    timeline = board.timeline
    if not (log := timeline.lead()):
        return Text()
    head = timeline.playhead
    extent = timeline.extent
    if not head.playing:
        state = "paused"
    elif board.is_growing and timeline.logged - head.position < extent / 30:
        state = "live"
    else:
        state = "end" if timeline.at_end else f"playing {head.speed:g}x"
    line = Text(no_wrap=True)
    line.append(state.ljust(STATE_WIDTH), "bold green" if state == "live" else "bold")

    if size := slider_width(context.width):
        at = min(int(head.position / extent * size), size - 1)
        logged = min(int(timeline.logged / extent * size), size - 1)
        played, knob, ahead, unlogged = tuple(context.glyphs("━●─·", "=O-."))
        line.append(played * at, BLUE).append(knob)
        line.append((ahead * (logged - at)).ljust(size - 1 - at, unlogged), "dim")

    iteration = max(timeline.iteration_in(log), 0)
    steps = count(log["env_steps"][iteration])
    detail = f"zoom {timeline.zoom}x" if timeline.zoom > 1 else f"{steps} steps"
    return line.append(f"iteration {iteration}  {detail}".rjust(_PLACE_WIDTH))


class Noted(NamedTuple):
    x: float
    run: Run
    note: Note


def noted(board: Board) -> list[Noted]:
    """The chosen row's notes, in order along the axis."""
    row = board.row
    found = [
        Noted(board.timeline.x_of(run.log, note.iteration), run, note)
        for run in (row.runs if row and board.is_shown(row) else ())
        for note in run.notes()
        if run.log and note.iteration < run.length
    ]
    return sorted(found, key=lambda each: each.x)


def go_to_note(board: Board, by: int) -> bool:
    """Move the playhead to the next note, or the one before. Returns whether there was any."""
    notes = noted(board)
    if not (board.chosen and notes):
        return False
    head = board.timeline.playhead
    here = head.position, board.runs.index(board.chosen)
    places = sorted({(x, board.runs.index(run)) for x, run, _ in notes}, reverse=by < 0)
    onward = (place for place in places if (place > here if by > 0 else place < here))
    x, index = next(onward, places[0])
    board.chosen = board.runs[index]
    board.point_at(x)
    return True


def _worded(board: Board, run: Run, note: Note, context: RenderContext) -> Text:
    seed = f"seed {run.config.seed}, " if board.row and len(board.row.runs) > 1 else ""
    where = f"{context.glyphs(*NOTE_SIGNS[note.kind])} {seed}iteration {note.iteration}  "
    return Text.assemble((where, note_style(note)), note.text)


def note_style(note: Note) -> str:
    """The chart's colours belong to its runs, so only a collapse has one."""
    return f"bold {RED}" if note.kind == "collapse" else "bold"


def list_of_notes(board: Board, context: RenderContext) -> Text:
    """The notes revealed so far, from late enough that the one at the playhead is in view."""
    head = board.timeline.playhead
    notes = [each for each in noted(board) if each.x <= head.revealed]
    if not notes:
        return Text("Nothing to note so far.", "dim")
    worded = [_worded(board, run, note, context) for _, run, note in notes]
    at = max(sum(x <= head.position for x, _, _ in notes) - 1, 0)
    for index, text in enumerate(worded):
        if index != at and not head.playing:
            text.stylize("dim")
    heights = [len(text) // max(context.width - 6, 1) + 2 for text in worded]
    first = 0
    while first < at and sum(heights[first : at + 1]) > context.height:
        first += 1
    return Text("\n\n").join(worded[first:])


def remark(board: Board, context: RenderContext, with_notes: bool) -> Text:
    """The one thing most worth saying about the chosen row just now."""
    if not (board.chosen and board.row):
        return Text("Nothing to watch yet. Press 1 to train, or 3 to replay a saved session.")
    timeline = board.timeline
    head = timeline.playhead
    runs = [board.chosen, *board.row.runs]
    failed = next((run for run in runs if run.status == "failed"), None)
    if failed and (head.playing or timeline.at_end):
        how = outcome_line(failed.log) if failed.log else "It did not start."
        trouble = f"{failed.trouble.rstrip('.')}. " if failed.trouble else ""
        return Text(trouble + how, "red")
    if not any(run.length for run in runs):
        return Text()
    if timeline.at_end and (verdict := board.verdict()):
        return Text.assemble((verdict, "bold"), ("  E explains, w writes the figure.", "dim"))

    notes = noted(board)
    worth = [each for each in notes if each.x == head.position and each.run is board.chosen]
    if not worth and head.playing and not timeline.at_end and len(board.row.runs) == 1:
        worth = [each for each in notes if each.x <= head.position][-1:]
    if with_notes and worth:
        return Text(" ").join(_worded(board, run, note, context) for _, run, note in worth)
    outcome = Text()
    if timeline.at_end and board.chosen.log and not any(run.growing for run in runs):
        several = len(board.row.logs) > 1
        outcome.append(f"{_about_seeds(board.row) if several else outcome_line(board.chosen.log)} ")
    if seen := sum(x <= head.revealed for x, _, _ in notes):
        outcome.append(f"{counted(seen, 'note')}: press ] or [.", "dim")
    return outcome


def _about_seeds(row: Row) -> str:
    logs = row.counted
    said = counted(len(logs), "seed")
    if solved_line(logs[0].header) is not None:
        runs = (run for run in row.runs if run.log in logs)
        solved = sum(any(note.kind == "solved" for note in run.notes()) for run in runs)
        said = f"{solved} of {said} reached the solved line"
    if short := len(row.logs) - len(logs):
        said += f", and {short} more ended short"
    return f"{said}; S shows each."


def before_any_record(run: Run, seconds: float, context: RenderContext) -> Text:
    """What stands in for the chart until a run has logged something: the task, and the wait."""
    if run.worker or run.status == "queued":
        starting = Progress("Starting the trainer" if run.worker else "Waiting for a free core")
        progress = run.progress or starting
        said = [progress_line(progress, seconds, Pace(), context)]
        if progress.doing.startswith("Compiling"):
            said.append(Text("They are kept, for each kind of task and network."))
    elif run.status == "running":
        said = [Text("No iteration is logged yet.")]
    else:
        said = [Text(f"It was {run.status} before its first iteration; s starts it.")]
    room = context.resized(height=context.height * 2 // 3)
    still = stills().get(run.config.env)
    above = draw_scene(still, room) if still else Text("\n" * (room.height // 2))
    return lines([above, "", *(centred(each, context.width) for each in said)])
