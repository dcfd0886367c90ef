"""Stable-Baselines3's logs that are not one table for each run: monitors, and evaluations."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from pgterm.errors import UsageError, notice
from pgterm.features.compare.foreign.columns import Reading, Wanted, places, reading_of, unknown
from pgterm.features.compare.foreign.points import in_order
from pgterm.features.compare.foreign.spreadsheets import (
    NoCurve,
    find_header,
    naming,
    plain_name,
)
from pgterm.features.compare.foreign.tables import FoundRun, short_name, stated_env
from pgterm.stats.seeds import Numbers
from pgterm.store.checkpoints import DamagedCheckpoint, load
from pgterm.ui.curves import FileCurve

MONITOR = "monitor.csv"
EVALUATED = {
    "eval_return": "results",
    "eval_length": "ep_lengths",
    "eval_info/is_success": "successes",
}

_SECONDS_APART = 30  # at most, between the starts of one run's environments
_RANK = re.compile(r"(?:^|env|rank|worker|(?<!seed)(?<!run)(?<!trial)[-_])\d+$", re.IGNORECASE)


class _Monitor(NamedTuple):
    """One environment's episodes."""

    path: Path
    env: str
    began: float  # in seconds since 1970
    times: Numbers  # since then
    x: Numbers
    y: Numbers
    reading: Reading
    names: tuple[str, str]

    @property
    def stem(self) -> str:
        return self.path.name[: -len(MONITOR)].rstrip("._-")

    @property
    def run(self) -> tuple[str, str]:
        """What the monitors of one run have in common."""
        return self.env, _RANK.sub("", self.stem)


def _read_monitor(path: Path, wanted: Wanted) -> _Monitor:
    sheet, reading = find_header(path, lambda row: reading_of(row, wanted))
    if not reading:
        raise unknown(sheet.header, wanted)
    columns = [reading.x, reading.ys[0], *places(sheet.header, ["t"])[:1]]
    (x, y, *clock), *_ = sheet.read(columns, [], wanted.decimal)
    if not len(x):
        raise NoCurve("it holds no episode")
    if not (clock and np.isfinite(clock[0]).any()):
        raise UsageError("it has no times in a column t, to merge it with the other monitors by")
    timed = np.flatnonzero(np.isfinite(clock[0]))
    times = np.interp(np.arange(len(x)), timed, clock[0][timed])
    stated = re.search(r"t_start\W+(\d+(?:\.\d*)?(?:e\+?\d+)?)", sheet.above)
    began = float(stated[1]) if stated else 0.0
    x_name = "steps" if reading.adds_lengths else sheet.header[reading.x]
    names = x_name, sheet.header[reading.ys[0]]
    return _Monitor(path, stated_env(sheet), began, times, x, y, reading, names)


def read_monitors(paths: Sequence[Path], wanted: Wanted) -> Iterator[FoundRun]:
    """The runs among a folder's monitors. Those that began together are one run's environments."""
    monitors, lacking = [], []
    for path in paths:
        try:
            with naming(path):
                monitors.append(_read_monitor(path, wanted))
        except NoCurve as error:  # as from an environment that finished no episode
            lacking.append(error)
    if not monitors:
        raise lacking[0]
    runs: list[list[_Monitor]] = []
    for monitor in sorted(monitors, key=lambda each: (each.run, each.began)):
        may_be_a_rank = monitor.stem.isdigit() or not wanted.are_seeds
        if runs and may_be_a_rank and _ran_beside(monitor, runs[-1][-1]):
            runs[-1].append(monitor)
        else:
            runs.append([monitor])
    for together in runs:
        yield from _merged(together, wanted)


def _ran_beside(later: _Monitor, earlier: _Monitor) -> bool:
    gap = later.began - earlier.began
    return later.run == earlier.run and gap <= min(_SECONDS_APART, earlier.times.max())


def _merged(monitors: list[_Monitor], wanted: Wanted) -> Iterator[FoundRun]:
    """Their episodes in the order that they ended."""
    first = monitors[0]
    times = np.concatenate([each.times + (each.began - first.began) for each in monitors])
    order = np.argsort(times, kind="stable")
    x = times if wanted.axis == "wall_s" else np.concatenate([each.x for each in monitors])
    curve = FileCurve(
        label=short_name(first.path),
        x=np.nancumsum(x[order]) if first.reading.adds_lengths else x[order],
        y=np.concatenate([each.y for each in monitors])[order],
        names=first.names,
        rows=len(times),
        env=first.env,
        layout=first.reading.layout.name,
        by_episode=True,
    )
    name = first.stem
    if len(monitors) > 1:
        _, name = first.run
        folder = first.path.parent
        curve = curve._replace(label=short_name(folder) or folder.absolute().name)
        notice(
            "Monitor files that began together in one folder are taken for one run's environments. "
            "If they are seeds, write NAME=PATTERN, or if they have only a number for a name, give "
            "each a folder."
        )
    if ordered := in_order(curve, wanted.axis, shares_x=True):
        yield FoundRun(ordered, name)


def read_evaluations(path: Path, wanted: Wanted) -> Iterator[FoundRun]:
    """EvalCallback's archive: `timesteps` [n], and each figure as [n, episodes]."""
    path.stat()  # so that a missing file is not called a damaged one
    try:
        arrays = load(path)
    except DamagedCheckpoint as error:
        raise UsageError(f"it is not a NumPy archive of plain numbers ({error})") from error
    if not arrays.keys() >= {"timesteps", "results"}:
        raise NoCurve("it lacks the timesteps and results of Stable-Baselines3's evaluations.npz")
    name = wanted.y or EVALUATED.get(wanted.metric, "")
    is_by_steps = wanted.axis == "env_steps" and plain_name(wanted.x or "timesteps") == "timesteps"
    if name not in arrays or not is_by_steps:
        metrics = " or ".join(ours for ours, theirs in EVALUATED.items() if theirs in arrays)
        raise NoCurve(f"it holds only evaluations, by steps: use --metric {metrics}")
    steps, values = arrays["timesteps"], arrays[name]
    are_numbers = {steps.dtype.kind, values.dtype.kind} <= set("biuf")
    if not are_numbers or steps.ndim != 1 or values.shape[:1] != steps.shape:
        raise UsageError(f"its {name} must be numbers, with a row for each of its timesteps")
    if values.size:
        means = values.reshape(len(steps), -1).mean(axis=1, dtype=np.float64)
        names = "timesteps", name
        curve = FileCurve(short_name(path), steps.astype(np.float64), means, names, len(steps))
        if ordered := in_order(curve, wanted.axis, shares_x=False):
            yield FoundRun(ordered)
