"""Sessions as other programs' files: a tidy CSV, the coursework's, or TensorBoard's."""

import contextlib
import csv
import io
import math
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import datetime
from pathlib import Path
from typing import Any

from msgspec.structs import asdict

from pgterm.config import OPTIONS
from pgterm.config.spelling import spell
from pgterm.features.compare.across import AcrossTasks
from pgterm.features.compare.choosing import ChosenCurves
from pgterm.features.compare.comparison import Comparison
from pgterm.features.compare.foreign.events import own_tag
from pgterm.features.compare.foreign.layouts import COURSE_COLUMNS, FIRST_RETURN
from pgterm.store import folders
from pgterm.store.columns import INFOS, ColumnLog
from pgterm.store.log import SessionLog
from pgterm.store.records import Iteration
from pgterm.ui.curves import sifted, source_of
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


def _names_apart(sessions: Sequence[Path]) -> list[str]:
    """The sessions' usual names. Those from elsewhere get enough of a path to tell them apart."""
    names = [folders.name_of(folder) for folder in sessions]
    elsewhere = {x: Path(x).resolve() for x in names if folders.for_others(x) != x}
    if not elsewhere:
        return names
    common = os.path.commonpath([path.parent for path in elsewhere.values()])
    return [str(elsewhere[x].relative_to(common)) if x in elsewhere else x for x in names]


def tidy_csv(logs: Sequence[ColumnLog]) -> Iterator[bytes]:
    """A row for each iteration, with a column for each setting that differs, and for each info."""
    configs = [log.header.config for log in logs]
    infos = sorted({name for log in logs for name in log.names if "/" in name})
    has_lineage = any(each.plugin or each.parent for each in configs)
    differing = [
        name
        for name in OPTIONS
        if any(getattr(each, name) != getattr(configs[0], name) for each in configs)
    ]
    settings = list(dict.fromkeys([*_ALWAYS, *differing]))
    fields = [name for name in Iteration.__struct_fields__ if name not in INFOS]
    headings = ["session", "status", "source"]
    headings += [f"config_{name}" if name in fields else name for name in settings]
    if has_lineage:
        headings += ["estimator_source", "parent", "parent_updates"]
    yield _csv([headings + fields + infos])
    for name, each in zip(_names_apart([log.folder for log in logs]), logs, strict=True):
        log = SessionLog(each.path)
        config = log.header.config
        about: list[Any] = [name, log.status(), source_of(log)]
        about += [getattr(config, setting) for setting in settings]
        if has_lineage:
            parent = config.parent
            about.append(config.plugin.source if config.plugin else None)
            about += [folders.for_others(parent.session), parent.updates] if parent else [None] * 2
        yield _csv(
            [*about, *map(_figures(record).get, fields + infos)] for record in log.iterations
        )


def curves_csv(chosen: ChosenCurves) -> Iterator[bytes]:
    """A row for each point of the curves that a figure would draw, sessions' and files' alike."""
    panels, axis, metric = chosen
    by_env = {env: sifted(*panel, axis.column, metric.column) for env, panel in panels.items()}
    is_marked = any(seeds.left_out for every in by_env.values() for seeds in every)
    headings = ["env", "variant", "run", axis.column, metric.column]
    yield _csv([[*headings, "left_out"] if is_marked else headings])
    for env, every in by_env.items():
        curves = [(seeds.label, curve) for seeds in every for curve in seeds.curves]
        for run, (label, curve) in enumerate(curves, 1):
            points = zip(curve.x.tolist(), curve.y.tolist(), strict=True)
            mark = [curve.left_out] if is_marked else []
            yield _csv([env, label, run, x, y, *mark] for x, y in points if not math.isnan(y))


def scores_csv(across: AcrossTasks, comparisons: Mapping[str, Comparison]) -> bytes:
    rows: list[Sequence[Any]] = [["env", "variant", "seed", "final", "score"]]
    for scale in across.scales:
        summaries = {each.label: each for each in comparisons[scale.env].variants}
        for standing in across.variants:
            own, scores = summaries[standing.label], standing.scores[scale.env]
            runs = zip(own.seed_numbers, own.finals, scores, strict=True)
            rows += [[scale.env, standing.label, *each] for each in runs]
    return _csv(rows)


def _figures(record: Iteration) -> dict[str, Any]:
    figures = asdict(record)
    infos = {f"{x}/{key}": mean for x in INFOS for key, mean in (figures.pop(x) or {}).items()}
    return figures | infos


def course_csv(log: SessionLog) -> bytes:
    *figures, step = COURSE_COLUMNS
    if all(record.baseline_loss is None for record in log.iterations):
        figures.remove("baseline_loss")
    headings = [COURSE_COLUMNS[name] for name in figures]
    rows: list[list[Any]] = [[*headings, FIRST_RETURN, COURSE_COLUMNS[step]]]
    for record in log.iterations:
        first_return = None if record.iteration else record.train_return
        rows.append([*(getattr(record, name) for name in figures), first_return, record.iteration])
    return _csv(rows)


def tensorboard_events(log: SessionLog) -> bytes:
    """Every logged figure as a scalar, against training steps. It needs the tensorboard extra."""
    from tensorboard.compat.proto.event_pb2 import Event
    from tensorboard.compat.proto.summary_pb2 import Summary
    from tensorboard.summary.writer.record_writer import RecordWriter

    began = 0.0
    with contextlib.suppress(ValueError):
        began = datetime.fromisoformat(log.header.created or "").timestamp()
    file = io.BytesIO()
    writer = RecordWriter(file)
    writer.write(Event(wall_time=began, file_version="brain.Event:2").SerializeToString())
    for record in log.iterations:
        summary = Summary()
        for name, value in _figures(record).items():
            if value is not None and name not in ("env_steps", "policy_digest"):
                summary.value.add(tag=own_tag(name), simple_value=value)
        event = Event(wall_time=began + record.wall_s, step=record.env_steps, summary=summary)
        writer.write(event.SerializeToString())
    return file.getvalue()
