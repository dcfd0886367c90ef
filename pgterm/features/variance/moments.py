"""Each estimator's exact mean and variance on one episode, and closed-form bounds on them.

The recursions run backwards in time, keeping for each state the moments of what is still to come
from it. docs/internals/variance.md derives them, and the bounds.
"""

import math
from typing import NamedTuple

import numpy as np

from pgterm.features.variance.estimators import Recipe
from pgterm.features.variance.tasks import Moves, Numbers, Problem


class Moments(NamedTuple):
    """The mean and variance of one episode's estimate."""

    mean: Numbers  # shaped like the policy's table
    variance: float  # the trace of the covariance


class Error(NamedTuple):
    """The squared bias and the variance of one episode's estimate."""

    bias_sq: float
    variance: float

    def mse(self, episodes: float) -> float:
        """The mean squared error of the mean of this many episodes' estimates."""
        return self.bias_sq + self.variance / episodes


def exact_error(problem: Problem, recipe: Recipe, critic: Numbers) -> Error:
    """A recipe's exact squared bias and variance. `critic` is [time, state]."""
    mean, variance = exact_moments(problem, recipe, critic)
    bias_sq = float(((mean - problem.gradient) ** 2).sum())
    rounding = 1e-24 * (variance + float((mean**2).sum()))
    return Error(bias_sq if bias_sq > rounding else 0.0, variance)


def exact_moments(problem: Problem, recipe: Recipe, critic: Numbers) -> Moments:
    """A recipe's exact mean and variance. Raises UsageError if no recursion covers it."""
    if not recipe.uses_critic:
        critic = np.zeros_like(critic)
    mean, square = np.zeros_like(problem.table), 0.0
    for states, rows, part in problem.parts:
        if recipe.formula.kind == "whole return":
            means, squares = _whole_return(part)
        else:
            means, squares = _stepwise(part, recipe, critic[:, states])
        mean[rows] = (part.mdp.starts @ means).reshape(part.table.shape)
        square += float(part.mdp.starts @ squares)
    return Moments(mean, max(square - float((mean**2).sum()), 0.0))


class _Step:
    """Sums over one step's actions and outcomes. A vector's moment is [state, the whole table]."""

    def __init__(self, problem: Problem) -> None:
        self._problem = problem
        mdp = problem.mdp
        self.states, actions = problem.policy.shape
        self.size = problem.table.size
        self._own = mdp.rows[:, np.newaxis] * actions + np.arange(actions)  # a state's entries
        self._theirs = mdp.following[..., np.newaxis] * self.size + self._own[:, None, None]
        self.grad_squares = (problem.log_prob_grads**2).sum(axis=2, keepdims=True)

    def after(self, moment: Numbers) -> Numbers:
        """A scalar's moment at each outcome's next state, or 0 if the episode ends."""
        return moment[..., self._problem.mdp.following] * self._problem.mdp.going_on

    def along_grad(self, moment: Numbers) -> Numbers:
        """∇log π(a|s) · a vector's moment at each outcome's next state."""
        dots = np.einsum("sakb,sab->sak", moment.take(self._theirs), self._problem.log_prob_grads)
        return np.asarray(dots * self._problem.mdp.going_on)

    def mean(self, values: Numbers) -> Numbers:
        return np.asarray((self._problem.probabilities * values).sum(axis=(-2, -1)))

    def add_grads(self, moment: Numbers, factors: Numbers) -> None:
        """moment += E[factor ∇log π(a|s)]."""
        by_action = (self._problem.probabilities * factors).sum(axis=-1)
        centred = by_action - self._problem.policy * by_action.sum(axis=-1, keepdims=True)
        moment[..., np.arange(self.states)[:, np.newaxis], self._own] += centred

    def moves(self, factors: Numbers) -> Moves:
        return Moves(self._problem.mdp, self._problem.probabilities * factors)


def _whole_return(problem: Problem) -> tuple[Numbers, Numbers]:
    """The estimate is R Z, with R = r + γ R' and Z = ∇log π + Z'.

    For k = 0, 1, 2 it keeps E[Rᵏ], E[Rᵏ Z] and E[Rᵏ ‖Z‖²].
    """
    step = _Step(problem)
    mdp = problem.mdp
    discount = problem.discount
    powers = np.ones_like(mdp.rewards), mdp.rewards, mdp.rewards**2 + mdp.noise**2
    terms = [
        [math.comb(k, j) * discount**j * powers[k - j] for j in range(k + 1)] for k in range(3)
    ]
    moves = [[step.moves(term) for term in row] for row in terms]

    plain, lengths = np.zeros((2, 3, step.states))
    vectors = np.zeros((3, step.states, step.size))
    for _ in range(problem.horizon):
        onward = step.after(plain)
        onward[0] = 1  # even after the end
        dots = np.array(list(map(step.along_grad, vectors)))
        longer = step.grad_squares * onward + 2 * dots + step.after(lengths)
        now, squared = (
            np.array([sum(term * each[j] for j, term in enumerate(row)) for row in terms])
            for each in (onward, longer)
        )
        vectors = np.array([sum(move @ vectors[j] for j, move in enumerate(row)) for row in moves])
        step.add_grads(vectors, now)
        plain, lengths = step.mean(now), step.mean(squared)
    return vectors[1], lengths[2]


