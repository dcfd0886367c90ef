"""A little problem drawn as states joined by actions, from left to right."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from rich.cells import cell_len
from rich.text import Text

from pgterm.ui.charts.looks import BLUE, ORANGE
from pgterm.ui.layout import lines
from pgterm.ui.render import RenderContext
from pgterm.ui.words import printable

# A state, the label of an arrow, and the state that it leads to. After a | comes a state's note.
Arrow = tuple[str, str, str]


@dataclass
class _State:
    name: str
    note: str
    column: int = 0
    row: int = 0
    label: str = ""  # of the arrow that leads to it
    parent: "_State | None" = None
    children: list["_State"] = field(default_factory=list)


def _states(arrows: Sequence[Arrow], context: RenderContext) -> list[_State]:
    """A tree: each arrow leads to a new state, and leaves the latest one of its name."""

    def new(text: str) -> _State:
        name, _, note = context.spelt(printable(text)).partition("|")
        states.append(_State(name.strip(), note.strip()))
        return states[-1]

    def place(state: _State, row: int) -> int:
        state.row = row
        for child in state.children:
            row = place(child, row)
        return max(row, state.row + 1)

    states, latest = list[_State](), dict[str, _State]()
    for start, label, stop in arrows:
        name = start.partition("|")[0].strip()
        parent = latest[name] = latest.get(name) or new(start)
        child = latest[stop.partition("|")[0].strip()] = new(stop)
        child.parent, child.column = parent, parent.column + 1
        child.label = context.spelt(printable(label))
        parent.children.append(child)
    row = 0
    for root in (each for each in states if not each.parent):
        row = place(root, row)
    return states


def _drawn(states: list[_State], padding: int, context: RenderContext) -> Text:
    """With no padding a state takes one line, and otherwise a box."""
    across, down, fork, tee, elbow, head, *corners = tuple(
        context.glyphs("─│┬├╰▶╭╮╰╯", "-|+++>++++")
    )
    columns = [
        [x for x in states if x.column == at] for at in range(1 + max(x.column for x in states))
    ]
    boxes = [max(cell_len(x.name) for x in each) + 2 + 2 * padding for each in columns]
    gaps = [max(cell_len(x.label) for x in each) + 6 + 2 * padding for each in columns]
    lefts = [sum(boxes[:at]) + sum(gaps[1 : at + 1]) for at in range(len(columns))]
    reach = (padding + 1) // 2  # of a box, above and below its name
    pitch = 2 * reach + 1 + (padding > 1 or any(each.note for each in states))
    cells: list[dict[int, tuple[str, str]]] = [
        {} for _ in range(pitch * (1 + max(x.row for x in states)))
    ]

    for state in states:
        left, width, line = lefts[state.column], boxes[state.column], state.row * pitch + reach
        for offset in range(-reach, reach + 1):
            ends = (
                "[]"
                if not reach
                else corners[:2]
                if offset == -reach
                else corners[2:]
                if offset == reach
                else down * 2
            )
            filling = across if reach and abs(offset) == reach else " "
            name = state.name * (not offset)
            cells[line + offset] |= {
                left: (ends[0], BLUE),
                left + 1: (name.center(width - 2, filling), "bold" if name else BLUE),
                left + width - 1: (ends[1], BLUE),
            }
        if state.note:
            cells[line + reach + 1][max(left + (width - len(state.note)) // 2, 0)] = state.note, ""
        if parent := state.parent:
            start, gap = left - gaps[state.column], gaps[state.column]
            first, last = (state is parent.children[at] for at in (0, -1))
            joint = (across if last else fork) if first else elbow if last else tee
            for above in range(parent.row * pitch + reach + 1, line):
                cells[above].setdefault(start, (f" {down}", "dim"))
            label = f" {state.label} " if state.label else ""
            before = (gap - 3 - cell_len(label)) // 2
            cells[line] |= {
                start: ((across if first else " ") + joint + across * before, "dim"),
                start + 2 + before: (label, f"bold {ORANGE}"),
            }
            after = start + 2 + before + cell_len(label)
            cells[line][after] = across * (left - after - 1) + head, "dim"

    rows = [Text() for _ in cells]
    for row, pieces in zip(rows, cells, strict=True):
        for column, (words, style) in sorted(pieces.items()):
            row.append(" " * (column - row.cell_len)).append(words, style)
    while not rows[-1]:
        rows.pop()
    return lines(rows)


def draw_diagram(arrows: Sequence[Arrow], context: RenderContext) -> Text:
    """The largest drawing of these arrows that fits. With a height of 0, any height does."""
    if not arrows:
        return Text()
    states = _states(arrows, context)
    for padding in (4, 3, 2, 1, 0) if context.height else (1, 0):
        rows = (drawn := _drawn(states, padding, context)).split()
        if max(row.cell_len for row in rows) <= context.width and len(rows) <= (
            context.height or len(rows)
        ):
            break
    return drawn
