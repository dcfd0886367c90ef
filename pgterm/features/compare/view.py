"""A comparison as tables and in words."""

import itertools
import math
import sys
from collections import Counter
from collections.abc import Iterator

from rich.text import Text

from pgterm.features.compare.comparison import Comparison, Pair, SingleCurve, Summary
from pgterm.stats.curves import FINAL_SHARE
from pgterm.stats.seeds import FEWEST_FOR_INTERVAL, MOST_SEEDS_ADVISED
from pgterm.store.columns import is_return
from pgterm.ui.curves import in_words, metric_for, with_interval
from pgterm.ui.layout import sized_table
from pgterm.ui.render import RenderContext
from pgterm.ui.words import count, counted, listed, number, printable

MOST_DRAWN, MOST_LISTED = 8, 10  # of the best variants, so that a large study fits on a screen
MOST_PAIRS_TOLD = 6
_FAR_DEVIATIONS = 4
_MOST_PAIRS_SUMMED_UP = 28

Rows = list[dict[str, str]]  # each has a cell for each heading


def _is_uneven(comparison: Comparison) -> bool:
    return comparison.longest > 1.2 * comparison.horizon


def _scores(summary: Summary, comparison: Comparison) -> dict[str, str]:
    cells = {
        "variant": printable(summary.label),
        "seeds": in_words(summary.unfinished) or str(summary.seeds),
    }
    if any(each.left_out for each in comparison.variants):
        cells["left out"] = in_words(summary.left_out_as) or "-"
    cells["final"] = with_interval(summary.final)
    if _is_uneven(comparison):
        cells["after"] = "-" if summary.length is None else _amount(summary.length)
        cells[f"at {_amount(comparison.horizon)}"] = with_interval(summary.at_horizon)
    cells["area"] = with_interval(summary.area)
    if is_return(comparison.metric):
        cells["collapsed"] = f"{summary.collapsed} of {summary.seeds}" if summary.seeds else "-"
    if comparison.target is not None:
        cells["reached"] = f"{summary.reached} of {summary.seeds}" if summary.seeds else "-"
        cells["by"] = "-" if summary.to_target is None else _amount(summary.to_target)
    return cells


def by_area(comparison: Comparison) -> list[Summary]:
    return sorted(comparison.variants, key=lambda each: -each.area.iqm if each.seeds else math.inf)


def score_rows(comparison: Comparison) -> Rows:
    return [_scores(each, comparison) for each in by_area(comparison)]


def score_tables(comparison: Comparison, context: RenderContext) -> list[Text]:
    """The best variants' statistics. Uneven lengths add columns, so the split comes earlier."""
    rows = score_rows(comparison)[:MOST_LISTED]
    area = list(rows[0]).index("area")
    return as_tables(rows, context, split=area if _is_uneven(comparison) else area + 1)


def as_tables(rows: Rows, context: RenderContext, split: int = 0) -> list[Text]:
    """One table if it fits. Otherwise a second has the first column, and those from `split` on."""
    headings = list(rows[0])
    name, *figures = headings
    widths = [
        max(len(context.spelt(x)) for x in (each, *(row[each] for row in rows)))
        for each in headings
    ]
    fits = sum(widths) + 2 * len(widths) <= context.width + 1
    parts = [figures] if fits or not split else [headings[1:split], headings[split:]]
    return [
        sized_table(
            [name, *part],
            [[context.spelt(row[each]) for each in (name, *part)] for row in rows],
            sys.maxsize,  # a label is never cut, as its middle may be all that tells it apart
        )
        for part in parts
        if part
    ]


def and_the_rest(variants: int) -> Iterator[str]:
    """A sentence, if there are more variants than are shown."""
    if variants > MOST_DRAWN:
        table = f", and the table {MOST_LISTED}" if variants > MOST_LISTED else ""
        yield (
            f"The chart has the best {MOST_DRAWN} of {variants:,} variants{table}. --json has them "
            "all, and so does `pgterm export --out table.md`."
        )


def _amount(value: float) -> str:
    return count(value) if value >= 100 or value.is_integer() else number(value)


def how_to_read(comparison: Comparison, unit: str) -> Iterator[str]:
    """Sentences on what the tables hold, and what they rest on."""
    span = f"the first {_amount(comparison.horizon)}"
    if comparison.start:
        span = f"{_amount(comparison.start)} to {_amount(comparison.horizon)}"
    text = (
        f"Final is the mean over the last {FINAL_SHARE:.0%} of each run, and area the mean over "
        f"{span} {unit}. Each is the seeds' interquartile mean [95% interval; with under "
        f"{FEWEST_FOR_INTERVAL} seeds, their range]."
    )
    if is_return(comparison.metric):
        text += " A collapse loses half of what a run had gained."
    if comparison.target is not None:
        text += f" By is the median {unit} to reach {comparison.target:g}."
        if comparison.env and is_return(comparison.metric):
            text += " A seed counts once enough episodes confirm it, at any point of its run."
    yield text
    if _is_uneven(comparison):
        yield (
            f"Some runs go on to {_amount(comparison.longest)} {unit}, so their finals are not "
            "like for like. Area, and the tests, count only what all of them reached."
        )
    for each in by_area(comparison)[:MOST_LISTED]:
        if each.stopped_at_target:
            yield (
                f"{each.label}: {counted(each.stopped_at_target, 'seed')} stopped at --target. "
                "The last value of each stands for the rest of the way."
            )
    if comparison.settings:
        yield f"The sessions that count share {comparison.settings}."
    yield from _caveats(comparison)


