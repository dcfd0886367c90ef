"""The output layer. It has too few outputs to fill a vector, so it has a row for each of them."""

import numpy as np

from pgterm.kernels.arrays import ZERO, Floats
from pgterm.kernels.compiler.jit import inline
from pgterm.kernels.compiler.tiles import matrix
from pgterm.kernels.nn.matmul import dot, multiply_add
from pgterm.kernels.nn.network import OUTPUT, Layer, Layout, Network, Workspace, deltas, values


def lay_out(layout: Layout, outputs: int) -> None:
    inputs = layout.slots.ravel()
    layer = layout.add(OUTPUT, np.arange(outputs), outputs)
    layer.weights = layout.weights
    weights, biases = np.split(layout.new_weights(outputs * (layer.below_width + 1)), [-outputs])
    layout.positions += [weights.reshape(outputs, -1)[:, inputs].ravel(), biases]


@inline
def _weights_and_biases(layer: Layer, parameters: Floats) -> tuple[Floats, Floats]:
    weights = matrix(parameters, layer.weights, layer.width, layer.below_width)
    return weights, matrix(parameters, layer.weights + weights.size, 1, layer.width)


@inline
def forward(network: Network, layer: Layer, work: Workspace, rows: int) -> None:
    """y = x Wᵀ + b."""
    below = values(work, layer.below, layer.below_width, rows)
    outputs = values(work, layer.above, layer.width, rows)
    weights, biases = _weights_and_biases(layer, network.weights)
    for j in range(layer.width):
        bias = biases[0, j]
        for i in range(rows):
            outputs[i, j] = dot(below, i, weights, j) + bias


@inline
def backward(network: Network, layer: Layer, work: Workspace, rows: int, gradient: Floats) -> None:
    """Add the weights' gradient, and pass δ W down."""
    below = values(work, layer.below, layer.below_width, rows)
    delta = deltas(work, layer.above, layer.width, rows)
    of_weights, of_biases = _weights_and_biases(layer, gradient)
    multiply_add(delta.T, below, of_weights, of_weights)
    for j in range(layer.width):
        total = of_biases[0, j]
        for i in range(rows):
            total += delta[i, j]
        of_biases[0, j] = total
    if layer.below:
        weights, _ = _weights_and_biases(layer, network.weights)
        multiply_add(delta, weights, network.zero, deltas(work, layer.below, below.shape[1], rows))


@inline
def jvp(network: Network, layer: Layer, work: Workspace, rows: int, direction: Network) -> None:
    """dy = x dWᵀ + db + dx Wᵀ."""
    below = values(work, layer.below, layer.below_width, rows)
    moved = deltas(work, layer.below, layer.below_width, rows)
    change = deltas(work, layer.above, layer.width, rows)
    weights, _ = _weights_and_biases(layer, network.weights)
    tangent, bias_tangent = _weights_and_biases(layer, direction.weights)
    for j in range(layer.width):
        for i in range(rows):
            through_below = dot(moved, i, weights, j) if layer.below else ZERO
            change[i, j] = dot(below, i, tangent, j) + bias_tangent[0, j] + through_below
