"""GAE, normalising and PPO's objectives, written out as their formulas read."""

import math
import statistics
from collections.abc import Sequence


def td_errors(rewards: Sequence[float], values: Sequence[float], discount: float) -> list[float]:
    """Of an episode that terminates."""
    steps = zip(rewards, values, [*values[1:], 0.0], strict=True)
    return [reward + discount * following - value for reward, value, following in steps]


def weighted_sums(terms: Sequence[float], decay: float) -> list[float]:
    """Σ_l decayˡ terms[t + l] at each t: GAE from TD errors, or reward-to-go from rewards."""
    return [sum(decay**lag * term for lag, term in enumerate(terms[t:])) for t in range(len(terms))]


def normalised(values: Sequence[float]) -> list[float]:
    mean, spread = statistics.fmean(values), statistics.pstdev(values)
    return [(value - mean) / spread if spread else 0.0 for value in values]


def clipped_objective(ratio: float, advantage: float, clip: float) -> float:
    return min(ratio * advantage, min(max(ratio, 1 - clip), 1 + clip) * advantage)


def penalised_objective(ratio: float, advantage: float, penalty: float, old_prob: float) -> float:
    """With two actions, the ratio of one fixes the whole new policy, and so its KL."""
    old, new = old_prob, ratio * old_prob
    divergence = old * math.log(old / new) + (1 - old) * math.log((1 - old) / (1 - new))
    return ratio * advantage - penalty * divergence
