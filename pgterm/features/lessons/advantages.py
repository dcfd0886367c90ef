"""TD errors, GAE and PPO's objectives: written out as their formulas read, and then drawn."""

import math
import statistics
from collections.abc import Sequence
from typing import ClassVar

import numpy as np
from rich.text import Text

from pgterm.features.lessons.exhibit import Exhibit, readout
from pgterm.features.lessons.reinforce_step import logits_for, reinforce_step
from pgterm.ui.charts import looks
from pgterm.ui.charts.lines import Series, line_chart
from pgterm.ui.charts.looks import bar, signed_bar
from pgterm.ui.dials import Dial, choice
from pgterm.ui.layout import beside, figures_table, lines
from pgterm.ui.render import RenderContext

_REWARDS = (0.0, 1.0, 0.0, 0.0, 0.0, 8.0)
_VALUES = (3.0, 4.0, 2.0, 3.0, 5.0, 4.0)  # a critic's guesses

_TABLE_WIDTH = 60

_OLD_PROB = 0.5
_RATIO = Dial("ratio", "ratio", 1.5, 0.2, 1.8, 0.05)


def td_errors(rewards: Sequence[float], values: Sequence[float], discount: float) -> list[float]:
    """δ_t = r_t + γ V(s_{t+1}) − V(s_t), at each step of an episode that terminates."""
    steps = zip(rewards, values, [*values[1:], 0.0], strict=True)
    return [reward + discount * following - value for reward, value, following in steps]


def weighted_sums(terms: Sequence[float], decay: float) -> list[float]:
    """Σ_l decayˡ terms[t + l] at each t: GAE from TD errors, or reward-to-go from rewards."""
    return [sum(decay**lag * term for lag, term in enumerate(terms[t:])) for t in range(len(terms))]


def normalised(values: Sequence[float]) -> list[float]:
    """The values less their mean, over their standard deviation."""
    mean, std = statistics.fmean(values), statistics.pstdev(values)
    return [(value - mean) / std if std else 0.0 for value in values]


def clipped_objective(ratio: float, advantage: float, clip: float) -> float:
    """min(r A, clip(r, 1 − ε, 1 + ε) A), for one action."""
    return min(ratio * advantage, min(max(ratio, 1 - clip), 1 + clip) * advantage)


def penalised_objective(ratio: float, advantage: float, penalty: float, old_prob: float) -> float:
    """r A − β KL(old ‖ new), for one of two actions.

    With two actions, the ratio of one fixes the whole new policy, and so its KL.
    """
    return ratio * advantage - penalty * binary_kl(old_prob, ratio * old_prob)


def binary_kl(old: float, new: float) -> float:
    """KL(old ‖ new) for two actions, from the first one's probabilities."""
    return old * math.log(old / new) + (1 - old) * math.log((1 - old) / (1 - new))


class Gae(Exhibit):
    """GAE's weights (γλ)ˡ, and the advantages that they give on a short episode."""

    DIALS = (Dial("trace_decay", "λ", 0.5, 0, 1, 0.05), Dial("discount", "γ", 1, 0, 1, 0.05))
    LEAST_HEIGHT = 7
    FIGURES: ClassVar = {
        "TD error δ": "r + γ V(s') − V(s): how much better the step went than the critic expected.",
        "weight": "How much the TD error l steps ahead counts towards this step's advantage.",
        "advantage": "GAE's estimate: the weighted sum of the TD errors from this step on.",
    }

    def _errors(self) -> list[float]:
        return td_errors(_REWARDS, _VALUES, self["discount"])

    def _advantages(self) -> list[float]:
        return weighted_sums(self._errors(), self["discount"] * self["trace_decay"])

    def _monte_carlo(self) -> list[float]:
        returns = weighted_sums(_REWARDS, self["discount"])
        return [each - value for each, value in zip(returns, _VALUES, strict=True)]

    def facts(self) -> dict[str, float]:
        decay = self["discount"] * self["trace_decay"]
        return {
            "weight_2": decay**2,
            "without_lambda": self["discount"] ** 2,
            "without_gamma": self["trace_decay"] ** 2,
            "weight_1": decay,
            "weight_3": decay**3,
            **{f"error_{t}": each for t, each in enumerate(self._errors())},
            **{f"advantage_{t}": each for t, each in enumerate(self._advantages())},
            **{f"monte_carlo_{t}": each for t, each in enumerate(self._monte_carlo())},
        }

    def draw(self, context: RenderContext) -> Text:
        half = min(context.width, 110) // 2
        advantages = self._advantages()
        is_roomy = context.height >= 2 * len(_REWARDS) + 1
        decay = self["discount"] * self["trace_decay"]
        length = max(half - 14 if is_roomy else context.width - _TABLE_WIDTH - 12, 3)
        weights = [Text(context.spelt("(γλ)^l, l steps on"), "dim")]
        for lag in range(len(_REWARDS)):
            drawn = bar(decay**lag, length, looks.BLUE, context)
            weights.append(Text.assemble(f"l={lag} ", drawn, f" {decay**lag:.3f}"))
        estimates = [Text("advantage at each step", "dim")]
        for t, advantage in enumerate(advantages):
            drawn = signed_bar(advantage / 6, length, looks.ORANGE, context)
            estimates.append(Text.assemble(f"t={t} ", drawn, f" {advantage:+.3g}"))
        rows = [
            ("reward", _REWARDS),
            ("critic's V", _VALUES),
            (context.spelt("TD error δ (λ=0)"), self._errors()),
            ("advantage", advantages),
            (context.spelt("to-go − V (λ=1)"), self._monte_carlo()),
        ]
        table = figures_table(("t", *map(str, range(len(_REWARDS)))), rows, 6)
        if not is_roomy:
            return beside((lines(weights), length + 12), (table, _TABLE_WIDTH))
        gap = [""] if context.height > len(weights) + len(rows) + 1 else []
        return lines([beside((lines(weights), half), (lines(estimates), half)), *gap, table])


