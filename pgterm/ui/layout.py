"""Putting blocks of text beside and under each other."""

import functools
from collections.abc import Callable, Container, Iterable, Sequence
from typing import Any, NamedTuple

from rich.cells import cell_len, set_cell_size
from rich.text import Text


def lines(parts: Iterable[Text | str]) -> Text:
    """Blocks of text one under the other, cropped and not wrapped."""
    block = Text(no_wrap=True, overflow="crop")
    for index, part in enumerate(parts):
        if index:
            block.append("\n")
        block.append(part)
    return block


def beside(*blocks: tuple[Text, int]) -> Text:
    """Each block in a column of its width."""
    columns = [block.split(allow_blank=True) for block, _ in blocks]
    rows = [Text() for _ in range(max(map(len, columns)))]
    for column, (_, width) in zip(columns, blocks, strict=True):
        for index, row in enumerate(rows):
            part = column[index] if index < len(column) else Text()
            part.truncate(width, overflow="crop", pad=True)
            row.append(part)
    return lines(rows)


@functools.cache
def _console() -> Any:
    from rich.console import Console  # slow to import

    return Console()


def wrapped(text: Text, width: int) -> list[Text]:
    rows = text.wrap(_console(), max(width, 2), overflow="fold", no_wrap=False)
    for row in rows:
        row.rstrip()
    return list(rows)


def centred(block: Text, width: int, height: int = 0) -> Text:
    """A block of text in the middle of some room."""
    rows = block.split(allow_blank=True)
    margin = " " * max((width - max(row.cell_len for row in rows)) // 2, 0)
    above = [Text()] * max((height - len(rows)) // 2, 0)
    return lines([*above, *(Text.assemble(margin, row) for row in rows)])


def fitted(text: str, width: int) -> str:
    """Text of exactly this width. What is too long loses its middle, as names differ last."""
    if cell_len(text) > width >= 8:
        tail = (width - 2) // 3
        start, end = set_cell_size(text, width - 2 - tail), text[-tail:]
        if start[-1].isdigit() and end[0].isdigit():  # the two would read as one number
            end = " " + end[1:].lstrip("0123456789.")
        text = f"{start}..{end}"
    return set_cell_size(text, max(width, 0))


class Column(NamedTuple):
    heading: str
    width: int
    right: bool = False


def table_row(columns: Sequence[Column], cells: Sequence[str | tuple[str, str]]) -> Text:
    """Each cell is text, or text and its style. Those past the last column are left out."""
    row = Text(no_wrap=True, overflow="crop")
    for index, (column, cell) in enumerate(zip(columns, cells, strict=False)):
        text, style = (cell, "") if isinstance(cell, str) else cell
        padded = text.rjust(column.width) if column.right else fitted(text, column.width)
        if index:
            row.append(" ")
        row.append(padded, style)
    return row


def table_heading(columns: Sequence[Column]) -> Text:
    return table_row(columns, [(column.heading, "dim") for column in columns])


def sized_table(
    headings: Sequence[str],
    rows: Sequence[Sequence[str]],
    width: int,
    right: Container[int] | None = None,
) -> Text:
    """A table whose columns fit their text. `right` has those to right-align: all but the first.

    If it is too wide, the widest of the others gives way.
    """
    right = range(1, len(headings)) if right is None else right
    widths = [max(map(cell_len, texts)) + 1 for texts in zip(headings, *rows, strict=True)]
    widest = max((i for i in range(len(widths)) if i not in right), key=widths.__getitem__)
    excess = sum(widths) + len(widths) - 1 - width
    widths[widest] -= max(min(excess, widths[widest] - 12), 0)
    columns = [Column(x, widths[i], i in right) for i, x in enumerate(headings)]
    return lines([table_heading(columns), *(table_row(columns, each) for each in rows)])


class Table(NamedTuple):
    """A table whose rows are made when they are shown, as an episode may have thousands."""

    heading: Text
    items: Sequence[Any]
    row: Callable[[Any], Text]

    def whole(self) -> Text:
        return lines([self.heading, *map(self.row, self.items)])


def that_fit(columns: Sequence[Column], width: int) -> list[Column]:
    """The first columns, as far as there is room."""
    kept: list[Column] = []
    for column in columns:
        if column.width > width:
            break
        kept.append(column)
        width -= column.width + 1
    return kept


def figures_table(
    headings: Sequence[str], rows: Sequence[tuple[str, Sequence[float]]], least_width: int = 8
) -> Text:
    name_width = max(len(name) for name in (headings[0], *(name for name, _ in rows)))
    columns = [Column(headings[0], name_width + 1)]
    for heading in headings[1:]:
        columns.append(Column(heading, max(len(heading) + 1, least_width), right=True))
    digits = 4 if least_width >= 8 else 3
    cells = [[name, *(f"{round(each, 9) + 0.0:.{digits}g}" for each in row)] for name, row in rows]
    return lines([table_heading(columns), *(table_row(columns, each) for each in cells)])
