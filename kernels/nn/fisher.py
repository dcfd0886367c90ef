"""Products with a policy's Fisher matrix, which is never formed.

F v is the mean over a batch's states of Jᵀ M J v. J is the Jacobian of the network's outputs, and
M is the Fisher matrix of the distribution that they define. So a product is a forward pass of
derivatives, a small product at the outputs, and an ordinary backward pass. Conjugate gradients
need many at one policy, so the activations are computed once and kept.
"""

import math
from typing import NamedTuple

from pgterm.kernels.arrays import ZERO, Floats, Ints, aligned_zeros
from pgterm.kernels.compiler.atomics import fetch_add
from pgterm.kernels.compiler.jit import inline, kernel
from pgterm.kernels.nn import one_hot
from pgterm.kernels.nn.activations import scale_by_derivative
from pgterm.kernels.nn.losses import Samples
from pgterm.kernels.nn.matmul import dot, multiply_add
from pgterm.kernels.nn.mlp import (
    BLOCK,
    Activations,
    Deltas,
    backward,
    forward,
    new_activations,
    set_input,
)
from pgterm.kernels.nn.network import Network, bias_row, fan_in, first_row


class Kept(NamedTuple):
    """A whole batch's activations, block by block."""

    inputs: Floats
    hidden: Floats
    probabilities: Floats  # a softmax's, with a row for each sample


def new_kept(network: Network, samples: int) -> Kept:
    """Room for the activations of that many samples."""
    blocks, (inputs, hidden, _) = math.ceil(samples / BLOCK), new_activations(network)
    return Kept(
        aligned_zeros(blocks, *inputs.shape),
        aligned_zeros(blocks, *hidden.shape),
        aligned_zeros(samples, network.shape.outputs),
    )


@kernel
def keep(network: Network, samples: Samples, kept: Kept, outputs: Floats) -> None:
    """Take the samples through the network that played them. `outputs` is scratch space."""
    for block in range(len(kept.inputs)):
        activations, start = (
            Activations(kept.inputs[block], kept.hidden[block], outputs),
            block * BLOCK,
        )
        rows = min(BLOCK, len(samples.observations) - start)
        for i in range(rows):
            set_input(network, samples.observations[start + i], activations.inputs[i])
            for j in range(0 if network.shape.gaussian else network.shape.outputs):
                kept.probabilities[start + i, j] = math.exp(samples.outputs[start + i, j])
        forward(network, activations, rows)


@inline
def _changes(
    network: Network, direction: Network, activations: Activations, deltas: Deltas, rows: int
) -> None:
    """Leave J v in `deltas.outputs`. By the product rule, x W + b changes by x dW + db + dx W."""
    shape, weights, tangent = network.shape, network.weights, direction.weights
    below, moved = activations.inputs, deltas.hidden[0][:rows]
    if shape.one_hot:
        one_hot.forward(direction, below, moved if shape.depth else deltas.outputs[:rows])
        if not shape.depth:
            return
    for layer in range(shape.depth):
        top, change = first_row(shape, layer), deltas.hidden[layer % 2][:rows]
        biases = top + fan_in(shape, layer)
        if layer or not shape.one_hot:
            multiply_add(below, tangent[top:biases], tangent[biases : biases + 1], change)
        if layer:
            multiply_add(moved, weights[top:biases], change, change)
        below, moved = activations.hidden[layer], change
        scale_by_derivative(change, below, shape.relu)
    top, output_biases = first_row(shape, shape.depth), tangent[bias_row(shape) :].flat
    for j in range(shape.outputs):
        for i in range(rows):
            through_below = dot(moved, i, weights, top + j) if shape.depth else ZERO
            deltas.outputs[i, j] = (
                dot(below, i, tangent, top + j) + output_biases[j] + through_below
            )


@inline
def _times_metric(network: Network, choices: Ints, probabilities: Floats, change: Floats) -> None:
    """M is 1/σ² for a Gaussian's means, and diag(p) − p pᵀ for each softmax's logits."""
    for j in range(len(change) if network.shape.gaussian else 0):
        change[j] /= network.stds[1, j] * network.stds[1, j]
    start = 0
    for choice in range(0 if network.shape.gaussian else len(choices)):
        stop, mean = start + choices[choice], ZERO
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
    deltas: Deltas,
    sums: Floats,
    claimed: Ints,
) -> None:
    """Claim chunks of the batch, and add each one's Σ Jᵀ M J v to its own row of `sums`.

    `direction` holds v in place of weights. The chunks do not depend on the threads that call this.
    """
    blocks, chunks = len(kept.inputs), len(sums)
    while True:
        chunk = fetch_add(claimed, 0, 1)
        if chunk >= chunks:
            return
        for block in range(blocks * chunk // chunks, blocks * (chunk + 1) // chunks):
            activations = Activations(kept.inputs[block], kept.hidden[block], deltas.outputs)
            rows = min(BLOCK, len(kept.probabilities) - block * BLOCK)
            _changes(network, direction, activations, deltas, rows)
            for i in range(rows):
                probabilities = kept.probabilities[block * BLOCK + i]
                _times_metric(network, choices, probabilities, deltas.outputs[i])
            backward(network, activations, deltas, rows, sums[chunk])
