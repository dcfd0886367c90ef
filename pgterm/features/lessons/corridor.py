"""The short corridor of Sutton and Barto's Example 13.1.

Three cells lead right to a goal, and each step costs 1. In the middle cell the actions are
swapped. The agent cannot tell the cells apart, so its policy is p, the probability of "right".
"""

import itertools
import math
import random
from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from rich.text import Text

from pgterm.features.lessons.exhibit import Exhibit, readout
from pgterm.features.lessons.theorem import bandit_run
from pgterm.features.variance.tasks import CORRIDOR_MOVES
from pgterm.stats.curves import smoothed
from pgterm.ui.charts.lines import Level, Series, line_chart
from pgterm.ui.dials import Dial, choice
from pgterm.ui.layout import lines
from pgterm.ui.render import RenderContext

STEP_CAP = 1000
FIRST_PROB = 0.05
BEST_PROB = 2 - math.sqrt(2)
PLAIN_ALPHA, BASELINE_ALPHA, BASELINE_RATE = 2**-13, 2**-9, 2**-6  # the book's

_SEEN = {0.5: 2.0, 0.7: 2.1, 0.9: 1.0}
_EPSILON = 0.1
_LOWEST_SHOWN = -100


def true_return(prob: float) -> float:
    """The exact mean return, when the probability of going right is `prob`."""
    return -2 * (2 - prob) / (prob * (1 - prob))


def play(prob: float, rng: random.Random) -> list[bool]:
    """One episode's actions: True for right."""
    cell = 0
    actions: list[bool] = []
    while cell < len(CORRIDOR_MOVES) and len(actions) < STEP_CAP:
        actions.append(rng.random() < prob)
        cell = CORRIDOR_MOVES[cell][actions[-1]]
    return actions


@dataclass
class Walker:
    """The book's REINFORCE: an update at each step, with the return from that step on."""

    alpha: float = PLAIN_ALPHA
    baseline_rate: float = 0.0
    gap: float = math.log(FIRST_PROB / (1 - FIRST_PROB))  # right's logit less left's
    baseline: float = 0.0

    @property
    def prob(self) -> float:
        """The probability of going right."""
        return (1 + math.tanh(self.gap / 2)) / 2

    def learn_from(self, actions: list[bool]) -> None:
        for t, went_right in enumerate(actions):
            to_go = t - len(actions)
            advantage = to_go - self.baseline
            self.baseline += self.baseline_rate * advantage
            self.gap += 2 * self.alpha * advantage * (went_right - self.prob)  # both logits move


def is_trapped(returns: Sequence[int]) -> bool:
    """A long early episode can throw p so far that no later one reaches the goal."""
    return sum(returns[-20:]) / 20 < -STEP_CAP / 2


def learning_curve(run: int, with_baseline: bool, episodes: int = 1000) -> list[int]:
    """Each episode's return in one seeded run."""
    walker = Walker(BASELINE_ALPHA, BASELINE_RATE) if with_baseline else Walker()
    rng = random.Random(run)
    returns = []
    for _ in range(episodes):
        actions = play(walker.prob, rng)
        walker.learn_from(actions)
        returns.append(-len(actions))
    return returns


class ThreePoints(Exhibit):
    """Three returns, and curves that fit them all but peak in different places."""

    DIALS = (Dial("curves", "curves that fit", 0, 0, 3, 1, whole=True),)
    FIGURES: ClassVar = {"guess": "A curve of J against p that passes through all three points."}

    def facts(self) -> dict[str, float]:
        early, late = ((b - a) / (q - p) for (p, a), (q, b) in itertools.pairwise(_SEEN.items()))
        return {"early_slope": early, "late_slope": late}

    def draw(self, context: RenderContext) -> Text:
        probs, returns = list(_SEEN), list(_SEEN.values())
        p = np.linspace(0.4, 0.95, 100)
        parabola = np.polyval(np.polyfit(probs, returns, 2), p)
        wave = np.sin(np.pi * (p - 0.5) / 0.2)  # zero at each of the points
        fits = [parabola, parabola + 0.8 * wave, parabola - 0.8 * wave][: int(self["curves"])]
        series = [Series("mean return seen", probs, returns, kind="points")]
        series += [Series(f"guess {n}", p, y) for n, y in enumerate(fits, 1)]
        return line_chart(series, context, x_label="p", x_range=(0.4, 1), y_range=(0, 3)).text


