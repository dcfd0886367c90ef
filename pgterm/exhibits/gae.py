"""Trusting a critic: GAE's weights, and one step of an actor and its critic."""

from typing import ClassVar

from rich.text import Text

from pgterm.charts import looks
from pgterm.charts.bars import bar, signed_bar
from pgterm.exhibits.exhibit import Exhibit
from pgterm.lab.advantages import td_errors, weighted_sums
from pgterm.lab.dials import Dial
from pgterm.lab.reinforce_step import Update, reinforce_step, scores_for
from pgterm.views.ascii import spelt_out
from pgterm.views.layout import beside, figures_table, lines

_REWARDS = (0.0, 1.0, 0.0, 0.0, 0.0, 8.0)
_VALUES = (3.0, 4.0, 2.0, 3.0, 5.0, 4.0)  # a critic's guesses


class Gae(Exhibit):
    DIALS = (Dial("trace_decay", "λ", 0.5, 0, 1, 0.05), Dial("discount", "γ", 1, 0, 1, 0.05))

    def _errors(self) -> list[float]:
        return td_errors(_REWARDS, _VALUES, self["discount"])

    def _advantages(self) -> list[float]:
        return weighted_sums(self._errors(), self["discount"] * self["trace_decay"])

    def _monte_carlo(self) -> list[float]:
        returns = weighted_sums(_REWARDS, self["discount"])
        return [each - value for each, value in zip(returns, _VALUES, strict=True)]

    def facts(self) -> dict[str, float]:
        return {
            "weight_2": (self["discount"] * self["trace_decay"]) ** 2,
            "without_lambda": self["discount"] ** 2,
            "without_gamma": self["trace_decay"] ** 2,
            **{f"error_{t}": each for t, each in enumerate(self._errors())},
            **{f"advantage_{t}": each for t, each in enumerate(self._advantages())},
            **{f"monte_carlo_{t}": each for t, each in enumerate(self._monte_carlo())},
        }

    def draw(self, width: int, height: int, ascii_only: bool) -> Text:
        half, advantages = min(width, 110) // 2, self._advantages()
        decay, length = self["discount"] * self["trace_decay"], max(half - 14, 3)
        spelt = spelt_out if ascii_only else str
        weights = [Text(spelt("weight (γλ)^l, l steps on"), "dim")] + [
            Text(f"l={lag} ")
            .append(bar(decay**lag, length, looks.BLUE, ascii_only))
            .append(f" {decay**lag:.3f}")
            for lag in range(len(_REWARDS))
        ]
        drawn = [Text("advantage at each step", "dim")] + [
            Text(f"t={t} ")
            .append(signed_bar(each / 6, length, looks.ORANGE, ascii_only))
            .append(f" {each:+.3g}")
            for t, each in enumerate(advantages)
        ]
        rows = [
            ("reward", _REWARDS),
            ("critic's V", _VALUES),
            (spelt("TD error δ (λ=0)"), self._errors()),
            ("advantage", advantages),
            (spelt("to-go − V (λ=1)"), self._monte_carlo()),
        ]
        table = figures_table(("t", *map(str, range(len(_REWARDS)))), rows, 7)
        return lines([beside((lines(weights), half), (lines(drawn), half)), "", table])


class ActorCritic(Exhibit):
    DIALS = (
        Dial("reward", "r", 1, -20, 20, 1),
        Dial("value", "V(s)", 5, -50, 50, 1),
        Dial("next_value", "V(s')", 2, -50, 50, 1),
        Dial("discount", "γ", 0.9, 0, 1, 0.1),
        Dial("prob", "p", 0.5, 0.001, 0.999, 0.05),
        Dial("alpha", "α", 0.1, 0, 1, 0.05),
    )
    ACTIONS: ClassVar = {"space": "Learn"}

    def _update(self) -> Update:
        """REINFORCE, with the critic's guess at the return, and its value as the baseline."""
        target = self["reward"] + self["discount"] * self["next_value"]
        prob = min(max(self["prob"], 1e-12), 1 - 1e-12)
        return reinforce_step(scores_for(prob), 0, target, self["alpha"], self["value"])

    def facts(self) -> dict[str, float]:
        figures = self._update().figures()
        error = figures["episode_return"] - self["value"]
        return {
            "error": error,
            "target": figures["episode_return"],
            "without_gamma": self["reward"] + self["next_value"] - self["value"],
            "chosen_delta": figures["chosen_delta"],
            "new_prob": figures["new_prob"],
            "new_value": self["value"] + self["alpha"] * error,
        }

    def act(self, key: str) -> None:
        facts = self.facts()
        self.values |= {"prob": facts["new_prob"], "value": facts["new_value"]}

    def draw(self, width: int, height: int, ascii_only: bool) -> Text:
        n = {name: f"{value:.4g}" for name, value in (self.values | self.facts()).items()}
        working = [
            (
                "surprise",
                "δ = r + γ V(s') − V(s)",
                "{reward} + {discount} × {next_value} − {value} = {error}",
            ),
            ("actor", "change = α δ (1 − p)", "{alpha} × {error} × (1 − {prob}) = {chosen_delta}"),
            ("", "new p", "{new_prob}"),
            ("critic", "new V(s) = V(s) + α δ", "{value} + {alpha} × {error} = {new_value}"),
        ]
        spelt = spelt_out if ascii_only else str
        return lines(
            Text.assemble(
                (who.ljust(10), "bold"),
                spelt(formula).ljust(33),
                (numbers.format(**n), f"bold {looks.ORANGE}"),
            )
            for who, formula, numbers in working
        )
