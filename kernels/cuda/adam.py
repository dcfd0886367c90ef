"""From the chunks' gradients to a step of Adam: the ordered sum, clipping and the step at once."""

import math
from typing import NamedTuple

import numpy as np
from numba import cuda

from pgterm.kernels.adam import BETA_1, BETA_2, unbiased
from pgterm.kernels.arrays import ONE, ZERO
from pgterm.kernels.cuda.device import DeviceArray, inline, kernel, part, wide_kernel
from pgterm.kernels.cuda.mlp import clamp
from pgterm.kernels.cuda.sums import block_sum
from pgterm.kernels.cuda.twins import namespace, twin
from pgterm.kernels.descent import GRADIENT_NORM
from pgterm.kernels.losses import APPROX_KL, MEASURES
from pgterm.kernels.mlp import LOG_STD_LIMIT

WENT_ON = GRADIENT_NORM + 1  # a report's last column: 0 if the step was not taken

_KEEP_1, _KEEP_2, _TAKE_1, _TAKE_2 = np.array([BETA_1, BETA_2, 1 - BETA_1, 1 - BETA_2], np.float32)
# The library's pow is a call, with a stack frame, which nothing else here needs.
_power = inline(lambda base, exponent: math.exp(exponent * math.log(base)))
_unbiased = twin(unbiased, ((math, namespace(sqrt=math.sqrt, pow=_power)),))


class Optimiser(NamedTuple):
    """One network's part in a descent."""

    weights: DeviceArray
    moments: DeviceArray
    stds: DeviceArray
    partials: DeviceArray  # a row for each chunk: its gradient, and then its sums of the measures
    reports: DeviceArray  # a row for each step
    gaussian: bool
    samples: int
    minibatches: int
    steps_before: int
    learning_rate: float
    epsilon: float
    max_norm: float
    max_kl: float


@inline
def _total(partials: DeviceArray, i: int) -> float:
    total = ZERO
    for chunk in range(len(partials)):
        total += partials[chunk, i]
    partials[0, i] = total
    return total  # type: ignore[return-value]


@kernel
def add_chunks(partials: DeviceArray) -> None:
    """Sum the rows into the first. A large network has too many weights to leave that to `take`."""
    i = cuda.grid(1)
    if i < partials.shape[1]:
        _total(partials, i)


@wide_kernel
def take(first: Optimiser, second: Optimiser, step: int) -> None:
    """A block for each network, as clipping needs the norm of its whole gradient.

    The sum is left in the first row of `partials`. A step that overflows reports a norm of NaN.
    """
    own = second if cuda.blockIdx.x else first
    weights, moments, partials, thread = own.weights, own.moments, own.partials, cuda.threadIdx.x
    if step >= len(own.reports):
        return
    report, size, squares = own.reports[step], len(weights), 0.0
    if step and not own.reports[step - 1, WENT_ON]:
        report[WENT_ON] = ZERO
        return

    start, stop = part(own.samples, step % own.minibatches, own.minibatches)
    for i in range(thread, size + MEASURES, cuda.blockDim.x):
        total = np.float64(_total(partials, i))
        if i < size:
            squares += total * total
        else:
            report[i - size] = total / (stop - start)
    norm = math.sqrt(block_sum(squares))
    going_on = report[APPROX_KL] <= own.max_kl
    if thread == 0:
        report[GRADIENT_NORM], report[WENT_ON] = norm, ONE if going_on else ZERO
    if not going_on:
        return
    cuda.syncthreads()

    scale = np.float32(own.max_norm / norm if norm > own.max_norm else 1.0)
    rate, epsilon = _unbiased(own.steps_before + step + 1, own.learning_rate, own.epsilon)
    for i in range(thread, size, cuda.blockDim.x):
        grad = scale * partials[0, i]
        mean = moments[0, i] = _KEEP_1 * moments[0, i] + _TAKE_1 * grad
        square = moments[1, i] = _KEEP_2 * moments[1, i] + _TAKE_2 * grad * grad
        weight = weights[i] = weights[i] - rate * mean / (math.sqrt(square) + epsilon)
        if not math.isfinite(weight):
            report[GRADIENT_NORM] = math.nan
        j = i - size + own.stds.shape[1]
        if own.gaussian and j >= 0:
            log_std = clamp(weight, -LOG_STD_LIMIT, LOG_STD_LIMIT)
            own.stds[0, j], own.stds[1, j] = log_std, math.exp(log_std)
