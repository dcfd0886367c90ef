"""From the files and folders that a person names to runs, as seeds of variants on tasks."""

import contextlib
import os
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from pgterm.errors import UsageError, notice, notices_to
from pgterm.features.compare.foreign import layouts
from pgterm.features.compare.foreign.columns import Wanted, places
from pgterm.features.compare.foreign.events import OF_EVERY_EVENT, read_events
from pgterm.features.compare.foreign.run_names import read_names, task_in
from pgterm.features.compare.foreign.spreadsheets import NoCurve, find_header, naming
from pgterm.features.compare.foreign.stable_baselines import (
    EVALUATED,
    MONITOR,
    read_evaluations,
    read_monitors,
)
from pgterm.features.compare.foreign.tables import MOST_RUNS, FoundRun, read_table, short_name
from pgterm.store import folders
from pgterm.ui.curves import FileCurve

_TABLE_SUFFIXES = (".csv", ".tsv", ".txt")
_WORKBOOK_SUFFIXES = (".xlsx", ".xls", ".ods", ".numbers")
_EVENTS, _EVALUATIONS = "tfevents", "evaluations.npz"
# Best first: a run's own episodes come before a progress file, which has a lagging mean of them.
_KINDS = (MONITOR, "log.csv", "progress.csv", "progress.txt", _EVENTS, _EVALUATIONS)
_DEEPEST = 6
_MOST_FOLDERS = 10 * MOST_RUNS
_MOST_NAMED = 4
_OF_EVALUATION = re.compile(r"(?<![a-z])(eval(uation)?|test)(?![a-z])", re.IGNORECASE)

Log = list[Path]  # files of one kind in one folder, which are read together


def _kind_of(name: str) -> str | None:
    name = name.lower()
    if name.endswith(MONITOR):
        return MONITOR
    if _EVENTS in name:
        return _EVENTS
    return name if name in _KINDS else None


def logs_named(name: str) -> list[list[Log]]:
    """Other programs' logs at a path. For each folder that has some, the best kind comes first."""
    path = Path(os.path.expanduser(name))  # noqa: PTH111
    if path.suffix.lower() in _WORKBOOK_SUFFIXES:
        raise UsageError(f"{name} is a workbook: save its sheet as CSV UTF-8")
    if not os.path.isdir(path):  # noqa: PTH112
        is_a_log = path.suffix.lower() in (*_TABLE_SUFFIXES, ".npz") or _EVENTS in path.name
        return [[[path]]] if is_a_log else []
    with contextlib.suppress(UsageError):
        if folders.find_sessions(name):
            return []
    found: list[list[Log]] = []
    for count, (folder, within, files) in enumerate(os.walk(path, followlinks=True)):
        if count > _MOST_FOLDERS or len(found) > MOST_RUNS:
            raise UsageError(f"{name} holds over {MOST_RUNS:,} runs or folders: name a part of it")
        within[:] = _to_enter(Path(folder), within, path)
        by_kind = defaultdict[str | None, Log](list)
        for file in sorted(files):
            by_kind[_kind_of(file)].append(Path(folder, file))
        if logs := [by_kind[kind] for kind in _KINDS if kind in by_kind]:
            found.append(logs)
    return found or [[[file]] for file in sorted(path.glob("*.csv"))[: MOST_RUNS + 1]]


def _one_for_each_run(name: str, found: list[list[Log]], are_seeds: bool) -> list[list[Log]]:
    """Drop a run's second log: its evaluation's monitor, or another kind in a folder within."""
    top = Path(os.path.expanduser(name))  # noqa: PTH111
    kinds = {logs[0][0].parent: _kind_of(logs[0][0].name) for logs in found}
    if are_seeds and kinds:  # seeds of one variant have logs of one kind
        kinds[top] = next(iter(kinds.values()))

    def is_second(file: Path) -> bool:
        kind = _kind_of(file.name)
        if kind == MONITOR and top.is_dir() and _OF_EVALUATION.search(str(file.relative_to(top))):
            return True
        return kind != _EVALUATIONS and any(kinds.get(x, kind) != kind for x in file.parents[1:])

    kept = [[[x for x in best if not is_second(x)], *rest] for best, *rest in found]
    seconds = [x for best, *_ in found for x in best if is_second(x)]
    if not (seconds and any(best for best, *_ in kept)):
        return found
    notice("Left out: logs such as %s, taken for a second log of a run.", short_name(seconds[0]))
    return [logs for logs in kept if logs[0]]


