"""Columns of numbers from a CSV file, as people and their spreadsheets save one.

The file is read in blocks of rows, so memory holds only the columns that are wanted.
"""

import contextlib
import csv
import itertools
import math
import re
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from pgterm.errors import UsageError

LARGEST_BYTES = 200 * 2**20
_ROWS_ABOVE_HEADER, _CELLS_IN_A_BLOCK = 50, 100_000
_SEPARATORS = ",;\t|"
_BLANKS = {"", "-", "nan", "na", "n/a", "#n/a", "null", "none"}
# How a row starts that is no data: a joined log's comment, a spreadsheet's total, a Markdown fence.
_NOT_DATA = re.compile(r"#\{|```|(grand )?(totals?|sum|mean|average):?\s*$", re.IGNORECASE)
_MARKS = {"point": ".", "comma": ","}
_GROUPED = r"[+-]?[1-9]\d{{0,2}}(?:[{0}]\d{{3}})+"

Numbers = NDArray[np.float64]
Row = tuple[int, list[str]]  # with its line's number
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


def _rows(path: Path, separator: str) -> Iterator[Row]:
    with path.open(encoding="utf-8-sig", errors="replace", newline="") as file:
        reader = csv.reader(file, delimiter=separator, skipinitialspace=separator != "\t")
        yield from ((reader.line_num, row) for row in reader if "".join(row).strip())


class Sheet(NamedTuple):
    """A file, and where its table starts."""

    path: Path
    separator: str
    line: int
    header: list[str]
    above: str  # the text of the rows before the header

    def _blocks(self) -> Iterator[list[Row]]:
        # Logs that are joined end to end repeat the header.
        rows = (
            (line, row)
            for line, row in _rows(self.path, self.separator)
            if line > self.line and row != self.header and not _NOT_DATA.match(row[0])
        )
        size = max(_CELLS_IN_A_BLOCK // len(self.header), 1)
        while block := [*itertools.islice(rows, size)]:
            for line, row in block:
                if len(row) != len(self.header):
                    if "".join(row[len(self.header) :]).strip():
                        raise UsageError(
                            f"line {line} has more cells than the header: if its numbers hold "
                            "commas, quote them, or separate the cells with semicolons"
                        )
                    row += [""] * (len(self.header) - len(row))
            yield block

    def read(
        self, places: Sequence[int], keys: Sequence[int], decimal: str | None
    ) -> tuple[list[Numbers], NDArray[np.int32], list[tuple[str, ...]]]:
        """The numbers at these places, with NaN for a blank. `decimal` is point or comma.

        Then come each row's group and each group's cells, where rows alike at `keys` are a group.
        """
        mark = _MARKS[decimal] if decimal else self._decimal_mark(places)
        columns: list[list[Numbers]] = [[np.empty(0)] for _ in places]
        members, groups = [np.empty(0, np.int32)], dict[tuple[str, ...], int]()
        for block in self._blocks():
            for column, at in zip(columns, places, strict=True):
                column.append(_numbers(block, at, mark))
            if keys:
                found = (tuple(row[at].strip() for at in keys) for _, row in block)
                members.append(
                    np.array([groups.setdefault(x, len(groups)) for x in found], np.int32)
                )
        whole = [np.concatenate(columns.pop(0)) for _ in places]
        return whole, np.concatenate(members), [*groups]

    def _decimal_mark(self, places: Sequence[int]) -> str:
        """The wanted columns decide, or failing them the others: 1,234 alone could be either."""
        unsure, doubt, others = "," if self.separator == "," else "[.,]", None, set[str]()
        for block in self._blocks():
            cells = [(line, row[at]) for line, row in block for at in places]
            if not re.search("[.,]", "".join(cell for _, cell in cells)):
                continue
            shown = {_mark_shown_by(_tidy(cell)): (line, cell) for line, cell in cells[::-1]}
            if "." in shown and "," in shown:
                (one, first), (other, second) = shown["."], shown[","]
                raise UsageError(
                    f"line {one} has {first} and line {other} has {second}: use one decimal mark"
                )
            if marks := shown.keys() - {""}:
                return marks.pop()
            doubt = doubt or next((each for each in cells if re.search(unsure, each[1])), None)
            others |= {_mark_shown_by(_tidy(cell)) for _, row in block for cell in row} - {""}
        if doubt and len(others) != 1:
            line, cell = doubt
            raise UsageError(
                f"{cell} on line {line} is ambiguous: add --decimal point or --decimal comma"
            )
        return others.pop() if doubt else "."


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
        for line, row in itertools.islice(_rows(path, separator), _ROWS_ABOVE_HEADER):
            sheet = Sheet(path, separator, line, row, above)
            if (meaning := understand(row)) is not None:
                return sheet, meaning
            widest = max(widest, sheet, key=lambda each: len(each.header))
            above += separator.join(row) + "\n"
    if not widest.header:
        raise NoCurve("it is empty")
    return widest, None


def _numbers(block: list[Row], at: int, mark: str) -> Numbers:
    cells = [row[at] or "nan" for _, row in block]
    with contextlib.suppress(ValueError):  # most files are plain, and NumPy reads those at once
        plain = cells if mark == "." or "." not in "".join(cells) else ["?"]
        numbers = np.array(
            plain if mark == "." else [x.replace(",", ".") for x in plain], np.float64
        )
        if not np.isinf(numbers).any():
            return numbers
    tidy = ((line, _tidy(row[at])) for line, row in block)
    return np.array([math.nan if x in _BLANKS else _number(x, mark, line) for line, x in tidy])


def _tidy(cell: str) -> str:
    """Spaces and apostrophes only ever group digits."""
    return re.sub(r"[\s'’]+", "", cell).replace("−", "-").casefold()


def _mark_shown_by(cell: str) -> str:
    """The decimal mark that this number must have, if it settles that."""
    marks = re.findall(r"[.,]", cell)
    if not marks or not re.fullmatch(r"[+-]?[\d.,]*\d[\d.,]*(e[+-]?\d+)?", cell):
        return ""
    if re.fullmatch(_GROUPED.format(marks[0]), cell):
        return "" if len(marks) == 1 else ".,"[marks[0] == "."]
    return marks[-1] if marks.count(marks[-1]) == 1 else ""


def _number(cell: str, mark: str, line: int) -> float:
    if cell in ("true", "false"):  # as a success flag is logged
        return float(cell == "true")
    group = ".,"[mark == "."]
    whole, _, fraction = cell.partition(mark)
    if re.fullmatch(_GROUPED.format(group), whole):
        whole = whole.replace(group, "")
    try:
        if group not in whole and math.isfinite(
            value := float(f"{whole}.{fraction}" if fraction else whole)
        ):
            return value
    except ValueError:
        pass
    raise UsageError(
        f"line {line} has {cell[:30].upper() if cell[0] == '#' else cell[:30]!r} where a finite "
        "number should be: mend or delete it"
    )
