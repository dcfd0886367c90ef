"""A comparison as a picture and in words."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from rich.text import Text

from pgterm.charts.lines import Level, Series, line_chart
from pgterm.charts.looks import legend
from pgterm.stats.claims import FEWEST_EPISODES
from pgterm.stats.curve import smoothed
from pgterm.stats.seeds import FEWEST_FOR_INTERVAL, Estimate
from pgterm.studies.comparison import FINAL_SHARE, Comparison, Homework, Pair, Summary
from pgterm.studies.gathering import Table, Variant
from pgterm.views.ascii import spelt_out
from pgterm.views.layout import Column, lines, table_heading, table_row
from pgterm.views.overlay import Figure, solved_level, under_one_band_name, variant_series
from pgterm.views.words import count, counted, number, printable

_FAR_DEVIATIONS = 4


class Picture(NamedTuple):
    """What both the terminal and an image file draw."""

    title: str
    series: list[Series]
    x_label: str
    y_label: str
    level: Level | None


def picture(
    title: str,
    variants: Sequence[Variant],
    tables: Sequence[Table],
    axis: Figure,
    metric: Figure,
    window: int = 1,
    looks: Sequence[int] = (),
) -> Picture:
    series = []
    for index, (label, logs) in zip(looks or range(len(variants)), variants, strict=True):
        unfinished = sum(not (log.end and log.end.status == "finished") for log in logs)
        seeds = counted(len(logs), "seed") + (f", {unfinished} unfinished" if unfinished else "")
        name = f"{printable(label)} ({seeds})"
        # One curve belongs within the seeds' range, not within the interval of their mean.
        series += variant_series(
            logs, index, axis, metric, window, label=name, whole_range=bool(tables)
        )
    for index, (label, columns) in enumerate(tables, len(variants)):
        series.append(Series(printable(label), columns.x, smoothed(columns.y, window), look=index))
    x_label, y_label = (
        (axis.label, metric.label) if variants else map(printable, tables[0].columns.names)
    )
    level = solved_level([log for each in variants for log in each.logs], metric)
    return Picture(
        printable(title),
        under_one_band_name(series),
        x_label,
        y_label + (f", mean of {window} iterations" if window > 1 else ""),
        level,
    )


def draw(shown: Picture, width: int, height: int, ascii_only: bool) -> Text:
    """The legend goes underneath, where it has room for every name."""
    unnamed = [each._replace(label="") for each in shown.series]
    chart = line_chart(
        unnamed,
        width,
        height,
        x_label=shown.x_label,
        y_label=shown.y_label,
        level=shown.level,
        ascii_only=ascii_only,
    )
    spelt = spelt_out if ascii_only else str
    names = [(each.look or 0, spelt(each.label)) for each in shown.series if each.label]
    return lines([Text(shown.title, "bold"), chart.text, *legend(names, width, ascii_only)])


def with_interval(found: Estimate) -> str:
    if not found.seeds:
        return "-"
    show = count if 1e4 <= found.iqm < 1e12 else number
    return show(found.iqm) + (
        f" [{show(found.low)}, {show(found.high)}]" if found.seeds > 1 else ""
    )


def _scores(summary: Summary, comparison: Comparison) -> dict[str, str]:
    """By heading."""
    cells = {
        "variant": printable(summary.label),
        "seeds": str(summary.seeds),
        "final": with_interval(summary.final),
        "area": with_interval(summary.area),
    }
    if comparison.metric.endswith("return"):
        cells["collapsed"] = f"{summary.collapsed} of {summary.seeds}"
    if comparison.target is not None:
        cells["reached"] = (
            "-" if summary.reached is None else f"{summary.reached} of {summary.seeds}"
        )
        cells["by"] = "-" if summary.to_target is None else _amount(summary.to_target)
    return cells


def score_tables(comparison: Comparison, width: int, ascii_only: bool) -> list[Text]:
    """One if it fits, and otherwise two."""
    ranked = sorted(
        comparison.variants, key=lambda each: -each.area.iqm if each.seeds else math.inf
    )
    rows = [_scores(each, comparison) for each in ranked]
    if ascii_only:
        rows = [row | {"variant": spelt_out(row["variant"])} for row in rows]
    name, *figures = (
        Column(heading, max(len(heading), *(len(row[heading]) for row in rows)))
        for heading in rows[0]
    )
    figures = [Column(each.heading, each.width + 1, right=True) for each in figures]

    def table(columns: list[Column]) -> Text:
        cells = (table_row(columns, [row[each.heading] for each in columns]) for row in rows)
        return lines([table_heading(columns), *cells])

    fits = sum(each.width + 1 for each in (name, *figures)) <= width
    parts = [figures] if fits else [figures[:3], figures[3:]]
    return [table([name, *part]) for part in parts if part]


def _amount(value: float) -> str:
    return count(value) if value >= 100 or value.is_integer() else number(value)


_ON_EVIDENCE = f" A seed counts once {FEWEST_EPISODES} or more episodes confirm it."


def remarks(comparison: Comparison, unit: str) -> Iterator[str]:
    yield (
        f"Over the first {_amount(comparison.horizon)} {unit}. Final is the mean over the last "
        f"{FINAL_SHARE:.0%} of them, and area the mean over all. Each is the seeds' interquartile "
        f"mean [95% bootstrap interval; with under {FEWEST_FOR_INTERVAL} seeds, their range]."
        + (
            ""
            if comparison.target is None
            else f" By is the median {unit} to reach {comparison.target:g}."
            + _ON_EVIDENCE * bool(comparison.env and comparison.metric.endswith("return"))
        )
    )
    if comparison.longest > 1.2 * comparison.horizon:
        yield (
            f"Some runs go on to {_amount(comparison.longest)} {unit}. To count that part, "
            "compare them without the shorter ones."
        )
    for each in comparison.variants:
        if each.stopped_at_target:
            yield (
                f"{each.label}: {counted(each.stopped_at_target, 'seed')} stopped at --target. "
                "The last value of each stands for the rest of the way."
            )
        if each.left_out:
            yield (
                f"{each.label}: the table leaves out {counted(each.left_out, 'seed')} that failed "
                "or stopped short."
            )
    best = [pair for pair in comparison.pairs if pair.first == comparison.pairs[0].first]
    yield from map(_of_pair, comparison.pairs if len(comparison.pairs) <= 6 else best)
    yield from map(_of_homework, comparison.homework)


def _of_pair(pair: Pair) -> str:
    verdict = {
        "too few seeds": f"too few seeds to tell; use {FEWEST_FOR_INTERVAL} or more",
        "cannot tell": f"these seeds cannot tell them apart (p={pair.p_value:.2g})",
    }.get(pair.verdict, f"unlikely to be chance (p={pair.p_value:.2g})")
    return f"P({pair.first} > {pair.second}, by area) = {pair.probability:.2f}: {verdict}."


def _of_homework(work: Homework) -> str:
    said = (
        f"{work.label} lies within the range of {work.variant}'s seeds for "
        f"{work.inside:.0%} of the way"
    )
    if work.seeds_inside:
        said += "; each seed lies within the others' for {:.0%} to {:.0%}".format(
            *work.seeds_inside
        )
    said += f". By area it beats {work.seeds_below} of {work.seeds}."
    if work.seeds < FEWEST_FOR_INTERVAL:
        return f"{said} That is too few seeds to judge it."
    if work.seeds_below not in (0, work.seeds):
        return f"{said} It looks like one more seed."
    if work.deviations is None and work.inside:  # every seed is the same, and it meets them
        return said
    if work.deviations is None or abs(work.deviations) > _FAR_DEVIATIONS:
        return f"{said} That is far outside: look for a bug, or for a setting that differs."
    return f"{said} But 2 in {work.seeds + 1} right runs come first or last; try another seed."
