"""Learning curves from other programs' logs: tables in any known layout, and event folders."""

import contextlib
import csv
import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from pgterm.errors import UsageError, notice, require_extra
from pgterm.features.compare import layouts
from pgterm.features.compare.layouts import ANY, LENGTHS, Layout, headings_for, run_and_figure
from pgterm.features.compare.spreadsheets import LARGEST_BYTES, Numbers, find_header, plain_name
from pgterm.store import folders
from pgterm.ui.curves import AXES, CsvCurve

MOST_POINTS, MOST_RUNS = 20_000, 10_000

_TABLE_SUFFIXES = (".csv", ".tsv", ".txt")
_WORKBOOK_SUFFIXES = (".xlsx", ".xls", ".ods", ".numbers")
_EVENTS = "*tfevents*"
_IN_A_FOLDER = ("log.csv", "progress.csv", "progress.txt", "*monitor.csv")
_BATCHES = 100
_A_DATE = 1e9  # in seconds since 1970; no run lasts as long


class Wanted(NamedTuple):
    """Which curve to read: pgterm's axis and figure, or the columns that the user named."""

    axis: str
    metric: str
    x: str | None = None
    y: str | None = None
    decimal: str | None = None


def _logs_in(folder: Path, wanted: Wanted | None) -> list[Path]:
    """A run's own episodes come before a progress file, whose return is a lagging mean of them."""
    if wanted and len(monitors := [*folder.glob(_IN_A_FOLDER[-1])]) == 1:
        with contextlib.suppress(OSError, UsageError, csv.Error):
            if find_header(monitors[0], lambda row: _reading(row, wanted))[1]:
                return monitors
    found = ([*sorted(folder.glob(pattern))] for pattern in _IN_A_FOLDER)
    return next(filter(None, found), [folder] * any(folder.glob(_EVENTS)))


def files_named(name: str, wanted: Wanted | None = None) -> list[Path]:
    """The other programs' logs that a name finds: a file, a run's folder, or a folder of those."""
    path = Path(os.path.expanduser(name))  # noqa: PTH111
    if path.suffix.lower() in _WORKBOOK_SUFFIXES:
        raise UsageError(f"{name} is a workbook: save its sheet as CSV UTF-8")
    if not os.path.isdir(path):  # noqa: PTH112
        return [path] * (path.suffix.lower() in _TABLE_SUFFIXES or "tfevents" in path.name)
    with contextlib.suppress(UsageError):
        if folders.find_sessions(name):
            return []
    return _logs_in(path, wanted) or [
        x for each in sorted(path.iterdir()) if each.is_dir() for x in _logs_in(each, wanted)
    ]


def _is_events(path: Path) -> bool:
    return path.is_dir() or "tfevents" in path.name


