"""Why REINFORCE works, on problems whose every episode can be listed."""

import random
from collections.abc import Callable
from typing import ClassVar

import numpy as np
from rich.text import Text

from pgterm.charts.lines import Level, Series, line_chart
from pgterm.exhibits.exhibit import Exhibit, readout
from pgterm.lab import tiny
from pgterm.lab.dials import Dial, choice
from pgterm.lab.tiny import FORK, Path
from pgterm.views.layout import figures_table, lines

_PROB = Dial("prob", "p(A)", 0.5, 0.05, 0.95, 0.05)
_MOST_SAMPLES = 20_000


class Fork(Exhibit):
    DIALS = (_PROB, choice("view", "by", "episodes", "states", "samples"))
    ACTIONS: ClassVar = {"space": "Sample", "m": "100 more"}

    def restart(self) -> None:
        self._dice, self._samples = random.Random(0), list[float]()
        self._sample(30)

    def _update(self, path: Path) -> float:
        return sum(path.rewards) * sum(path.slopes(self["prob"]))

    def _sample(self, count: int) -> None:
        for _ in range(min(count, _MOST_SAMPLES - len(self._samples))):
            self._samples.append(self._update(tiny.draw_path(FORK, self["prob"], self._dice)))

    def act(self, key: str) -> None:
        self.values["view"] = 2
        self._sample(100 if key == "m" else 1)

    def facts(self) -> dict[str, float]:
        return {
            "true_slope": tiny.true_slope(FORK, self["prob"]),
            "mean_update": tiny.moments(FORK, self["prob"], self._update).mean,
            **{f"update_{path.actions}": self._update(path) for path in FORK},
        }

    def draw(self, width: int, height: int, ascii_only: bool) -> Text:
        p, slope = self["prob"], tiny.true_slope(FORK, self["prob"])
        truth = "slope of J, by nudging θ", slope
        if self["view"] == 0:
            headings = "episode", "chance P", "return G", "slope of log P", "update", "P x update"
            rows = [
                (
                    " then ".join(path.actions),
                    [
                        path.chance(p),
                        sum(path.rewards),
                        sum(path.slopes(p)),
                        self._update(path),
                        path.chance(p) * self._update(path),
                    ],
                )
                for path in FORK
            ]
        elif self["view"] == 1:
            headings = "state", "chance", "Q(A)", "Q(B)", "slope of p(A)", "term"
            rows = [
                (
                    f"after {state}" if state else "start",
                    [chance, a, b, p * (1 - p), chance * p * (1 - p) * (a - b)],
                )
                for state, (chance, a, b) in tiny.theorem_terms(FORK, p).items()
            ]
        else:
            count = np.arange(1, len(self._samples) + 1)
            means = np.cumsum(self._samples) / count
            series = [Series("mean of the sampled updates", count, means)]
            chart = line_chart(
                series,
                width,
                height - 1,
                x_label="episodes",
                y_range=(slope - 1, slope + 1),
                level=Level("true slope", slope),
                ascii_only=ascii_only,
            )
            return lines([chart.text, readout((f"mean of {len(count)}", means[-1]), truth)])
        total = sum(figures[-1] for _, figures in rows)
        return lines(
            [figures_table(headings, rows), "", readout(("last column's sum", total), truth)]
        )


class DelayedCredit(Exhibit):
    DIALS = (
        Dial("steps", "steps", 4, 2, 8, 1, whole=True),
        Dial("discount", "γ", 1, 0, 1, 0.1),
        _PROB,
    )
    ACTIONS: ClassVar = {"space": "Sample"}

    def restart(self) -> None:
        self._paths, self._dice = tiny.delayed(int(self["steps"])), random.Random(1)
        self.act("space")

    def act(self, key: str) -> None:
        self._path = tiny.draw_path(self._paths, self["prob"], self._dice)

    def _credits(self) -> dict[str, Callable[[Path], list[float]]]:
        discount = self["discount"]
        return {
            "whole": lambda path: [path.to_go(discount)[0]] * len(path.actions),
            "to_go": lambda path: path.to_go(discount),
            "weighted": lambda path: [discount**t * q for t, q in enumerate(path.to_go(discount))],
        }

    def _moments(self, credit: Callable[[Path], list[float]]) -> tiny.Moments:
        return tiny.moments(
            self._paths, self["prob"], lambda path: path.estimate(self["prob"], credit(path))
        )

    def facts(self) -> dict[str, float]:
        facts = {"true_slope": tiny.true_slope(self._paths, self["prob"], self["discount"])}
        for name, credit in self._credits().items():
            facts[f"{name}_mean"], facts[f"{name}_spread"] = self._moments(credit)
        return facts

    def draw(self, width: int, height: int, ascii_only: bool) -> Text:
        path, p = self._path, self["prob"]
        names = ["whole return", "reward-to-go", "to-go, weighted"][: 2 + (self["discount"] < 1)]
        credits = dict(zip(names, self._credits().values(), strict=False))
        episode = [("reward", path.rewards), ("slope of log p", path.slopes(p))]
        episode += [(name, credit(path)) for name, credit in credits.items()][:2]
        summary = [
            (name, [path.estimate(p, credit(path)), *self._moments(credit)])
            for name, credit in credits.items()
        ]
        return lines(
            [
                figures_table(("action", *path.actions), episode, 6),
                "",
                figures_table(("update from", "this episode", "mean of all", "spread"), summary),
                readout(("true slope", self.facts()["true_slope"])),
            ]
        )
