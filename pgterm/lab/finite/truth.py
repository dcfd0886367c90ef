"""A softmax table's exact values and gradient, by dynamic programming over a finite horizon."""

import functools

import numpy as np

from pgterm.lab.finite.tasks import Mdp, Numbers

_ASCENT_RATE = 0.05


def softmax_rows(logits: Numbers) -> Numbers:
    odds = np.exp(logits - logits.max(axis=1, keepdims=True))
    return np.asarray(odds / odds.sum(axis=1, keepdims=True))


def transitions(mdp: Mdp, weights: Numbers) -> Numbers:
    """[state, next state]: the sum of `weights` over the outcomes that lead there and go on."""
    states = len(mdp.starts)
    places = mdp.following + states * np.arange(states).reshape(-1, 1, 1)
    sums = np.bincount(places.ravel(), (weights * mdp.going_on).ravel(), states * states)
    return np.asarray(sums.reshape(states, states), np.float64)


class Problem:
    """The objective is J = E[Σ_{t<horizon} γᵗ r_t]. Values depend on time, and end at zero."""

    def __init__(self, mdp: Mdp, logits: Numbers, horizon: int, discount: float) -> None:
        self.mdp, self.horizon, self.discount = mdp, horizon, discount
        self.table = softmax_rows(logits)
        self.policy = self.table[mdp.rows]
        self.chances = self.policy[..., np.newaxis] * mdp.chances  # of each action and outcome
        self.moves = transitions(mdp, self.chances)
        # [state, action, the entries of that state's row]: ∇log π, which is zero elsewhere.
        self.scores = np.eye(logits.shape[1]) - self.policy[:, np.newaxis]

        self.values = np.zeros((horizon + 1, len(mdp.starts)))
        self.advantages = np.empty((horizon, *self.policy.shape))
        for t in reversed(range(horizon)):
            action_values = (mdp.chances * self.backed_up(self.values[t + 1])).sum(axis=2)
            self.values[t] = (self.policy * action_values).sum(axis=1)
            self.advantages[t] = action_values - self.values[t, :, np.newaxis]

    def backed_up(self, next_values: Numbers) -> Numbers:
        """r + γ V(s') for each outcome."""
        mdp = self.mdp
        return mdp.rewards + self.discount * mdp.going_on * next_values[mdp.following]

    @property
    def objective(self) -> float:
        return float(self.mdp.starts @ self.values[0])

    @functools.cached_property
    def visits(self) -> Numbers:
        """[time, state]: the chance of being there then."""
        visits = np.empty((self.horizon, len(self.mdp.starts)))
        visits[0] = self.mdp.starts
        for t in range(1, self.horizon):
            visits[t] = visits[t - 1] @ self.moves
        return visits

    @functools.cached_property
    def gradient(self) -> Numbers:
        """Differentiating the Bellman equation gives Σ_t γᵗ Σ_s P(s_t = s) π(a|s) A_t(s, a)."""
        weights = self.discount ** np.arange(self.horizon)[:, np.newaxis] * self.visits
        gradient = np.zeros_like(self.table)
        np.add.at(
            gradient, self.mdp.rows, self.policy * np.einsum("ts,tsa->sa", weights, self.advantages)
        )
        return gradient

    def critic(self, error: float | None) -> Numbers:
        """[time, state]. Zero if `error` is None; otherwise exact, plus an offset for each state.

        The offsets are fixed draws, whose root mean square is `error` times the values'.
        """
        if error is None:
            return np.zeros_like(self.values)
        offsets = np.random.default_rng(0).standard_normal(len(self.mdp.starts))
        sizes = (self.visits * self.values[:-1] ** 2).sum(), (self.visits * offsets**2).sum()
        critic = self.values + error * np.sqrt(sizes[0] / sizes[1]) * offsets
        critic[-1] = 0
        return np.asarray(critic)


def trained(mdp: Mdp, updates: int, horizon: int, discount: float) -> Numbers:
    """The logits after that many steps up the true gradient, from the uniform policy.

    Each step moves the steepest logit by the same amount, whatever the rewards' scale.
    """
    logits = np.zeros(mdp.table_shape)
    for _ in range(updates):
        gradient = Problem(mdp, logits, horizon, discount).gradient
        logits += _ASCENT_RATE * gradient / (abs(gradient).max() or 1)
    return logits