def _to_enter(folder: Path, names: list[str], top: Path) -> list[str]:
    """The folders to search. A link such as `latest` leads to runs that are found anyway."""
    if len(folder.parts) - len(top.parts) >= _DEEPEST:
        return []

    def is_repeat(path: Path) -> bool:
        return path.is_symlink() and path.resolve().is_relative_to(top.resolve())

    return sorted(x for x in names if not x.startswith(".") and not is_repeat(folder / x))


def are_evaluations(logs: Sequence[list[Log]]) -> bool:
    """Whether all these logs are archives of evaluations, which lack training's returns."""
    return all(best[0].suffix.lower() == ".npz" for best, *_ in logs)


def figure_named(path: Path, column: str) -> str | None:
    """Which of pgterm's figures a column of this file stands for, if any."""
    if path.suffix.lower() == ".npz":
        return next((ours for ours, theirs in EVALUATED.items() if theirs == column), None)
    header = [column, *OF_EVERY_EVENT]
    if _EVENTS not in path.name:
        with contextlib.suppress(NoCurve), naming(path):
            header = find_header(path, lambda row: places(row, [column]) or None)[0].header
    return layouts.figure_in(column, layouts.layout_of(header))


def _runs_in(log: Log, wanted: Wanted) -> Iterator[FoundRun]:
    first = log[0]
    if _EVENTS in first.name:
        with naming(first.parent):
            yield from read_events(log, wanted)
    elif len(log) > 1:
        yield from read_monitors(log, wanted)
    else:
        with naming(first):
            read = read_evaluations if first.suffix.lower() == ".npz" else read_table
            yield from read(first, wanted)


def read_first(logs: Sequence[Log], wanted: Wanted) -> list[FoundRun]:
    """The runs in the first of a folder's logs that has the curve. Raises NoCurve if none does."""
    errors = []
    for log in logs:
        try:
            if runs := list(_runs_in(log, wanted)):
                return runs
            errors.append(NoCurve(f"{log[0]}: no row has both an x and a y: choose another --y"))
        except NoCurve as error:
            errors.append(error)
    raise errors[0]


class Given(NamedTuple):
    """One name of the command line, after any NAME=, and the logs that it finds."""

    label: str
    name: str
    logs: list[list[Log]]


def _rejoined(given: Sequence[Given]) -> list[Given]:
    """Each log once. Files of one run stay together, even if a pattern has named them singly."""
    seen: dict[tuple[str, object], Log] = {}
    joined = []
    for label, name, found in given:
        fresh = []
        for logs in found:
            first = logs[0][0].resolve()
            kind = _kind_of(first.name)
            run = (first.parent, kind) if kind in (MONITOR, _EVENTS) else first
            key = label, run
            if key not in seen:
                seen[key] = logs[0]
                fresh.append(logs)
            else:
                known = {path.resolve() for path in seen[key]}
                seen[key] += [path for path in logs[0] if path.resolve() not in known]
        joined.append(Given(label, name, fresh))
    return joined


@contextlib.contextmanager
def _each_notice_once() -> Iterator[None]:
    heard: list[str] = []
    try:
        with notices_to(heard.append):
            yield
    finally:
        for text in dict.fromkeys(heard):
            notice("%s", text)


def read_all(given: Sequence[Given], wanted: Wanted) -> list[FileCurve]:
    """Every run's curve, with its variant's label. One that lacks the curve is left out."""
    curves = []
    lacking: list[NoCurve] = []
    owners: dict[str, str] = {}  # the first name to give each label
    with _each_notice_once():
        for label, name, found in _rejoined(given):
            runs = []
            for logs in _one_for_each_run(name, found, are_seeds=bool(label)):
                try:
                    read = read_first(logs, wanted._replace(are_seeds=bool(label)))
                    runs += [(_place_of(logs[0][0]), run) for run in read]
                except NoCurve as error:
                    if not are_evaluations([logs]) or are_evaluations(found):
                        lacking.append(error)
            for curve in _as_variants(name, runs, is_one_variant=bool(label)):
                # Two logs are not seeds of one variant merely because their names end alike.
                own = curve.label
                if owners.setdefault(own, name) != name:
                    own = f"{own} ({_apart(name, owners[own])})"
                curves.append(curve._replace(label=label or own))
    alone = [x.name for x in given if not x.label and len(x.logs) == 1]
    if len({each.variant for each in read_names(alone)}) < len(alone) / 2:
        notice(
            "Each name is a variant by itself. For seeds, name their folder, or write NAME=PATTERN."
        )
    if lacking and not curves:
        raise lacking[0]
    for why in lacking[:_MOST_NAMED]:
        notice("Left out: %s.", str(why).removesuffix("."))
    if len(lacking) > _MOST_NAMED:
        notice("Left out: %d more that lack the curve.", len(lacking) - _MOST_NAMED)
    return curves


