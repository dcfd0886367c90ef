"""One REINFORCE update on a few actions, each with one logit, under a softmax."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from pgterm.errors import UsageError

LARGEST = 1e12
MOST_ACTIONS = 26


class Update(NamedTuple):
    """One REINFORCE update, with its working. Each list has an entry for each action."""

    action: int
    episode_return: float
    alpha: float
    baseline: float
    logits: list[float]
    probabilities: list[float]
    grads: list[float]
    deltas: list[float]
    new_logits: list[float]
    new_probabilities: list[float]

    @property
    def other(self) -> int:
        """The first action that was not taken."""
        return 1 if self.action == 0 else 0

    def figures(self) -> dict[str, float]:
        """Its numbers, by the names that --json and lessons use."""
        action = self.action
        return {
            "prob": self.probabilities[action],
            "episode_return": self.episode_return,
            "alpha": self.alpha,
            "baseline": self.baseline,
            "chosen_score": self.logits[action],
            "chosen_slope": self.grads[action],
            "chosen_delta": self.deltas[action],
            "other_delta": self.deltas[self.other],
            "new_prob": self.new_probabilities[action],
        }


def softmax(logits: Sequence[float]) -> list[float]:
    odds = [math.exp(logit - max(logits)) for logit in logits]
    return [each / sum(odds) for each in odds]


def logits_for(prob: float, actions: int = 2, action: int = 0) -> list[float]:
    """Logits that give `action` this probability. The other actions, equally likely, have 0."""
    if not 0 < prob < 1:
        raise UsageError(f"--prob must be above 0 and below 1, as a softmax's is, not {prob:g}")
    logit = math.log(prob * (actions - 1) / (1 - prob))
    return [logit if each == action else 0.0 for each in range(actions)]


def reinforce_step(
    logits: Sequence[float], action: int, episode_return: float, alpha: float, baseline: float = 0
) -> Update:
    """Move each logit by α (G − b) times the gradient of log π(action) along it."""
    if not 0 <= alpha <= LARGEST:
        raise UsageError(f"--alpha must be from 0 to {LARGEST:g}, not {alpha:g}")
    for name, value in (("--return", episode_return), ("--baseline", baseline)):
        if not abs(value) <= LARGEST:
            raise UsageError(f"{name} must be from -{LARGEST:g} to {LARGEST:g}, not {value:g}")

    probabilities = softmax(logits)
    grads = [-p for p in probabilities]
    grads[action] = math.fsum(p for each, p in enumerate(probabilities) if each != action)  # 1 − p
    deltas = [alpha * (episode_return - baseline) * grad + 0.0 for grad in grads]  # not −0
    moved = [logit + delta for logit, delta in zip(logits, deltas, strict=True)]
    return Update(
        action=action,
        episode_return=episode_return,
        alpha=alpha,
        baseline=baseline,
        logits=list(logits),
        probabilities=probabilities,
        grads=grads,
        deltas=deltas,
        new_logits=moved,
        new_probabilities=softmax(moved),
    )
