"""Columns of numbers from a CSV file, as people and their spreadsheets save one.

pandas parses it in blocks of rows, so memory holds only the columns that are wanted.
"""

import contextlib
import csv
import itertools
import math
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple, TextIO, TypeVar

import numpy as np
from numpy.typing import NDArray

from pgterm.errors import UsageError
from pgterm.stats.seeds import Numbers

LARGEST_BYTES = 200 * 2**20
_ROWS_ABOVE_HEADER = 50
_CELLS_IN_A_BLOCK = 500_000
_SEPARATORS = ",;\t|"
_BLANKS = {"", "-", "nan", "na", "n/a", "#n/a", "null", "none"}
# How a row starts that is no data: a joined log's comment, a spreadsheet's total, a Markdown fence.
_NOT_DATA = re.compile(r"#\{|```|(grand )?(totals?|sum|mean|average):?\s*$", re.IGNORECASE)
_MARKS = {"point": ".", "comma": ","}
_OTHER_MARK = {".": ",", ",": "."}
_NO_MARK = "\x01"  # under which any number that has a mark stays text
_COMPARED = 1000  # cells that must agree on the mark. A later one that does not is no number
_GROUPED = r"[+-]?[1-9]\d{{0,2}}(?:[{0}]\d{{3}})+"

Row = tuple[int, list[str]]  # with its line's number
Block = Any  # a DataFrame of rows, indexed by their lines
T = TypeVar("T")


class NoCurve(UsageError):
    """A log is empty, or lacks the figure. Among others that have it, it is only left out."""


@contextlib.contextmanager
def naming(path: Path) -> Iterator[None]:
    """Errors in the block become UsageErrors that name this file."""
    try:
        yield
    except OSError as error:
        raise UsageError(f"cannot read {path}: {error.strerror}") from error
    except (UsageError, csv.Error) as error:
        kind = NoCurve if isinstance(error, NoCurve) else UsageError
        raise kind(f"{path}: {error}") from error


def plain_name(name: str) -> str:
    """A heading without the letter case, spaces and underscores in which files differ."""
    return re.sub(r"[\s_-]+", "", name).casefold()


def _opened(path: Path) -> TextIO:
    return path.open(encoding="utf-8-sig", errors="replace", newline="")


def _first_rows(path: Path, separator: str) -> list[Row]:
    with _opened(path) as file:
        reader = csv.reader(file, delimiter=separator, skipinitialspace=separator != "\t")
        rows = ((reader.line_num, row) for row in reader if "".join(row).strip())
        return list(itertools.islice(rows, _ROWS_ABOVE_HEADER))


def _too_many_cells(line: int) -> UsageError:
    return UsageError(
        f"line {line} has more cells than the header: if its numbers hold commas, quote them, or "
        "separate the cells with semicolons"
    )


