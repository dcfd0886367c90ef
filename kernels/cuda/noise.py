"""How noisy a batch's policy gradient is, from the gradients of two independent parts of it.

Each part is a descent of its own, which ends before its first step. With g₁ and g₂ their gradients
and n₁ and n₂ their steps, g₁ · g₂ estimates ‖E g‖², and ‖g₁ − g₂‖² n₁ n₂ / (n₁ + n₂) the variance
of one step's share.
"""

import functools
import math

import numpy as np
from numba import cuda

from pgterm.kernels.cuda.compiling import Kernel
from pgterm.kernels.cuda.intrinsics import THREADS, Array, block_sum_for, inline
from pgterm.kernels.cuda.state import POLICY, Batch, Workspace
from pgterm.kernels.nn.losses import POLICY_GRADIENT


@inline
def _describe(part: Array, whole: Array, start: int, stop: int) -> None:
    part.loss_kind = POLICY_GRADIENT
    part.entropy_bonus = whole.entropy_bonus
    part.first_row, part.samples = whole.first_row + start, stop - start
    part.epochs = 1 if stop > start else 0
    part.minibatches = 1
    part.max_kl = -math.inf  # which every KL is past
    part.counters[0] = part.counters[1] = 0


@Kernel
def choose_parts(
    settings: Array, batch: Batch, descents: Array, first: Array, second: Array
) -> None:
    """A thread for each run takes two equal numbers of its first episodes, groups or copies."""
    run = cuda.blockIdx.x * THREADS + cuda.threadIdx.x
    if run >= len(settings):
        return
    middle = stop = 0
    if settings[run].snapshot_row >= 0:
        group = batch.episodes.requests[run].group
        starts = batch.episodes.starts[run]
        units = batch.episodes.tallies[run].episodes // group
        each = min(max(int(settings[run].measured_share * units / 2 + 0.5), 1), units // 2)
        middle, stop = starts[each * group], starts[2 * each * group]
    _describe(first[run, POLICY], descents[run, POLICY], 0, middle)
    _describe(second[run, POLICY], descents[run, POLICY], middle, stop)


@functools.cache
def disagreement_kernel(parameters: int) -> Kernel:
    """A block for each run sets the two gradients against each other."""
    block_sum = block_sum_for(THREADS)

    def disagree(batch: Batch, first: Workspace, second: Workspace, figures: Array) -> None:
        run = cuda.blockIdx.x
        n_1, n_2 = first.descents[run, POLICY].samples, second.descents[run, POLICY].samples
        g_1, g_2 = first.partials[run, POLICY, 0], second.partials[run, POLICY, 0]
        apart = along = 0.0
        for i in range(cuda.threadIdx.x, parameters if n_1 else 0, THREADS):
            one, other = np.float64(g_1[i]), np.float64(g_2[i])
            apart += (one - other) * (one - other)
            along += one * other
        apart = block_sum(apart)
        cuda.syncthreads()  # as both sums use the same shared memory
        along = block_sum(along)
        if cuda.threadIdx.x == 0:
            out = figures[run]
            steps = batch.episodes.tallies[run].steps
            out.gradient_variance = apart * n_1 * n_2 / (n_1 + n_2) / steps if n_1 else math.nan
            out.gradient_signal = along if n_1 else math.nan

    return Kernel(disagree, parameters)
