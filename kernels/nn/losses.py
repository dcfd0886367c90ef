"""What each network minimises, and its gradient at the network's outputs."""

import math
from typing import NamedTuple

import numpy as np

from pgterm.kernels.arrays import ZERO, Doubles, Floats, Ints
from pgterm.kernels.compiler.foreign import evaluate
from pgterm.kernels.compiler.jit import helper, inline, kernel
from pgterm.kernels.nn import gaussian, softmax
from pgterm.kernels.nn.activations import clamp
from pgterm.kernels.nn.network import Network
from pgterm.kernels.nn.sequences import Memory
from pgterm.kernels.nn.shape import Head

# The loss of one sample, where r = π(a|s) / old π(a|s).
SQUARED_ERROR = 0  # (V − target)², or with a clip ε, no less than if V had moved only ε
POLICY_GRADIENT = 1  # −A log π(a|s)
CLIPPED = 2  # −min(r A, clip(r, 1 − ε, 1 + ε) A)
KL_PENALTY = 3  # −r A + β KL(old ‖ new)
CALLED = 4  # −f(r, A), for a user's function that was compiled apart

# What is summed over the samples of a step, beside the gradient.
LOSS, ENTROPY, APPROX_KL, CLIP_FRACTION, SURROGATE, CLIPPED_SURROGATE = range(6)
MEASURES = 6

# The KL moved is a mean over states, so evenly spaced ones estimate it for a fraction of a pass.
KL_STATES = 256

# Adam squares each entry of the gradient in float32, which overflows a little above this.
LARGEST_GRADIENT = 1e18

# An action that became this much likelier has left any trust region; more would overflow.
LOG_RATIO_LIMIT = 20.0

# In log r. A central difference in float64 is then good to 1e-9, far within float32's rounding.
_NUDGE = 1e-6


class Loss(NamedTuple):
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
    memory: Memory


@inline
def value_error(
    loss: Loss, samples: Samples, row: int, share: float, value: float
) -> tuple[float, float]:
    """One sample's squared error, and `share` of its gradient at the critic's output."""
    target = samples.targets[row]
    error = derivative = value - target
    if loss.clip:
        old = samples.outputs[row, 0]
        held = clamp(value, old - loss.clip, old + loss.clip) - target
        if abs(held) > abs(error):
            error, derivative = held, 0.0
    return error * error, 2 * share * derivative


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
        squared, grads[i, 0] = value_error(loss, samples, rows[i], share, np.float64(outputs[i, 0]))
        total += squared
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


@inline
def as_played(head: Head, samples: Samples, row: int, new: Floats, probabilities: Floats) -> None:
    """Turn any logits into log-probabilities, over the actions that were legal."""
    if head.masked:
        softmax.mask_as_played(head.means, samples.outputs[row], new)
    if head.logits:
        softmax.normalise(head.means, samples.choices, new, probabilities)


@inline
def kl_at(head: Head, stds: Floats, samples: Samples, row: int, new: Floats) -> float:
    """KL(the policy that played ‖ the one with these outputs), after `as_played`."""
    old = samples.outputs[row]
    continuous = gaussian.divergence(head.means, old, samples.stds, new, stds)
    return float(continuous + softmax.divergence(head.means, old, new))


@inline
def policy_loss(
    head: Head,
    stds: Floats,
    loss: Loss,
    samples: Samples,
    row: int,
    share: float,
    new: Floats,
    grads: Floats,
    log_std_grads: Floats,
    sums: Doubles,
) -> None:
    """One sample's loss. The probabilities that `as_played` left in `grads` become its gradient."""
    choices, old, action = samples.choices, samples.outputs[row], samples.actions[row]
    # The parts of an action are independent, so their figures add up.
    log_probability = entropy = ZERO
    if head.means:
        log_probability += gaussian.log_probability(head.means, new, stds, action)
        entropy += gaussian.entropy(head.means, stds)
    if head.logits:
        log_probability += softmax.log_probability(head.means, choices, new, action)
        entropy += softmax.entropy(head.means, new, grads)

    advantage = samples.targets[row]
    if loss.kind == POLICY_GRADIENT:
        gain, derivative = log_probability * advantage, advantage
    else:
        log_ratio = float(log_probability) - samples.log_probabilities[row]
        gain, derivative = _surrogate(loss, log_ratio, advantage, sums)
    if loss.kind == KL_PENALTY:
        gain -= loss.kl_penalty * kl_at(head, stds, samples, row, new)
    sums[LOSS] -= gain + loss.entropy_bonus * entropy
    sums[ENTROPY] += entropy

    weights = (
        np.float32(-share * derivative),
        np.float32(-share * loss.entropy_bonus),
        np.float32(share * loss.kl_penalty),
    )
    if head.means:
        gaussian.grads(
            head.means, new, stds, old, samples.stds, action, weights, grads, log_std_grads
        )
    if head.logits:
        softmax.grads(head.means, choices, new, old, action, weights, grads)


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
    head, stds = network.head, network.stds
    for i in range(len(rows)):  # a loop of its own, so that the rows' exponentials overlap
        as_played(head, samples, rows[i], outputs[i], grads[i])
    for i in range(len(rows)):
        policy_loss(
            head, stds, loss, samples, rows[i], share, outputs[i], grads[i], log_std_grads, sums
        )


@kernel
def mean_divergence(
    network: Network, samples: Samples, rows: Ints, outputs: Floats, scratch: Floats
) -> float:
    """Mean KL(the collecting policy ‖ this one), given this one's raw outputs at `rows`."""
    total = 0.0
    for i in range(len(rows)):
        as_played(network.head, samples, rows[i], outputs[i], scratch)
        total += kl_at(network.head, network.stds, samples, rows[i], outputs[i])
    return total / len(rows)


def next_penalty(penalty: float, kl: float, target: float) -> float:
    """The KL penalty's weight doubles or halves when an update misses its target."""
    if kl > 1.5 * target:
        penalty *= 2
    elif kl < target / 1.5:
        penalty /= 2
    return min(max(penalty, 1e-6), 1e6)
