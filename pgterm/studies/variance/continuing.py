"""The average-reward actor-critic on the access-control queue, beside the exact rates."""

import itertools
from collections.abc import Iterator

import numpy as np

from pgterm.errors import RunError
from pgterm.kernels import finite, rng
from pgterm.kernels.finite import Continuing, Tables
from pgterm.lab.finite.rates import best_rate, reward_rate
from pgterm.lab.finite.tasks import Mdp, access_queue
from pgterm.lab.finite.truth import softmax_rows
from pgterm.reports.messages import Progress
from pgterm.reports.variance import ContinuingRequest, RewardRates

CRITIC_STEP, RATE_STEP = 0.01, 0.0002
_POINTS = 100


def new_learner(mdp: Mdp, actor_step: float, trace_decay: float) -> Continuing:
    states, actions = mdp.table_shape
    logits, logit_traces = np.zeros((2, states, actions))
    values, value_traces = np.zeros((2, states))
    scalars = np.zeros(1), np.array([mdp.starts.argmax()])
    steps = actor_step, CRITIC_STEP, RATE_STEP
    return Continuing(
        logits, logit_traces, values, value_traces, np.empty(actions), *scalars, *steps, trace_decay
    )


def answer(request: ContinuingRequest) -> Iterator[Progress | RewardRates]:
    mdp, key = access_queue(), rng.stream(request.seed, rng.Purpose.TRAINING)
    learner = new_learner(mdp, request.learning_rate, request.trace_decay)
    marks = sorted({request.steps * point // _POINTS for point in range(_POINTS + 1)})
    earned, estimated, exact = [], [], []
    for first, stop in itertools.pairwise(marks):
        yield Progress("Learning", first, request.steps)
        earned.append(
            finite.learn_continuing(Tables(*mdp), learner, key, first, stop - first)
            / (stop - first)
        )
        if not abs(learner.logits).max() < 300:
            raise RunError(f"the actor diverged within {stop:,} steps: lower its step size, or λ")
        estimated.append(float(learner.rate[0]))
        exact.append(reward_rate(mdp, softmax_rows(learner.logits)))
    yield RewardRates(request, marks[1:], earned, estimated, exact, best_rate(mdp))
