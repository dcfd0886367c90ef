"""The long-run reward a step, on a finite task that never ends."""

import numpy as np

from pgterm.lab.finite.tasks import Mdp, Numbers
from pgterm.lab.finite.truth import transitions


def _rate_and_values(mdp: Mdp, policy: Numbers) -> tuple[float, Numbers]:
    """Solve v = r − rate + P v, with v[0] = 0. The rate takes that unknown's place."""
    chances = policy[..., np.newaxis] * mdp.chances
    system = np.eye(len(policy)) - transitions(mdp, chances)
    system[:, 0] = 1
    solution = np.linalg.solve(system, (chances * mdp.rewards).sum(axis=(1, 2)))
    return float(solution[0]), np.append(0, solution[1:])


def reward_rate(mdp: Mdp, policy: Numbers) -> float:
    return _rate_and_values(mdp, policy)[0]


def best_rate(mdp: Mdp) -> float:
    """By policy iteration."""
    states, actions = mdp.table_shape
    policy, best = np.full((states, actions), 1 / actions), -np.inf
    while True:
        rate, values = _rate_and_values(mdp, policy)
        if rate <= best + 1e-12:
            return max(rate, best)
        choices = (mdp.chances * (mdp.rewards + values[mdp.following])).sum(axis=2).argmax(axis=1)
        policy, best = np.eye(actions)[choices], rate
