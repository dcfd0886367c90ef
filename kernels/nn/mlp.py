"""The forward and backward passes of a multilayer perceptron, a block of rows at a time."""

import math
from typing import NamedTuple

import numpy as np

from pgterm.kernels.arrays import Floats, Ints, aligned_zeros
from pgterm.kernels.compiler.jit import helper, inline, kernel
from pgterm.kernels.nn import one_hot
from pgterm.kernels.nn.activations import activate, clamp, scale_by_derivative
from pgterm.kernels.nn.matmul import dot, multiply_add
from pgterm.kernels.nn.network import Network, bias_row, fan_in, first_row, log_std_row, padded

# Rows that go through every layer together. Their activations stay in cache for the backward
# pass, and every tiling's height divides it.
BLOCK = 96

# Beyond this, a standard deviation's square leaves float32's range.
LOG_STD_LIMIT = np.float32(20)


class Activations(NamedTuple):
    """What one thread's forward pass leaves behind, for each row of a block."""

    inputs: Floats
    hidden: Floats  # [depth, rows, columns]
    outputs: Floats


class Deltas(NamedTuple):
    """The loss's gradients in one thread's backward pass."""

    outputs: Floats
    hidden: Floats  # [2, rows, columns]: this layer's and the next one down, in turn
    zero: Floats  # one row, to start sums from
    ones: Floats  # a bias's input, for each row of a block


def new_activations(network: Network, rows: int = BLOCK) -> Activations:
    """One thread's scratch space for a forward pass."""
    shape, columns = network.shape, network.weights.shape[1]
    return Activations(
        aligned_zeros(rows, padded(shape.inputs) if shape.depth else columns),
        aligned_zeros(shape.depth, rows, columns),
        aligned_zeros(rows, shape.outputs),
    )


def new_deltas(network: Network) -> Deltas:
    """One thread's scratch space for a backward pass."""
    columns = network.weights.shape[1]
    return Deltas(
        aligned_zeros(BLOCK, network.shape.outputs),
        aligned_zeros(2, BLOCK, columns),
        aligned_zeros(1, columns),
        np.ones((1, BLOCK), np.float32),
    )


@kernel
def refresh(network: Network) -> None:
    """Bring the copies that follow from the weights up to date."""
    shape, weights = network.shape, network.weights
    for layer in range(1, shape.depth):
        matrix, transposed = weights[first_row(shape, layer) :], network.transposed[layer - 1]
        for j in range(shape.width):
            for i in range(shape.width):
                transposed[j, i] = matrix[i, j]
    log_stds = weights[log_std_row(shape, weights) :].flat
    for j in range(shape.outputs):
        log_std = clamp(log_stds[j], -LOG_STD_LIMIT, LOG_STD_LIMIT)
        network.stds[0, j] = log_std
        network.stds[1, j] = math.exp(log_std)
    if shape.one_hot:
        one_hot.refresh(network)


@inline
def set_input(network: Network, observation: Floats, inputs: Floats) -> None:
    """Centre, scale and clip an observation into a row of the inputs."""
    if network.shape.one_hot:
        one_hot.set_input(network, observation, inputs)
        return
    scaler = network.scaler
    for j in range(network.shape.inputs):
        scaled = (observation[j] - scaler[0, j]) * scaler[1, j]
        inputs[j] = clamp(scaled, -scaler[2, j], scaler[2, j])


@inline
def forward(network: Network, activations: Activations, rows: int) -> None:
    """Take the first `rows` inputs through the network."""
    shape, weights = network.shape, network.weights
    below = activations.inputs
    if shape.one_hot:
        first = activations.hidden[0] if shape.depth else activations.outputs
        one_hot.forward(network, below, first[:rows])
        if not shape.depth:
            return
    for layer in range(shape.depth):
        top = first_row(shape, layer)
        biases = top + fan_in(shape, layer)
        above = activations.hidden[layer][:rows]
        if layer or not shape.one_hot:
            multiply_add(below, weights[top:biases], weights[biases : biases + 1], above)
        activate(above, shape.relu)
        below = above
    top, output_biases = first_row(shape, shape.depth), weights[bias_row(shape) :].flat
    for j in range(shape.outputs):
        bias = output_biases[j]
        for i in range(rows):
            activations.outputs[i, j] = dot(below, i, weights, top + j) + bias


@helper
def backward(
    network: Network, activations: Activations, deltas: Deltas, rows: int, gradient: Floats
) -> None:
    """Add to `gradient`, which is laid out like the weights, what `deltas.outputs` implies."""
    shape, weights = network.shape, network.weights
    top, biases = first_row(shape, shape.depth), bias_row(shape)
    below = activations.hidden[shape.depth - 1] if shape.depth else activations.inputs
    delta, grads = deltas.outputs[:rows], gradient[top:biases]
    if shape.depth or not shape.one_hot:
        multiply_add(delta.T, below[:rows], grads, grads)
    output_biases = gradient[biases:].flat
    for j in range(shape.outputs):
        total = output_biases[j]
        for i in range(rows):
            total += delta[i, j]
        output_biases[j] = total

    onward = weights[top:biases]
    for layer in range(shape.depth - 1, -1, -1):
        above, delta = delta, deltas.hidden[layer % 2][:rows]
        multiply_add(above, onward, deltas.zero, delta)
        scale_by_derivative(delta, activations.hidden[layer], shape.relu)

        top = first_row(shape, layer)
        biases = top + fan_in(shape, layer)
        below = activations.hidden[layer - 1] if layer else activations.inputs
        grads, bias_grads = gradient[top:biases], gradient[biases : biases + 1]
        if layer or not shape.one_hot:
            multiply_add(below.T, delta, grads, grads)
        multiply_add(deltas.ones, delta, bias_grads, bias_grads)
        if layer:
            onward = network.transposed[layer - 1]
    if shape.one_hot:
        one_hot.backward(network, activations.inputs, delta, gradient)


@kernel
def predict(
    network: Network, activations: Activations, observations: Floats, rows: Ints, out: Floats
) -> None:
    """out[i] = the network's outputs for observations[rows[i]]."""
    for start in range(0, len(rows), BLOCK):
        count = min(BLOCK, len(rows) - start)
        for i in range(count):
            set_input(network, observations[rows[start + i]], activations.inputs[i])
        forward(network, activations, count)
        for i in range(count):
            for j in range(network.shape.outputs):
                out[start + i, j] = activations.outputs[i, j]