def _place_of(file: Path) -> Path:
    """What a run is named by: its folder, unless its file has a name of its own."""
    return file.parent if _kind_of(file.name) else file.with_suffix("")


def _apart(name: str, other: str) -> str:
    """As much of a path as tells it from another."""
    paths = Path(name).absolute(), Path(other).absolute()
    return str(paths[0].relative_to(os.path.commonpath([path.parent for path in paths])))


def _as_variants(
    name: str, found: Sequence[tuple[Path, FoundRun]], is_one_variant: bool
) -> list[FileCurve]:
    """The curves that one name found, each with its task and its variant's label."""
    if not found:
        return []
    top = Path(os.path.expanduser(name))  # noqa: PTH111
    is_folder = top.is_dir()
    runs = [run for _, run in found]
    paths = [Path(folder.relative_to(top) if is_folder else "", run.name) for folder, run in found]
    said = read_names([path.as_posix() for path in paths])
    task_of_all = task_in("/".join(top.absolute().parts[-1 if is_folder else -2 :]))
    kinds = [
        (run.curve.env or named.task or task_of_all, f"{named.variant} {run.variant}".strip())
        for run, named in zip(runs, said, strict=True)
    ]
    variants = _with_settings(kinds, [run.settings for run in runs])
    tasks = [task for task, _ in kinds]

    is_one_log = len({run.curve.label for run in runs}) == 1
    label_of_all = runs[0].curve.label if is_one_log else folders.for_others(name)
    by_seed: dict[object, FileCurve] = {}
    for index, (run, task, variant) in enumerate(zip(runs, tasks, variants, strict=True)):
        seed = said[index].seed
        key = (task, variant, seed) if seed and not run.variant else index
        curve = run.curve._replace(label=variant or label_of_all, env=task)
        by_seed[key] = max(curve, by_seed.get(key, curve), key=lambda each: each.x[-1])
    if repeats := len(runs) - len(by_seed):
        notice("%s: %d of its runs repeat another's name and seed, and count once.", name, repeats)
    if not is_one_variant and any(each.variant for each in said):
        _tell_of_lone_runs(name, list(by_seed.values()), is_folder)
        if not any(tasks) and max(len(path.parts) for path in paths) > 2:
            notice("%s names no known task. If it holds several, compare each by itself.", name)
    return list(by_seed.values())


def _with_settings(kinds: list[tuple[str, str]], settings: list[dict[str, str]]) -> list[str]:
    """Each run's variant, with any logged setting that varies among those of its task and name."""
    values = defaultdict[tuple[tuple[str, str], str], set[str]](set)
    for kind, own in zip(kinds, settings, strict=True):
        for key, text in own.items():
            values[kind, key].add(text)
    variants = []
    for kind, own in zip(kinds, settings, strict=True):
        varied = [f"{key}={text}" for key, text in own.items() if len(values[kind, key]) > 1]
        variants.append(" ".join(filter(None, [kind[1], *varied])))
    return variants


def _tell_of_lone_runs(name: str, curves: list[FileCurve], is_folder: bool) -> None:
    """Runs that stand alone under different names may be seeds after all."""
    sizes = Counter((each.env, each.label) for each in curves)
    variants_on = Counter(env for env, _ in sizes)
    alone = [label for (env, label), size in sizes.items() if size == 1 and variants_on[env] > 1]
    if alone:
        notice(
            "%s has runs whose names differ in more than a seed, so they are taken for different "
            "variants: %s. To make some the seeds of one, write NAME=PATTERN, as in 'A=%s'.",
            name,
            ", ".join(alone[:_MOST_NAMED]) + (", ..." if len(alone) > _MOST_NAMED else ""),
            Path(name, "*") if is_folder else name,
        )
