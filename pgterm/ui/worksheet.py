"""An update worked out in stages: the problem and the rule above, and a row for each stage.

The stepper's toy and a step of a real network are both drawn here. It grows to fill its room.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from rich.text import Text

from pgterm.ui.charts.looks import BLUE, GREEN, GREY, ORANGE, bar
from pgterm.ui.layout import beside, centred, fitted, lines, wrapped
from pgterm.ui.render import RenderContext

_LIT, _FRAME = f"bold {ORANGE}", f"dim {GREY}"
_NARROWEST_SIDE, _WIDE_SIDE, _CELL = 30, 100, 9
_TALL_ENOUGH_FOR_LARGE_TYPE = 26
_MOST_ROWS_FOR_A_STAGE = 5


class Term(NamedTuple):
    """One part of the rule. An operator has no value."""

    symbol: str
    value: str = ""
    known_from: int = 1  # the stage that finds its value
    lit_at: tuple[int, ...] = ()


class Stage(NamedTuple):
    """One row of the working, and what is said beside it."""

    label: str
    cells: list[str]  # one for each column, or one for the whole row
    working: list[str]
    moral: str


class Worksheet(NamedTuple):
    """All that is drawn. Stages count from 1."""

    title: str
    problem: str
    rules: list[list[Term]]  # the first that fits is shown
    columns: list[str]
    stages: list[Stage]
    taken: int = 0  # the column that is kept where only some fit
    picture: Callable[[int, RenderContext], list[Text]] | None = None  # of a stage, if it fits


def signed(value: float) -> str:
    """A number to four digits, with its sign."""
    return f"{value + 0.0:+.4g}".replace("-", "−", 1) if value else "0"


def plain(value: float) -> str:
    """A number to four digits."""
    return signed(value).removeprefix("+")


def factor(value: float) -> str:
    """The same, in brackets if it is negative."""
    return f"({plain(value)})" if value < 0 else plain(value)


def _large(text: str) -> list[str]:
    """A number in type three lines high. A word stays as it is, on the middle line."""
    from textual.renderables.digits import DIGITS, DIGITS3X3_BOLD

    if text.isalpha():
        blank = " " * len(text)
        return [blank, text, blank]
    rows = ["", "", ""]
    for character in text.translate(str.maketrans("−[]", "-()")):
        if character != " " and (at := 3 * DIGITS.find(character)) >= 0:
            glyph = [each.ljust(3)[:3] for each in DIGITS3X3_BOLD[at : at + 3]]
        else:
            glyph = [" ", " ", character] if character in ".," else [" ", character, " "]
        rows = [row + part.replace(".", "•") for row, part in zip(rows, glyph, strict=True)]
    return rows


def _rule(terms: list[Term], stage: int, large: bool, context: RenderContext) -> list[Text]:
    """The symbols, their values, and a line under the one that this stage is about."""
    rows = [Text() for _ in range(5 if large else 3)]
    for term in terms:
        symbol, lit = context.spelt(term.symbol), stage in term.lit_at
        value = context.spelt(term.value) or symbol
        shown = value if stage >= term.known_from else "?"
        value_rows, widest = (_large(shown), _large(value)[0]) if large else ([shown], value)
        if large and not term.value:
            value_rows, widest = ["", symbol, ""], symbol
        width = max(len(symbol), len(widest))
        parts = [symbol, *value_rows, context.glyphs("▔", "^") * width * lit]
        styles = "bold", "" if stage >= term.known_from and term.value else "dim"
        for index, (row, part) in enumerate(zip(rows, parts, strict=True)):
            row.append(f" {part:^{width}} ", _LIT if lit else styles[index > 0])
    return rows


def _heading(sheet: Worksheet, stage: int, room: RenderContext) -> list[Text]:
    """The problem and the rule, in as many lines as the room can spare."""
    spare = room.height - len(sheet.stages)
    sizes = [True] * (room.height >= _TALL_ENOUGH_FOR_LARGE_TYPE - 3 and not room.ascii_only)
    rules = [_rule(terms, stage, large, room) for large in [*sizes, False] for terms in sheet.rules]
    rule = next((rows for rows in rules if len(rows[0]) <= room.width), rules[-1])
    rule = [*centred(lines(rule), room.width).split(allow_blank=True)]
    problem = wrapped(Text(room.spelt(sheet.problem)), room.width)
    if spare < len(rule) + len(problem):
        return rule[: max(spare, 2)]
    gaps = spare - len(rule) - len(problem)
    return [*[Text()] * (gaps > 20), *problem, *[Text()] * (gaps > 3), *rule]


def _kept(columns: int, taken: int, count: int) -> list[int]:
    """The first columns, and always the action that was taken."""
    return sorted(sorted(range(columns), key=lambda at: at != taken)[:count])


def _spacing(sheet: Worksheet, room: RenderContext) -> tuple[int, int]:
    """How many lines lie above the first stage, and how many each one has."""
    pitch = min(max(room.height // len(sheet.stages), 1), _MOST_ROWS_FOR_A_STAGE)
    return max((room.height - pitch * len(sheet.stages) + (pitch > 1)) // 2, 0), pitch


def _table(sheet: Worksheet, stage: int, room: RenderContext) -> tuple[list[Text], str]:
    """The stages' rows, and the line of the columns' names that goes above them."""
    labels = [room.spelt(each.label) for each in sheet.stages]
    indent = max(map(len, labels)) + 3
    kept = _kept(len(sheet.columns), sheet.taken, max((room.width - indent) // _CELL, 1))
    above, pitch = _spacing(sheet, room)
    cells = [
        [room.spelt(each.cells[at]) for at in kept]
        if len(each.cells) > 1
        else [*map(room.spelt, each.cells)]
        for each in sheet.stages
    ]
    large_width = max(len(_large(cell)[0]) for row in cells for cell in row) + 4 if pitch > 2 else 0
    large = pitch > 2 and not room.ascii_only and indent + large_width * len(kept) <= room.width
    columns = [*map(room.spelt, sheet.columns)]
    widest = max(len(x) for row in (*cells, columns) for x in row if len(row) > 1 or len(kept) == 1)
    width = (
        large_width
        if large
        else min(max(widest + 2, _CELL + 8 * (pitch > 1)), (room.width - indent) // len(kept))
    )

    rows = [Text()] * above
    for number, (label, shown) in enumerate(zip(labels, cells, strict=True), 1):
        done, now = tuple(room.glyphs("✓▶", "+>"))
        sign = (now, _LIT) if number == stage else (done, GREEN) if number < stage else (" ", "")
        style = _LIT if number == stage else "" if number < stage else "dim"
        drawn = [_large(cell) if large else [cell] for cell in shown] if number <= stage else []
        each = width * len(kept) // len(shown)
        for line in range(pitch):
            named = line == large
            rows.append(
                Text.assemble(
                    sign if named else " ", (f" {label * named}".ljust(indent - 1), style)
                )
            )
            for cell in drawn:
                rows[-1].append(f"{cell[line] if line < len(cell) else '':^{max(each, 1)}}", style)
    rule = room.glyphs("─", "-")
    names = [f" {fitted(columns[at], max(width - 2, 1)).rstrip()} " for at in kept]
    more = f" +{len(sheet.columns) - len(kept)} more " * (len(kept) < len(sheet.columns))
    return rows, more.center(indent, rule) + "".join(
        name.center(max(width, 1), rule) for name in names
    )


class ProbabilityBars(NamedTuple):
    """A worksheet's picture of each action's probability, and of what the update makes of it."""

    names: Sequence[str]
    before: Sequence[float]
    after: Sequence[float]
    taken: int
    updated_at: int  # the stage from which the update is shown too

    def draw(self, stage: int, room: RenderContext) -> list[Text]:
        """As many of the bars as fit."""
        if stage < 2 or room.height < 2:  # the first stage has only logits
            return []
        kept = _kept(len(self.names), self.taken, min(room.height, 6))
        names = [room.spelt(f"π({fitted(self.names[at], 8).rstrip()})") for at in kept]
        indent, paired = max(map(len, names)) + 1, room.height >= 2 * len(kept)
        thickest = 3 if room.height < 30 else 7
        thick = min(max((room.height - len(kept)) // (2 * len(kept)), 1), thickest)
        rows = []
        for name, at in zip(names, kept, strict=True):
            shown = [(name, self.before[at], BLUE)]
            if stage >= self.updated_at:
                shown.append(("new", self.after[at], ORANGE))
            for label, value, colour in shown if paired else [(name, *shown[-1][1:])]:
                full = bar(value, max(room.width - indent - 7, 1), colour, room)
                bare = Text.assemble(" " * indent, full[: len(full.plain.rstrip("·."))])
                block = [bare] * thick
                block[(thick - 1) // 2] = Text.assemble(
                    f"{label:>{indent - 1}} ", full, f" {value:.4f}"
                )
                rows += block
            if room.height >= (2 * thick + 1) * len(kept):
                rows.append(Text())
        return rows


def _picture(sheet: Worksheet, stage: int, room: RenderContext) -> list[Text]:
    return sheet.picture(stage, room) if sheet.picture else []


def _said(stage: Stage, room: RenderContext, lit: bool) -> tuple[list[Text], list[Text]]:
    """A stage's working and its moral, in lines."""
    styled = (Text(room.spelt(each), _LIT if lit else "dim") for each in stage.working)
    moral = Text(room.spelt(stage.moral), "" if lit else "dim")
    return [row for each in styled for row in wrapped(each, room.width)], wrapped(moral, room.width)


