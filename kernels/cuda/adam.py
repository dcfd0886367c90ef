"""From the chunks' gradients to a step of Adam."""

import math

import numpy as np
from numba import cuda

from pgterm.kernels.adam import BETA_1, BETA_2
from pgterm.kernels.arrays import ZERO, Single
from pgterm.kernels.cuda.device import DeviceArray, kernel
from pgterm.kernels.cuda.mlp import clamp
from pgterm.kernels.cuda.sums import block_sum
from pgterm.kernels.losses import MEASURES
from pgterm.kernels.mlp import LOG_STD_LIMIT

_KEEP_1, _KEEP_2, _TAKE_1, _TAKE_2 = np.array([BETA_1, BETA_2, 1 - BETA_1, 1 - BETA_2], np.float32)


@kernel
def add_chunks(partials: DeviceArray, totals: DeviceArray) -> None:
    """Sum the chunks' partial gradients, in order."""
    i = cuda.grid(1)
    if i < len(totals):
        total = ZERO
        for chunk in range(len(partials)):
            total += partials[chunk, i]
        totals[i] = total


@kernel
def report_step(
    totals: DeviceArray,
    share: float,
    max_norm: float,
    reports: DeviceArray,
    step: int,
    scale: DeviceArray,
) -> None:
    """One block. `totals` is the gradient and then the measures; its norm is taken in float64."""
    size, squares = len(totals) - MEASURES, 0.0
    for i in range(cuda.threadIdx.x, size, cuda.blockDim.x):
        squares += np.float64(totals[i]) * totals[i]
    norm = math.sqrt(block_sum(squares))
    if cuda.threadIdx.x == 0:
        for measure in range(MEASURES):
            reports[step, measure] = share * totals[size + measure]
        reports[step, MEASURES] = norm
        scale[0] = max_norm / norm if norm > max_norm else 1.0


@kernel
def step(
    weights: DeviceArray,
    moments: DeviceArray,
    gradient: DeviceArray,
    scale: DeviceArray,
    size: Single,
    epsilon: Single,
) -> None:
    """`size` and `epsilon` already hold the correction for the moments' start at zero."""
    i = cuda.grid(1)
    if i < len(weights):
        grad = scale[0] * gradient[i]
        mean = moments[0, i] = _KEEP_1 * moments[0, i] + _TAKE_1 * grad
        square = moments[1, i] = _KEEP_2 * moments[1, i] + _TAKE_2 * grad * grad
        weights[i] -= size * mean / (math.sqrt(square) + epsilon)


@kernel
def refresh_stds(weights: DeviceArray, stds: DeviceArray) -> None:
    """A Gaussian policy's log standard deviations are its last weights."""
    j, outputs = cuda.grid(1), stds.shape[1]
    if j < outputs:
        log_std = clamp(weights[len(weights) - outputs + j], -LOG_STD_LIMIT, LOG_STD_LIMIT)
        stds[0, j], stds[1, j] = log_std, math.exp(log_std)
