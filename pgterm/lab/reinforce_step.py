"""One REINFORCE update on a few actions, each with one score, under a softmax."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from pgterm.errors import UsageError

LARGEST = 1e12
MOST_ACTIONS = 26


class Update(NamedTuple):
    """Each list has an entry for each action."""

    action: int
    episode_return: float
    alpha: float
    baseline: float
    scores: list[float]
    probabilities: list[float]
    slopes: list[float]
    deltas: list[float]
    new_scores: list[float]
    new_probabilities: list[float]

    @property
    def other(self) -> int:
        """The first action that was not taken."""
        return int(self.action == 0)

    def figures(self) -> dict[str, float]:
        action = self.action
        return {
            "prob": self.probabilities[action],
            "episode_return": self.episode_return,
            "alpha": self.alpha,
            "baseline": self.baseline,
            "chosen_score": self.scores[action],
            "chosen_slope": self.slopes[action],
            "chosen_delta": self.deltas[action],
            "other_delta": self.deltas[self.other],
            "new_prob": self.new_probabilities[action],
        }


def softmax(scores: Sequence[float]) -> list[float]:
    odds = [math.exp(score - max(scores)) for score in scores]
    return [each / sum(odds) for each in odds]


def scores_for(prob: float, actions: int = 2, action: int = 0) -> list[float]:
    """Only differences between scores matter, so the other actions, equally likely, have 0."""
    if not 0 < prob < 1:
        raise UsageError(f"--prob must be above 0 and below 1, as a softmax's is, not {prob:g}")
    score = math.log(prob * (actions - 1) / (1 - prob))
    return [score if each == action else 0.0 for each in range(actions)]


def reinforce_step(
    scores: Sequence[float], action: int, episode_return: float, alpha: float, baseline: float = 0
) -> Update:
    """Move each score by α (G − b) times the slope of log π(action) along it."""
    if not 0 <= alpha <= LARGEST:
        raise UsageError(f"--alpha must be from 0 to {LARGEST:g}, not {alpha:g}")
    for name, value in (("--return", episode_return), ("--baseline", baseline)):
        if not abs(value) <= LARGEST:
            raise UsageError(f"{name} must be from -{LARGEST:g} to {LARGEST:g}, not {value:g}")

    probabilities = softmax(scores)
    slopes = [-p for p in probabilities]
    slopes[action] = math.fsum(p for each, p in enumerate(probabilities) if each != action)  # 1 − p
    deltas = [alpha * (episode_return - baseline) * slope + 0.0 for slope in slopes]  # not −0
    moved = [score + delta for score, delta in zip(scores, deltas, strict=True)]
    given = action, episode_return, alpha, baseline, list(scores)
    return Update(*given, probabilities, slopes, deltas, moved, softmax(moved))
