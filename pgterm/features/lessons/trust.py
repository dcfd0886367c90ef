"""How far to trust a step, and how a group of episodes can stand in for a critic."""

import math
import statistics
from typing import ClassVar

import numpy as np
from rich.text import Text

from pgterm.features.lessons.advantages import binary_kl, normalised
from pgterm.features.lessons.exhibit import Exhibit, readout
from pgterm.ui.charts.lines import Level, Series, line_chart
from pgterm.ui.dials import Dial
from pgterm.ui.layout import figures_table, lines
from pgterm.ui.render import RenderContext

_STEP = Dial("step", "step in θ", 0.5, -2, 2, 0.1)
_GROUP = (0, 1, 0, 1)


def kl_after(prob: float, step: float) -> float:
    """KL(old ‖ new) for two actions, when the first one's logit moves by `step`."""
    new = 1 / (1 + (1 - prob) / prob * math.exp(-step))
    return binary_kl(prob, new)


def leave_one_out(returns: list[float]) -> list[float]:
    """Each return, less the mean of the others."""
    return [each - (sum(returns) - each) / (len(returns) - 1) for each in returns]


class TrustRegion(Exhibit):
    """The KL that a step in one logit causes, beside the parabola that TRPO takes it for."""

    DIALS = (
        Dial("prob", "π(A)", 0.5, 0.01, 0.99, 0.05),
        _STEP,
        Dial("limit", "limit δ", 0.02, 0.001, 0.2),
    )
    FIGURES: ClassVar = {
        "KL": "The KL divergence from the old policy to the new: 0 if they are the same.",
        "F": "The Fisher information: how sharply the KL curves. Here it is π (1 − π).",
        "TRPO's step": "The step at which F × step² / 2 reaches the limit δ.",
    }

    def facts(self) -> dict[str, float]:
        p, limit = self["prob"], self["limit"]
        fisher = p * (1 - p)
        return {
            "kl": kl_after(p, self["step"]),
            "kl_at_half": kl_after(0.5, self["step"]),
            "fisher": fisher,
            "longest_step": math.sqrt(2 * limit / fisher),
            "without_root": 2 * limit / fisher,
            "without_two": math.sqrt(limit / fisher),
            "without_fisher": math.sqrt(2 * limit),
        }

    def draw(self, context: RenderContext) -> Text:
        steps = np.linspace(_STEP.low, _STEP.high, 161)
        facts = self.facts()
        series = [
            Series("F × step² / 2", steps, facts["fisher"] * steps**2 / 2, look=1),
            Series("true KL", steps, [kl_after(self["prob"], each) for each in steps], look=0),
        ]
        chart = line_chart(
            series,
            context.resized(height=context.height - 1),
            x_label="step in θ",
            y_range=(0, 0.5),
            level=Level("limit δ", self["limit"]),
            cursor=self["step"],
        )
        step = facts["longest_step"]
        said = readout(("KL", facts["kl"]), ("F", facts["fisher"]), ("TRPO's step", step))
        return lines([chart.text, said])


class Group(Exhibit):
    """Four episodes from one start, and their advantages under RLOO and GRPO."""

    DIALS = tuple(
        Dial(f"return_{n}", f"episode {n}", each, -100, 100, 1) for n, each in enumerate(_GROUP, 1)
    )
    LEAST_HEIGHT = 6
    FIGURES: ClassVar = {
        "RLOO": "An episode's return, less the mean return of the others in its group.",
        "GRPO": "An episode's return, less its group's mean, over its group's standard deviation.",
    }

    def _rows(self) -> dict[str, list[float]]:
        returns = list(self.values.values())
        return {
            "rloo": leave_one_out(returns),
            "others": [g - a for g, a in zip(returns, leave_one_out(returns), strict=True)],
            "centred": [each - statistics.fmean(returns) for each in returns],
            "grpo": normalised(returns),
        }

    def facts(self) -> dict[str, float]:
        facts = {
            f"{name}_{n}": x for name, row in self._rows().items() for n, x in enumerate(row, 1)
        }
        returns = list(self.values.values())
        return facts | {"by_sample_std_2": facts["centred_2"] / (statistics.stdev(returns) or 1)}

    def draw(self, context: RenderContext) -> Text:
        figures = self._rows()
        rows = [
            ("return G", list(self.values.values())),
            ("mean of the others", figures["others"]),
            ("RLOO's advantage", figures["rloo"]),
            ("G less the group's mean", figures["centred"]),
            ("GRPO's advantage", figures["grpo"]),
        ]
        return figures_table(("", *(dial.label for dial in self.DIALS)), rows)
