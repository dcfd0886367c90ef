"""Sessions as other programs' files: a tidy CSV, the coursework's, or TensorBoard's."""

import contextlib
import csv
import io
import math
from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime
from typing import Any

from msgspec.structs import asdict

from pgterm.config import OPTIONS
from pgterm.config.spelling import spell
from pgterm.features.compare.choosing import ChosenCurves
from pgterm.features.compare.foreign import own_tag
from pgterm.features.compare.layouts import COURSE_COLUMNS, FIRST_RETURN
from pgterm.store import folders
from pgterm.store.columns import INFOS, ColumnLog
from pgterm.store.log import SessionLog
from pgterm.store.records import Iteration
from pgterm.ui.curves import source_of
from pgterm.ui.words import printable

_ALWAYS = ("env", "estimator", "seed", "exp_name")

EVENTS_FILE = "events.out.tfevents.pgterm"


def _cell(value: Any) -> Any:
    """A spreadsheet would run text that starts like a formula; the apostrophe keeps it text."""
    if not isinstance(value, str | dict | list):
        return value
    text = printable(spell(value))
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text


def _csv(rows: Iterable[Iterable[Any]]) -> bytes:
    file = io.StringIO()
    csv.writer(file, lineterminator="\n").writerows(map(_cell, row) for row in rows)
    return file.getvalue().encode()


def tidy_csv(logs: Sequence[ColumnLog]) -> Iterator[bytes]:
    """A row for each iteration, with a column for each setting that differs, and for each info."""
    configs = [log.header.config for log in logs]
    infos = sorted({name for log in logs for name in log.names if "/" in name})
    lineage = any(each.plugin or each.parent for each in configs)
    differing = [
        name
        for name in OPTIONS
        if any(getattr(each, name) != getattr(configs[0], name) for each in configs)
    ]
    settings = [*dict.fromkeys([*_ALWAYS, *differing])]
    fields = [name for name in Iteration.__struct_fields__ if name not in INFOS]
    yield _csv(
        [
            [
                "session",
                "status",
                "source",
                *(f"config_{name}" if name in fields else name for name in settings),
                *("estimator_source", "parent", "parent_updates") * lineage,
                *fields,
                *infos,
            ]
        ]
    )
    for log in (SessionLog(each.path) for each in logs):
        plugin, parent = log.header.config.plugin, log.header.config.parent
        about = [
            folders.name_of(log.folder),
            log.status(),
            source_of(log),
            *(getattr(log.header.config, name) for name in settings),
            *(plugin and plugin.source, parent and parent.session, parent and parent.updates)
            * lineage,
        ]
        yield _csv(
            [*about, *map(_figures(record).get, fields + infos)] for record in log.iterations
        )


def curves_csv(chosen: ChosenCurves) -> Iterator[bytes]:
    """A row for each point of the curves that a figure would draw, sessions' and files' alike."""
    panels, axis, metric = chosen
    yield _csv([["env", "variant", "run", axis.column, metric.column]])
    for env, (variants, tables) in panels.items():
        curves = [
            (label, log.along(axis.column), log[metric.column])
            for label, logs in variants
            for log in logs
        ]
        curves += [(each.label, each.x, each.y) for each in tables]
        for run, (label, x, y) in enumerate(curves, 1):
            points = zip(x.tolist(), y.tolist(), strict=True)
            yield _csv([env, label, run, *point] for point in points if not math.isnan(point[1]))


def _figures(record: Iteration) -> dict[str, Any]:
    figures = asdict(record)
    infos = {f"{x}/{key}": mean for x in INFOS for key, mean in (figures.pop(x) or {}).items()}
    return figures | infos


def course_csv(log: SessionLog) -> bytes:
    """A session as the coursework's log.csv."""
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


def tensorboard_events(log: SessionLog) -> bytes:
    """Every logged figure as a scalar, against training steps. It needs the tensorboard extra."""
    from tensorboard.compat.proto.event_pb2 import Event
    from tensorboard.compat.proto.summary_pb2 import Summary
    from tensorboard.summary.writer.record_writer import RecordWriter

    began, file = 0.0, io.BytesIO()
    with contextlib.suppress(ValueError):
        began = datetime.fromisoformat(log.header.created or "").timestamp()
    writer = RecordWriter(file)
    writer.write(Event(wall_time=began, file_version="brain.Event:2").SerializeToString())
    for record in log.iterations:
        known = (
            (own_tag(name), value)
            for name, value in _figures(record).items()
            if value is not None and name not in ("env_steps", "policy_digest")
        )
        summary = Summary(
            value=[Summary.Value(tag=tag, simple_value=value) for tag, value in known]
        )
        writer.write(
            Event(
                wall_time=began + record.wall_s, step=record.env_steps, summary=summary
            ).SerializeToString()
        )
    return file.getvalue()