class Corridor(Exhibit):
    """The corridor's return against its one probability, with REINFORCE an episode at a time."""

    DIALS = (
        Dial("prob", "π(right)", FIRST_PROB, 0.01, 0.99, 0.05),
        choice("revealed", "true curve", "hidden", "shown"),
        choice("with_baseline", "baseline", "off", "on"),
    )
    ACTIONS: ClassVar = {"space": "Episode", "m": "100 more"}
    FIGURES: ClassVar = {
        "episodes": "A dot for each episode played: the probability at the time, and its return.",
        "true mean": "J, the expected return at each probability. The learner never sees it.",
    }

    def __init__(self, **settings: float) -> None:
        self._rng = random.Random(0)
        self._seen: list[tuple[float, int]] = []
        self._last: tuple[float, list[bool]] | None = None
        super().__init__(**settings)

    def restart(self) -> None:
        self._walker = Walker(BASELINE_ALPHA, BASELINE_RATE) if self["with_baseline"] else Walker()
        prob = min(max(self["prob"], 1e-9), 1 - 1e-9)
        self._walker.gap = math.log(prob / (1 - prob))

    def turn(self, name: str, value: float) -> None:
        self.values[name] = value
        if name != "revealed":
            self.restart()

    def act(self, key: str) -> None:
        for _ in range(100 if key == "m" else 1):
            prob = self._walker.prob
            actions = play(prob, self._rng)
            self._walker.learn_from(actions)
            self._seen.append((prob, -len(actions)))
            self._last = prob, actions
        self.values["prob"] = self._walker.prob

    def demonstrate(self) -> None:
        if not self["revealed"]:
            self.values["revealed"] = 1
            for _ in range(3):
                self.act("m")

    def facts(self) -> dict[str, float]:
        return {
            "best_prob": BEST_PROB,
            "best_return": true_return(BEST_PROB),
            "greedy_right": true_return(1 - _EPSILON / 2),
            "greedy_left": true_return(_EPSILON / 2),
        }

    def draw(self, context: RenderContext) -> Text:
        series = []
        if self["revealed"]:
            p = np.linspace(0.041, 0.979, 300)
            series.append(Series("true mean", p, [true_return(x) for x in p], look=0))
        if self._seen:
            probs, returns = np.array(sorted(self._seen[-300:])).T
            label = f"episodes (cut at {_LOWEST_SHOWN})"
            series.insert(0, Series(label, probs, returns.clip(_LOWEST_SHOWN), look=1, kind="dots"))
        chart = line_chart(
            series,
            context.resized(height=context.height - 1),
            x_label="π(right)",
            y_label="return",
            x_range=(0, 1),
            y_range=(_LOWEST_SHOWN, 0),
            cursor=self["prob"],
        )
        said = Text("Press space to play an episode and learn from it.", "bold")
        if self._last:
            before, actions = self._last
            moves = "".join("LR"[each] for each in actions[:14])
            if len(actions) > 14:
                moves += "…"
            moved = f"{before:.4f} → {self._walker.prob:.4f}"
            said = readout(
                (f"episode {len(self._seen)}", moves), ("return", -len(actions)), ("p", moved)
            )
        return lines([chart.text, said])


class Certainty(Exhibit):
    """How often the worse of two actions is taken, by REINFORCE and by an ε-greedy policy."""

    DIALS = (Dial("epsilon", "ε", _EPSILON, 0.01, 1),)
    FIGURES: ClassVar = {"π(B)": "The worse action's probability. Each tick is ten times the last."}
    _EPISODES = 5000
    _ALPHA = 0.1

    def restart(self) -> None:
        self._worse = 1 - np.array(bandit_run((1, 0), self._ALPHA, 0, self._EPISODES, 0))

    def facts(self) -> dict[str, float]:
        return {
            "greedy_worse": self["epsilon"] / 2,
            "greedy_better": 1 - self["epsilon"] / 2,
            "episodes": self._EPISODES,
            "last_worse": float(f"{self._worse[-1]:.2g}"),
        }

    def draw(self, context: RenderContext) -> Text:
        episodes = 1 + np.arange(len(self._worse))
        series = [
            Series("REINFORCE", episodes, self._worse),
            Series("ε-greedy at its best", episodes[[0, -1]], [self["epsilon"] / 2] * 2),
        ]
        return line_chart(
            series, context, x_label="episodes", y_label="π(B)", logarithmic=True
        ).text


class CorridorRuns(Exhibit):
    """The mean learning curves of the book's Figures 13.1 and 13.2."""

    DIALS = (Dial("runs", "runs", 20, 10, 100, 10, whole=True),)
    FIGURES: ClassVar = {"mean return": "The mean over the runs, and over the last ten episodes."}
    _curves: ClassVar[list[list[list[int]]]] = []  # by run; they are seeded, so they are kept

    def _means(self) -> tuple[list[np.ndarray], int]:
        """The mean curves without and with a baseline, and the number of trapped runs.

        Those are left out, as one run at −1000 would swamp the rest.
        """
        runs = int(self["runs"])
        for run in range(len(self._curves), runs):
            self._curves.append([learning_curve(run, False), learning_curve(run, True)])
        means = []
        trapped = 0
        for curves in zip(*self._curves[:runs], strict=True):
            free = [curve for curve in curves if not is_trapped(curve)]
            means.append(np.mean(free, axis=0))
            trapped += runs - len(free)
        return means, trapped

    def facts(self) -> dict[str, float]:
        (plain, helped), trapped = self._means()
        return {
            "plain_at_100": plain[90:110].mean(),
            "baseline_at_100": helped[90:110].mean(),
            "plain_at_end": plain[-50:].mean(),
            "trapped": trapped,
            "best": true_return(BEST_PROB),
        }

    def draw(self, context: RenderContext) -> Text:
        means, trapped = self._means()
        names = "REINFORCE", "with a baseline"
        series = [
            Series(name, 1 + np.arange(len(y)), smoothed(y, 10))
            for name, y in zip(names, means, strict=True)
        ]
        chart = line_chart(
            series,
            context.resized(height=context.height - 1),
            x_label="episodes",
            y_label="mean return, smoothed",
            level=Level("best", true_return(BEST_PROB)),
        )
        return lines([chart.text, readout(("runs that overshot, and are left out:", trapped))])
