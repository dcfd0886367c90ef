"""An update worked out in stages: the problem and the rule above, and a row for each stage.

The stepper's toy and a step of a real network are both drawn here. It grows to fill its room.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from rich.text import Text

from pgterm.ui.charts.looks import BLUE, GREEN, GREY, ORANGE, bar
from pgterm.ui.layout import beside, centred, fitted, lines, wrapped
from pgterm.ui.render import RenderContext

_LIT = f"bold {ORANGE}"
_FRAME = f"dim {GREY}"
_ASCII_FRAME = str.maketrans("─│╭╮├┬┤╰┴╯", "-|++++++++")
_NARROWEST_SIDE, _WIDE_SIDE = 30, 100
_CELL_WIDTH = 9
_TALL_ENOUGH_FOR_LARGE_TYPE = 23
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
    picture: Callable[[int, RenderContext], list[Text]] | None = None  # draws one for a stage


def signed(value: float) -> str:
    """A number to four digits, with its sign."""
    return f"{value + 0.0:+.4g}".replace("-", "−", 1) if value else "0"


def plain(value: float) -> str:
    """A number to four digits."""
    return signed(value).removeprefix("+")


def factor(value: float) -> str:
    """A number to four digits, in brackets if it is negative."""
    return f"({plain(value)})" if value < 0 else plain(value)


def _large(text: str) -> list[str]:
    """A number in type three lines high. A word stays as it is, on the middle line."""
    from textual.renderables.digits import DIGITS, DIGITS3X3_BOLD

    if text.isalpha():
        blank = " " * len(text)
        return [blank, text, blank]
    rows = ["", "", ""]
    for character in text.translate(str.maketrans("−[]", "-()")):
        if character != " " and character in DIGITS:
            at = 3 * DIGITS.index(character)
            glyph = [each.ljust(3)[:3] for each in DIGITS3X3_BOLD[at : at + 3]]
        else:
            glyph = [" ", " ", character] if character in ".," else [" ", character, " "]
        rows = [row + part.replace(".", "•") for row, part in zip(rows, glyph, strict=True)]
    return rows


def _rule(terms: list[Term], stage: int, large: bool, context: RenderContext) -> list[Text]:
    """The symbols, their values, and a line under the one that this stage is about."""
    rows = [Text() for _ in range(5 if large else 3)]
    for term in terms:
        symbol = context.spelt(term.symbol)
        value = context.spelt(term.value) or symbol
        is_known, is_lit = stage >= term.known_from, stage in term.lit_at
        shown = value if is_known else "?"
        if not large:
            value_rows, value_width = [shown], len(value)
        elif term.value:
            value_rows, value_width = _large(shown), len(_large(value)[0])
        else:
            value_rows, value_width = ["", symbol, ""], len(symbol)
        width = max(len(symbol), value_width)
        underline = context.glyphs("▔", "^") * width if is_lit else ""
        value_style = "" if is_known and term.value else "dim"
        parts = [(symbol, "bold"), *((each, value_style) for each in (*value_rows, underline))]
        for row, (part, style) in zip(rows, parts, strict=True):
            row.append(f" {part:^{width}} ", _LIT if is_lit else style)
    return rows


def _heading(sheet: Worksheet, stage: int, room: RenderContext) -> list[Text]:
    """The problem and the rule, in as many lines as the room can spare."""
    may_be_large = room.height >= _TALL_ENOUGH_FOR_LARGE_TYPE and not room.ascii_only
    sizes = (True, False) if may_be_large else (False,)
    rules = [_rule(terms, stage, large, room) for large in sizes for terms in sheet.rules]
    rule = next((rows for rows in rules if len(rows[0]) <= room.width), rules[-1])
    rule = list(centred(lines(rule), room.width).split(allow_blank=True))
    problem = wrapped(Text(room.spelt(sheet.problem)), room.width)
    spare = room.height - len(sheet.stages)
    blank_lines = spare - len(rule) - len(problem)
    if blank_lines < 0:
        return rule[: max(spare, 2)]
    if blank_lines > 20:
        problem.insert(0, Text())
    if blank_lines > 3:
        problem.append(Text())
    return problem + rule


def _kept(columns: int, taken: int, count: int) -> list[int]:
    """The indices of `count` columns: the first ones, and always the action that was taken."""
    return sorted(sorted(range(columns), key=lambda at: at != taken)[:count])


def _spacing(sheet: Worksheet, room: RenderContext) -> tuple[int, int]:
    """How many lines lie above the first stage, and how many each one has."""
    pitch = min(max(room.height // len(sheet.stages), 1), _MOST_ROWS_FOR_A_STAGE)
    spare = room.height - pitch * len(sheet.stages)
    if pitch > 1:  # the last stage ends in a blank line
        spare += 1
    return max(spare // 2, 0), pitch


def _table(sheet: Worksheet, stage: int, room: RenderContext) -> tuple[list[Text], str]:
    """The stages' rows, and the line of the columns' names that goes above them."""
    labels = [room.spelt(each.label) for each in sheet.stages]
    indent = max(map(len, labels)) + 3
    kept = _kept(len(sheet.columns), sheet.taken, max((room.width - indent) // _CELL_WIDTH, 1))
    columns = [room.spelt(each) for each in sheet.columns]
    cells = []
    for each in sheet.stages:
        shown = [each.cells[at] for at in kept] if len(each.cells) > 1 else each.cells
        cells.append([room.spelt(cell) for cell in shown])

    above, pitch = _spacing(sheet, room)
    most_width = (room.width - indent) // len(kept)
    large = pitch > 2 and not room.ascii_only
    if large:
        width = max(len(_large(cell)[0]) for row in cells for cell in row) + 4
        large = width <= most_width
    if not large:
        in_columns = [row for row in (*cells, columns) if len(row) > 1 or len(kept) == 1]
        widest = max(len(cell) for row in in_columns for cell in row)
        width = min(max(widest + 2, _CELL_WIDTH + 8 if pitch > 1 else _CELL_WIDTH), most_width)

    rows = [Text()] * above
    label_line = 1 if large else 0
    for number, (label, shown) in enumerate(zip(labels, cells, strict=True), 1):
        if number < stage:
            sign, style = (room.glyphs("✓", "+"), GREEN), ""
        elif number == stage:
            sign, style = (room.glyphs("▶", ">"), _LIT), _LIT
        else:
            sign, style = (" ", ""), "dim"
        block = [Text.assemble(" ", (" " * (indent - 1), style)) for _ in range(pitch)]
        block[label_line] = Text.assemble(sign, (f" {label}".ljust(indent - 1), style))
        cell_width = max(width * len(kept) // len(shown), 1)
        for cell in shown if number <= stage else ():
            parts = _large(cell) if large else [cell]
            for row, part in zip(block, parts + [""] * pitch, strict=False):
                row.append(f"{part:^{cell_width}}", style)
        rows += block

    rule = room.glyphs("─", "-")
    more = f" +{len(columns) - len(kept)} more " if len(kept) < len(columns) else ""
    names = more.center(indent, rule)
    for at in kept:
        names += f" {fitted(columns[at], max(width - 2, 1)).rstrip()} ".center(width, rule)
    return rows, names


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
        indent = max(map(len, names)) + 1
        thickest = 3 if room.height < 30 else 7
        thick = min(max((room.height - len(kept)) // (2 * len(kept)), 1), thickest)
        rows = []
        for name, at in zip(names, kept, strict=True):
            if stage < self.updated_at:
                bars = [(name, self.before[at], BLUE)]
            elif room.height >= 2 * len(kept):
                bars = [(name, self.before[at], BLUE), ("new", self.after[at], ORANGE)]
            else:
                bars = [(name, self.after[at], ORANGE)]
            for label, value, colour in bars:
                full = bar(value, max(room.width - indent - 7, 1), colour, room)
                bare = Text.assemble(" " * indent, full[: len(full.plain.rstrip("·."))])
                labelled = Text.assemble(f"{label:>{indent - 1}} ", full, f" {value:.4f}")
                rows += [labelled if line == (thick - 1) // 2 else bare for line in range(thick)]
            if room.height >= (2 * thick + 1) * len(kept):
                rows.append(Text())
        return rows


def _said(stage: Stage, room: RenderContext, lit: bool) -> tuple[list[Text], list[Text]]:
    """A stage's working and its moral, in lines."""
    styled = (Text(room.spelt(each), _LIT if lit else "dim") for each in stage.working)
    moral = Text(room.spelt(stage.moral), "" if lit else "dim")
    return [row for each in styled for row in wrapped(each, room.width)], wrapped(moral, room.width)


