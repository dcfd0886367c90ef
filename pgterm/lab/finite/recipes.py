"""The estimators, as the exact lab needs to know them."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from pgterm.lab.finite.tasks import Numbers

PEEKING = "action-baseline"


class Recipe(NamedTuple):
    """The estimate is Σ_t w_t ∇log π(a_t|s_t) Â_t, where w_t is γᵗ if `weighted`, or else 1."""

    name: str
    estimator: str  # of the trainer's
    gae_lambda: float = 1.0
    n_step: int = 1
    weighted: bool = False
    peeks: bool = False  # it also subtracts the action's true advantage, as no baseline may

    @property
    def uses_critic(self) -> bool:
        return self.estimator not in ("reinforce", "reward-to-go")

    def carry(self, discount: float) -> Numbers:
        """M in B_t = δ_t + M B_{t+1}, a vector whose last entry is Â_t.

        For GAE it has one entry. For n-step it has the sums of the next 1, 2, ..., n errors.
        """
        if self.estimator in ("n-step", "actor-critic"):
            return discount * np.eye(self.n_step, k=-1)
        return np.array([[discount * self.gae_lambda]])


def recipes(lambdas: Sequence[float], n_step: int, discount: float) -> list[Recipe]:
    stepwise = [
        Recipe("reward-to-go", "reward-to-go"),
        Recipe("baseline", "baseline"),
        Recipe("n-step", "n-step", n_step=n_step),
        Recipe("actor-critic", "actor-critic"),
        *(Recipe("gae" if len(lambdas) == 1 else f"gae {each:g}", "gae", each) for each in lambdas),
    ]
    weighted = [each._replace(name=f"{each.name}, weighted", weighted=True) for each in stepwise]
    return [
        Recipe("reinforce", "reinforce"),  # its return is discounted from the start already
        *stepwise,
        *(weighted if discount < 1 else ()),
        Recipe(PEEKING, "baseline", peeks=True),
    ]