def _stepwise(problem: Problem, recipe: Recipe, critic: Numbers) -> tuple[Numbers, Numbers]:
    """The estimate is G = w Â ∇log π + G', with Â the last entry of B = δ + M B'.

    It keeps E[B], E[B Bᵀ], E[G], E[B G] and E[‖G‖²].
    """
    step = _Step(problem)
    carry = recipe.carry(problem.discount)
    noise = problem.mdp.noise**2
    width = len(carry)
    sums, products = np.zeros((width, step.states)), np.zeros((width, width, step.states))
    means, crosses = np.zeros((step.states, step.size)), np.zeros((width, step.states, step.size))
    squares = np.zeros(step.states)
    for t in reversed(range(problem.horizon)):
        weight = problem.discount**t if recipe.weighted else 1.0
        error = problem.backed_up(critic[t + 1]) - critic[t].reshape(-1, 1, 1)
        first = error - problem.advantages[t, :, :, np.newaxis] if recipe.peeks else error  # in Â

        # The moments of M B', given each outcome.
        later = step.after(carry @ sums)
        later_products = step.after(np.einsum("ij,jks,lk->ils", carry, products, carry))
        later_crosses = np.tensordot(carry, crosses, 1)

        with_advantage = first * (error + later) + error * later[-1] + later_products[-1] + noise
        advantage_squared = first * (first + 2 * later[-1]) + later_products[-1, -1] + noise
        dots = first * step.along_grad(means) + step.along_grad(later_crosses[-1])
        own = weight**2 * step.grad_squares * advantage_squared
        squares = step.mean(own + 2 * weight * dots + step.after(squares))

        crosses = step.moves(error) @ means + problem.moves @ later_crosses
        step.add_grads(crosses, weight * with_advantage)
        means = problem.moves @ means
        step.add_grads(means, weight * (first + later[-1]))
        products = step.mean(
            error * (error + later + later[:, np.newaxis]) + later_products + noise
        )
        sums = step.mean(error + later)
    return means, squares


def geometric(ratio: float, terms: int) -> float:
    """1 + ratio + ratio² + ..."""
    return terms if ratio > 1 - 1e-9 else (1 - ratio**terms) / (1 - ratio)


def error_bound(problem: Problem, recipe: Recipe, critic: Numbers) -> Error:
    """Closed-form upper bounds on `exact_error`'s two figures."""
    horizon, discount, noise = problem.horizon, problem.discount, problem.mdp.noise
    if not recipe.uses_critic:
        critic = np.zeros_like(critic)
    met, possible = problem.visits > 0, problem.mdp.probabilities > 0
    largest_error = 0.0
    for t in range(horizon):
        errors = problem.backed_up(critic[t + 1]) - critic[t].reshape(-1, 1, 1)
        largest_error = abs(errors[met[t]][possible[met[t]]]).max(initial=largest_error)
    if recipe.formula.kind == "whole return":
        squared = (largest_error * geometric(discount, horizon)) ** 2
        return Error(0.0, float(horizon * (squared + noise**2 * geometric(discount**2, horizon))))

    weights = geometric(discount, horizon) if recipe.weighted else horizon
    fade = 1.0 if recipe.weighted else discount  # within the trace, once γᵗ is taken out
    if recipe.formula.kind == "n-step return":
        n = recipe.formula.parameter
        trace = geometric(fade**2, min(int(n), horizon))
        trusted = discount**n if n < horizon else 0.0
    else:
        decay = recipe.formula.parameter
        trace = geometric((fade * decay) ** 2, horizon)
        trusted = discount * (1 - decay) * geometric(discount * decay, horizon - 1)

    largest_advantage = abs(problem.advantages[met]).max()
    wrong_by = abs(critic - problem.values)[:-1][met].max()
    peeked = largest_advantage * weights if recipe.peeks else 0.0
    excess_weight = weights - geometric(discount, horizon)
    bias = wrong_by * trusted * weights + largest_advantage * excess_weight
    std = math.hypot(largest_error, noise) * weights * math.sqrt(trace)
    return Error(float(np.square(bias + peeked)), float(np.square(std + peeked)))
