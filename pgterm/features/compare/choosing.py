"""From the names that a person gives to the curves that they mean: sessions, files, or both."""

import glob
import os
import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from pgterm.config.variants import variant_of
from pgterm.errors import UsageError, notice
from pgterm.features.compare.foreign import gathering
from pgterm.features.compare.foreign.columns import Wanted
from pgterm.features.compare.foreign.layouts import LAGGING
from pgterm.features.compare.foreign.points import in_batches
from pgterm.features.compare.variants import by_environment, figures_for, read_logs, with_metric
from pgterm.store import folders
from pgterm.store.columns import ColumnLog, place_branches
from pgterm.ui.curves import (
    FileCurve,
    Metric,
    Variant,
    curve_of,
    one_for_each_seed,
    those_that_count,
)


class Choice(NamedTuple):
    """What `compare` and `export` are asked for. docs/reference/statistics.md explains each."""

    runs: Sequence[str]
    axis: str | None = None
    metric: str | None = None
    x: str | None = None
    y: str | None = None
    decimal: str | None = None
    same_task: bool = False


class Panel(NamedTuple):
    """The curves of one environment."""

    variants: list[Variant]
    tables: list[FileCurve]


class ChosenCurves(NamedTuple):
    panels: dict[str, Panel]  # by environment
    axis: Metric
    metric: Metric


def _expanded(name: str) -> list[str]:
    """The paths that a quoted pattern matches. With none, it may still match sessions' names."""
    path = os.path.expanduser(name)  # noqa: PTH111
    if os.path.lexists(path):
        return [name]
    return sorted(glob.glob(path)) or [name]  # noqa: PTH207


def _finds_something(text: str) -> bool:
    if _expanded(text) != [text] or os.path.lexists(text):
        return True
    try:
        return bool(folders.find_sessions(text))
    except UsageError:
        return False


def labelled(runs: Iterable[str]) -> list[tuple[str, str]]:
    """(label, name) for each name that these stand for. The label is from NAME=, or empty."""
    found = []
    for text in runs:
        label, pattern = "", text
        named = re.fullmatch(r"([^/\\]+?)=(.+)", text)
        if named and not _finds_something(text):  # a sweep's folders have = in their names
            label, pattern = named.groups()
        found += [(label, each) for each in _expanded(pattern)]
    return list(dict.fromkeys(found))


def lag_of(tables: Iterable[FileCurve]) -> str:
    """What to say of a curve that another program has smoothed, if there is one."""
    for curve in tables:
        if LAGGING.search(column := curve.names[1]):
            return (
                f"{column} is a mean over the last 100 episodes, so it lags a session's curve, and "
                "has a lower area and final while a run improves."
            )
    return ""


def read_files(choice: Choice, logs: Sequence[ColumnLog]) -> tuple[list[FileCurve], Metric, Metric]:
    """The other programs' curves among the choice, with the axis and the metric that apply."""
    given = [
        gathering.Given(label, name, gathering.logs_named(name))
        for label, name in labelled(choice.runs)
    ]
    found = [logs for each in given for logs in each.logs]
    first = found[0][0][0] if found else None
    if not first and (choice.x or choice.y or choice.decimal or choice.same_task):
        raise UsageError(
            "--x, --y, --decimal and --same-task are for other programs' files; for sessions, use "
            "--axis and --metric"
        )
    x, y = choice.x, choice.y
    if first and x:
        x = gathering.figure_named(first, x) or x
    if first and y:
        y = gathering.figure_named(first, y) or y
    asked = choice.metric
    if first and not (asked or y):
        asked = "eval_return" if gathering.are_evaluations(found) else "train_return"
    axis, metric = figures_for(logs, choice.axis, asked, x, y)
    wanted = Wanted(axis.column, metric.column, choice.x, choice.y, choice.decimal)
    whole = [log for log in those_that_count(logs) if log.length > 1]
    batch = float(np.median([np.diff(log[axis.column]).mean() for log in whole])) if whole else None
    tables = [in_batches(curve, batch) for curve in gathering.read_all(given, wanted)]
    if logs and (caveat := lag_of(tables)):
        notice("%s A log of each episode, such as monitor.csv, compares like for like.", caveat)
    return tables, axis, metric


