"""Problems small enough to list every episode. Each has one weight θ, with π(A) = sigmoid(θ)."""

import itertools
import math
import random
from collections.abc import Callable, Sequence
from typing import NamedTuple

from pgterm.lab.advantages import weighted_sums
from pgterm.lab.reinforce_step import reinforce_step


class Path(NamedTuple):
    """One possible episode."""

    actions: str
    rewards: tuple[float, ...]

    def chance(self, prob: float) -> float:
        return math.prod(prob if action == "A" else 1 - prob for action in self.actions)

    def slopes(self, prob: float) -> list[float]:
        """Of each step's log-probability, along θ."""
        return [(action == "A") - prob for action in self.actions]

    def to_go(self, discount: float = 1) -> list[float]:
        return weighted_sums(self.rewards, discount)

    def estimate(self, prob: float, credits: Sequence[float]) -> float:
        return sum(slope * credit for slope, credit in zip(self.slopes(prob), credits, strict=True))


class Moments(NamedTuple):
    mean: float
    spread: float


def moments(paths: Sequence[Path], prob: float, of: Callable[[Path], float]) -> Moments:
    mean = sum(path.chance(prob) * of(path) for path in paths)
    variance = sum(path.chance(prob) * (of(path) - mean) ** 2 for path in paths)
    return Moments(mean, math.sqrt(variance))


def true_slope(paths: Sequence[Path], prob: float, discount: float = 1) -> float:
    """dJ/dθ by nudging θ, which owes nothing to the log-derivative trick."""
    theta, nudge = math.log(prob / (1 - prob)), 1e-5
    low, high = (
        moments(paths, 1 / (1 + math.exp(-at)), lambda path: path.to_go(discount)[0]).mean
        for at in (theta - nudge, theta + nudge)
    )
    return (high - low) / (2 * nudge)


# B takes 1 and ends it. A leads to a second choice, where A pays 4 and B nothing.
FORK = (Path("B", (1,)), Path("AB", (0, 0)), Path("AA", (0, 4)))


def theorem_terms(paths: Sequence[Path], prob: float) -> dict[str, tuple[float, float, float]]:
    """For each state, named by the actions that led there: its chance, Q(A) and Q(B)."""

    def value(history: str) -> float:
        onward = [
            Path(p.actions[len(history) :], p.rewards[len(history) - 1 :])
            for p in paths
            if p.actions.startswith(history)
        ]
        return moments(onward, prob, lambda path: sum(path.rewards)).mean

    states = dict.fromkeys(path.actions[:t] for path in paths for t in range(len(path.actions)))
    return {s: (Path(s, ()).chance(prob), value(f"{s}A"), value(f"{s}B")) for s in states}


def delayed(steps: int) -> list[Path]:
    """Every step pays 1, and 2 more if the action before it was A."""
    return [
        Path("".join(actions), tuple(1 + 2 * (before == "A") for before in ("B", *actions[:-1])))
        for actions in itertools.product("AB", repeat=steps)
    ]


def draw_path(paths: Sequence[Path], prob: float, dice: random.Random) -> Path:
    return dice.choices(paths, [path.chance(prob) for path in paths])[0]


def bandit_run(
    returns: tuple[float, float], alpha: float, baseline: float, episodes: int, run: int
) -> list[float]:
    """The first action's probability before each episode, and after the last."""
    dice, scores, probs = random.Random(run), [0.0, 0.0], [0.5]
    for _ in range(episodes):
        action = int(dice.random() >= probs[-1])
        update = reinforce_step(scores, action, returns[action], alpha, baseline)
        scores = update.new_scores
        probs.append(update.new_probabilities[0])
    return probs
