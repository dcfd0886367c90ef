"""The average-reward actor-critic on the access-control queue, beside the exact rates."""

import itertools
from collections.abc import Iterator

import numpy as np

from pgterm.errors import Progress, RunError
from pgterm.features.variance.records import ContinuingRequest, RewardRates
from pgterm.features.variance.tasks import Mdp, Moves, Numbers, access_queue, softmax_rows
from pgterm.kernels import finite, rng
from pgterm.kernels.finite import Continuing, Tables

CRITIC_STEP, RATE_STEP = 0.01, 0.0002
_POINTS = 100


def new_learner(mdp: Mdp, actor_step: float, trace_decay: float) -> Continuing:
    """A tabular actor and critic at zero, with eligibility traces."""
    states, actions = mdp.table_shape
    logits, logit_traces = np.zeros((2, states, actions))
    values, value_traces = np.zeros((2, states))
    return Continuing(
        logits=logits,
        logit_traces=logit_traces,
        values=values,
        value_traces=value_traces,
        probabilities=np.empty(actions),
        rate=np.zeros(1),
        state=np.array([mdp.starts.argmax()]),
        actor_step=actor_step,
        critic_step=CRITIC_STEP,
        rate_step=RATE_STEP,
        trace_decay=trace_decay,
    )


def answer(request: ContinuingRequest) -> Iterator[Progress | RewardRates]:
    """Train on the queue, and yield its reward rates beside the exact ones."""
    mdp = access_queue()
    key = rng.stream(request.seed, rng.Purpose.TRAINING)
    learner = new_learner(mdp, request.learning_rate, request.trace_decay)
    marks = sorted({request.steps * point // _POINTS for point in range(_POINTS + 1)})
    earned, estimated, exact = [], [], []
    for first, stop in itertools.pairwise(marks):
        yield Progress("Learning", first, request.steps)
        total = finite.learn_continuing(Tables(*mdp), learner, key, first, stop - first)
        earned.append(total / (stop - first))
        if not abs(learner.logits).max() < 300:
            raise RunError(f"the actor diverged within {stop:,} steps: lower its step size, or λ")
        estimated.append(float(learner.rate[0]))
        exact.append(reward_rate(mdp, softmax_rows(learner.logits)))
    yield RewardRates(request, marks[1:], earned, estimated, exact, best_rate(mdp))


def _rate_and_values(mdp: Mdp, policy: Numbers) -> tuple[float, Numbers]:
    """Solve v = r − rate + P v, with v[0] = 0. The rate takes that unknown's place."""
    probabilities = policy[..., np.newaxis] * mdp.probabilities
    system = np.eye(len(policy)) - Moves(mdp, probabilities).matrix
    system[:, 0] = 1
    solution = np.linalg.solve(system, (probabilities * mdp.rewards).sum(axis=(1, 2)))
    return float(solution[0]), np.append(0, solution[1:])


def reward_rate(mdp: Mdp, policy: Numbers) -> float:
    """A policy's exact long-run reward a step."""
    return _rate_and_values(mdp, policy)[0]


def best_rate(mdp: Mdp) -> float:
    """The best policy's long-run reward a step, by policy iteration."""
    states, actions = mdp.table_shape
    policy = np.full((states, actions), 1 / actions)
    best = -np.inf
    while True:
        rate, values = _rate_and_values(mdp, policy)
        if rate <= best + 1e-12:
            return max(rate, best)
        action_values = (mdp.probabilities * (mdp.rewards + values[mdp.following])).sum(axis=2)
        policy, best = np.eye(actions)[action_values.argmax(axis=1)], rate
