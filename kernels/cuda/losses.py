"""Each sample's loss, and its gradient at the network's outputs, in float32.

The policy heads are the CPU's own source. `Loss` and `Samples` hold float32 here. A head writes
into `found`, from zero: the gradients at the outputs and any log-stds, then the measures.
"""

import functools
import math
from typing import Any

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


@inline
def _softmax(
    loss: Loss,
    samples: Samples,
    row: int,
    share: Single,
    stds: DeviceArray,
    new: DeviceArray,
    found: DeviceArray,
) -> None:
    choices, old, action = samples.choices, samples.outputs[row], samples.actions[row]
    grads = found[: len(new)]
    _mask_as_played(old, new)
    _normalise(choices, new, grads)
    derivative = _objective(
        loss,
        _softmax_log_probability(choices, new, action),
        samples.log_probabilities[row],
        samples.targets[row],
        _softmax_entropy(new, grads),
        _softmax_divergence(old, new) if loss.kind == KL_PENALTY else ZERO,
        found[len(new) :],
    )
    _softmax_grads(choices, new, old, action, _weights(loss, share, derivative), grads)


@inline
def _gaussian(
    loss: Loss,
    samples: Samples,
    row: int,
    share: Single,
    stds: DeviceArray,
    new: DeviceArray,
    found: DeviceArray,
) -> None:
    old, action, count = samples.outputs[row], samples.actions[row], len(new)
    derivative = _objective(
        loss,
        _gaussian_log_probability(new, stds, action),
        samples.log_probabilities[row],
        samples.targets[row],
        _gaussian_entropy(stds),
        _gaussian_divergence(old, samples.stds, new, stds) if loss.kind == KL_PENALTY else ZERO,
        found[2 * count :],
    )
    weights = _weights(loss, share, derivative)
    _gaussian_grads(new, stds, old, samples.stds, action, weights, found, found[count:])


@inline
def _value(
    loss: Loss,
    samples: Samples,
    row: int,
    share: Single,
    stds: DeviceArray,
    new: DeviceArray,
    found: DeviceArray,
) -> None:
    error = derivative = new[0] - samples.targets[row]
    if loss.clip > ZERO:
        old = samples.outputs[row, 0]
        held = clamp(new[0], old - loss.clip, old + loss.clip) - samples.targets[row]
        if abs(held) > abs(error):
            error, derivative = held, ZERO
    found[0], found[1 + LOSS] = (share + share) * derivative, error * error


HEADS = {"softmax": _softmax, "gaussian": _gaussian, "value": _value}


@functools.cache
def grads_kernel(head: str) -> Any:
    """The kernel that gives each sample of a minibatch a thread, for a network in layers."""
    loss_of = HEADS[head]

    def grads(
        loss: Loss,
        samples: Samples,
        rows: DeviceArray,
        stds: DeviceArray,
        outputs: DeviceArray,
        found: DeviceArray,
    ) -> None:
        i = cuda.grid(1)
        if i < len(rows):
            for j in range(found.shape[1]):
                found[i, j] = ZERO
            share = ONE / np.float32(len(rows))
            loss_of(loss, samples, rows[i], share, stds, outputs[i], found[i])

    return kernel(grads, head)
