"""The curves in a table of any known layout: one run's, or several variants' seeds."""

import re
import unicodedata
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from pgterm.errors import UsageError, notice
from pgterm.features.compare.foreign import layouts
from pgterm.features.compare.foreign.columns import Wanted, places, reading_of, unknown
from pgterm.features.compare.foreign.layouts import Layout, run_and_figure
from pgterm.features.compare.foreign.points import in_order
from pgterm.features.compare.foreign.spreadsheets import Sheet, find_header, plain_name
from pgterm.stats.horizon import FAR_SHORT
from pgterm.ui.curves import FileCurve

MOST_RUNS = 10_000

_STATUSES = {x: x for x in ("finished", "failed", "stopped", "unfinished", FAR_SHORT)}
_STATUSES |= {"running": "unfinished", "cut off": "unfinished"}


class FoundRun(NamedTuple):
    """A curve, and what else its log says that tells it from other runs."""

    curve: FileCurve
    name: str = ""  # among the runs of its folder or file
    variant: str = ""  # if a column says
    settings: dict[str, str] = {}  # noqa: RUF012


def short_name(path: Path) -> str:
    """What a log is called, if it is a variant by itself."""
    return "/".join(part for part in path.parts[-2:] if part != path.anchor)


def stated_env(sheet: Sheet) -> str:
    """The environment that a line above the header names, as a monitor's does."""
    stated = re.search(r"env_id\W+([\w:/.-]+)", sheet.above)
    return stated[1] if stated and stated[1] not in ("None", "null") else ""


def read_table(path: Path, wanted: Wanted) -> Iterator[FoundRun]:
    """Each run in the file: those that a column tells apart, or that have a column each."""
    sheet, reading = find_header(path, lambda row: reading_of(row, wanted))
    if not reading:
        raise unknown(sheet.header, wanted)
    header = [each.strip() for each in sheet.header]
    layout = reading.layout
    name = short_name(path)
    keys = _Keys.of(header, layout)
    (x, *ys), members, groups = sheet.read([reading.x, *reading.ys], keys.every, wanted.decimal)
    if len(groups) * len(ys) > MOST_RUNS:
        raise UsageError(f"it holds more runs than the limit of {MOST_RUNS:,}")
    runs, figures = zip(*(run_and_figure(header[at]) for at in reading.ys), strict=True)
    _tell_of_charts(name, runs, plain_name(header[reading.x]) == "step" and not wanted.x)
    if not len(x):
        return
    if groups and layout is not layouts.OWN:
        members, groups = _spelt_alike(members, groups)
    groups = groups or [()]
    rows_of_groups = [dict(zip(keys.every, cells, strict=True)) for cells in groups]
    labels = _labels([{header[at]: row[at] for at in keys.settings} for row in rows_of_groups])
    x_name = "steps" if reading.adds_lengths else header[reading.x]

    for index, (cells, label) in enumerate(zip(rows_of_groups, labels, strict=True)):
        rows = members == index if len(groups) > 1 else slice(None)
        along = np.nancumsum(x[rows]) if reading.adds_lengths else x[rows]
        env = cells[keys.env[0]] if keys.env else stated_env(sheet)
        for y, figure, run in zip(ys, figures, runs, strict=True):
            curve = FileCurve(
                label=name,
                x=along,
                y=y[rows],
                names=(x_name, figure),
                rows=int(np.isfinite(y[rows]).sum()),
                env=env,
                layout=layout.name,
                by_episode=reading.adds_lengths or layout.by_episode,
                status=_STATUSES.get(cells[keys.status[0]], "") if keys.status else "",
            )
            if ordered := in_order(curve, wanted.axis, layout.shares_steps):
                yield FoundRun(ordered, run.removeprefix("Name: "), label)


def _spelt_alike(
    members: np.ndarray, groups: list[tuple[str, ...]]
) -> tuple[np.ndarray, list[tuple[str, ...]]]:
    """The groups of rows, with those joined whose cells differ only as PPO and ppo do."""
    keys = [tuple(unicodedata.normalize("NFKC", x).casefold() for x in cells) for cells in groups]
    spellings = dict(zip(keys, groups, strict=True))
    numbers = {key: number for number, key in enumerate(spellings)}
    return np.array([numbers[key] for key in keys], np.int32)[members], list(spellings.values())


def _tell_of_charts(name: str, runs: Sequence[str], is_by_step: bool) -> None:
    if len(runs) > 1 and is_by_step:
        notice(
            "%s: W&B's Step is taken for steps. If it counts calls of log, export global_step.",
            name,
        )
    if any(": " in run and not re.search("(?i)(name|seed): ", run) for run in runs):
        notice(
            "%s holds the means of groups, which show nothing of their seeds. For intervals and "
            "tests, export the chart ungrouped, or grouped by the seed too.",
            name,
        )


class _Keys(NamedTuple):
    """The columns that tell a table's runs apart. The first three are one column or none."""

    env: list[int]
    run: list[int]
    status: list[int]
    settings: list[int]

    @classmethod
    def of(cls, header: list[str], layout: Layout) -> "_Keys":
        env, run = places(header, layouts.ENV_HEADINGS)[:1], places(header, layout.runs)[:1]
        if layout is not layouts.OWN:
            variant = places(header, layouts.VARIANT_HEADINGS)[:1]
            return cls(env, run, places(header, ["left_out"])[:1], variant)
        names = list(map(plain_name, header))
        stop = names.index("iteration") if "iteration" in names else 0
        apart = ("session", "status", "env", "seed", "device", "parent")
        settings = [at for at in range(stop) if names[at] and names[at] not in apart]
        return cls(env, run, places(header, ["status"])[:1], settings)

    @property
    def every(self) -> list[int]:
        return [*self.env, *self.run, *self.status, *self.settings]


def _labels(runs: list[dict[str, str]]) -> list[str]:
    """Each run's estimator, and its value of whatever varies among the runs of one estimator."""
    if len(runs[0]) == 1:  # a column of variants
        return [value for settings in runs for value in settings.values()]
    by_estimator = {each.get("estimator", ""): each for each in runs}
    varied = set()
    for settings in runs:
        fellow = by_estimator[settings.get("estimator", "")]
        varied |= {name for name in settings if settings[name] != fellow[name]}
    labels = []
    for settings in runs:
        words = [settings["estimator"]] if len(by_estimator) > 1 else []
        words += [f"{k.removeprefix('config_')}={x}" for k, x in settings.items() if k in varied]
        labels.append(" ".join(words))
    return labels