class Sheet(NamedTuple):
    """A file, and where its table starts."""

    path: Path
    separator: str
    line: int
    header: list[str]
    above: str  # the text of the rows before the header
    width: int = 0  # of the longest of its first rows

    def _blocks(self, places: Sequence[int], keys: Sequence[int], mark: str) -> Iterator[Block]:
        """The rows of data, in blocks. A column of plain numbers with this mark is numeric."""
        import pandas

        with _opened(self.path) as file:
            for _ in range(self.line):
                file.readline()
            try:
                for block in pandas.read_csv(
                    file,
                    sep=self.separator,
                    skipinitialspace=self.separator != "\t",
                    names=range(self.width),
                    index_col=False,
                    dtype=dict.fromkeys(keys, object),
                    decimal=mark,
                    keep_default_na=False,
                    na_values=[""],
                    skip_blank_lines=False,
                    low_memory=False,
                    chunksize=max(_CELLS_IN_A_BLOCK // self.width, 1000),
                ):
                    block.index += self.line + 1
                    yield self._data_in(block, places)
            except pandas.errors.ParserError as error:
                if found := re.search(r"fields in line (\d+)", str(error)):
                    raise _too_many_cells(self.line + int(found[1])) from error
                raise UsageError("a quotation mark is never closed: mend or delete it") from error

    def _data_in(self, block: Block, places: Sequence[int]) -> Block:
        """Its rows that hold data. Logs that are joined end to end repeat the header."""
        left_out = block[list(places)].isna().all(axis=1)
        if _is_text(block[0]):
            texts = map(str, block[0].dropna().unique())
            left_out |= block[0].isin([text for text in texts if _NOT_DATA.match(text)])
        if _is_text(block[places[0]]):
            left_out |= block[places[0]] == self.header[places[0]]
        if left_out.any():
            block = block[~left_out]
        for at in range(len(self.header), self.width):
            if len(filled := block[at].dropna()):
                raise _too_many_cells(filled.index[0])
        return block

    def read(
        self, places: Sequence[int], keys: Sequence[int], decimal: str | None
    ) -> tuple[list[Numbers], NDArray[np.int32], list[tuple[str, ...]]]:
        """The numbers in the columns at `places`, each row's group, and each group's cells.

        Rows that are alike in the columns at `keys` are a group. A blank is NaN. `decimal` is
        "point" or "comma", or None to find out.
        """
        mark = _MARKS[decimal] if decimal else self._decimal_mark(places)
        columns: list[list[Numbers]] = [[np.empty(0)] for _ in places]
        members = [np.empty(0, np.int32)]
        groups: dict[tuple[str, ...], int] = {}
        for block in self._blocks(places, keys, mark):
            for column, at in zip(columns, places, strict=True):
                column.append(_numbers(block[at], mark))
            if keys:
                members.append(_members(block, keys, groups))
        whole = [np.concatenate(columns.pop(0)) for _ in places]  # frees each in turn
        return whole, np.concatenate(members), list(groups)

    def _decimal_mark(self, places: Sequence[int]) -> str:
        """The wanted columns decide, or failing them the others: 1,234 alone could be either."""
        ambiguous = "," if self.separator == "," else "[.,]"
        doubt = None
        marks_elsewhere: set[str] = set()
        for block in self._blocks(places, (), _NO_MARK):
            cells = _marked_cells(block, places)
            if mark := _first_mark_shown(cells):
                return mark
            doubt = doubt or next((each for each in cells if re.search(ambiguous, each[1])), None)
            if doubt:
                marks_elsewhere |= {_mark_shown_by(cell) for _, cell in _marked_cells(block, block)}
        if not doubt:
            return "."
        marks_elsewhere.discard("")
        if len(marks_elsewhere) == 1:
            return marks_elsewhere.pop()
        line, cell = doubt
        raise UsageError(
            f"{cell} on line {line} is ambiguous: add --decimal point or --decimal comma"
        )


def find_header(path: Path, understand: Callable[[list[str]], T | None]) -> tuple[Sheet, T | None]:
    """The first row that, under some separator, is understood; or else the likeliest, with None."""
    if path.stat().st_size > LARGEST_BYTES:
        raise UsageError(f"it is larger than the limit of {LARGEST_BYTES // 2**20} MiB")
    with path.open("rb") as file:
        if b"\0" in file.read(4096):
            raise UsageError("it is not UTF-8 text: save it as CSV UTF-8")
    widest = Sheet(path, ",", 0, [], "")
    for separator in _SEPARATORS:
        above = ""
        rows = _first_rows(path, separator)
        width = max((len(row) for _, row in rows), default=0)
        for line, row in rows:
            sheet = Sheet(path, separator, line, row, above, width)
            if (meaning := understand(row)) is not None:
                return sheet, meaning
            widest = max(widest, sheet, key=lambda each: len(each.header))
            above += separator.join(row) + "\n"
    if not widest.header:
        raise NoCurve("it is empty")
    return widest, None


def _is_text(column: Any) -> bool:
    return column.dtype.kind not in "biuf"


def _marked_cells(block: Block, places: Iterable[int]) -> list[tuple[int, str]]:
    """The different cells in these columns that have a point or a comma, by line."""
    cells = []
    for at in places:
        if _is_text(block[at]):
            column = block[at].dropna().drop_duplicates()
            found = zip(column.index.tolist(), map(str, column.tolist()), strict=True)
            cells += [(line, cell) for line, cell in found if "." in cell or "," in cell]
    return sorted(cells)


def _first_mark_shown(cells: list[tuple[int, str]]) -> str:
    for start in range(0, len(cells), _COMPARED):
        shown = {_mark_shown_by(x): (line, x) for line, x in cells[start : start + _COMPARED][::-1]}
        if "." in shown and "," in shown:
            (one, first), (other, second) = shown["."], shown[","]
            raise UsageError(
                f"line {one} has {first} and line {other} has {second}: use one decimal mark"
            )
        if marks := shown.keys() - {""}:
            return marks.pop()
    return ""


def _members(block: Block, keys: Sequence[int], groups: dict[tuple[str, ...], int]) -> Any:
    """Each row's number among the groups, to which any new ones are added."""
    found = block.groupby(list(keys), sort=False, dropna=False).ngroup()
    firsts = block.loc[found.drop_duplicates().sort_values().index, list(keys)]
    cells = (tuple(map(str.strip, row)) for row in firsts.fillna("").to_numpy())
    return np.array([groups.setdefault(each, len(groups)) for each in cells], np.int32)[found]


def _numbers(column: Any, mark: str) -> Numbers:
    import pandas

    plain = column
    if _is_text(column):
        plain = column = column.astype(str)
        if mark == ",":
            plain = column.str.replace(".", "?").str.replace(",", ".")
    numbers: Numbers = pandas.to_numeric(plain, errors="coerce").to_numpy(np.float64, copy=True)
    is_odd = column.notna().to_numpy() & ~np.isfinite(numbers)
    if is_odd.any():
        odd = column[is_odd]
        meant = {x: _number(_tidy(str(x)), mark, line) for line, x in odd.drop_duplicates().items()}
        numbers[is_odd] = odd.map(meant)
    return numbers


def _tidy(cell: str) -> str:
    """Spaces and apostrophes only ever group digits."""
    return re.sub(r"[\s'’]+", "", cell).replace("−", "-").casefold()


def _mark_shown_by(cell: str) -> str:
    """The decimal mark that this number must have, if it settles that."""
    cell = _tidy(cell)
    marks = re.findall(r"[.,]", cell)
    if not marks or not re.fullmatch(r"[+-]?[\d.,]*\d[\d.,]*(e[+-]?\d+)?", cell):
        return ""
    if re.fullmatch(_GROUPED.format(marks[0]), cell):
        return "" if len(marks) == 1 else _OTHER_MARK[marks[0]]
    return marks[-1] if marks.count(marks[-1]) == 1 else ""


def _number(cell: str, mark: str, line: int) -> float:
    if cell in _BLANKS:
        return math.nan
    if cell in ("true", "false"):  # as a success flag is logged
        return float(cell == "true")
    group = _OTHER_MARK[mark]
    whole, _, fraction = cell.partition(mark)
    if re.fullmatch(_GROUPED.format(group), whole):
        whole = whole.replace(group, "")
    try:
        value = float(f"{whole}.{fraction}" if fraction else whole)
    except ValueError:
        value = math.nan
    if group not in whole and math.isfinite(value):
        return value
    shown = cell[:30].upper() if cell[0] == "#" else cell[:30]  # as a spreadsheet spells #DIV/0!
    raise UsageError(
        f"line {line} has {shown!r} where a finite number should be: mend or delete it"
    )
