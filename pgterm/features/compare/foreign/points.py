"""From a log's rows to a curve: in order, with no x twice, and of a length that can be drawn."""

import numpy as np

from pgterm.errors import UsageError, notice
from pgterm.stats.seeds import Numbers
from pgterm.ui.curves import FileCurve

MOST_POINTS = 20_000

_BATCHES = 100
_A_DATE = 1e9  # in seconds since 1970; no run lasts as long


def in_order(curve: FileCurve, axis: str, shares_x: bool) -> FileCurve | None:
    """The curve's known points by rising x, or None if it has none.

    Where a resumed log goes back, later rows win. Rows at one x are averaged if `shares_x`, and
    always along seconds, which a log may round.
    """
    known = np.isfinite(curve.x) & np.isfinite(curve.y)
    if not known.any():
        return None
    x, y = curve.x, curve.y
    if not known.all():  # a copy of a large table is spared otherwise
        x, y = x[known], y[known]
    if axis == "wall_s":
        shares_x = True
        if x.min() > _A_DATE:
            x = x - x.min()
    goes_back = x[1:] < x[:-1]
    stays = x[1:] == x[:-1]
    if goes_back.sum() > len(x) / 4 and len(np.unique(x)) == len(x):  # sorted by something else
        order = np.argsort(x)
        return _thinned(curve, x[order], y[order])
    repeats = goes_back if shares_x else goes_back | stays
    if (x[1:][goes_back] <= x[0]).any() or repeats.sum() > len(x) / 3:
        raise UsageError(
            f"{curve.names[0]} is {x[1:][repeats][0]:g} on several rows, or starts again: save "
            "each run in a file of its own, or choose another --x"
        )
    if shares_x and stays.any():
        firsts = np.flatnonzero(np.append(True, ~stays))
        x, y = x[firsts], _means(y, firsts)
    if (x[1:] <= x[:-1]).any():
        least_after = np.append(np.minimum.accumulate(x[:0:-1])[::-1], np.inf)
        kept = x < least_after
        notice("%s was resumed, so later rows replace %d earlier ones.", curve.label, (~kept).sum())
        x, y = x[kept], y[kept]
    return _thinned(curve, x, y)


def _means(values: Numbers, firsts: np.ndarray) -> Numbers:
    """The mean of each stretch, given where each begins."""
    means: Numbers = np.add.reduceat(values, firsts) / np.diff(firsts, append=len(values))
    return means


def _thinned(curve: FileCurve, x: Numbers, y: Numbers) -> FileCurve:
    """A very long curve as the means of equal stretches of its points, between its own two ends."""
    if len(x) <= MOST_POINTS:
        return curve._replace(x=x, y=y)
    firsts = np.linspace(0, len(x), MOST_POINTS, endpoint=False).astype(np.intp)
    places = _means(x, firsts)
    places[[0, -1]] = x[0], x[-1]
    return curve._replace(x=places, y=_means(y, firsts))


def in_batches(curve: FileCurve, batch: float | None) -> FileCurve:
    """The mean of each batch's points, as a session logs it, if a batch has two or more.

    With no session to take the batch's size from, single episodes make a hundred batches.
    """
    x, y = curve.x, curve.y
    if not batch and curve.by_episode:
        batch = (x[-1] - x[0]) / _BATCHES
    if not batch or len(x) < 2 * (x[-1] - x[0]) / batch + 2:
        return curve
    firsts = np.flatnonzero(np.diff(np.ceil(x / batch), prepend=-np.inf))
    lasts = np.append(firsts[1:], len(x)) - 1
    return curve._replace(x=x[lasts], y=_means(y, firsts))
