"""The diagonal-Gaussian policy head.

The network's first `count` outputs are the means. `stds` holds a row of log standard deviations,
which do not depend on the state, and a row of the standard deviations themselves.
"""

import math

import numpy as np

from pgterm.kernels import rng
from pgterm.kernels.arrays import HALF, ONE, ZERO, Floats, Single
from pgterm.kernels.compiler.jit import inline

_LOG_ROOT_TWO_PI = np.float32(0.5 * math.log(2 * math.pi))


@inline
def sample(count: int, means: Floats, stds: Floats, key: int, step: int, action: Floats) -> None:
    """Draw the action of an episode's `step`."""
    for j in range(count):
        action[j] = means[j] + stds[1, j] * rng.normal(key, step * count + j)


@inline
def log_probability(count: int, means: Floats, stds: Floats, action: Floats) -> Single:
    total = ZERO
    for j in range(count):
        z = (action[j] - means[j]) / stds[1, j]
        total -= HALF * z * z + stds[0, j] + _LOG_ROOT_TWO_PI
    return total


@inline
def entropy(count: int, stds: Floats) -> Single:
    """The entropy, in nats. It depends only on the standard deviations."""
    total = ZERO
    for j in range(count):
        total += stds[0, j] + _LOG_ROOT_TWO_PI + HALF
    return total


@inline
def divergence(count: int, old: Floats, old_stds: Floats, new: Floats, stds: Floats) -> Single:
    """KL(old ‖ new)."""
    total = ZERO
    for j in range(count):
        shift, ratio = (new[j] - old[j]) / stds[1, j], old_stds[1, j] / stds[1, j]
        total += (stds[0, j] - old_stds[0, j]) + HALF * (ratio * ratio - ONE + shift * shift)
    return total


@inline
def grads(
    count: int,
    new: Floats,
    stds: Floats,
    old: Floats,
    old_stds: Floats,
    action: Floats,
    weights: tuple[Single, Single, Single],
    of_means: Floats,
    of_log_stds: Floats,
) -> None:
    """Write the means' gradients, and add the log-stds', of a weighted sum of three terms.

                    mean            log σ
    log π(a)        z / σ           z² − 1                          z = (a − mean) / σ
    entropy         0               1
    KL(old ‖ new)   shift / σ       1 − (old σ / σ)² − shift²       shift = (mean − old) / σ
    """
    of_log_probability, of_entropy, of_divergence = weights
    for j in range(count):
        inverse = ONE / stds[1, j]
        z = (action[j] - new[j]) * inverse
        of_means[j] = of_log_probability * z * inverse
        of_log_stds[j] += of_log_probability * (z * z - ONE) + of_entropy
        if of_divergence:
            shift, ratio = (new[j] - old[j]) * inverse, old_stds[1, j] * inverse
            of_means[j] += of_divergence * shift * inverse
            of_log_stds[j] += of_divergence * (ONE - ratio * ratio - shift * shift)
