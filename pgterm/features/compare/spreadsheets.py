"""Two columns of numbers from a CSV file, as people and their spreadsheets save one."""

import csv
import io
import itertools
import math
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from pgterm.errors import UsageError

COURSE_COLUMNS = {
    **{
        f"{ours}_{field}": f"{theirs}_{column}"
        for ours, theirs in (("eval", "Eval"), ("train", "Train"))
        for field, column in (
            ("return", "AverageReturn"),
            ("return_std", "StdReturn"),
            ("return_max", "MaxReturn"),
            ("return_min", "MinReturn"),
            ("length", "AverageEpLen"),
        )
    },
    "policy_loss": "Actor Loss",
    "baseline_loss": "Baseline Loss",
    "env_steps": "Train_EnvstepsSoFar",
    "wall_s": "TimeSinceStart",
    "iteration": "step",
}
FIRST_RETURN = "Initial_DataCollection_AverageReturn"  # on the first row only

LARGEST_BYTES = 200 * 2**20
_ROWS_ABOVE_HEADER = 50
_SEPARATORS = ",;\t|"
_BLANKS = {"", "-", "nan", "na", "n/a", "#n/a", "null", "none"}
_MARKS = {"point": ".", "comma": ","}
_GROUPED = r"[+-]?[1-9]\d{{0,2}}(?:[{0}]\d{{3}})+"

Row = tuple[int, list[str]]  # with its line's number


class Columns(NamedTuple):
    """Two columns of a CSV file, in order of x, and their headings."""

    x: NDArray[np.float64]
    y: NDArray[np.float64]
    names: tuple[str, str]


def plain_name(name: str) -> str:
    """A heading without the letter case, spaces and underscores in which files differ."""
    return re.sub(r"[\s_-]+", "", name).casefold()


def _rows(text: str, separator: str) -> Iterator[Row]:
    reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=separator != "\t")
    return ((reader.line_num, row) for row in reader if any(cell.strip() for cell in row))


def read_columns(
    path: Path, x: Sequence[str], y: Sequence[str], decimal: str | None = None
) -> Columns:
    """Two columns of numbers from a CSV file.

    `x` and `y` each list the names that will do, best first. `decimal` is point or comma.
    """
    try:
        if path.stat().st_size > LARGEST_BYTES:
            raise UsageError(f"it is larger than the limit of {LARGEST_BYTES // 2**20} MiB")
        text = path.read_text(encoding="utf-8-sig", errors="replace")
        if "\0" in text:
            raise UsageError("it is not UTF-8 text: save it as CSV UTF-8")
        return _columns(text, x, y, decimal)
    except OSError as error:
        raise UsageError(f"cannot read {path}: {error.strerror}") from error
    except (UsageError, csv.Error) as error:
        raise UsageError(f"{path}: {error}") from error


def _columns(text: str, x: Sequence[str], y: Sequence[str], decimal: str | None) -> Columns:
    separator, header, places, rows = _below_header(text, x, y)
    body = [(line, row) for line, row in rows if row != header]  # logs joined end to end repeat it
    for line, row in body:
        if any(cell.strip() for cell in row[len(header) :]):
            raise UsageError(
                f"line {line} has more cells than the header: if its numbers hold commas, "
                "quote them, or separate the cells with semicolons"
            )
    cells = [
        (line, [_tidy(row[at]) if at < len(row) else "" for at in places]) for line, row in body
    ]
    mark = _MARKS[decimal] if decimal else _decimal_mark(cells, body, separator)
    pairs = [
        [_number(cell, mark, line) for cell in pair]
        for line, pair in cells
        if not _BLANKS & set(pair)
    ]
    names = header[places[0]].strip(), header[places[1]].strip()
    if not pairs:
        raise UsageError(f"no row has both {names[0]} and {names[1]}: choose another --y")
    table = np.array(sorted(pairs)).T
    if len(repeated := table[0, 1:][np.diff(table[0]) == 0]):
        raise UsageError(
            f"{names[0]} is {repeated[0]:g} on several rows: save each run in a file of its own, "
            "or choose another --x"
        )
    return Columns(table[0], table[1], names)


def _below_header(
    text: str, *wanted: Sequence[str]
) -> tuple[str, list[str], list[int], Iterator[Row]]:
    """The header is the first row that, under some separator, names both columns."""
    widest: list[str] = []
    for separator in _SEPARATORS:
        rows = _rows(text, separator)
        for _, row in itertools.islice(rows, _ROWS_ABOVE_HEADER):
            names, widest = [*map(plain_name, row)], max(widest, row, key=len)
            found = [
                next((name for name in map(plain_name, each) if name in names), "")
                for each in wanted
            ]
            if all(found):
                if twice := next((name for name in found if names.count(name) > 1), None):
                    raise UsageError(
                        f"two columns are called {row[names.index(twice)]}: rename one"
                    )
                return separator, row, [*map(names.index, found)], rows
    if not widest:
        raise UsageError("it is empty")
    listed = ", ".join(name.strip() for name in widest)[:400]
    raise UsageError(
        f"no row names both {wanted[0][0]} and {wanted[1][0]}: choose another --metric, or --x and "
        f"--y from {listed}"
    )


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


def _decimal_mark(cells: list[Row], body: list[Row], separator: str) -> str:
    """The two columns decide, or failing them the others: 1,234 alone could be either."""
    for rows in (cells, body):
        shown = {
            _mark_shown_by(_tidy(cell)): (line, cell) for line, row in rows[::-1] for cell in row
        }
        if "." in shown and "," in shown and rows is cells:
            (one, first), (other, second) = shown["."], shown[","]
            raise UsageError(
                f"line {one} has {first} and line {other} has {second}: use one decimal mark"
            )
        if len(marks := shown.keys() - {""}) == 1:
            return marks.pop()
    unsure = "," if separator == "," else "[.,]"
    for line, row in cells:
        if cell := next((each for each in row if re.search(unsure, each)), None):
            raise UsageError(
                f"{cell} on line {line} is ambiguous: add --decimal point or --decimal comma"
            )
    return "."


def _number(cell: str, mark: str, line: int) -> float:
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
