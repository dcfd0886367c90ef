"""Why REINFORCE works, on problems small enough to list every episode.

Each has one weight θ, with π(A) = sigmoid(θ).
"""

import itertools
import math
import random
from collections.abc import Callable, Sequence
from typing import ClassVar, NamedTuple

import numpy as np
from rich.text import Text

from pgterm.features.lessons.advantages import weighted_sums
from pgterm.features.lessons.exhibit import Exhibit, readout
from pgterm.features.lessons.reinforce_step import reinforce_step
from pgterm.ui.charts.lines import Level, Series, line_chart
from pgterm.ui.dials import Dial, choice
from pgterm.ui.layout import figures_table, lines
from pgterm.ui.render import RenderContext

_PROB = Dial("prob", "π(A)", 0.5, 0.05, 0.95, 0.05)
_MOST_SAMPLES = 20_000
_NUDGE = 1e-5


class Trajectory(NamedTuple):
    """One possible episode."""

    actions: str
    rewards: tuple[float, ...]

    def probability(self, prob: float) -> float:
        """How likely the episode is, when each action is A with probability `prob`."""
        return math.prod(prob if action == "A" else 1 - prob for action in self.actions)

    def grads(self, prob: float) -> list[float]:
        """The gradient of each step's log-probability, along θ."""
        return [1 - prob if action == "A" else -prob for action in self.actions]

    def to_go(self, discount: float = 1) -> list[float]:
        return weighted_sums(self.rewards, discount)

    def estimate(self, prob: float, advantages: Sequence[float]) -> float:
        """Σ_t Â_t ∇log π(a_t), given each step's advantage."""
        steps = zip(self.grads(prob), advantages, strict=True)
        return sum(gradient * advantage for gradient, advantage in steps)


class Moments(NamedTuple):
    """The mean and standard deviation of some number, over all episodes."""

    mean: float
    std: float


def moments(paths: Sequence[Trajectory], prob: float, of: Callable[[Trajectory], float]) -> Moments:
    """The exact moments of a function of the episode."""
    mean = sum(path.probability(prob) * of(path) for path in paths)
    variance = sum(path.probability(prob) * (of(path) - mean) ** 2 for path in paths)
    return Moments(mean, math.sqrt(variance))


def slope_by_nudging(function: Callable[[float], float], prob: float) -> float:
    """The slope along θ of a function of π(A), by finite differences and not by any theorem."""
    theta = math.log(prob / (1 - prob))
    low, high = (function(1 / (1 + math.exp(-at))) for at in (theta - _NUDGE, theta + _NUDGE))
    return (high - low) / (2 * _NUDGE)


def true_gradient(paths: Sequence[Trajectory], prob: float, discount: float = 1) -> float:
    """dJ/dθ, where J is the expected discounted return."""
    return slope_by_nudging(lambda p: moments(paths, p, lambda x: x.to_go(discount)[0]).mean, prob)


# B takes 1 and ends it. A leads to a second choice, where A pays 4 and B nothing.
FORK = (Trajectory("B", (1,)), Trajectory("AB", (0, 0)), Trajectory("AA", (0, 4)))


def theorem_terms(
    paths: Sequence[Trajectory], prob: float
) -> dict[str, tuple[float, float, float]]:
    """For each state, named by the actions that led there: its probability, Q(A) and Q(B)."""

    def value(history: str) -> float:
        onward = [
            Trajectory(p.actions[len(history) :], p.rewards[len(history) - 1 :])
            for p in paths
            if p.actions.startswith(history)
        ]
        return moments(onward, prob, lambda path: sum(path.rewards)).mean

    states = dict.fromkeys(path.actions[:t] for path in paths for t in range(len(path.actions)))
    return {
        s: (Trajectory(s, ()).probability(prob), value(f"{s}A"), value(f"{s}B")) for s in states
    }


def delayed(steps: int) -> list[Trajectory]:
    """Every episode of a task whose steps pay 1, and 2 more if the action before was A."""
    paths = []
    for actions in itertools.product("AB", repeat=steps):
        rewards = [3 if before == "A" else 1 for before in actions[:-1]]
        paths.append(Trajectory("".join(actions), (1, *rewards)))
    return paths


def sample_trajectory(paths: Sequence[Trajectory], prob: float, rng: random.Random) -> Trajectory:
    return rng.choices(paths, [path.probability(prob) for path in paths])[0]


def bandit_run(
    returns: tuple[float, float], alpha: float, baseline: float, episodes: int, run: int
) -> list[float]:
    """The first action's probability before each episode, and after the last."""
    rng = random.Random(run)
    logits = [0.0, 0.0]
    probs = [0.5]
    for _ in range(episodes):
        action = 0 if rng.random() < probs[-1] else 1
        update = reinforce_step(logits, action, returns[action], alpha, baseline)
        logits = update.new_logits
        probs.append(update.new_probabilities[0])
    return probs


