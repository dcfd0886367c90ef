"""The trainer's estimators as both labs see them, read from `ESTIMATORS` and not listed again.

An estimator is a pure function of a batch's scans. Calling it on symbols in place of numbers gives
its formula, from which the exact lab picks a recursion, or else finds that it has none.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, NamedTuple

import numpy as np
from msgspec import structs

from pgterm.config import RunConfig
from pgterm.config.permits import Permit
from pgterm.config.resolve import typed, with_estimator
from pgterm.config.schedules import without_schedules
from pgterm.errors import UsageError
from pgterm.estimators import ESTIMATORS, Estimator, missing_for
from pgterm.features.variance.tasks import Numbers

ACTION_BASELINE = "action-baseline"
_NO_RECURSION = "no recursion gives its exact variance, but it can be measured on a run"


@dataclass(frozen=True)
class Formula:
    """A return of some kind, plus a multiple of V(s_t). Reward-to-go is the λ-return at λ = 1."""

    kind: Literal["none", "whole return", "λ-return", "n-step return"]
    parameter: float = 0  # λ, or n
    values: int = 0

    def _plus(self, other: object, sign: int) -> "Formula":
        if not isinstance(other, Formula) or other.kind != "none":
            raise TypeError("a formula has only one return")
        return replace(self, values=self.values + sign * other.values)

    def __add__(self, other: object) -> "Formula":
        return self._plus(other, 1)

    def __sub__(self, other: object) -> "Formula":
        return self._plus(other, -1)


class _Symbols:
    """Trajectories whose scans give formulas."""

    values = Formula("none", values=1)

    def whole_return(self) -> Formula:
        return Formula("whole return")

    def reward_to_go(self) -> Formula:
        return Formula("λ-return", 1)

    def n_step_return(self, n: int) -> Formula:
        return Formula("n-step return", n)

    def gae(self, trace_decay: float) -> Formula:
        return Formula("λ-return", trace_decay) - self.values


class Recipe(NamedTuple):
    """A row of the exact lab: Σ_t w_t ∇log π(a_t|s_t) Â_t, with w_t = γᵗ if `weighted`, or 1."""

    name: str
    estimator: str  # its name in `ESTIMATORS`
    gae_lambda: float = 0.5
    n_step: int = 2
    weighted: bool = False
    peeks: bool = False  # it also subtracts the action's true advantage, as no baseline may

    @property
    def formula(self) -> Formula:
        """Its Â_t. Raises UsageError, naming the estimator, unless a recursion covers that."""
        found = _formula_of(self)
        if not (found and _has_recursion(found)):
            raise UsageError(f"{self.estimator}: {_NO_RECURSION}")
        return found

    @property
    def uses_critic(self) -> bool:
        return bool(self.formula.values)

    def carry(self, discount: float) -> Numbers:
        """M in B_t = δ_t + M B_{t+1}, a vector whose last entry is Â_t.

        For GAE it has one entry. For n-step it has the sums of the next 1, 2, ..., n errors.
        """
        if self.formula.kind == "n-step return":
            return discount * np.eye(int(self.formula.parameter), k=-1)
        return np.array([[discount * self.formula.parameter]])


def _formula_of(recipe: Recipe) -> Formula | None:
    try:
        advantages = ESTIMATORS[recipe.estimator].estimate(_Symbols(), recipe).advantages
    except (KeyError, TypeError, AttributeError):  # no such estimator, or it needs real numbers
        return None
    return advantages if isinstance(advantages, Formula) else None


def _has_recursion(formula: Formula) -> bool:
    if formula.values == 0:
        return formula in (Formula("whole return"), Formula("λ-return", 1))
    return formula.values == -1 and formula.kind in ("λ-return", "n-step return")


def distinct_estimators() -> tuple[list[Estimator], dict[str, str]]:
    """Every estimator whose advantages are its own, and why each of the others is left out."""
    kept: dict[Formula | str, Estimator] = {}
    left_out = {}
    for name, estimator in ESTIMATORS.items():
        first = kept.setdefault(_formula_of(Recipe("", name)) or name, estimator)
        if first is not estimator:
            left_out[name] = f"at the policy that played the batch, the gradient is {first.name}'s"
    return list(kept.values()), left_out


def recipes(
    lambdas: Sequence[float], n_step: int, discount: float
) -> tuple[list[Recipe], dict[str, str]]:
    """The exact lab's rows, and why any estimator has none. The last row is biased on purpose."""
    rows: list[Recipe] = []
    estimators, left_out = distinct_estimators()
    for each in estimators:
        formula = _formula_of(Recipe("", each.name))
        if not (formula and _has_recursion(formula)):
            left_out[each.name] = _NO_RECURSION
            continue
        own = lambdas if "gae_lambda" in each.options else lambdas[:1]
        rows += [
            Recipe(f"{each.name} {x:g}" if len(own) > 1 else each.name, each.name, x, n_step)
            for x in own
        ]
    weighted = [
        each._replace(name=f"{each.name}, weighted", weighted=True)
        for each in rows
        if discount < 1 and each.formula.kind != "whole return"  # that one has its γᵗ already
    ]
    return [*rows, *weighted, Recipe(ACTION_BASELINE, "baseline", peeks=True)], left_out


def rows_for(
    config: RunConfig, lambdas: Sequence[float], permit: Permit, estimator_args: dict[str, Any]
) -> tuple[dict[str, RunConfig], dict[str, str]]:
    """The config of each row of the measured lab, by its name, and why any estimator has no row."""
    rows: dict[str, RunConfig] = {}
    estimators, left_out = distinct_estimators()
    users = [name for name in permit.estimators if ":" in name]
    arguments = typed("estimator_args", estimator_args)
    taken: set[str] = set()
    for name in dict.fromkeys([*(each.name for each in estimators), *users]):
        own = with_estimator(config, name)
        if lack := missing_for(config.method, own.method):
            left_out[name] = lack
        elif own.plugin and own.plugin.kind == "surrogate":
            left_out[name] = "a surrogate changes the update, and not the advantages"
        elif own.plugin:
            given = {key: x for key, x in arguments.items() if key in own.plugin.options}
            own = without_schedules(own, given)
            rows[name] = structs.replace(own, estimator_args=own.estimator_args | given)
            taken.update(given)
        elif own.method.uses("gae_lambda"):
            own = without_schedules(own, ["gae_lambda"])
            rows |= {f"{name} {x:g}": structs.replace(own, gae_lambda=x) for x in lambdas}
        else:
            rows[f"{name} {own.n_step}" if own.method.uses("n_step") else name] = own
    if unknown := arguments.keys() - taken:
        raise UsageError(
            f"--estimator-arg: no estimator that is measured has an option {min(unknown)}"
        )
    return rows, left_out


def candidates_for(
    config: RunConfig, lambdas: Sequence[float], permit: Permit, estimator_args: dict[str, Any]
) -> dict[str, RunConfig]:
    """The rows that are raced: with a critic, each λ and the user's own, and otherwise all.

    A run that has a λ keeps its own update, as PPO's.
    """
    rows, _ = rows_for(config, lambdas, permit, estimator_args)
    if not config.method.has_critic:
        return rows
    config = without_schedules(config, ["gae_lambda"])
    candidates = {}
    for name, row in rows.items():
        if row.plugin:
            candidates[name] = row
        elif row.method.uses("gae_lambda"):
            base = config if config.method.uses("gae_lambda") else row
            candidates[name] = structs.replace(base, gae_lambda=row.gae_lambda)
    return candidates
