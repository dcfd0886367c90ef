"""A dense layer: y = x W + b. Convolutions and GRUs are made of the same products."""

from typing import Any

import numpy as np

from pgterm.kernels.arrays import Floats, Ints
from pgterm.kernels.compiler.jit import inline
from pgterm.kernels.nn.matmul import multiply_add
from pgterm.kernels.nn.network import (
    DENSE,
    Layer,
    Layout,
    Network,
    Workspace,
    deltas,
    padded,
    transposed,
    values,
    weights_and_biases,
)


def lay_out(layout: Layout, slots: Ints, activation: int) -> Layer:
    """Add a layer whose outputs lie at these slots."""
    inputs = layout.slots
    width = padded(int(slots.max()) + 1)
    layer = layout.add(DENSE, slots, width, activation)
    layout.add_matrix(layer, inputs, slots, (int(np.max(inputs)) + 1, width))
    return layer


@inline
def affine(layer: Layer, parameters: Floats, inputs: Any, out: Floats) -> None:
    """out = inputs @ W + b."""
    weights, biases = weights_and_biases(layer, parameters)
    multiply_add(inputs, weights, biases, out)


@inline
def add_gradient(
    network: Network, layer: Layer, by_input: Any, delta: Floats, gradient: Floats
) -> None:
    """dW += xᵀ δ, and db += the sum of δ's rows. `by_input` is xᵀ."""
    of_weights, of_biases = weights_and_biases(layer, gradient)
    multiply_add(by_input, delta, of_weights, of_weights)
    multiply_add(network.ones, delta, of_biases, of_biases)


@inline
def forward(network: Network, layer: Layer, work: Workspace, rows: int) -> None:
    below = values(work, layer.below, layer.below_width, rows)
    affine(layer, network.weights, below, values(work, layer.above, layer.width, rows))


@inline
def backward(network: Network, layer: Layer, work: Workspace, rows: int, gradient: Floats) -> None:
    """Add the weights' gradient, and pass δ Wᵀ down."""
    below = values(work, layer.below, layer.below_width, rows)
    delta = deltas(work, layer.above, layer.width, rows)
    add_gradient(network, layer, below.T, delta, gradient)
    if layer.below:
        delta_below = deltas(work, layer.below, layer.below_width, rows)
        multiply_add(delta, transposed(network, layer), network.zero, delta_below)


@inline
def jvp(network: Network, layer: Layer, work: Workspace, rows: int, direction: Network) -> None:
    """By the product rule, dy = x dW + db + dx W."""
    change = deltas(work, layer.above, layer.width, rows)
    affine(layer, direction.weights, values(work, layer.below, layer.below_width, rows), change)
    if layer.below:
        weights, _ = weights_and_biases(layer, network.weights)
        multiply_add(deltas(work, layer.below, layer.below_width, rows), weights, change, change)
