"""The runs in a folder of TensorBoard's event files."""

import array
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from pgterm.errors import UsageError, notice, require_extra
from pgterm.features.compare.foreign import layouts
from pgterm.features.compare.foreign.columns import Wanted, places, unknown
from pgterm.features.compare.foreign.layouts import Layout, headings_for
from pgterm.features.compare.foreign.points import in_order
from pgterm.features.compare.foreign.spreadsheets import LARGEST_BYTES, NoCurve
from pgterm.features.compare.foreign.tables import FoundRun, short_name
from pgterm.stats.seeds import Numbers
from pgterm.ui.curves import FileCurve

OF_EVERY_EVENT = ("Wall time", "Step")

_FLOAT_TYPES = (1, 2)  # TensorFlow's numbers for float32 and float64
_SETTINGS_TAG = "hyperparameters/text_summary"  # CleanRL's table of its arguments
_NO_SETTINGS = re.compile("seed|exp_name|env_id|track|wandb|video|save|upload|hf_|cuda|run_name")


def own_tag(figure: str) -> str:
    """The tag under which `export` writes one of pgterm's figures."""
    if "/" in figure:
        return figure
    kind, _, rest = figure.partition("_")
    if kind in ("train", "eval"):
        return f"{kind}/{rest}"
    return f"seconds/{figure.removesuffix('_s')}" if figure.endswith("_s") else f"update/{figure}"


class _EventFile(NamedTuple):
    scalars: dict[str, Numbers]  # by tag: a row of wall times, of steps, and of values
    purge_step: float | None  # it takes the place of what earlier files logged from here on
    settings: dict[str, str]


def _read_file(path: Path) -> _EventFile:
    from tensorboard.backend.event_processing.event_file_loader import LegacyEventFileLoader

    found: dict[str, array.array[float]] = {}
    settings: dict[str, str] = {}
    purge_step = None
    for event in LegacyEventFileLoader(str(path)).Load():
        if event.HasField("session_log") and event.session_log.status == event.session_log.START:
            purge_step = event.step
        for value in event.summary.value:
            if (number := _number_in(value)) is not None:
                rows = found.setdefault(value.tag.removeprefix("ray/tune/"), array.array("d"))
                rows.extend((event.wall_time, event.step, number))
            elif value.tag == _SETTINGS_TAG:
                table = b"".join(value.tensor.string_val).decode(errors="replace")
                cells = re.findall(r"^\|(\w+)\|(.*)\|$", table, re.MULTILINE)
                settings = {name: text for name, text in cells if not _NO_SETTINGS.search(name)}
    scalars = {tag: np.array(rows).reshape(-1, 3).T for tag, rows in found.items()}
    return _EventFile(scalars, purge_step, settings)


def _number_in(value: Any) -> float | None:
    kind = value.WhichOneof("value")
    tensor = value.tensor
    if kind == "tensor" and not tensor.tensor_shape.dim and tensor.dtype in _FLOAT_TYPES:
        from tensorboard.util.tensor_util import make_ndarray

        return float(make_ndarray(tensor))
    return value.simple_value if kind == "simple_value" else None


def read_events(paths: Sequence[Path], wanted: Wanted) -> Iterator[FoundRun]:
    """One folder's event files, oldest first. Each resumes the last, or starts another run."""
    require_extra("tensorboard", "tensorboard", "reading events")
    if sum(path.stat().st_size for path in paths) > LARGEST_BYTES:
        raise UsageError(f"its events are past the limit of {LARGEST_BYTES // 2**20} MiB")
    files = [_read_file(path) for path in paths]
    tags = list(dict.fromkeys(tag for file in files for tag in file.scalars))
    if not tags:
        raise NoCurve("it holds no scalars")
    layout = layouts.layout_of(tags)
    x_name, y_name = _names_for(tags, layout, wanted)

    runs: list[tuple[Numbers, dict[str, str]]] = []  # rows of steps, x and y; and the settings
    for file in files:
        points = _points_in(file, x_name, y_name)
        if runs and file.purge_step is not None:
            earlier = runs.pop()[0]
            points = np.hstack([earlier[:, earlier[0] < file.purge_step], points])
        elif runs and points.size and not _starts_again(points[0], runs[-1][0][0]):
            points = np.hstack([runs.pop()[0], points])
        if points.size:
            runs.append((points, file.settings))

    folder = paths[0].parent
    name = short_name(folder) or folder.absolute().name
    if len(runs) > 1:
        notice("%s holds %d runs, as that many of its files start from the top.", name, len(runs))
    for (_, x, y), settings in runs:
        curve = FileCurve(name, x, y, (x_name, y_name), len(y), "", layout.name, layout.by_episode)
        if ordered := in_order(curve, wanted.axis, shares_x=True):
            yield FoundRun(ordered, settings=settings)


def _names_for(tags: list[str], layout: Layout, wanted: Wanted) -> tuple[str, str]:
    """The tags of x and y. Some programs count iterations in Step, and steps in a scalar."""
    names = [*tags, *OF_EVERY_EVENT]
    usual_y = [*headings_for(wanted.metric, layout), own_tag(wanted.metric)]
    usual_x = list(layout.columns.get(wanted.axis, ()))
    if wanted.axis != "iteration":
        usual_x.append("Wall time" if wanted.axis == "wall_s" else "Step")
    ys = places(tags, [wanted.y] if wanted.y else usual_y)
    xs = places(names, [wanted.x] if wanted.x else usual_x)
    if ys and not (xs or wanted.x):
        raise UsageError("its Step is taken for steps: if that counts iterations, add --x Step")
    if not (xs and ys):
        raise unknown(names, wanted)
    return names[xs[0]], tags[ys[0]]


def _points_in(file: _EventFile, x_name: str, y_name: str) -> Numbers:
    """[3, points]: the steps, x and y."""
    none = np.empty((3, 0))
    times, steps, y = file.scalars.get(y_name, none)
    if x_name in OF_EVERY_EVENT:
        return np.array([steps, times if x_name == "Wall time" else steps, y])
    _, x_steps, x_values = file.scalars.get(x_name, none)
    x_at = dict(zip(x_steps.tolist(), x_values.tolist(), strict=True))
    return np.array([steps, [x_at.get(step, np.nan) for step in steps.tolist()], y])


def _starts_again(steps: Numbers, earlier: Numbers) -> bool:
    """Whether a file begins near the step where the earlier run did, and so is another run."""
    usual_gap = np.median(np.diff(earlier)) if len(earlier) > 1 else 0
    near = max(usual_gap, (earlier[-1] - earlier[0]) / 50)
    return bool(steps[0] <= earlier[0] or steps[0] < min(earlier[0] + near, earlier[-1]))