def _side(sheet: Worksheet, stage: int, room: RenderContext) -> list[Text]:
    """This stage's working and its moral, under the picture if there is room for that."""

    def picture(width: int, height: int) -> list[Text]:
        return sheet.picture(stage, room.resized(width, height)) if sheet.picture else []

    above, pitch = _spacing(sheet, room)
    if room.width >= _WIDE_SIDE and pitch > 3:  # every stage keeps its words, beside its row
        width = room.width * 3 // 5
        notes = [Text()] * above
        for number, each in enumerate(sheet.stages[:stage], 1):
            working, moral = _said(each, room.resized(width - 3), number == stage)
            notes += (working + moral + [Text()] * pitch)[:pitch]
        drawn = lines(["", *picture(room.width - width, room.height - 1)])
        both = beside((lines(notes), width), (drawn, room.width - width))
        return list(both.split(allow_blank=True))

    working, moral = _said(sheet.stages[stage - 1], room.resized(min(room.width, 80)), lit=True)
    spare = room.height - len(working) - len(moral)
    if working and spare > 4:
        working.append(Text())
    top = [Text()] if spare > 9 else []
    gap = [Text()] if spare > 2 else []
    rows = picture(room.width, room.height - len(top + gap + working + moral))
    if rows and rows[-1]:
        rows = rows + gap
    return top + rows + working + moral


