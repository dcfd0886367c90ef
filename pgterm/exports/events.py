"""A session as TensorBoard's events, with training steps as their step."""

import contextlib
import io
from datetime import datetime

from tensorboard.compat.proto.event_pb2 import Event
from tensorboard.compat.proto.summary_pb2 import Summary
from tensorboard.summary.writer.record_writer import RecordWriter

from pgterm.store.log import SessionLog
from pgterm.store.records import Iteration

FILE_NAME = "events.out.tfevents.pgterm"


def _tag(field: str) -> str:
    kind, _, rest = field.partition("_")
    if kind in ("train", "eval"):
        return f"{kind}/{rest}"
    return f"seconds/{field.removesuffix('_s')}" if field.endswith("_s") else f"update/{field}"


def events(log: SessionLog) -> bytes:
    began, file = 0.0, io.BytesIO()
    with contextlib.suppress(ValueError):
        began = datetime.fromisoformat(log.header.created or "").timestamp()
    tags = {
        name: _tag(name)
        for name in Iteration.__struct_fields__
        if name not in ("env_steps", "policy_digest")
    }
    writer = RecordWriter(file)
    writer.write(Event(wall_time=began, file_version="brain.Event:2").SerializeToString())
    for record in log.iterations:
        known = (
            (tag, value)
            for name, tag in tags.items()
            if (value := getattr(record, name)) is not None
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
