"""Closed-form upper bounds on each estimator's bias and variance. docs/variance.md derives them."""

import math

import numpy as np

from pgterm.lab.finite.moments import Error
from pgterm.lab.finite.recipes import Recipe
from pgterm.lab.finite.tasks import Numbers
from pgterm.lab.finite.truth import Problem


def geometric(ratio: float, terms: int) -> float:
    """1 + ratio + ratio² + ..."""
    return terms if ratio > 1 - 1e-9 else (1 - ratio**terms) / (1 - ratio)


def error_bound(problem: Problem, recipe: Recipe, critic: Numbers) -> Error:
    horizon, discount, noise = problem.horizon, problem.discount, problem.mdp.noise
    critic = critic * recipe.uses_critic
    met, possible = problem.visits > 0, problem.mdp.chances > 0
    largest_error = max(
        abs(problem.backed_up(critic[t + 1]) - critic[t].reshape(-1, 1, 1))[met[t]][
            possible[met[t]]
        ].max(initial=0)
        for t in range(horizon)
    )
    if recipe.estimator == "reinforce":
        squared = (largest_error * geometric(discount, horizon)) ** 2
        return Error(0.0, float(horizon * (squared + noise**2 * geometric(discount**2, horizon))))

    weights = geometric(discount, horizon) if recipe.weighted else horizon
    fade = 1.0 if recipe.weighted else discount  # within the trace, once γᵗ is taken out
    if recipe.estimator in ("n-step", "actor-critic"):
        trace = geometric(fade**2, min(recipe.n_step, horizon))
        trusted = discount**recipe.n_step if recipe.n_step < horizon else 0.0
    else:
        trace = geometric((fade * recipe.gae_lambda) ** 2, horizon)
        trusted = (
            discount
            * (1 - recipe.gae_lambda)
            * geometric(discount * recipe.gae_lambda, horizon - 1)
        )

    largest_advantage = abs(problem.advantages[met]).max()
    wrong_by = abs(critic - problem.values)[:-1][met].max()
    peeked = largest_advantage * weights if recipe.peeks else 0.0
    bias = wrong_by * trusted * weights + largest_advantage * (
        weights - geometric(discount, horizon)
    )
    spread = math.hypot(largest_error, noise) * weights * math.sqrt(trace)
    return Error(float(np.square(bias + peeked)), float(np.square(spread + peeked)))
