"""The words around the chart: the notes on the chosen curve, and how its run stands."""

from rich.text import Text

from pgterm.studies.reaching import solved_line
from pgterm.tui.runs import Run
from pgterm.tui.watch.board import Board, Row
from pgterm.views import table
from pgterm.views.notes import Note
from pgterm.views.words import counted, printable

# In Unicode, and in ASCII.
NOTE_SIGNS = {
    "solved": "✓S",
    "best": "★*",
    "collapse": "▼V",
    "zero advantages": "00",
    "no entropy": "!!",
    "blind critic": "CC",
}


def noted(board: Board) -> list[tuple[float, Run, Note]]:
    """The chosen row's notes, in order along the axis."""
    row = board.row
    found = [
        (board.timeline.x_of(run.log, note.iteration), run, note)
        for run in (row.runs if row and board.is_shown(row) else ())
        for note in run.notes()
        if run.log and note.iteration < run.length
    ]
    return sorted(found, key=lambda each: each[0])


def go_to_note(board: Board, by: int) -> bool:
    """Seeds may have notes at one place, so the order takes in the run too."""
    if not (board.chosen and (notes := noted(board))):
        return False
    head = board.timeline.playhead
    here = head.position, board.runs.index(board.chosen)
    places = sorted({(x, board.runs.index(run)) for x, run, _ in notes}, reverse=by < 0)
    onward = (place for place in places if (place > here if by > 0 else place < here))
    x, index = next(onward, places[0])
    board.chosen = board.runs[index]
    board.point_at(x)
    return True


def _worded(board: Board, run: Run, note: Note, ascii_only: bool) -> Text:
    seed = f"seed {run.config.seed}, " if board.row and len(board.row.runs) > 1 else ""
    where = f"{NOTE_SIGNS[note.kind][ascii_only]} {seed}iteration {note.iteration}  "
    return Text.assemble((where, "bold"), note.text)


def list_of_notes(board: Board, width: int, height: int, ascii_only: bool) -> Text:
    """Those revealed so far, starting late enough that the one at the playhead is in view."""
    head = board.timeline.playhead
    notes = [each for each in noted(board) if each[0] <= head.revealed]
    if not notes:
        return Text("Nothing to note so far.", "dim")
    worded = [_worded(board, run, note, ascii_only) for _, run, note in notes]
    at = max(sum(x <= head.position for x, _, _ in notes) - 1, 0)
    for index, text in enumerate(worded):
        if index != at and not head.playing:
            text.stylize("dim")
    first = 0
    while (
        first < at and sum(len(t) // max(width - 6, 1) + 2 for t in worded[first : at + 1]) > height
    ):
        first += 1
    return Text("\n\n").join(worded[first:])


def remark(board: Board, ascii_only: bool, with_notes: bool) -> Text:
    """The one thing most worth saying about the chosen row just now."""
    if not (board.chosen and board.row):
        return Text("Nothing to watch yet. Press 1 to train, or 3 to replay a saved session.")
    timeline, runs = board.timeline, [board.chosen, *board.row.runs]
    head, notes = timeline.playhead, noted(board)
    failed = next((run for run in runs if run.status == "failed"), None)
    if failed and (head.playing or timeline.at_end):
        how = table.outcome(failed.log) if failed.log else "It did not start."
        return Text(f"{failed.trouble} {how}".strip(), "red")
    if not any(run.length for run in runs):
        return Text(_before_any_record(board.chosen))

    here = [each for each in notes if each[0] == head.position and each[1] is board.chosen]
    passed = [] if timeline.at_end else [each for each in notes if each[0] <= head.position][-1:]
    if with_notes and (worth := here or (passed if head.playing else [])):
        return Text(" ").join(_worded(board, run, note, ascii_only) for _, run, note in worth)
    outcome = Text()
    if board.chosen.held == "paused":
        outcome.append("Paused and saved; p lets it go on. ")
    elif timeline.at_end and board.chosen.log and not any(run.growing for run in runs):
        several = len(board.row.logs) > 1
        outcome.append(
            f"{_about_seeds(board.row) if several else table.outcome(board.chosen.log)} "
        )
    if seen := sum(x <= head.revealed for x, _, _ in notes):
        outcome.append(f"{counted(seen, 'note')}: press ] or [.", "dim")
    return outcome


def _about_seeds(row: Row) -> str:
    seeds = len(row.logs)
    solved = {run.config.seed for run in row.runs if any(n.kind == "solved" for n in run.notes())}
    line = solved_line(row.logs[0].header)
    reached = f"{len(solved)} of {seeds} seeds reached the solved line"
    return f"{reached if line is not None else f'{seeds} seeds'}; b shows each."


def _before_any_record(run: Run) -> str:
    if run.child:
        said = run.child.last_message()
        return printable(said) if said.startswith("Compiling") else "Starting the trainer."
    return {"queued": "Waiting for a free core.", "running": "No iteration is logged yet."}.get(
        run.status, f"It was {run.status} before its first iteration; r starts it."
    )
