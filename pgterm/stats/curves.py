"""What one run's curve shows: its trend, and where it collapsed."""

import math
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from pgterm.stats.seeds import Numbers

FINAL_SHARE = 0.1
_NOISES_IN_A_COLLAPSE = 5
_LOOK_AHEAD = 4096


def smoothed(values: Numbers, window: int) -> Numbers:
    """The mean of the last `window` values. It looks only back, so it holds as a curve grows."""
    known = ~np.isnan(values)
    if window == 1 or not known.any():
        return values
    sums = np.where(known, values, 0).cumsum()
    counts = known.cumsum()
    sums[window:] -= sums[:-window].copy()
    counts[window:] -= counts[:-window].copy()
    return np.where(known, sums / np.maximum(counts, 1), np.nan)


class Collapse(NamedTuple):
    """A fall of the return, as indices into its curve."""

    top: int  # the last point near the peak
    steepest: int  # the first point after the largest single drop
    bottom: int  # where the fall ends


def collapses(returns: Numbers, untrained: float | None = None) -> list[Collapse]:
    """Falls that lose half of what the run had gained, and are well beyond its noise.

    A fall must last three points, and the run must win most of it back before the next one
    counts. Dips from before the run had made a quarter of its best gain are passed over.
    A branch has gained since its ancestors' `untrained` return, and may fall at once.
    """
    at = np.flatnonzero(~np.isnan(returns))
    if len(at) < 6:
        return []
    raw = returns[at].clip(-1e100, 1e100)
    level = np.median(sliding_window_view(np.pad(raw, 2, "reflect"), 5), axis=1)
    began = np.median(raw[:3])
    if untrained is not None:
        level[0] = raw[0]
        began = min(began, untrained)
    peak = np.maximum.accumulate(level)
    gain = peak - began
    noise = 1.05 * np.median(np.abs(np.diff(raw)))  # σ, for independent Gaussian points
    lost = peak - level
    high = lost <= gain / 5
    fallen = (lost >= gain / 2) & (lost > np.maximum(_NOISES_IN_A_COLLAPSE * noise, abs(peak) / 10))
    fallen &= gain > max(_NOISES_IN_A_COLLAPSE * noise, gain[-1] / 4)

    # A median of five hides a recovery that lasts only two points.
    back = np.append(False, np.minimum(raw[1:], raw[:-1]) >= (peak - gain / 5)[1:])
    high |= back
    fallen &= ~back

    marks = np.flatnonzero(high | fallen)
    found = []
    for mark in np.flatnonzero(high[marks[:-1]] & fallen[marks[1:]]):
        last_high, bottom = marks[mark], marks[mark + 1]
        # The median lags a sharp fall, so the top is the best point near the last high one.
        top = last_high - raw[max(last_high - 2, 0) : last_high + 1][::-1].argmax()
        rising = np.diff(raw[bottom : bottom + _LOOK_AHEAD], append=np.inf) >= 0
        steepest = top + 1 + np.diff(raw[top : bottom + 1]).argmin()
        found.append(Collapse(*at[[top, steepest, bottom + rising.argmax()]].tolist()))
    return found


def mean_height(x: Numbers, y: Numbers, start: float, stop: float) -> float:
    """The area under the curve over that span, divided by the span. Its ends are held level."""
    known = ~np.isnan(y)
    if not known.any():
        return math.nan
    x, y = x[known], y[known]
    at = np.concatenate([[start], x[(x > start) & (x < stop)], [stop]])
    heights = np.interp(at, x, y)
    return float(np.trapezoid(heights, at) / (stop - start) if stop > start else heights[0])


def final_height(x: Numbers, y: Numbers, start: float, stop: float) -> float:
    """The mean height over the last part of that span."""
    return mean_height(x, y, stop - FINAL_SHARE * (stop - start), stop)


def first_reaching(x: Numbers, y: Numbers, target: float) -> float:
    """The first x at which y reaches the target. It is infinite if there is none."""
    reached = y >= target
    return float(x[reached.argmax()]) if reached.any() else math.inf