def _side(sheet: Worksheet, stage: int, room: RenderContext) -> list[Text]:
    """This stage's working and its moral, under the picture if there is room for that."""
    above, pitch = _spacing(sheet, room)
    if room.width >= _WIDE_SIDE and pitch > 3:  # every stage keeps its words, beside its row
        width, notes = room.width * 3 // 5, [Text()] * above
        for number, each in enumerate(sheet.stages[:stage], 1):
            working, moral = _said(each, room.resized(width - 3), number == stage)
            notes += [*working, *moral, *[Text()] * pitch][:pitch]
        drawn = lines(
            ["", *_picture(sheet, stage, room.resized(room.width - width, room.height - 1))]
        )
        return [*beside((lines(notes), width), (drawn, room.width - width)).split(allow_blank=True)]
    working, moral = _said(sheet.stages[stage - 1], room.resized(min(room.width, 80)), True)
    spare = room.height - len(working) - len(moral)
    said = [*working, *[Text()] * (spare > 4 and bool(working)), *moral]
    top = [Text()] * (spare > 9)
    drawn_above = _picture(
        sheet, stage, room.resized(height=room.height - len(said) - len(top) - (spare > 2))
    )
    gap = [Text()] * bool(drawn_above and drawn_above[-1] and spare > 2)
    return [*top, *drawn_above, *gap, *said]


