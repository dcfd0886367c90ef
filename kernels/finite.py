"""Acting on a finite MDP that is given as tables, with a softmax table for a policy."""

import math
from typing import NamedTuple

from pgterm.kernels import rng
from pgterm.kernels.arrays import Bytes, Doubles, Ints
from pgterm.kernels.compiler.jit import inline, kernel


class Tables(NamedTuple):
    """The first four are [state, action, outcome]."""

    probabilities: Doubles
    following: Ints
    rewards: Doubles
    going_on: Doubles
    starts: Doubles
    rows: Ints
    noise: float


class Walk(NamedTuple):
    """An entry for each step, with episodes end to end."""

    episodes: Ints
    times: Ints
    states: Ints
    actions: Ints
    rewards: Doubles
    endings: Bytes


@inline
def _pick(probabilities: Doubles, key: int, counter: int) -> int:
    draw = rng.uniform(key, counter, 0.0, 1.0)
    picked = 0
    for i in range(len(probabilities)):
        if probabilities[i] > 0 and draw >= 0:  # so that rounding cannot reach an impossible one
            picked = i
            draw = draw - probabilities[i]
    return picked


@kernel
def sample_episodes(
    mdp: Tables, policy: Doubles, horizon: int, stream: int, first: int, count: int, walk: Walk
) -> int:
    """Play `count` episodes of a stream, from `first` on. Returns how many steps they took."""
    row = 0
    for episode in range(count):
        key = rng.substream(stream, first + episode)
        state = _pick(mdp.starts, key, 0)
        for t in range(horizon):
            action = _pick(policy[state], key, 3 * t + 1)
            outcome = _pick(mdp.probabilities[state, action], key, 3 * t + 2)
            noise = mdp.noise * rng.normal(key, 3 * t + 3) if mdp.noise else 0.0
            ends = t + 1 == horizon or not mdp.going_on[state, action, outcome]
            walk.episodes[row], walk.times[row] = episode, t
            walk.states[row], walk.actions[row] = state, action
            walk.rewards[row], walk.endings[row] = mdp.rewards[state, action, outcome] + noise, ends
            state = mdp.following[state, action, outcome]
            row = row + 1
            if ends:
                break
    return row


class Continuing(NamedTuple):
    """An actor and a critic, each a table with its eligibility trace."""

    logits: Doubles
    logit_traces: Doubles
    values: Doubles
    value_traces: Doubles
    probabilities: Doubles  # scratch
    rate: Doubles  # one number: the estimate of the reward a step
    state: Ints  # one number
    actor_step: float
    critic_step: float
    rate_step: float
    trace_decay: float


@kernel
def learn_continuing(mdp: Tables, learner: Continuing, key: int, first: int, steps: int) -> float:
    """The average-reward actor-critic with traces (Sutton and Barto, section 13.6).

    δ = r − rate + V(s') − V(s) moves the rate, and each table along its trace.
    Returns the reward earned.
    """
    logits, values, probabilities = learner.logits, learner.values, learner.probabilities
    state = learner.state[0]
    earned = 0.0
    for step in range(first, first + steps):
        total = 0.0
        for a in range(len(probabilities)):
            probabilities[a] = math.exp(logits[state, a] - logits[state, 0])
            total += probabilities[a]
        for a in range(len(probabilities)):
            probabilities[a] /= total
        action = _pick(probabilities, key, 2 * step)
        outcome = _pick(mdp.probabilities[state, action], key, 2 * step + 1)
        reward = mdp.rewards[state, action, outcome]
        following = mdp.following[state, action, outcome]

        error = reward - learner.rate[0] + values[following] - values[state]
        learner.rate[0] += learner.rate_step * error
        for s in range(len(values)):
            here = s == state
            of_value = 1.0 if here else 0.0
            learner.value_traces[s] = learner.trace_decay * learner.value_traces[s] + of_value
            values[s] += learner.critic_step * error * learner.value_traces[s]
            for a in range(len(probabilities)):
                taken = 1.0 if a == action else 0.0
                grad = taken - probabilities[a] if here else 0.0
                learner.logit_traces[s, a] = learner.trace_decay * learner.logit_traces[s, a] + grad
                logits[s, a] += learner.actor_step * error * learner.logit_traces[s, a]
        state = following
        earned = earned + reward
    learner.state[0] = state
    return earned
