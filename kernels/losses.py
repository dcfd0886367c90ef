"""What each network minimises, and its gradient at the network's outputs."""

import math
from typing import NamedTuple

import numpy as np

from pgterm.kernels import gaussian, softmax
from pgterm.kernels.activations import clamp
from pgterm.kernels.arrays import Doubles, Floats, Ints
from pgterm.kernels.foreign import evaluate
from pgterm.kernels.jit import helper, inline, kernel
from pgterm.kernels.network import Network

# The loss of one sample, where r = π(a|s) / old π(a|s).
SQUARED_ERROR = 0  # (V − target)², or with a clip ε, no less than if V had moved only ε
POLICY_GRADIENT = 1  # −A log π(a|s)
CLIPPED = 2  # −min(r A, clip(r, 1 − ε, 1 + ε) A)
KL_PENALTY = 3  # −r A + β KL(old ‖ new)
CALLED = 4  # −f(r, A), for a user's function that was compiled apart

# What is summed over the samples of a step, beside the gradient.
LOSS, ENTROPY, APPROX_KL, CLIP_FRACTION, SURROGATE, CLIPPED_SURROGATE = range(6)
MEASURES = 6

# An action that became this much likelier has left any trust region; more would overflow.
LOG_RATIO_LIMIT = 20.0

# In log r. A central difference in float64 is then good to 1e-9, far within float32's rounding.
_NUDGE = 1e-6


class Loss(NamedTuple):
    """One of the kinds of loss above, and its constants."""

    kind: int
    clip: float = 0.0
    kl_penalty: float = 0.0
    entropy_bonus: float = 0.0
    function: int = 0  # the address of f


class Samples(NamedTuple):
    """A batch, as the network saw it before the update."""

    observations: Floats
    actions: Floats
    outputs: Floats
    log_probabilities: Floats
    stds: Floats
    choices: Ints
    targets: Doubles  # advantages for the actor, returns for the critic


@helper
def value_grads(
    loss: Loss,
    samples: Samples,
    rows: Ints,
    share: float,
    outputs: Floats,
    grads: Floats,
    sums: Doubles,
) -> None:
    """The critic's loss on a block; `share` is one sample's weight in the step's mean."""
    total = 0.0
    for i in range(len(rows)):
        value, target = np.float64(outputs[i, 0]), samples.targets[rows[i]]
        error = derivative = value - target
        if loss.clip:
            old = samples.outputs[rows[i], 0]
            held = clamp(value, old - loss.clip, old + loss.clip) - target
            if abs(held) > abs(error):
                error, derivative = held, 0.0
        total += error * error
        grads[i, 0] = 2 * share * derivative
    sums[LOSS] += total


@inline
def _surrogate(
    loss: Loss, log_ratio: float, advantage: float, sums: Doubles
) -> tuple[float, float]:
    """PPO's objective for one sample, and its gradient with respect to log π(a|s)."""
    ratio = math.exp(min(log_ratio, LOG_RATIO_LIMIT))
    bounded = clamp(ratio, 1 - loss.clip, 1 + loss.clip)
    unclipped = ratio * advantage
    clipped = min(unclipped, bounded * advantage)
    sums[APPROX_KL] += ratio - 1 - log_ratio
    sums[CLIP_FRACTION] += bounded != ratio
    sums[SURROGATE] += unclipped
    sums[CLIPPED_SURROGATE] += clipped
    if loss.kind == KL_PENALTY:
        return unclipped, unclipped
    if loss.kind == CALLED:
        above = evaluate(loss.function, ratio * (1 + _NUDGE), advantage)
        below = evaluate(loss.function, ratio * (1 - _NUDGE), advantage)
        return (above + below) / 2, (above - below) / (2 * _NUDGE)
    return clipped, 0.0 if clipped < unclipped else unclipped


@helper
def policy_grads(
    network: Network,
    loss: Loss,
    samples: Samples,
    rows: Ints,
    share: float,
    outputs: Floats,
    grads: Floats,
    log_std_grads: Floats,
    sums: Doubles,
) -> None:
    """The actor's loss on a block; `share` is one sample's weight in the step's mean."""
    choices, stds, continuous = samples.choices, network.stds, network.shape.gaussian
    if not continuous:
        for i in range(len(rows)):
            if network.shape.masked:
                softmax.mask_as_played(samples.outputs[rows[i]], outputs[i])
            softmax.normalise(choices, outputs[i], grads[i])
    for i in range(len(rows)):
        row = rows[i]
        new, old, action = outputs[i], samples.outputs[row], samples.actions[row]
        if continuous:
            log_probability = gaussian.log_probability(new, stds, action)
            entropy = gaussian.entropy(stds)
        else:
            log_probability = softmax.log_probability(choices, new, action)
            entropy = softmax.entropy(new, grads[i])

        advantage = samples.targets[row]
        if loss.kind == POLICY_GRADIENT:
            gain, derivative = log_probability * advantage, advantage
        else:
            log_ratio = float(log_probability) - samples.log_probabilities[row]
            gain, derivative = _surrogate(loss, log_ratio, advantage, sums)
        if loss.kind == KL_PENALTY:
            gain -= loss.kl_penalty * _divergence(network, samples, row, new)
        sums[LOSS] -= gain + loss.entropy_bonus * entropy
        sums[ENTROPY] += entropy

        weights = (
            np.float32(-share * derivative),
            np.float32(-share * loss.entropy_bonus),
            np.float32(share * loss.kl_penalty),
        )
        if continuous:
            gaussian.grads(new, stds, old, samples.stds, action, weights, grads[i], log_std_grads)
        else:
            softmax.grads(choices, new, old, action, weights, grads[i])


@helper
def _divergence(network: Network, samples: Samples, row: int, new: Floats) -> float:
    if network.shape.gaussian:
        return float(gaussian.divergence(samples.outputs[row], samples.stds, new, network.stds))
    return float(softmax.divergence(samples.outputs[row], new))


@kernel
def mean_divergence(
    network: Network, samples: Samples, rows: Ints, outputs: Floats, scratch: Floats
) -> float:
    """Mean KL(the collecting policy ‖ this one), given this one's raw outputs at `rows`."""
    total = 0.0
    for i in range(len(rows)):
        if network.shape.masked:
            softmax.mask_as_played(samples.outputs[rows[i]], outputs[i])
        if not network.shape.gaussian:
            softmax.normalise(samples.choices, outputs[i], scratch)
        total += _divergence(network, samples, rows[i], outputs[i])
    return total / len(rows)