class Fork(Exhibit):
    """The policy gradient theorem on a task of three episodes: by episode, by state, or sampled."""

    DIALS = (_PROB, choice("view", "by", "episodes", "states", "samples"))
    ACTIONS: ClassVar = {"space": "Sample", "m": "100 more"}
    LEAST_HEIGHT = 8
    FIGURES: ClassVar = {
        "P": "The probability of the whole episode: the product of its actions' probabilities.",
        "∇ ln P": "The sum of ∇ ln π over the episode's actions.",
        "estimate": "G ∇ ln P: what this one episode says that the gradient is.",
        "true gradient": "dJ/dθ, found by nudging θ and working out the expected return again.",
        "Q(a)": "The action value: the expected return after taking that action in that state.",
    }

    def restart(self) -> None:
        self._rng = random.Random(0)
        self._samples: list[float] = []
        self._sample(30)

    def _update(self, path: Trajectory) -> float:
        return sum(path.rewards) * sum(path.grads(self["prob"]))

    def _sample(self, count: int) -> None:
        for _ in range(min(count, _MOST_SAMPLES - len(self._samples))):
            self._samples.append(self._update(sample_trajectory(FORK, self["prob"], self._rng)))

    def act(self, key: str) -> None:
        self.values["view"] = 2
        self._sample(100 if key == "m" else 1)

    def facts(self) -> dict[str, float]:
        return {
            "true_slope": true_gradient(FORK, self["prob"]),
            "mean_update": moments(FORK, self["prob"], self._update).mean,
            "one_action_AA": sum(FORK[-1].rewards) * (1 - self["prob"]),
            "weighted_AA": FORK[-1].probability(self["prob"]) * self._update(FORK[-1]),
            "score_AA": sum(FORK[-1].grads(self["prob"])),
            **{f"update_{path.actions}": self._update(path) for path in FORK},
        }

    def draw(self, context: RenderContext) -> Text:
        p = self["prob"]
        gradient = true_gradient(FORK, p)
        if self["view"] == 2:
            return self._running_mean(gradient, context)
        rows = []
        if self["view"] == 0:
            headings = "episode", "probability P", "return G", "∇ ln P", "estimate", "P × estimate"
            for path in FORK:
                chance, estimate = path.probability(p), self._update(path)
                row = [chance, sum(path.rewards), sum(path.grads(p)), estimate, chance * estimate]
                rows.append((" then ".join(path.actions), row))
        else:
            headings = "state", "probability", "Q(A)", "Q(B)", "∇π(A)", "term"
            for state, (chance, with_a, with_b) in theorem_terms(FORK, p).items():
                term = chance * p * (1 - p) * (with_a - with_b)
                row = [chance, with_a, with_b, p * (1 - p), term]
                rows.append((f"after {state}" if state else "start", row))
        table = figures_table([context.spelt(each) for each in headings], rows)
        total = sum(row[-1] for _, row in rows)
        return lines(
            [table, "", readout(("last column's sum", total), ("true gradient", gradient))]
        )

    def _running_mean(self, gradient: float, context: RenderContext) -> Text:
        count = np.arange(1, len(self._samples) + 1)
        means = np.cumsum(self._samples) / count
        chart = line_chart(
            [Series("mean of the sampled estimates", count, means)],
            context.resized(height=context.height - 1),
            x_label="episodes",
            y_range=(gradient - 1, gradient + 1),
            level=Level("true gradient", gradient),
        )
        said = readout((f"mean of {len(count)}", means[-1]), ("true gradient", gradient))
        return lines([chart.text, said])


class DelayedCredit(Exhibit):
    """The whole return against reward-to-go: the same mean, and less variance."""

    DIALS = (
        Dial("steps", "steps", 4, 2, 8, 1, whole=True),
        Dial("discount", "γ", 1, 0, 1, 0.1),
        _PROB,
    )
    ACTIONS: ClassVar = {"space": "Sample"}
    LEAST_HEIGHT = 11
    FIGURES: ClassVar = {
        "whole return": "Every reward of the episode, given to each of its actions.",
        "reward-to-go": "For each action, only the rewards from its own step onwards.",
        "mean of all": "The estimate's exact mean over every possible episode.",
        "std": "Its standard deviation over them, which is the square root of its variance.",
    }

    def restart(self) -> None:
        self._paths = delayed(int(self["steps"]))
        self._rng = random.Random(1)
        self.act("space")

    def act(self, key: str) -> None:
        self._path = sample_trajectory(self._paths, self["prob"], self._rng)

    def _advantages(self) -> dict[str, Callable[[Trajectory], list[float]]]:
        discount = self["discount"]
        return {
            "whole": lambda path: [path.to_go(discount)[0]] * len(path.actions),
            "to_go": lambda path: path.to_go(discount),
            "weighted": lambda path: [discount**t * q for t, q in enumerate(path.to_go(discount))],
        }

    def _moments(self, advantage: Callable[[Trajectory], list[float]]) -> Moments:
        return moments(
            self._paths, self["prob"], lambda path: path.estimate(self["prob"], advantage(path))
        )

    def facts(self) -> dict[str, float]:
        facts = {"true_slope": true_gradient(self._paths, self["prob"], self["discount"])}
        for name, advantage in self._advantages().items():
            facts[f"{name}_mean"], facts[f"{name}_spread"] = self._moments(advantage)
        return facts

    def draw(self, context: RenderContext) -> Text:
        path, p = self._path, self["prob"]
        names = ["whole return", "reward-to-go"]
        if self["discount"] < 1:
            names.append("to-go, weighted")
        advantages = dict(zip(names, self._advantages().values(), strict=False))
        episode = [("reward", path.rewards), (context.spelt("∇ ln π"), path.grads(p))]
        episode += [(name, advantage(path)) for name, advantage in advantages.items()][:2]
        summary = [
            (name, [path.estimate(p, advantage(path)), *self._moments(advantage)])
            for name, advantage in advantages.items()
        ]
        return lines(
            [
                figures_table(("action", *path.actions), episode, 6),
                "",
                figures_table(("estimate from", "this episode", "mean of all", "std"), summary),
                readout(("true gradient", self.facts()["true_slope"])),
            ]
        )
