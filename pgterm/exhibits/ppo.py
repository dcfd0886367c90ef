"""What PPO maximises for one action, against how much likelier it has made that action."""

import numpy as np
from rich.text import Text

from pgterm.charts.lines import Series, line_chart
from pgterm.exhibits.exhibit import Exhibit, readout
from pgterm.lab.advantages import clipped_objective, penalised_objective
from pgterm.lab.dials import Dial, choice
from pgterm.views.layout import beside, lines

_OLD_PROB = 0.5
_RATIO = Dial("ratio", "ratio", 1.5, 0.2, 1.8, 0.05)


class Objectives(Exhibit):
    DIALS = (
        _RATIO,
        Dial("clip", "ε", 0.2, 0.05, 0.7, 0.05),
        choice("penalised", "against", "clipping", "a KL penalty"),
        Dial("penalty", "β", 3, 0, 20, 1),
    )

    def _objectives(self, ratio: float, advantage: float) -> dict[str, float]:
        return {
            "unclipped": ratio * advantage,
            "clipped": clipped_objective(ratio, advantage, self["clip"]),
            "penalised": penalised_objective(ratio, advantage, self["penalty"], _OLD_PROB),
        }

    def facts(self) -> dict[str, float]:
        facts = {
            f"{name}_{sign}": value
            for sign, advantage in (("good", 1), ("bad", -1))
            for name, value in self._objectives(self["ratio"], advantage).items()
        }
        return facts | {"held_bad": -min(max(self["ratio"], 1 - self["clip"]), 1 + self["clip"])}

    def draw(self, width: int, height: int, ascii_only: bool) -> Text:
        half = width // 2
        return beside(*((self._side(a, half - 2, height, ascii_only), half) for a in (1, -1)))

    def _side(self, advantage: int, width: int, height: int, ascii_only: bool) -> Text:
        ratios = np.linspace(_RATIO.low, _RATIO.high, 161)
        curves = [self._objectives(ratio, advantage) for ratio in ratios]
        names = (
            {"unclipped": 0, "penalised": 2}
            if self["penalised"]
            else {"unclipped": 0, "clipped": 1}
        )
        series = [
            Series(name, ratios, [at[name] for at in curves], look=look)
            for name, look in names.items()
        ]
        chart = line_chart(
            series,
            width,
            height - 1,
            x_label="ratio",
            y_label=f"A = {advantage:+}",
            cursor=self["ratio"],
            ascii_only=ascii_only,
        )
        here = self._objectives(self["ratio"], advantage)
        return lines([chart.text, readout(*((name, here[name]) for name in names))])