class ActorCritic(Exhibit):
    """One TD error, training both an actor and its critic."""

    DIALS = (
        Dial("reward", "r", 1, -20, 20, 1),
        Dial("value", "V(s)", 5, -50, 50, 1),
        Dial("next_value", "V(s')", 2, -50, 50, 1),
        Dial("discount", "γ", 0.9, 0, 1, 0.1),
        Dial("prob", "π", 0.5, 0.001, 0.999, 0.05),
        Dial("alpha", "α", 0.1, 0, 1, 0.05),
    )
    ACTIONS: ClassVar = {"space": "Learn"}
    LEAST_HEIGHT = 4
    FIGURES: ClassVar = {
        "δ": "The TD error: how much better the step went than the critic expected.",
        "V(s)": "The critic's estimate of the return from this state, and V(s') from the next.",
    }

    def facts(self) -> dict[str, float]:
        reward, value, next_value = self["reward"], self["value"], self["next_value"]
        target = reward + self["discount"] * next_value
        error = target - value
        # The actor's update is REINFORCE, with the target as its return and V(s) as its baseline.
        prob = min(max(self["prob"], 1e-12), 1 - 1e-12)
        update = reinforce_step(logits_for(prob), 0, target, self["alpha"], value)
        return {
            "error": error,
            "target": target,
            "without_gamma": reward + next_value - value,
            "gamma_on_both": reward + self["discount"] * (next_value - value),
            "without_reward": error - reward,
            "chosen_delta": update.deltas[0],
            "new_prob": update.new_probabilities[0],
            "new_value": value + self["alpha"] * error,
        }

    def act(self, key: str) -> None:
        facts = self.facts()
        self.values |= {"prob": facts["new_prob"], "value": facts["new_value"]}

    def draw(self, context: RenderContext) -> Text:
        shown = {name: f"{value:.4g}" for name, value in (self.values | self.facts()).items()}
        working = [
            (
                "TD error",
                "δ = r + γ V(s') − V(s)",
                "{reward} + {discount} × {next_value} − {value} = {error}",
            ),
            ("actor", "change = α δ (1 − π)", "{alpha} × {error} × (1 − {prob}) = {chosen_delta}"),
            ("", "new π", "{new_prob}"),
            ("critic", "new V(s) = V(s) + α δ", "{value} + {alpha} × {error} = {new_value}"),
        ]
        return lines(
            Text.assemble(
                (who.ljust(10), "bold"),
                context.spelt(formula).ljust(33),
                (numbers.format(**shown), f"bold {looks.ORANGE}"),
            )
            for who, formula, numbers in working
        )


class Objectives(Exhibit):
    """PPO's objectives against the probability ratio, for each sign of advantage."""

    DIALS = (
        _RATIO,
        Dial("clip", "ε", 0.2, 0.05, 0.7, 0.05),
        choice("penalised", "against", "clipping", "a KL penalty"),
        Dial("penalty", "β", 3, 0, 20, 1),
    )
    FIGURES: ClassVar = {
        "ratio": "The action's probability now, over what it was when the action was taken.",
        "unclipped": "The surrogate objective, ratio × advantage.",
        "clipped": "PPO's objective. Where it is flat, the sample gives no gradient.",
        "penalised": "The surrogate, less β times the KL divergence from the old policy.",
    }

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
        return facts | {
            "lower_edge": 1 - self["clip"],
            "held_bad": -min(max(self["ratio"], 1 - self["clip"]), 1 + self["clip"]),
        }

    def draw(self, context: RenderContext) -> Text:
        half = context.width // 2
        room = context.resized(half - 2, context.height - 1)
        return beside((self._side(1, room), half), (self._side(-1, room), half))

    def _side(self, advantage: int, room: RenderContext) -> Text:
        ratios = np.linspace(_RATIO.low, _RATIO.high, 161)
        curves = [self._objectives(ratio, advantage) for ratio in ratios]
        name, look = ("penalised", 2) if self["penalised"] else ("clipped", 1)
        series = [
            Series("unclipped", ratios, [at["unclipped"] for at in curves], look=0),
            Series(name, ratios, [at[name] for at in curves], look=look),
        ]
        label = f"Â = {advantage:+}"
        chart = line_chart(series, room, x_label="ratio", y_label=label, cursor=self["ratio"])
        here = self._objectives(self["ratio"], advantage)
        return lines([chart.text, readout(("unclipped", here["unclipped"]), (name, here[name]))])
