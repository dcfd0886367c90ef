"""From sessions to variants, each with its seeds; and which of their figures to compare."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from pgterm.config.variants import labels, variant_of
from pgterm.errors import UsageError, notice
from pgterm.features.compare.foreign.layouts import COURSE_COLUMNS
from pgterm.features.compare.foreign.spreadsheets import plain_name
from pgterm.features.experiments.experiment import NAMES, read_experiment
from pgterm.store.columns import FIGURES, ColumnLog
from pgterm.ui.curves import (
    AXES,
    METRICS,
    Metric,
    Variant,
    metric_for,
    metrics_in,
    one_for_each_seed,
    solved_level,
    source_of,
    those_that_count,
)

_SUCCESSES = ("info/is_success", "eval_info/is_success")


def read_logs(paths: Sequence[Path]) -> list[ColumnLog]:
    """The logs at these paths. Among many, a damaged or empty one is skipped, with a notice."""
    logs = []
    for path in paths:
        try:
            log = ColumnLog(path)
            if not log.length:
                raise UsageError(f"{path} holds no iteration")
            logs.append(log)
        except UsageError as error:
            if len(paths) == 1:
                raise
            notice("Left out: %s.", error)
    return logs


def shared_target(logs: Sequence[ColumnLog]) -> float | None:
    """The evaluation return at which all of these runs were to stop."""
    targets = {log.header.config.target for log in those_that_count(logs)}
    return targets.pop() if len(targets) == 1 else None


def _as_in_experiment(variants: list[Variant]) -> list[Variant]:
    """Runs from an experiment's folder keep its labels, and its order and so its colours."""
    homes = {each.logs[0].folder.parent.name.removeprefix("reproduce-") for each in variants}
    if len(homes) > 1 or homes.isdisjoint(NAMES):
        return variants
    experiment = read_experiment(homes.pop())
    by_settings = {variant_of(each.logs[0].header.config): each.logs for each in variants}
    known = [
        Variant(experiment.variants[variant].label, logs)
        for variant, (job,) in experiment.jobs(seeds=1).items()
        if (logs := by_settings.get(variant_of(job.config)))
    ]
    return known if len(known) == len(variants) else variants


def by_environment(logs: Sequence[ColumnLog]) -> dict[str, list[Variant]]:
    """The logs as variants, for each environment: returns on different ones do not compare."""
    grouped: dict[str, dict[tuple[bytes, str], list[ColumnLog]]] = {}
    for log in logs:
        config = log.header.config
        key = variant_of(config), source_of(log)
        grouped.setdefault(config.env, {}).setdefault(key, []).append(log)
    found = {}
    for env, variants in grouped.items():
        configs = [own[0].header.config for own in variants.values()]
        names = labels(configs, [source for _, source in variants])
        seeds = map(one_for_each_seed, variants.values())
        found[env] = _as_in_experiment(list(map(Variant, names, seeds)))
    if twice := len(logs) - sum(len(each.logs) for variants in found.values() for each in variants):
        notice("%d of the sessions repeat another's settings and seed, and count once.", twice)
    return found


def figures_for(
    logs: Sequence[ColumnLog],
    axis: str | None,
    metric: str | None,
    x: str | None = None,
    y: str | None = None,
) -> tuple[Metric, Metric]:
    """The axis and the metric that are asked for, or else the figures `x` and `y` of some file."""
    if not (metric or y) and shared_target(logs) is not None:
        metric = "eval_return"
    in_files = [] if logs else [*FIGURES[len(AXES) + 1 :], *_SUCCESSES]
    metrics = list(dict.fromkeys([*METRICS, *metrics_in(logs), *map(metric_for, in_files)]))
    return _named(AXES, "--axis", axis, x), _named(metrics, "--metric", metric, y)


def _named(
    figures: Sequence[Metric], flag: str, asked: str | None, column: str | None = None
) -> Metric:
    """The figure that is `asked` for, however it is spelt; or a file's `column`; or the first."""
    for each in figures:
        if asked in (each.column, each.label):
            return each
    known = {
        plain_name(name): each
        for each in reversed(figures)
        for name in (each.brief, each.label, COURSE_COLUMNS.get(each.column, each.column))
    }
    known |= {plain_name(x.column).replace("/", to): x for x in figures for to in "/."}
    if asked and plain_name(asked) not in known:
        alike = [x.column for x in figures if plain_name(asked) in plain_name(x.column)]
        if 0 < len(alike) <= 4:
            raise UsageError(f"{flag} has no {asked!r}: did you mean {' or '.join(alike)}?")
        raise UsageError(
            f"{flag} must be one of {', '.join(each.column for each in figures)}, not {asked!r}"
        )
    return known.get(plain_name(asked or column or ""), figures[0])


def target_for(variants: Sequence[Variant], metric: Metric, asked: float | None) -> float | None:
    """The level to count seeds by: as asked, or the runs' own --target, or the solved line."""
    if asked is not None:
        return asked
    logs = [log for each in variants for log in each.logs]
    if metric.column == "eval_return" and (target := shared_target(logs)) is not None:
        return target
    level = solved_level(logs, metric)
    return level.value if level else None


def with_metric(metric: Metric, by_env: dict[str, list[Variant]]) -> dict[str, list[Variant]]:
    """The variants that have this metric. A notice names the others."""
    kept: dict[str, list[Variant]] = {}
    lacking = []
    for env, variants in by_env.items():
        for variant in variants:
            if all(np.isnan(log[metric.column]).all() for log in variant.logs):
                lacking.append(variant.label)
            else:
                kept.setdefault(env, []).append(variant)
    if not kept:
        raise UsageError(f"none of those sessions logs {metric.column}: choose another --metric")
    for label in lacking:
        notice("Left out: %s, which logs no %s.", label, metric.label)
    return kept