def _named_variants(label: str, logs: list[ColumnLog]) -> dict[str, Variant]:
    """The sessions of one NAME=, as one variant on each environment, whatever their settings."""
    by_env: dict[str, dict[bytes, list[ColumnLog]]] = {}
    for log in logs:
        config = log.header.config
        by_env.setdefault(config.env, {}).setdefault(variant_of(config), []).append(log)
    found = {}
    for env, kinds in by_env.items():
        if len(kinds) > 1:
            notice("%s pools sessions with %d different settings.", label, len(kinds))
        found[env] = Variant(label, [x for each in kinds.values() for x in one_for_each_seed(each)])
    return found


def is_same_task(stated: str, env: str) -> bool:
    """A run's name may leave out the task's module, its version, or its capitals."""
    stated, env = (each.rpartition(":")[2].casefold() for each in (stated, env))
    return stated in (env, env.rpartition("-v")[0])


def _placed(
    tables: list[FileCurve], envs: list[str], same_task: bool
) -> dict[str, list[FileCurve]]:
    """The files' curves by environment. One that names none joins the only one, if there is one."""
    homes = list(envs)
    home_of: dict[str, str] = {}  # by the environment that a file states
    for stated in dict.fromkeys(each.env for each in tables if each.env and not same_task):
        home_of[stated] = next((env for env in homes if is_same_task(stated, env)), stated)
        if home_of[stated] not in homes:
            homes.append(stated)
    if envs and home_of and set(envs).isdisjoint(home_of.values()):
        stranger = next(each for each in tables if each.env)
        raise UsageError(
            f"{stranger.label} is from {stranger.env}, and the sessions from {' and '.join(envs)}: "
            "if those are the same task, add --same-task"
        )
    placed: dict[str, list[FileCurve]] = {}
    for each in tables:
        if each.env not in home_of and len(envs) > 1:
            raise UsageError(
                f"{each.label} does not say whether it is from {' or '.join(envs)}: "
                "compare one environment at a time"
            )
        if each.env not in home_of and len(homes) > 1:
            notice("%s does not say which task it is from, so it stands apart.", each.label)
        home = home_of.get(each.env) or (homes[0] if len(homes) == 1 else "")
        placed.setdefault(home, []).append(each)
    if not envs:
        for label in dict.fromkeys(each.label for each in tables):
            tasks = [env for env, own in placed.items() if any(x.label == label for x in own)]
            if len(tasks) > 1:
                notice("%s has runs on %s, which are compared apart.", label, " and ".join(tasks))
    return placed


def chosen_curves(choice: Choice) -> ChosenCurves:
    names: dict[str, list[str]] = {}
    for label, name in labelled(choice.runs):
        if not gathering.logs_named(name):
            names.setdefault(label, []).append(name)
    logs = {label: read_logs(folders.log_paths(each)) for label, each in names.items()}
    every = [log for each in logs.values() for log in each]
    place_branches(every)
    tables, axis, metric = read_files(choice, every)
    variants = by_environment(logs.pop("", []))
    for label, pooled in logs.items():
        for env, variant in _named_variants(label, pooled).items():
            variants.setdefault(env, []).append(variant)
    if not (variants or tables):
        raise UsageError("none of those sessions has a curve")
    if variants:
        variants = with_metric(metric, variants)
    placed = _placed(tables, list(variants), choice.same_task)
    panels = {
        env: Panel(variants.get(env, []), placed.get(env, [])) for env in [*variants, *placed]
    }
    for panel in panels.values():
        _join_mixed_variants(panel, (axis.column, metric.column))
    return ChosenCurves(panels, axis, metric)


def _join_mixed_variants(panel: Panel, columns: tuple[str, str]) -> None:
    """Where one label has both sessions and files, the sessions join the files as plain curves."""
    labels = {each.label for each in panel.tables}
    for mixed in [each for each in panel.variants if each.label in labels]:
        panel.variants.remove(mixed)
        for log in mixed.logs:
            x, y, extent, *_ = curve_of(log, *columns)
            as_file = FileCurve(mixed.label, x, y, columns, extent.points, status=extent.status)
            panel.tables.append(as_file)
