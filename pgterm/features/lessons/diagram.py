"""A little problem drawn as states joined by actions, from left to right."""

from collections import defaultdict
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
Piece = tuple[str, str]  # some text, and its style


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
    """Lay out a tree. Each arrow starts at the latest state of its name, and ends at a new one."""
    states: list[_State] = []
    latest: dict[str, _State] = {}

    def name_in(text: str) -> str:
        return text.partition("|")[0].strip()

    def new(text: str) -> _State:
        name, _, note = context.spelt(printable(text)).partition("|")
        state = latest[name_in(text)] = _State(name.strip(), note.strip())
        states.append(state)
        return state

    def place(state: _State, row: int) -> int:
        """Give rows to a state and its descendants, and return the first row that is left free."""
        state.row = row
        for child in state.children:
            row = place(child, row)
        return max(row, state.row + 1)

    for start, label, stop in arrows:
        parent = latest.get(name_in(start)) or new(start)
        child = new(stop)
        child.parent = parent
        child.column = parent.column + 1
        child.label = context.spelt(printable(label))
        parent.children.append(child)
    row = 0
    for state in states:
        if not state.parent:
            row = place(state, row)
    return states


def _box(name: str, width: int, reach: int, context: RenderContext) -> list[list[Piece]]:
    """A state's box, with `reach` lines above its name and as many below."""
    label = name.center(width - 2), "bold" if name else BLUE
    if not reach:
        return [[("[", BLUE), label, ("]", BLUE)]]
    across, down = context.glyphs(("─", "│"), ("-", "|"))
    top, bottom = (
        [(left + across * (width - 2) + right, BLUE)]
        for left, right in context.glyphs([("╭", "╮"), ("╰", "╯")], [("+", "+"), ("+", "+")])
    )
    blank = [[(down + " " * (width - 2) + down, BLUE)]] * (reach - 1)
    return [top, *blank, [(down, BLUE), label, (down, BLUE)], *blank, bottom]


def _arrow(parent: _State, state: _State, width: int, context: RenderContext) -> list[Piece]:
    """The arrow that leads to a state, from where it parts from its siblings."""
    across, fork, tee, elbow, head = tuple(context.glyphs("─┬├╰▶", "-+++>"))
    is_last = state is parent.children[-1]
    if state is parent.children[0]:
        joint = across + (across if is_last else fork)
    else:
        joint = " " + (elbow if is_last else tee)
    label = f" {state.label} " if state.label else ""
    shaft = width - 3 - cell_len(label)
    return [
        (joint + across * (shaft // 2), "dim"),
        (label, f"bold {ORANGE}"),
        (across * (shaft - shaft // 2) + head, "dim"),
    ]


def _drawn(states: list[_State], padding: int, context: RenderContext) -> Text:
    """With no padding a state takes one line, and otherwise a box."""
    depth = 1 + max(x.column for x in states)
    columns = [[x for x in states if x.column == at] for at in range(depth)]
    boxes = [max(cell_len(x.name) for x in each) + 2 + 2 * padding for each in columns]
    gaps = [max(cell_len(x.label) for x in each) + 6 + 2 * padding for each in columns]
    reach = (padding + 1) // 2  # of a box, above and below its name
    pitch = 2 * reach + 1
    if padding > 1 or any(each.note for each in states):
        pitch += 1

    cells: dict[int, dict[int, list[Piece]]] = defaultdict(dict)  # by line, then by column
    for state in states:
        left = sum(boxes[: state.column]) + sum(gaps[1 : state.column + 1])
        top = state.row * pitch
        width = boxes[state.column]
        for line, pieces in enumerate(_box(state.name, width, reach, context), top):
            cells[line][left] = pieces
        if state.note:
            start = max(left + (width - len(state.note)) // 2, 0)
            cells[top + 2 * reach + 1][start] = [(state.note, "")]
        if state.parent:
            gap = gaps[state.column]
            for line in range(state.parent.row * pitch + reach + 1, top + reach):
                cells[line].setdefault(left - gap, [(context.glyphs(" │", " |"), "dim")])
            cells[top + reach][left - gap] = _arrow(state.parent, state, gap, context)

    rows = [Text() for _ in range(1 + max(cells))]
    for line, row in enumerate(rows):
        for column, pieces in sorted(cells[line].items()):
            row.append(" " * (column - row.cell_len)).append_tokens(pieces)
    return lines(rows)


def draw_diagram(arrows: Sequence[Arrow], context: RenderContext) -> Text:
    """The largest drawing of these arrows that fits. With a height of 0, any height does."""
    if not arrows:
        return Text()
    states = _states(arrows, context)
    for padding in (4, 3, 2, 1, 0) if context.height else (1, 0):
        drawn = _drawn(states, padding, context)
        rows = drawn.split()
        is_too_tall = context.height and len(rows) > context.height
        if max(row.cell_len for row in rows) <= context.width and not is_too_tall:
            break
    return drawn
