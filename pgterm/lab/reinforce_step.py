"""One REINFORCE update on two actions, each with one score, under a softmax."""

import math
from typing import NamedTuple

from pgterm.errors import UsageError

LARGEST = 1e12


class Step(NamedTuple):
    prob: float
    episode_return: float
    alpha: float
    baseline: float
    # Only the difference between scores matters, so the other action's starts at 0.
    chosen_score: float
    chosen_slope: float
    chosen_delta: float
    other_delta: float
    new_prob: float


def reinforce_step(prob: float, episode_return: float, alpha: float, baseline: float = 0) -> Step:
    """Move each score by α (G − b) times the slope of log π(chosen action) along it."""
    if not 0 < prob < 1:
        raise UsageError(f"--prob must be above 0 and below 1, as a softmax's is, not {prob:g}")
    if not 0 <= alpha <= LARGEST:
        raise UsageError(f"--alpha must be from 0 to {LARGEST:g}, not {alpha:g}")
    for name, value in (("--return", episode_return), ("--baseline", baseline)):
        if not abs(value) <= LARGEST:
            raise UsageError(f"{name} must be from -{LARGEST:g} to {LARGEST:g}, not {value:g}")

    score, slope = math.log(prob) - math.log1p(-prob), 1 - prob
    delta = alpha * (episode_return - baseline) * slope + 0.0  # adding 0 turns −0 into 0
    gap = score + 2 * delta
    odds = math.exp(-abs(gap))
    new_prob = (1 if gap > 0 else odds) / (1 + odds) if delta else prob
    return Step(prob, episode_return, alpha, baseline, score, slope, delta, 0.0 - delta, new_prob)
