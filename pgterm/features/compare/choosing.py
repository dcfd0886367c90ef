"""From the names that a person gives to the curves that they mean: sessions, files, or both."""

import contextlib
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
from pgterm.features.compare.variants import by_environment, figures_for, read_logs, that_log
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
    """What `compare` and `export` are asked for. docs/studies.md explains each."""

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
    """What a Choice finds."""

    panels: dict[str, Panel]  # by environment
    axis: Metric
    metric: Metric


def _expanded(name: str) -> list[str]:
    """A quoted pattern of paths is expanded as a shell would. One of sessions' names is left."""
    path = os.path.expanduser(name)  # noqa: PTH111
    return [name] if os.path.lexists(path) else sorted(glob.glob(path)) or [name]  # noqa: PTH207


def labelled(runs: Iterable[str]) -> list[tuple[str, str]]:
    """Each name that these stand for, after the NAME= that it was given, if any."""
    found = []
    for text in runs:
        named = re.fullmatch(r"([^/\\]+?)=(.+)", text)
        if named and _expanded(text) == [text] and not os.path.lexists(text):
            with contextlib.suppress(UsageError):  # a sweep's folders have = in their names
                named = None if folders.find_sessions(text) else named
        else:
            named = None
        label, pattern = named.groups() if named else ("", text)
        found += [(label, each) for each in _expanded(pattern)]
    return [*dict.fromkeys(found)]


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
    x, y = (
        gathering.figure_named(first, column) or column if first and column else None
        for column in (choice.x, choice.y)
    )
    asked = choice.metric
    if first and not (asked or y):
        asked = "eval_return" if gathering.are_evaluations(found) else "train_return"
    axis, metric = figures_for(logs, choice.axis, asked, x, y)
    wanted = Wanted(axis.column, metric.column, choice.x, choice.y, choice.decimal)
    whole = [log for log in those_that_count(logs) if log.length > 1]
    batch = float(np.median([np.diff(log[axis.column]).mean() for log in whole])) if whole else None
    tables = [in_batches(curve, batch) for curve in gathering.read_all(given, wanted)]
    if logs and (lagging := next((x for x in tables if LAGGING.search(x.names[1])), None)):
        notice(
            "%s is a mean over the last 100 episodes, so it lags a session's curve and has a lower "
            "area. A log of each episode, such as monitor.csv, compares like for like.",
            lagging.names[1],
        )
    return tables, axis, metric


def _named_variants(label: str, logs: list[ColumnLog]) -> dict[str, Variant]:
    """By environment. The user has said that they are one variant, whatever their settings."""
    found = {}
    for env in dict.fromkeys(log.header.config.env for log in logs):
        kinds: dict[bytes, list[ColumnLog]] = {}
        for log in (each for each in logs if each.header.config.env == env):
            kinds.setdefault(variant_of(log.header.config), []).append(log)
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
    """By environment. A file that names none can belong only where there is no other."""
    homes, own = [*envs], dict[str, str]()
    for stated in dict.fromkeys(each.env for each in tables if each.env and not same_task):
        own[stated] = next((env for env in homes if is_same_task(stated, env)), stated)
        if own[stated] not in homes:
            homes.append(stated)
    if envs and own and not {*own.values()} & {*envs}:
        stranger = next(each for each in tables if each.env)
        raise UsageError(
            f"{stranger.label} is from {stranger.env}, and the sessions from {' and '.join(envs)}: "
            "if those are the same task, add --same-task"
        )
    placed: dict[str, list[FileCurve]] = {}
    for each in tables:
        if each.env not in own and len(envs) > 1:
            raise UsageError(
                f"{each.label} does not say whether it is from {' or '.join(envs)}: "
                "compare one environment at a time"
            )
        if each.env not in own and len(homes) > 1:
            notice("%s does not say which task it is from, so it stands apart.", each.label)
        home = own.get(each.env) or (homes[0] if len(homes) == 1 else "")
        placed.setdefault(home, []).append(each)
    for label in {each.label for each in tables} if not envs else ():
        if len(its := [env for env, x in placed.items() if any(y.label == label for y in x)]) > 1:
            notice("%s has runs on %s, which are compared apart.", label, " and ".join(its))
    return placed


def chosen_curves(choice: Choice) -> ChosenCurves:
    """Read everything that the choice names."""
    names: dict[str, list[str]] = {}
    for label, name in labelled(choice.runs):
        if not gathering.logs_named(name):
            names.setdefault(label, []).append(name)
    logs = {label: read_logs(folders.log_paths(each)) for label, each in names.items()}
    place_branches(every := [log for each in logs.values() for log in each])
    tables, axis, metric = read_files(choice, every)
    variants = by_environment(logs.pop("", []))
    for label, pooled in logs.items():
        for env, variant in _named_variants(label, pooled).items():
            variants.setdefault(env, []).append(variant)
    if not (variants or tables):
        raise UsageError("none of those sessions has a curve")
    variants = that_log(metric, variants) if variants else {}
    placed = _placed(tables, [*variants], choice.same_task)
    panels = {
        env: Panel(variants.get(env, []), placed.get(env, [])) for env in [*variants, *placed]
    }
    for panel in panels.values():  # a variant of both kinds has its sessions as curves too
        for mixed in [x for x in panel.variants if any(t.label == x.label for t in panel.tables)]:
            panel.variants.remove(mixed)
            columns = axis.column, metric.column
            for x, y, extent, *_ in (curve_of(log, *columns) for log in mixed.logs):
                as_file = FileCurve(mixed.label, x, y, columns, extent.points, status=extent.status)
                panel.tables.append(as_file)
    return ChosenCurves(panels, axis, metric)
