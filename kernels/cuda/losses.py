"""Each sample's loss, and its gradient at the network's outputs: a thread each, in float32.

The policy heads are the CPU's own source. `Loss` and `Samples` hold float32 here.
"""

import math

import numpy as np
from numba import cuda

from pgterm.kernels import gaussian, softmax
from pgterm.kernels.arrays import ONE, ZERO, Single
from pgterm.kernels.cuda.device import DeviceArray, inline, kernel
from pgterm.kernels.cuda.mlp import clamp
from pgterm.kernels.cuda.twins import twin
from pgterm.kernels.losses import (
    APPROX_KL,
    CLIP_FRACTION,
    CLIPPED_SURROGATE,
    ENTROPY,
    KL_PENALTY,
    LOG_RATIO_LIMIT,
    LOSS,
    MEASURES,
    POLICY_GRADIENT,
    SURROGATE,
    Loss,
    Samples,
)

_LOG_RATIO_LIMIT = np.float32(LOG_RATIO_LIMIT)

_mask_as_played, _normalise = twin(softmax.mask_as_played), twin(softmax.normalise)
_softmax_log_probability = twin(softmax.log_probability)
_gaussian_log_probability = twin(gaussian.log_probability)
_softmax_entropy, _gaussian_entropy = twin(softmax.entropy), twin(gaussian.entropy)
_softmax_divergence, _gaussian_divergence = twin(softmax.divergence), twin(gaussian.divergence)
_softmax_grads, _gaussian_grads = twin(softmax.grads), twin(gaussian.grads)


@inline
def _objective(
    loss: Loss,
    log_probability: Single,
    old: Single,
    advantage: Single,
    entropy: Single,
    divergence: Single,
    measures: DeviceArray,
) -> Single:
    """Write the sample's measures, and return its objective's gradient along log π(a|s)."""
    for measure in range(MEASURES):
        measures[measure] = ZERO
    gain, derivative = log_probability * advantage, advantage
    if loss.kind != POLICY_GRADIENT:
        log_ratio = log_probability - old
        ratio = math.exp(min(log_ratio, _LOG_RATIO_LIMIT))
        bounded = clamp(ratio, ONE - loss.clip, ONE + loss.clip)
        unclipped = ratio * advantage
        clipped = min(unclipped, bounded * advantage)
        # Near 1, r − 1 − log r would lose all its digits in float32.
        measures[APPROX_KL] = math.expm1(min(log_ratio, _LOG_RATIO_LIMIT)) - log_ratio
        measures[CLIP_FRACTION] = ONE if bounded != ratio else ZERO
        measures[SURROGATE], measures[CLIPPED_SURROGATE] = unclipped, clipped
        if loss.kind == KL_PENALTY:
            gain, derivative = unclipped - loss.kl_penalty * divergence, unclipped
        else:
            gain, derivative = clipped, ZERO if clipped < unclipped else unclipped
    measures[LOSS], measures[ENTROPY] = -(gain + loss.entropy_bonus * entropy), entropy
    return derivative


@inline
def _weights(loss: Loss, share: Single, derivative: Single) -> tuple[Single, Single, Single]:
    return -share * derivative, -share * loss.entropy_bonus, share * loss.kl_penalty


@kernel
def softmax_grads(
    loss: Loss,
    samples: Samples,
    rows: DeviceArray,
    share: Single,
    outputs: DeviceArray,
    grads: DeviceArray,
    measures: DeviceArray,
) -> None:
    """A softmax policy's loss for each sample, and its gradient at the logits."""
    i = cuda.grid(1)
    if i < len(rows):
        row, choices = rows[i], samples.choices
        new, old, action = outputs[i], samples.outputs[row], samples.actions[row]
        _mask_as_played(old, new)
        _normalise(choices, new, grads[i])
        derivative = _objective(
            loss,
            _softmax_log_probability(choices, new, action),
            samples.log_probabilities[row],
            samples.targets[row],
            _softmax_entropy(new, grads[i]),
            _softmax_divergence(old, new) if loss.kind == KL_PENALTY else ZERO,
            measures[i],
        )
        _softmax_grads(choices, new, old, action, _weights(loss, share, derivative), grads[i])


@kernel
def gaussian_grads(
    loss: Loss,
    samples: Samples,
    rows: DeviceArray,
    share: Single,
    outputs: DeviceArray,
    grads: DeviceArray,
    measures: DeviceArray,
    stds: DeviceArray,
    log_std_grads: DeviceArray,
) -> None:
    """A Gaussian policy's loss for each sample, and its gradient at the means and log-stds."""
    i = cuda.grid(1)
    if i < len(rows):
        row = rows[i]
        new, old, action = outputs[i], samples.outputs[row], samples.actions[row]
        derivative = _objective(
            loss,
            _gaussian_log_probability(new, stds, action),
            samples.log_probabilities[row],
            samples.targets[row],
            _gaussian_entropy(stds),
            _gaussian_divergence(old, samples.stds, new, stds) if loss.kind == KL_PENALTY else ZERO,
            measures[i],
        )
        for j in range(len(new)):
            log_std_grads[i, j] = ZERO
        weights = _weights(loss, share, derivative)
        _gaussian_grads(new, stds, old, samples.stds, action, weights, grads[i], log_std_grads[i])


@kernel
def value_grads(
    loss: Loss,
    samples: Samples,
    rows: DeviceArray,
    share: Single,
    outputs: DeviceArray,
    grads: DeviceArray,
    measures: DeviceArray,
) -> None:
    """The critic's squared error for each sample, and its gradient at the value."""
    i = cuda.grid(1)
    if i < len(rows):
        value, target = outputs[i, 0], samples.targets[rows[i]]
        error = derivative = value - target
        if loss.clip > ZERO:
            old = samples.outputs[rows[i], 0]
            held = clamp(value, old - loss.clip, old + loss.clip) - target
            if abs(held) > abs(error):
                error, derivative = held, ZERO
        for measure in range(MEASURES):
            measures[i, measure] = error * error if measure == LOSS else ZERO
        grads[i, 0] = (share + share) * derivative
