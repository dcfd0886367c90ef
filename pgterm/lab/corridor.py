"""The short corridor of Sutton and Barto's Example 13.1.

Three cells lead right to a goal, and each step costs 1. In the middle cell the actions are
swapped. The agent cannot tell the cells apart, so its whole policy is p, the chance of "right".
"""

import math
import random
from collections.abc import Sequence
from dataclasses import dataclass

STEP_CAP = 1000
FIRST_PROB = 0.05
BEST_PROB = 2 - math.sqrt(2)
PLAIN_ALPHA, BASELINE_ALPHA, BASELINE_RATE = 2**-13, 2**-9, 2**-6  # the book's

# The cell that left, and right, lead to from each cell. The goal is 3.
MOVES = ((0, 1), (2, 0), (1, 3))


def true_return(prob: float) -> float:
    return -2 * (2 - prob) / (prob * (1 - prob))


def play(prob: float, dice: random.Random) -> list[bool]:
    """One episode's actions: True for right."""
    cell, actions = 0, list[bool]()
    while cell < len(MOVES) and len(actions) < STEP_CAP:
        actions.append(dice.random() < prob)
        cell = MOVES[cell][actions[-1]]
    return actions


@dataclass
class Walker:
    """The book's REINFORCE: an update at each step, with the return from that step on."""

    alpha: float = PLAIN_ALPHA
    baseline_rate: float = 0.0
    gap: float = math.log(FIRST_PROB / (1 - FIRST_PROB))  # right's score less left's
    baseline: float = 0.0

    @property
    def prob(self) -> float:
        return (1 + math.tanh(self.gap / 2)) / 2

    def learn_from(self, actions: list[bool]) -> None:
        for to_go, went_right in enumerate(actions, -len(actions)):
            advantage = to_go - self.baseline
            self.baseline += self.baseline_rate * advantage
            self.gap += 2 * self.alpha * advantage * (went_right - self.prob)  # both scores move

    def episode(self, dice: random.Random) -> int:
        """Play one, learn from it, and give its return."""
        actions = play(self.prob, dice)
        self.learn_from(actions)
        return -len(actions)


def is_trapped(returns: Sequence[int]) -> bool:
    """A long early episode can throw p so far that no later one reaches the goal."""
    return sum(returns[-20:]) / 20 < -STEP_CAP / 2


def learning_curve(run: int, with_baseline: bool, episodes: int = 1000) -> list[int]:
    walker = Walker(BASELINE_ALPHA, BASELINE_RATE) if with_baseline else Walker()
    dice = random.Random(run)
    return [walker.episode(dice) for _ in range(episodes)]
