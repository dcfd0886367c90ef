"""Sessions as CSV: tidy, or as the coursework writes it."""

import csv
import io
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from msgspec.structs import astuple

from pgterm.config import OPTIONS, RunConfig
from pgterm.config.spelling import spell
from pgterm.store import folders
from pgterm.store.course import COURSE_COLUMNS, FIRST_RETURN
from pgterm.store.log import SessionLog
from pgterm.store.records import Iteration
from pgterm.studies.gathering import source_of
from pgterm.views.words import printable

_ALWAYS = ("env", "estimator", "seed", "exp_name")


def _cell(value: Any) -> Any:
    """A spreadsheet would run text that starts like a formula; the apostrophe keeps it text."""
    if not isinstance(value, str | dict):
        return value
    text = printable(spell(value))
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text


def _csv(rows: Iterable[Iterable[Any]]) -> bytes:
    file = io.StringIO()
    csv.writer(file, lineterminator="\n").writerows(map(_cell, row) for row in rows)
    return file.getvalue().encode()


def tidy(paths: Sequence[Path], configs: Sequence[RunConfig]) -> Iterator[bytes]:
    """A row for each iteration, with a column for each setting that differs."""
    differing = [
        name
        for name in OPTIONS
        if any(getattr(each, name) != getattr(configs[0], name) for each in configs)
    ]
    settings = [*dict.fromkeys([*_ALWAYS, *differing])]
    fields = Iteration.__struct_fields__
    yield _csv(
        [
            [
                "session",
                "status",
                "source",
                *(f"config_{name}" if name in fields else name for name in settings),
                *fields,
            ]
        ]
    )
    for log in map(SessionLog, paths):
        about = [
            folders.name_of(log.folder),
            log.status(),
            source_of(log),
            *(getattr(log.header.config, name) for name in settings),
        ]
        yield _csv([*about, *astuple(record)] for record in log.iterations)


def course(log: SessionLog) -> bytes:
    *figures, step = COURSE_COLUMNS
    if all(record.baseline_loss is None for record in log.iterations):
        figures.remove("baseline_loss")
    rows = (
        [
            *(getattr(record, name) for name in figures),
            None if record.iteration else record.train_return,
            record.iteration,
        ]
        for record in log.iterations
    )
    return _csv(
        [[*(COURSE_COLUMNS[name] for name in figures), FIRST_RETURN, COURSE_COLUMNS[step]], *rows]
    )
