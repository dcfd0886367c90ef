"""A task that never ends: from a hub, A and B each go round a loop and come back."""

from typing import ClassVar

import numpy as np
from rich.text import Text

from pgterm.features.lessons.advantages import weighted_sums
from pgterm.features.lessons.exhibit import Exhibit, readout
from pgterm.ui.charts.lines import Series, line_chart
from pgterm.ui.dials import Dial, choice
from pgterm.ui.layout import figures_table, lines
from pgterm.ui.render import RenderContext

LOOPS = {"A": (1, 0), "B": (0, 0, 0, 3)}  # the rewards of each one's steps


def mean_length(prob: float) -> float:
    """The mean length of a trip from the hub, when A is taken with this probability."""
    return prob * len(LOOPS["A"]) + (1 - prob) * len(LOOPS["B"])


def average_reward(prob: float) -> float:
    """The long-run reward a step: a trip's mean reward, over its mean length."""
    return (prob * sum(LOOPS["A"]) + (1 - prob) * sum(LOOPS["B"])) / mean_length(prob)


def differential_return(loop: str, prob: float) -> float:
    """A loop's rewards, each less the average reward."""
    return sum(reward - average_reward(prob) for reward in LOOPS[loop])


def discounted_return(loop: str, discount: float) -> float:
    """The discounted return from the hub, when one loop is taken for ever."""
    return weighted_sums(LOOPS[loop], discount)[0] / (1 - discount ** len(LOOPS[loop]))


class Loops(Exhibit):
    """The average reward against the policy, the discounted returns against γ, or the gradient."""

    DIALS = (
        Dial("prob", "π(A)", 0.5, 0, 1, 0.1),
        Dial("discount", "γ", 0.7, 0, 0.95, 0.05),
        choice("view", "show", "average reward", "discounted", "gradient"),
    )
    FIGURES: ClassVar = {
        "average reward": "The reward a step, in the long run.",
        "discounted": "The discounted return from the hub, if one loop is always taken.",
        "differential": "A loop's rewards, each less the average reward.",
        "true gradient": "The average reward's slope along A's logit, found by nudging it.",
    }

    def facts(self) -> dict[str, float]:
        p = self["prob"]
        nudge = 1e-6
        slope = (average_reward(p + nudge) - average_reward(p - nudge)) / (2 * nudge)
        gap = differential_return("A", p) - differential_return("B", p)
        return {
            "rate": average_reward(p),
            "rate_a": average_reward(1),
            "rate_b": average_reward(0),
            "discounted_a": round(discounted_return("A", self["discount"]), 2),
            "discounted_b": round(discounted_return("B", self["discount"]), 2),
            "differential_a": differential_return("A", p),
            "differential_b": differential_return("B", p),
            "hub_share": 1 / mean_length(p),
            "by_theorem": p * (1 - p) * gap / mean_length(p),
            "true_slope": p * (1 - p) * slope,
            # What the usual slips give.
            "reward_b": sum(LOOPS["B"]),
            "a_step_short": sum(LOOPS["B"]) / (len(LOOPS["B"]) - 1),
            "subtracted_once": sum(LOOPS["B"]) - average_reward(p),
        }

    def draw(self, context: RenderContext) -> Text:
        facts = self.facts()
        room = context.resized(height=context.height - 1)
        if self["view"] == 0:
            probs = np.linspace(0, 1, 101)
            series = [Series("average reward", probs, [average_reward(x) for x in probs])]
            chart = line_chart(series, room, x_label="π(A)", cursor=self["prob"])
            return lines([chart.text, readout(("average reward", facts["rate"]))])
        if self["view"] == 1:
            discounts = np.linspace(0, 0.95, 96)
            series = [
                Series(f"always {loop}", discounts, [discounted_return(loop, x) for x in discounts])
                for loop in LOOPS
            ]
            chart = line_chart(
                series, room, x_label="γ", y_label="discounted return", cursor=self["discount"]
            )
            said = readout(("A", facts["discounted_a"]), ("B", facts["discounted_b"]))
            return lines([chart.text, said])
        rows = [
            (loop, [sum(paid), len(paid), facts["rate"], differential_return(loop, self["prob"])])
            for loop, paid in LOOPS.items()
        ]
        headings = "loop", "reward", "steps", "average reward", "differential"
        theorem = context.spelt("hub's share × ∇π(A) × (A's − B's) =")
        share = readout(("hub's share of the steps", facts["hub_share"]))
        gradients = readout((theorem, facts["by_theorem"]), ("true gradient", facts["true_slope"]))
        return lines([figures_table(headings, rows), "", share, gradients])