def draw_worksheet(sheet: Worksheet, stage: int, context: RenderContext) -> Text:
    """The worksheet at one stage, framed, and exactly as large as the context."""
    inside = context.resized(max(context.width - 4, 1), context.height - 3)
    heading = _heading(sheet, stage, inside)
    height = max(inside.height - len(heading), len(sheet.stages))
    table_room = max(min(inside.width - _NARROWEST_SIDE - 3, inside.width * 3 // 5), 1)
    table, names = _table(sheet, stage, context.resized(table_room, height))
    left = len(names)
    right = max(inside.width - left - 3, 1)
    side = _side(sheet, stage, context.resized(right, height))

    def frame(characters: str) -> str:
        return characters.translate(context.glyphs({}, _ASCII_FRAME))

    def row(at: int, *blocks: tuple[Sequence[Text], int]) -> Text:
        text = Text.assemble((frame("│"), _FRAME))
        for block, width in blocks:
            part = block[at].copy() if at < len(block) else Text()
            part.truncate(width, overflow="crop", pad=True)
            text.append(" ").append(part).append(frame(" │"), _FRAME)
        return text

    count = f" stage {stage} of {len(sheet.stages)} "
    title = f" {context.spelt(sheet.title)} "[: max(inside.width - len(count), 0)]
    fill = frame("─") * (inside.width - len(title) - len(count))
    top = Text.assemble((frame("╭─"), _FRAME), (title, "bold"), (fill, _FRAME), count)
    top.append(frame("─╮"), _FRAME)
    middle = Text(frame(f"├─{names}─┬─{'─' * right}─┤"))
    middle.highlight_regex(frame("^.|[─]+[┬┤]?"), _FRAME)
    bottom = Text(frame(f"╰─{'─' * left}─┴─{'─' * right}─╯"), _FRAME)
    upper = [row(at, (heading, inside.width)) for at in range(len(heading))]
    lower = [row(at, (table, left), (side, right)) for at in range(height)]
    return lines([top, *upper, middle, *lower, bottom])
