"""What subtracting something from the return does to the updates."""

import functools
from typing import ClassVar

import numpy as np
from rich.text import Text

from pgterm.features.lessons import theorem
from pgterm.features.lessons.advantages import normalised
from pgterm.features.lessons.exhibit import Exhibit, readout
from pgterm.features.lessons.theorem import Trajectory
from pgterm.ui.charts.lines import Series, line_chart
from pgterm.ui.dials import Dial
from pgterm.ui.layout import figures_table, lines
from pgterm.ui.render import RenderContext

_RETURNS = (10.0, 8.0)
_ARMS = [Trajectory(action, (value,)) for action, value in zip("AB", _RETURNS, strict=True)]
_BASELINE = Dial("baseline", "b", 0, -4, 24, 1)
_RUNS = 200
_EPISODES = 60
_RUNS_DRAWN = 10


class Baseline(Exhibit):
    """The mean and standard deviation of a two-armed bandit's update, against the baseline."""

    DIALS = (
        _BASELINE,
        Dial("after_a", "added to b after A", 0, -6, 6, 1),
        Dial("prob", "π(A)", 0.5, 0.05, 0.95, 0.05),
    )
    LEAST_HEIGHT = 10
    FIGURES: ClassVar = {
        "estimate": "(G − b) ∇ ln π along A's logit, from one episode.",
        "mean": "The estimate's mean. It is unbiased if that is the true gradient.",
        "std": "Its standard deviation, which is the square root of its variance.",
    }

    def _update(self, path: Trajectory, baseline: float) -> float:
        if path.actions == "A":
            baseline += self["after_a"]
        return path.estimate(self["prob"], [path.rewards[0] - baseline])

    def _moments(self, baseline: float) -> theorem.Moments:
        return theorem.moments(_ARMS, self["prob"], lambda path: self._update(path, baseline))

    def facts(self) -> dict[str, float]:
        p = self["prob"]
        mean, std = self._moments(self["baseline"])
        value = p * _RETURNS[0] + (1 - p) * _RETURNS[1]
        return {
            "mean": mean,
            "spread": std,
            "variance": std**2,
            "second_moment": std**2 + mean**2,
            "mean_with_nine": self._moments(9).mean,
            "mean_return_less_nine": value - 9,
            "return_gap": _RETURNS[0] - _RETURNS[1],
            "mean_less_nine": mean - 9,
            "true_slope": theorem.true_gradient(_ARMS, p),
            "value": value,
            "best_baseline": (1 - p) * (_RETURNS[0] - self["after_a"]) + p * _RETURNS[1],
        }

    def draw(self, context: RenderContext) -> Text:
        b = np.linspace(_BASELINE.low, _BASELINE.high, 113)
        means, stds = np.array([self._moments(each) for each in b]).T
        series = [Series("mean estimate", b, means), Series("its standard deviation", b, stds)]
        room = context.resized(height=context.height - 2)
        chart = line_chart(series, room, x_label="b", cursor=self["baseline"])
        facts = self.facts()
        figures = readout(
            *((f"estimate if {arm.actions}", self._update(arm, self["baseline"])) for arm in _ARMS),
            ("mean", facts["mean"]),
            ("std", facts["spread"]),
            ("true", facts["true_slope"]),
        )
        best = readout(("V", facts["value"]), ("least variance at b =", facts["best_baseline"]))
        return lines([chart.text, figures, best])


@functools.lru_cache(64)
def _bandit_runs(alpha: float, baseline: float) -> np.ndarray:
    return np.array(
        [theorem.bandit_run(_RETURNS, alpha, baseline, _EPISODES, run) for run in range(_RUNS)]
    )


class Trap(Exhibit):
    """Runs on a two-armed bandit, some of which one lucky episode traps on the worse arm."""

    DIALS = (_BASELINE, Dial("alpha", "α", 0.5, 0.01, 1))
    FIGURES: ClassVar = {"π(A)": "The better action's probability, as one run learns. 1 is best."}

    def facts(self) -> dict[str, float]:
        best = _bandit_runs(self["alpha"], sum(_RETURNS) / 2)
        return {
            "runs": _RUNS,
            "trapped": self._trapped(_bandit_runs(self["alpha"], self["baseline"])),
            "trapped_with_baseline": self._trapped(best),
        }

    @staticmethod
    def _trapped(runs: np.ndarray) -> int:
        return int((runs[:, -1] < 0.05).sum())

    def draw(self, context: RenderContext) -> Text:
        runs = _bandit_runs(self["alpha"], self["baseline"])
        names = {0: "ends on A", 1: "ends on B"}
        series = []
        for probs in runs[:_RUNS_DRAWN]:
            look = 1 if probs[-1] < 0.5 else 0
            name = names.pop(look, "")  # so that each is in the legend once
            series.append(Series(name, range(len(probs)), probs, look=look))
        chart = line_chart(
            series,
            context.resized(height=context.height - 1),
            x_label="episodes",
            y_label=f"π(A) in the first {_RUNS_DRAWN} runs",
            y_range=(0, 1),
        )
        stuck = f"{self._trapped(runs)} of {_RUNS}"
        return lines([chart.text, readout(("runs that end with π(A) under 0.05:", stuck))])


class Normalising(Exhibit):
    """Three returns, as -na standardises them."""

    DIALS = tuple(Dial(f"return_{n}", f"episode {n}", 200, 0, 500, 5) for n in (1, 2, 3))
    LEAST_HEIGHT = 4
    FIGURES: ClassVar = {
        "over the std. dev.": "The normalised advantage. It is 0 where all the returns are equal."
    }

    def facts(self) -> dict[str, float]:
        returns = list(self.values.values())
        facts = {f"advantage_{n}": each for n, each in enumerate(normalised(returns), 1)}
        mean = sum(returns) / len(returns) or 1
        return facts | {
            "over_mean": returns[0] / mean,
            "over_sum": returns[0] / mean / len(returns),
        }

    def draw(self, context: RenderContext) -> Text:
        returns = list(self.values.values())
        rows = [
            ("return", returns),
            ("less the mean", [each - sum(returns) / len(returns) for each in returns]),
            ("over the std. dev.", normalised(returns)),
        ]
        return figures_table(("", *(dial.label for dial in self.DIALS)), rows)