@contextlib.contextmanager
def _naming(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise UsageError(f"cannot read {path}: {error.strerror}") from error
    except (UsageError, csv.Error) as error:
        raise UsageError(f"{path}: {error}") from error


def figure_named(path: Path, column: str) -> str | None:
    """Which of pgterm's figures a column of this file stands for, if any."""
    if _is_events(path):
        return layouts.figure_in(column, layouts.layout_of([column, "Wall time", "Step"]))
    with _naming(path):
        sheet, _ = find_header(path, lambda row: _places(row, [column]) or None)
    return layouts.figure_in(column, layouts.layout_of(sheet.header))


def read_curves(path: Path, wanted: Wanted) -> list[CsvCurve]:
    """Each run's curve in a file or an event folder."""
    with _naming(path):
        curves = [*(_from_events if _is_events(path) else _from_table)(path, wanted)]
        if not curves:
            raise UsageError("no row has both an x and a y: choose another --y")
    return curves


def _places(header: Sequence[str], headings: Sequence[str]) -> list[int]:
    """Where the first of these headings stands: once, or once for each run."""
    whole = [plain_name(each) for each in header]
    figures = [plain_name(run_and_figure(each)[1]) for each in header]
    for name in map(plain_name, headings):
        for names in (whole, figures):
            if found := [at for at, each in enumerate(names) if each == name]:
                return found
    return []


class _Reading(NamedTuple):
    layout: Layout
    x: int
    ys: list[int]
    adds_lengths: bool


def _reading(header: Sequence[str], wanted: Wanted) -> _Reading | None:
    layout = layouts.layout_of(header)
    xs = _places(header, [wanted.x] if wanted.x else headings_for(wanted.axis, layout))
    lengths = _places(header, headings_for(LENGTHS, layout))
    adds_lengths = not (xs or wanted.x) and wanted.axis == "env_steps"
    names = [*headings_for(wanted.metric, layout), *layout.columns.get(ANY, ())]
    ys = _places(header, [wanted.y] if wanted.y else names)
    charted = {figure for run, figure in map(run_and_figure, header) if run} - {"", "_step"}
    if not (ys or wanted.y) and len(charted) == 1 and not layouts.figure_in(min(charted), layout):
        ys = _places(header, [*charted])
    if not (xs := lengths if adds_lengths else xs) or not ys:
        return None
    for places in (xs, ys):
        if len({plain_name(header[at]) for at in places}) < len(places):
            raise UsageError(f"two columns are called {header[places[0]]}: rename one")
    return _Reading(layout, xs[0], ys, adds_lengths)


def _unknown(header: Sequence[str], wanted: Wanted) -> UsageError:
    layout, listed = (
        layouts.layout_of(header),
        ", ".join(filter(None, map(str.strip, header)))[:600],
    )
    others = [x.column for x in AXES if _places(header, headings_for(x.column, layout))]
    instead = f" It has an --axis {others[0]}." if others and wanted.axis not in others else ""
    return UsageError(
        f"no columns are known for both {wanted.x or wanted.axis} and {wanted.y or wanted.metric}: "
        f"choose another --metric, or --x and --y from {listed}.{instead}"
    )


def _from_table(path: Path, wanted: Wanted) -> Iterator[CsvCurve]:
    sheet, reading = find_header(path, lambda row: _reading(row, wanted))
    if not reading:
        raise _unknown(sheet.header, wanted)
    header, layout, name = [each.strip() for each in sheet.header], reading.layout, _short(path)
    settings = _settings_in(header) if layout is layouts.OWN else []
    envs, runs = _places(header, layouts.ENV_HEADINGS)[:1], _places(header, layout.runs)[:1]
    (x, *ys), members, groups = sheet.read(
        [reading.x, *reading.ys], envs + runs + settings, wanted.decimal
    )
    if len(groups) > MOST_RUNS:
        raise UsageError(f"it holds {len(groups):,} runs, past the limit of {MOST_RUNS:,}")
    if len(ys) > 1 and plain_name(header[reading.x]) == "step" and not wanted.x:
        notice(
            "%s: W&B's Step is taken for steps. If it counts calls of log, export global_step.",
            name,
        )
    stated = re.search(r"env_id\W+([\w:/.-]+)", sheet.above)
    labels = _labels([header[at] for at in settings], [x[len(envs + runs) :] for x in groups])
    for index, cells in enumerate(groups or [()]):
        label = labels[index] if settings else ""
        rows = members == index if len(groups) > 1 else slice(None)
        along = np.nancumsum(x[rows]) if reading.adds_lengths else x[rows]
        env = (
            cells[0] if envs else stated[1] if stated and stated[1] not in ("None", "null") else ""
        )
        for at, y in zip(reading.ys, ys, strict=True):
            names = (
                "steps" if reading.adds_lengths else header[reading.x],
                run_and_figure(header[at])[1],
            )
            if points := _in_order(along, y[rows], wanted, layout, name, names[0]):
                by_episode = reading.adds_lengths or layout in layouts.OF_EPISODES
                yield CsvCurve(label or name, *points, names, env, layout.name, by_episode)


def _settings_in(header: list[str]) -> list[int]:
    """The columns of pgterm's export that tell its variants apart."""
    names = [*map(plain_name, header)]
    stop = names.index("iteration") if "iteration" in names else 0
    apart = ("session", "status", "env", "seed", "device", "parent")
    return [at for at in range(stop) if names[at] and names[at] not in apart]


def _labels(names: list[str], runs: list[tuple[str, ...]]) -> list[str]:
    """Each run's estimator, and its value of whatever varies among the runs of one estimator."""
    settings = [dict(zip(names, each, strict=True)) for each in runs]
    firsts = {each.get("estimator"): each for each in settings}
    varied = {k for each in settings for k in names if each[k] != firsts[each.get("estimator")][k]}
    return [
        " ".join(
            [each.get("estimator", "")] * (len(firsts) > 1)
            + [f"{k.removeprefix('config_')}={each[k]}" for k in names if k in varied]
        )
        for each in settings
    ]


def _short(path: Path) -> str:
    return "/".join(path.parts[-2:])


def _from_events(path: Path, wanted: Wanted) -> Iterator[CsvCurve]:
    """A folder's event files are one run, which was resumed for each file after the first."""
    require_extra("tensorboard", "tensorboard", "reading events")
    scalars = _scalars(sorted(path.glob(_EVENTS)) if path.is_dir() else [path])
    layout = layouts.layout_of(tags := [*scalars])
    names = (
        [wanted.y] if wanted.y else [*headings_for(wanted.metric, layout), own_tag(wanted.metric)]
    )
    if not (found := _places(tags, names)):
        raise _unknown(tags, wanted)
    times, steps, y = scalars[tags[found[0]]]
    x, x_name = (times, "Wall time") if wanted.axis == "wall_s" else (steps, "Step")
    # Some programs count iterations in Step, and log the steps as a scalar of their own.
    if own := _places(tags, [wanted.x] if wanted.x else [*layout.columns.get(wanted.axis, ())]):
        _, at, values = scalars[x_name := tags[own[0]]]
        lookup = dict(zip(at.tolist(), values.tolist(), strict=True))
        x = np.array([lookup.get(step, np.nan) for step in steps.tolist()])
    elif wanted.axis == "iteration" and not wanted.x:
        raise UsageError("its Step is taken for steps: if that counts iterations, add --x Step")
    if points := _in_order(x, y, wanted, layout._replace(by_episode=True), _short(path), x_name):
        yield CsvCurve(
            _short(path),
            *points,
            (x_name, tags[found[0]]),
            "",
            layout.name,
            layout in layouts.OF_EPISODES,
        )


def own_tag(figure: str) -> str:
    """The tag under which `export` writes one of pgterm's figures."""
    kind, _, rest = figure.partition("_")
    if "/" in figure:
        return figure
    if kind in ("train", "eval"):
        return f"{kind}/{rest}"
    return f"seconds/{figure.removesuffix('_s')}" if figure.endswith("_s") else f"update/{figure}"


def _scalars(files: list[Path]) -> dict[str, Numbers]:
    """By tag: the wall times, the steps and the values."""
    import array

    from tensorboard.backend.event_processing.event_file_loader import LegacyEventFileLoader
    from tensorboard.util.tensor_util import make_ndarray

    if sum(each.stat().st_size for each in files) > LARGEST_BYTES:
        raise UsageError(f"its events are past the limit of {LARGEST_BYTES // 2**20} MiB")
    found: dict[str, array.array[float]] = {}
    for event in (x for file in files for x in LegacyEventFileLoader(str(file)).Load()):
        for value in event.summary.value:
            kind = value.WhichOneof("value")
            is_number = (
                kind == "tensor"
                and not value.tensor.tensor_shape.dim
                and value.tensor.dtype in (1, 2)
            )
            if kind == "simple_value" or is_number:
                number = float(make_ndarray(value.tensor)) if is_number else value.simple_value
                tag = value.tag.removeprefix("ray/tune/")
                found.setdefault(tag, array.array("d")).extend(
                    (event.wall_time, event.step, number)
                )
    if not found:
        raise UsageError("it holds no scalars")
    return {tag: np.array(each).reshape(-1, 3).T for tag, each in found.items()}


def _in_order(
    x: Numbers, y: Numbers, wanted: Wanted, layout: Layout, name: str, x_name: str
) -> tuple[Numbers, Numbers] | None:
    """The known points by rising x. Where a resumed log goes back, its later rows are kept."""
    known = np.isfinite(x) & np.isfinite(y)
    if not known.any():
        return None
    x, y = (x, y) if known.all() else (x[known], y[known])
    if wanted.axis == "wall_s" and x.min() > _A_DATE:
        x = x - x.min()
    backs, stays = int((x[1:] < x[:-1]).sum()), int((x[1:] == x[:-1]).sum())
    if backs > len(x) / 4 and len(np.unique(x)) == len(x):  # sorted by something else
        order = np.argsort(x)
        return _thinned(x[order], y[order])
    if (x[1:][x[1:] < x[:-1]] <= x[0]).any() or (backs + stays * (not layout.by_episode)) > len(
        x
    ) / 3:
        raise UsageError(
            f"{x_name} is {x[1:][x[1:] <= x[:-1]][0]:g} on several rows, or starts again: save "
            "each run in a file of its own, or choose another --x"
        )
    if stays and layout.by_episode:
        firsts = np.flatnonzero(np.append(True, x[1:] != x[:-1]))
        x, y = x[firsts], np.add.reduceat(y, firsts) / np.diff(firsts, append=len(x))
    if (x[1:] <= x[:-1]).any():
        kept = x < np.append(np.minimum.accumulate(x[:0:-1])[::-1], np.inf)
        notice("%s was resumed, so later rows replace %d earlier ones.", name, (~kept).sum())
        x, y = x[kept], y[kept]
    return _thinned(x, y)


def _thinned(x: Numbers, y: Numbers) -> tuple[Numbers, Numbers]:
    """A very long curve as the means of equal runs of its points, between its own two ends."""
    if len(x) <= MOST_POINTS:
        return x, y
    firsts = np.linspace(0, len(x), MOST_POINTS, endpoint=False).astype(np.intp)
    means = [np.add.reduceat(each, firsts) / np.diff(firsts, append=len(x)) for each in (x, y)]
    means[0][[0, -1]] = x[0], x[-1]
    return means[0], means[1]


def in_batches(curve: CsvCurve, batch: float | None) -> CsvCurve:
    """A curve with many points to a batch, as the mean of each batch's: what a session logs.

    With no session to take the batch's size from, single episodes make a hundred batches.
    """
    x, y = curve.x, curve.y
    if not batch and curve.by_episode:
        batch = (x[-1] - x[0]) / _BATCHES
    if not batch or len(x) < 2 * (x[-1] - x[0]) / batch + 2:
        return curve
    firsts = np.flatnonzero(np.diff(np.ceil(x / batch), prepend=-np.inf))
    counts = np.diff(firsts, append=len(x))
    return curve._replace(x=x[firsts + counts - 1], y=np.add.reduceat(y, firsts) / counts)