def remarks(comparison: Comparison, unit: str) -> Iterator[str]:
    yield from how_to_read(comparison, unit)
    yield from and_the_rest(len(comparison.variants))
    best = [pair for pair in comparison.pairs if pair.first == comparison.pairs[0].first]
    if (tested := len(_tested(comparison))) > 1:
        yield f"Each p is corrected for the {tested} pairs, by Holm's method."
    if len(best) < MOST_LISTED:
        told = best if len(comparison.pairs) > MOST_PAIRS_TOLD else comparison.pairs
        yield from map(_of_pair, told)
    else:
        yield _of_pair(best[0])
        beaten = sum(pair.verdict == "better" for pair in best)
        yield f"These seeds put {best[0].first} above {beaten:,} of the {len(best):,} others."
    if 1 < (tested or len(comparison.pairs)) <= _MOST_PAIRS_SUMMED_UP:
        yield _ranking(comparison)
    yield from map(_of_single_curve, comparison.homework[:MOST_LISTED])


def _tested(comparison: Comparison) -> list[Pair]:
    return [pair for pair in comparison.pairs if pair.verdict != "too few seeds"]


def _caveats(comparison: Comparison) -> Iterator[str]:
    left_out = sum((Counter(each.left_out_as) for each in comparison.variants), Counter[str]())
    if left_out:
        yield f"Drawn, but left out of the statistics: {in_words(left_out)}."
    if any(each.unfinished for each in comparison.variants):
        yield "No run has finished, so each is judged as far as it got."


def verdict(comparison: Comparison) -> str:
    """The variants' order, and all that it rests on. It is empty with no pairs."""
    if not comparison.pairs:
        return ""
    counts = sorted({each.seeds for each in comparison.variants if each.seeds})
    seeds = f"{counts[0]} to {counts[-1]} seeds" if len(counts) > 1 else counted(counts[0], "seed")
    settings = f", with {comparison.settings}" if comparison.settings else ""
    basis = f"From {seeds} each, over {_amount(comparison.horizon)} steps{settings}."
    return " ".join([_ranking(comparison), basis, *_caveats(comparison)])


def _ranking(comparison: Comparison) -> str:
    """The variants' order in a sentence, as far as their seeds can tell it."""
    if not (tested := _tested(comparison)):
        return f"There are too few seeds to rank them: use {FEWEST_FOR_INTERVAL} or more of each."
    paired = {label for pair in tested for label in (pair.first, pair.second)}
    ranked = [each for each in by_area(comparison) if each.label in paired]
    named = {x.label: f"{x.label} ({number(x.area.iqm)})" for x in ranked}
    pairs = {(pair.first, pair.second): pair for pair in comparison.pairs}
    measure = "return" if is_return(comparison.metric) else metric_for(comparison.metric).label
    beat = "beats" if is_return(comparison.metric) else "is above"

    def is_clear(first: Summary, second: Summary) -> bool:
        pair = pairs.get((first.label, second.label))
        return bool(pair and pair.verdict != "cannot tell" and pair.probability > 0.5)

    if all(is_clear(*two) for two in itertools.pairwise(ranked)):
        leader, *followers = (named[each.label] for each in ranked)
        order = f"{leader} {beat} " + f", which {beat} ".join(followers)
        weakest = max(pairs[a.label, b.label].p_corrected for a, b in itertools.pairwise(ranked))
        said = f"{order}, and that is unlikely to be chance (p ≤ {weakest:.2g})"
    else:
        best, *rest = ranked
        beaten = [x for x in rest if is_clear(best, x)]
        first, second = next(x for x in itertools.pairwise(ranked) if not is_clear(*x))
        said = f"these seeds cannot tell {named[first.label]} from {named[second.label]}"
        if (unclear := pairs.get((first.label, second.label))) and unclear.seeds_needed:
            said += f" (about {unclear.seeds_needed} seeds each would)"
        if beaten:
            weakest = max(pairs[best.label, x.label].p_corrected for x in beaten)
            others = listed([named[x.label] for x in beaten])
            said = f"{named[best.label]} {beat} {others} (p ≤ {weakest:.2g}), but {said}"
    return f"By the {measure} averaged over training, {said}."


def verdict_in_words(verdict: str, p_value: float) -> str:
    if verdict == "too few seeds":
        return f"too few seeds to tell; use {FEWEST_FOR_INTERVAL} or more"
    if verdict == "cannot tell":
        return f"these seeds cannot tell them apart (p={p_value:.2g})"
    return f"unlikely to be chance (p={p_value:.2g})"


def _of_pair(pair: Pair) -> str:
    words = verdict_in_words(pair.verdict, pair.p_corrected)
    if pair.seeds_needed:
        words += f"; about {pair.seeds_needed} seeds of each would"
    elif pair.verdict == "cannot tell":
        words += f"; so small an edge needs over {MOST_SEEDS_ADVISED:,} seeds"
    return f"P({pair.first} > {pair.second}, by area) = {pair.probability:.2f}: {words}."


def _of_single_curve(work: SingleCurve) -> str:
    said = (
        f"{work.label} lies within the range of {work.variant}'s seeds for "
        f"{work.inside:.0%} of the way"
    )
    if work.seeds_inside:
        least, most = work.seeds_inside
        said += f"; each seed lies within the others' for {least:.0%} to {most:.0%}"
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
