"""Products with a policy's Fisher matrix, which is never formed.

F v is the mean over a batch's states of Jᵀ M J v. J is the Jacobian of the network's outputs, and
M is the Fisher matrix of the distribution that they define. So a product is a forward pass of
derivatives, a small product at the outputs, and an ordinary backward pass. Conjugate gradients
need many at one policy, so the forward pass is made once and kept.
"""

from typing import NamedTuple

import numpy as np

from pgterm.kernels.arrays import ZERO, Bytes, Floats, Ints, aligned_zeros
from pgterm.kernels.compiler.atomics import fetch_add
from pgterm.kernels.compiler.jit import inline, kernel
from pgterm.kernels.nn.losses import Samples
from pgterm.kernels.nn.network import Network, Workspace
from pgterm.kernels.nn.passes import backward, jvp, outputs_in, take_block
from pgterm.kernels.nn.sequences import block_from


class Kept(NamedTuple):
    """A whole batch's forward pass, block by block."""

    starts: Ints  # each block's first row, and then the number of rows
    values: Floats
    follows: Bytes
    probabilities: Floats  # at each logit, with a row for each sample


def new_kept(network: Network, samples: Samples) -> Kept:
    rows = np.arange(len(samples.observations))
    starts = [0]
    while starts[-1] < len(rows):
        starts.append(starts[-1] + len(block_from(samples.memory, rows, starts[-1], network.block)))
    probabilities = samples.outputs.astype(np.float64)
    probabilities[:, : network.head.means] = 0
    return Kept(
        np.array(starts),
        aligned_zeros(len(rows) * network.columns),
        np.zeros(len(rows), np.uint8),
        np.exp(probabilities).astype(np.float32),
    )


@inline
def _workspace_of(network: Network, kept: Kept, block: int, work: Workspace) -> Workspace:
    start, stop = kept.starts[block], kept.starts[block + 1]
    values, follows = kept.values[start * network.columns :], kept.follows[start:]
    return Workspace(
        stop - start, values, work.deltas, work.states, follows, work.order, work.patches
    )


@kernel
def keep(network: Network, samples: Samples, rows: Ints, kept: Kept, work: Workspace) -> None:
    """Take all the `rows` of the samples through the network that played them."""
    for block in range(len(kept.starts) - 1):
        own = _workspace_of(network, kept, block, work)
        steps = rows[kept.starts[block] : kept.starts[block + 1]]
        take_block(network, own, samples.observations, samples.memory, steps)


@inline
def _times_metric(network: Network, choices: Ints, probabilities: Floats, change: Floats) -> None:
    """M is 1/σ² for a Gaussian's means, and diag(p) − p pᵀ for each softmax's logits."""
    for j in range(network.head.means):
        change[j] /= network.stds[1, j] * network.stds[1, j]
    start = network.head.means
    for choice in range(len(choices)):
        stop = start + choices[choice]
        mean = ZERO
        for j in range(start, stop):
            mean += probabilities[j] * change[j]
        for j in range(start, stop):
            change[j] = probabilities[j] * (change[j] - mean)
        start = stop


@kernel
def add_products(
    network: Network,
    direction: Network,
    choices: Ints,
    kept: Kept,
    work: Workspace,
    sums: Floats,
    claimed: Ints,
) -> None:
    """Claim chunks of the batch, and add each one's Σ Jᵀ M J v to its own row of `sums`.

    `direction` holds v in place of weights. The chunks do not depend on the threads that call this.
    """
    blocks, chunks = len(kept.starts) - 1, len(sums)
    while True:
        chunk = fetch_add(claimed, 0, 1)
        if chunk >= chunks:
            return
        for block in range(blocks * chunk // chunks, blocks * (chunk + 1) // chunks):
            own = _workspace_of(network, kept, block, work)
            jvp(network, own, own.rows, direction)
            _, changes = outputs_in(network, own, own.rows)
            for i in range(own.rows):
                probabilities = kept.probabilities[kept.starts[block] + i]
                _times_metric(network, choices, probabilities, changes[i])
            backward(network, own, own.rows, sums[chunk])
