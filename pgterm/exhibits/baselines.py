"""What subtracting something from the return does to the updates."""

import functools

import numpy as np
from rich.text import Text

from pgterm.charts.lines import Series, line_chart
from pgterm.exhibits.exhibit import Exhibit, readout
from pgterm.lab import tiny
from pgterm.lab.advantages import normalised
from pgterm.lab.dials import Dial
from pgterm.lab.tiny import Path
from pgterm.views.layout import figures_table, lines

_RETURNS = (10.0, 8.0)
_ARMS = [Path(action, (value,)) for action, value in zip("AB", _RETURNS, strict=True)]
_BASELINE = Dial("baseline", "b", 0, -4, 24, 1)
_RUNS, _EPISODES, _RUNS_DRAWN = 200, 60, 10


class Baseline(Exhibit):
    DIALS = (
        _BASELINE,
        Dial("after_a", "added to b after A", 0, -6, 6, 1),
        Dial("prob", "p(A)", 0.5, 0.05, 0.95, 0.05),
    )

    def _update(self, path: Path, baseline: float) -> float:
        subtracted = baseline + self["after_a"] * (path.actions == "A")
        return path.estimate(self["prob"], [path.rewards[0] - subtracted])

    def _moments(self, baseline: float) -> tiny.Moments:
        return tiny.moments(_ARMS, self["prob"], lambda path: self._update(path, baseline))

    def facts(self) -> dict[str, float]:
        p, (mean, spread) = self["prob"], self._moments(self["baseline"])
        return {
            "mean": mean,
            "spread": spread,
            "true_slope": tiny.true_slope(_ARMS, p),
            "best_baseline": (1 - p) * (_RETURNS[0] - self["after_a"]) + p * _RETURNS[1],
        }

    def draw(self, width: int, height: int, ascii_only: bool) -> Text:
        b, facts = np.linspace(_BASELINE.low, _BASELINE.high, 113), self.facts()
        means, spreads = np.array([*map(self._moments, b)]).T
        series = [
            Series("mean update", b, means),
            Series("its spread (standard deviation)", b, spreads),
        ]
        chart = line_chart(
            series, width, height - 1, x_label="b", cursor=self["baseline"], ascii_only=ascii_only
        )
        after = [(f"update if {arm.actions}", self._update(arm, self["baseline"])) for arm in _ARMS]
        figures = [
            ("mean", facts["mean"]),
            ("spread", facts["spread"]),
            ("true", facts["true_slope"]),
        ]
        return lines([chart.text, readout(*after, *figures)])


@functools.lru_cache(64)
def _bandit_runs(alpha: float, baseline: float) -> np.ndarray:
    return np.array(
        [tiny.bandit_run(_RETURNS, alpha, baseline, _EPISODES, run) for run in range(_RUNS)]
    )


class Trap(Exhibit):
    DIALS = (_BASELINE, Dial("alpha", "α", 0.5, 0.01, 1))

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

    def draw(self, width: int, height: int, ascii_only: bool) -> Text:
        runs = _bandit_runs(self["alpha"], self["baseline"])
        names = {0: "ends on A", 1: "ends on B"}  # each is in the legend once
        series = [
            Series(names.pop(look := int(p[-1] < 0.5), ""), range(len(p)), p, look=look)
            for p in runs[:_RUNS_DRAWN]
        ]
        chart = line_chart(
            series,
            width,
            height - 1,
            x_label="episodes",
            y_label=f"p(A) in the first {_RUNS_DRAWN} runs",
            y_range=(0, 1),
            ascii_only=ascii_only,
        )
        stuck = f"{self._trapped(runs)} of {_RUNS}"
        return lines([chart.text, readout(("runs that end with p(A) under 0.05:", stuck))])


class Normalising(Exhibit):
    DIALS = tuple(Dial(f"return_{n}", f"episode {n}", 200, 0, 500, 5) for n in (1, 2, 3))

    def facts(self) -> dict[str, float]:
        return {
            f"advantage_{n}": each for n, each in enumerate(normalised([*self.values.values()]), 1)
        }

    def draw(self, width: int, height: int, ascii_only: bool) -> Text:
        returns = [*self.values.values()]
        rows = [
            ("return", returns),
            ("less the mean", [each - sum(returns) / len(returns) for each in returns]),
            ("over the spread", normalised(returns)),
        ]
        return figures_table(("", *(dial.label for dial in self.DIALS)), rows)
