"""A comparison across tasks as a chart, tables and words."""

from collections.abc import Iterator, Sequence

from pgterm.features.compare.across import AcrossTasks, Improvement, Standing
from pgterm.features.compare.view import MOST_DRAWN, MOST_LISTED, Rows, and_the_rest
from pgterm.stats.seeds import FEWEST_FOR_INTERVAL
from pgterm.ui.charts.lines import Series
from pgterm.ui.curves import Picture, metric_for
from pgterm.ui.words import counted, listed, number, printable

_MOST_PAIRS_TOLD = 6


def profiles(across: AcrossTasks) -> Picture:
    """The performance profiles of the best variants."""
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
    value, low, high = (round(each, 2) + 0.0 for each in (value, low, high))
    return f"{value:.2f} [{low:.2f}, {high:.2f}]"


def aggregate_cells(standing: Standing) -> dict[str, str]:
    """By heading."""
    score, others = standing.score, {"mean": standing.mean, "median": standing.median}
    others["optimality gap"] = standing.optimality_gap
    cells = {name: interval(each.value, each.low, each.high) for name, each in others.items()}
    return {"IQM": interval(score.iqm, score.low, score.high), **cells}


def standing_rows(standings: Sequence[Standing]) -> Rows:
    """A row for each variant."""
    return [{"variant": printable(each.label), **aggregate_cells(each)} for each in standings]


def scale_rows(across: AcrossTasks) -> Rows:
    """What each task's scores are normalised by."""
    return [
        {
            "task": printable(scale.env),
            "scores 0": f"{number(scale.zero)} ({scale.zero_is})",
            "scores 1": f"{number(scale.one)} ({scale.one_is})",
        }
        for scale in across.scales
    ]


def how_to_read(across: AcrossTasks) -> Iterator[str]:
    """What the scores and their intervals are."""
    yield (
        f"A run's score is its final {metric_for(across.metric).label}, rescaled to its task's 0 "
        "and 1. IQM is the interquartile mean of all the runs' scores, mean and median are of the "
        "tasks' means, and the optimality gap is the mean shortfall from 1. Each has a 95% "
        "interval, from a stratified bootstrap."
    )
    if min(each.score.seeds for each in across.variants) < FEWEST_FOR_INTERVAL:
        yield f"With under {FEWEST_FOR_INTERVAL} seeds on a task, those intervals are too narrow."


def remarks(across: AcrossTasks) -> Iterator[str]:
    """Sentences on how to read the tables, and on each pair."""
    yield from how_to_read(across)
    if any(scale.one_is != "given" for scale in across.scales):
        yield (
            "Untrained is the median of the runs' first points. For fixed ends, which no other "
            "run can move, give --normalize ENV=LOW..HIGH."
        )
    if rest := across.left_out:
        named = listed(rest) if len(rest) <= _MOST_PAIRS_TOLD else counted(len(rest), "variant")
        yield f"Left out, for lack of runs on some task: {named}."
    yield from and_the_rest(len(across.variants))
    pairs = across.pairs
    if len(pairs) > _MOST_PAIRS_TOLD:
        pairs = [each for each in pairs if each.first == pairs[0].first][: MOST_LISTED - 1]
    if len(across.pairs) > 1:
        yield f"Each p is corrected for the {len(across.pairs)} pairs, by Holm's method."
    yield from map(_of_pair, pairs[:_MOST_PAIRS_TOLD])


def _of_pair(pair: Improvement) -> str:
    words = {
        "too few seeds": f"too few seeds to tell; use {FEWEST_FOR_INTERVAL} or more",
        "cannot tell": f"these seeds cannot tell them apart (p={pair.p_corrected:.2g})",
    }.get(pair.verdict, f"unlikely to be chance (p={pair.p_corrected:.2g})")
    chance = interval(pair.probability, pair.low, pair.high)
    return f"P({pair.first} > {pair.second}, on a random task) = {chance}: {words}."
