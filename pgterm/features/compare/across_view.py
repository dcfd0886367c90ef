"""A comparison across tasks as a chart, tables and words."""

from collections.abc import Iterator, Sequence

from msgspec.structs import astuple

from pgterm.features.compare.across import AcrossTasks, Standing
from pgterm.features.compare.view import (
    MOST_DRAWN,
    MOST_PAIRS_TOLD,
    Rows,
    and_the_rest,
    verdict_in_words,
)
from pgterm.stats.seeds import FEWEST_FOR_INTERVAL
from pgterm.ui.charts.lines import Series
from pgterm.ui.curves import Picture, metric_for
from pgterm.ui.words import counted, listed, number, printable


def profiles(across: AcrossTasks) -> Picture:
    series = [
        Series(
            printable(each.label),
            across.thresholds,
            each.profile.share,
            (each.profile.low, each.profile.high),
            "95% interval",
            look,
        )
        for look, each in enumerate(across.variants[:MOST_DRAWN])
    ]
    title = f"Across {counted(len(across.scales), 'task')}"
    return Picture(title, series, "normalised score", "share of runs above it", None)


def interval(value: float, low: float, high: float) -> str:
    """A score or a probability, as "0.82 [0.75, 0.90]"."""
    value, low, high = (round(each, 2) + 0.0 for each in (value, low, high))  # never -0.00
    return f"{value:.2f} [{low:.2f}, {high:.2f}]"


def standing_rows(standings: Sequence[Standing]) -> Rows:
    return [
        {
            "variant": printable(each.label),
            "IQM": interval(each.score.iqm, each.score.low, each.score.high),
            "mean": interval(*astuple(each.mean)),
            "median": interval(*astuple(each.median)),
            "optimality gap": interval(*astuple(each.optimality_gap)),
        }
        for each in standings
    ]


def scale_rows(across: AcrossTasks) -> Rows:
    return [
        {
            "task": printable(scale.env),
            "scores 0": f"{number(scale.zero)} ({scale.zero_is})",
            "scores 1": f"{number(scale.one)} ({scale.one_is})",
        }
        for scale in across.scales
    ]


def how_to_read(across: AcrossTasks) -> Iterator[str]:
    yield (
        f"A run's score is its final {metric_for(across.metric).label}, rescaled to its task's 0 "
        "and 1. IQM is the interquartile mean of all the runs' scores, mean and median are of the "
        "tasks' means, and the optimality gap is the mean shortfall from 1. Each has a 95% "
        "interval, from a stratified bootstrap."
    )
    if min(each.score.seeds for each in across.variants) < FEWEST_FOR_INTERVAL:
        yield f"With under {FEWEST_FOR_INTERVAL} seeds on a task, those intervals are too narrow."


def left_out(across: AcrossTasks) -> Iterator[str]:
    if rest := across.left_out:
        named = listed(rest) if len(rest) <= MOST_PAIRS_TOLD else counted(len(rest), "variant")
        yield f"Left out, for lack of runs on some task: {named}."


def remarks(across: AcrossTasks) -> Iterator[str]:
    yield from how_to_read(across)
    if any(scale.one_is != "given" for scale in across.scales):
        yield (
            "Untrained is the median of the runs' first points. For fixed ends, which no other "
            "run can move, give --normalize ENV=LOW..HIGH."
        )
    yield from left_out(across)
    yield from and_the_rest(len(across.variants))
    pairs = across.pairs
    if len(pairs) > MOST_PAIRS_TOLD:
        pairs = [each for each in pairs if each.first == pairs[0].first]
    if len(across.pairs) > 1:
        yield f"Each p is corrected for the {len(across.pairs)} pairs, by Holm's method."
    for pair in pairs[:MOST_PAIRS_TOLD]:
        chance = interval(pair.probability, pair.low, pair.high)
        words = verdict_in_words(pair.verdict, pair.p_corrected)
        yield f"P({pair.first} > {pair.second}, on a random task) = {chance}: {words}."