def draw_worksheet(sheet: Worksheet, stage: int, context: RenderContext) -> Text:
    """The worksheet at one stage, framed, and exactly as large as the context."""
    across, side, *corners = tuple(context.glyphs("─│╭╮├┬┤╰┴╯", "-|++++++++"))
    inside = context.resized(max(context.width - 4, 1), context.height - 3)
    heading = _heading(sheet, stage, inside)
    height = max(inside.height - len(heading), len(sheet.stages))
    most = max(min(inside.width - _NARROWEST_SIDE - 3, inside.width * 3 // 5), 1)
    table, names = _table(sheet, stage, context.resized(most, height))
    left = len(names)
    right = max(inside.width - left - 3, 1)
    beside_it = _side(sheet, stage, context.resized(right, height))

    def row(*parts: tuple[Sequence[Text], int], at: int) -> Text:
        text = Text.assemble((side, _FRAME))
        for block, width in parts:
            part = block[at].copy() if at < len(block) else Text()
            part.truncate(width, overflow="crop", pad=True)
            text.append(" ").append(part).append(f" {side}", _FRAME)
        return text

    title, count = f" {context.spelt(sheet.title)} ", f" stage {stage} of {len(sheet.stages)} "
    title = title[: max(inside.width - len(count), 0)]
    fill = across * (inside.width - len(title) - len(count))
    middle = Text(
        f"{corners[2]}{across}{names}{across}{corners[3]}{across * (right + 2)}{corners[4]}"
    )
    middle.highlight_regex(f"^.|[{across}]+[{corners[3]}{corners[4]}]?", _FRAME)
    return lines(
        [
            Text.assemble(
                (corners[0] + across, _FRAME),
                (title, "bold"),
                (fill, _FRAME),
                count,
                (across + corners[1], _FRAME),
            ),
            *(row((heading, inside.width), at=at) for at in range(len(heading))),
            middle,
            *(row((table, left), (beside_it, right), at=at) for at in range(height)),
            Text(
                f"{corners[5]}{across * (left + 2)}{corners[6]}{across * (right + 2)}{corners[7]}",
                _FRAME,
            ),
        ]
    )
