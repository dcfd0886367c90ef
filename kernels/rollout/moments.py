"""Means and standard deviations, in float64, for normalising and for the log."""

import math

import numpy as np

from pgterm.kernels.arrays import Bytes, Doubles, Floats
from pgterm.kernels.compiler.jit import kernel

VARIANCE_FLOOR = 1e-8  # the usual one, for the inputs of a built-in task


@kernel
def summarise(values: Doubles) -> tuple[float, float, float, float]:
    """Mean, standard deviation, least and greatest. Equal values give exactly 0 for the second."""
    first = least = greatest = values[0]
    offset = squares = 0.0
    for i in range(len(values)):
        offset += values[i] - first
        least, greatest = min(least, values[i]), max(greatest, values[i])
    mean = first + offset / len(values)
    for i in range(len(values)):
        squares += (values[i] - mean) * (values[i] - mean)
    return mean, math.sqrt(squares / len(values)), least, greatest


def divisor(mean: float, deviation: float, floored: bool) -> float:
    """What to standardise by, given `summarise`'s figures. Equal values become zeros.

    The usual floor of 1e-8 swamps values in small units. Without it, a deviation that is only
    the mean's rounding error must be told from a real one.
    """
    if floored:
        return deviation + 1e-8
    return deviation if deviation > 1e-12 * abs(mean) else math.inf


@kernel
def rounding_of_returns(rewards: Doubles, endings: Bytes) -> float:
    """How far apart the rounding of their rewards can put returns that are really equal.

    Rewards may cancel, as shaping's do, so this goes by their size and not by their sum.
    """
    worst = squares = 0.0
    for i in range(len(rewards)):
        reward = rewards[i]
        was_float32 = np.float32(reward) == reward and reward != math.floor(reward)
        error = reward * (2.4e-7 if was_float32 else 1e-13)
        squares += error * error
        worst = max(worst, squares)
        if endings[i]:
            squares = 0.0
    return math.sqrt(worst)


def reward_unit(mean: float, deviation: float) -> float:
    """What to divide rewards by, given the discounted return's figures."""
    # Returns that never vary would otherwise be scaled up without limit.
    return max(deviation, abs(mean) / 10) or 1.0


@kernel
def standardise(values: Doubles, mean: float, scale: float, out: Doubles) -> None:
    for i in range(len(values)):
        out[i] = (values[i] - mean) / scale


@kernel
def absorb(rows: Floats | Doubles, seen: int, means: Doubles, squares: Doubles) -> None:
    """Update each column's mean and summed squared deviation over `seen` rows (Welford, 1962)."""
    for i in range(len(rows)):
        weight = 1 / (seen + i + 1)
        for j in range(len(means)):
            delta = rows[i, j] - means[j]
            means[j] += weight * delta
            squares[j] += delta * (rows[i, j] - means[j])
