"""Estimators and surrogates as users write them."""

import math

import numpy as np

import pgterm


@pgterm.estimator(critic=True)
def gae(batch, decay: float = 0.95):
    """A copy of the built-in one."""
    return batch.gae(decay), batch.reward_to_go()


@pgterm.estimator(like="ppo")
def gae_by_hand(batch, decay=0.95):
    errors = batch.rewards + batch.discount * batch.next_values - batch.values
    advantages, onward = np.zeros(len(errors)), 0.0
    for t in reversed(range(len(errors))):
        onward = advantages[t] = errors[t] + batch.discount * decay * onward * (not batch.ends[t])
    return advantages, advantages + batch.values


@pgterm.estimator
def running_baseline(batch, rate=0.5):
    returns, mean = batch.reward_to_go(), batch.memory.get("mean", 0.0)
    batch.memory["mean"] = mean + rate * (returns.mean() - mean)
    return returns - mean + np.random.normal(size=len(returns))


@pgterm.surrogate
def clipped(ratio, advantage, clip=0.2):
    return min(ratio * advantage, min(max(ratio, 1 - clip), 1 + clip) * advantage)


@pgterm.surrogate(like="grpo")
def soft(ratio, advantage):
    return math.tanh(ratio - 1) * advantage


@pgterm.estimator
def faulty(batch, fault=""):
    returns = batch.reward_to_go()
    if fault == "write":
        batch.rewards[0] = 0
    return {
        "column": returns[:, np.newaxis],
        "short": returns[1:],
        "nan": np.where(batch.ends, np.nan, returns),
        "targets": (returns, returns),
        "text": "abc",
    }.get(fault)


LEVEL = [0.0]


@pgterm.estimator
def stateful(batch):
    LEVEL[0] += 1
    return batch.reward_to_go() - LEVEL[0]


@pgterm.surrogate
def upside_down(ratio, advantage):
    return -ratio * advantage


@pgterm.surrogate
def partial(ratio, advantage):
    return ratio * math.sqrt(advantage)


@pgterm.surrogate
def uncompilable(ratio, advantage):
    return sorted({ratio: object()})


def undecorated(batch):
    return batch.rewards
