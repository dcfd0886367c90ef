"""How a network lies in memory.

All its parameters are rows of one padded matrix, so that Adam, clipping and the sum over
threads are each a single loop:

    each hidden layer    a row for each input, then a row of biases
    the output layer     a row for each *output*: there are too few to fill a vector
    the output biases    in as many rows as they need, so that many outputs widen no row
    as many rows again   a Gaussian policy's log standard deviations

The padding is zero and gets no gradient, so it stays zero.
"""

from typing import NamedTuple

import numpy as np

from pgterm.kernels.arrays import Floats, Ints, aligned_zeros
from pgterm.kernels.compiler.cpu import VECTOR
from pgterm.kernels.compiler.jit import inline


class Shape(NamedTuple):
    """A network's sizes, with `depth` hidden layers of one width, and its kind."""

    inputs: int
    width: int
    depth: int
    outputs: int
    relu: bool = False
    gaussian: bool = False
    one_hot: bool = False  # whether every observation is, so that `one_hot.py` applies
    masked: bool = False  # whether a softmax's actions may be illegal in some states


class Network(NamedTuple):
    """A multi-layer perceptron, with all its weights in one padded matrix."""

    shape: Shape
    weights: Floats
    transposed: Floats  # each hidden layer but the first, for the backward pass
    stds: Floats  # [2, outputs]: a Gaussian policy's log standard deviations, and their exp
    scaler: Floats  # [3, inputs]: an input is clamp((x - scaler[0]) * scaler[1], ±scaler[2])
    when_cold: Floats  # see `one_hot.py`


@inline
def fan_in(shape: Shape, layer: int) -> int:
    """How many inputs a layer has. Layer `depth` is the output layer."""
    return shape.width if layer else shape.inputs


@inline
def first_row(shape: Shape, layer: int) -> int:
    """Where a layer's weights begin in the matrix."""
    return shape.inputs + 1 + (layer - 1) * (shape.width + 1) if layer else 0


@inline
def bias_row(shape: Shape) -> int:
    """Where the output layer's weights end, and its biases begin."""
    return first_row(shape, shape.depth) + shape.outputs


@inline
def log_std_row(shape: Shape, weights: Floats) -> int:
    """Where a Gaussian policy's log standard deviations begin in the matrix."""
    return (bias_row(shape) + len(weights)) // 2


def padded(size: int) -> int:
    """A size, rounded up to whole SIMD vectors."""
    return -(-size // VECTOR) * VECTOR


def matrix_shape(shape: Shape) -> tuple[int, int]:
    """The rows and columns of the matrix that holds a network's weights."""
    columns = padded(fan_in(shape, shape.depth))
    return bias_row(shape) + 2 * -(-shape.outputs // columns), columns


def new_network(shape: Shape) -> Network:
    """A network of zeros, which takes its inputs as they are."""
    rows, columns = matrix_shape(shape)
    return Network(
        shape,
        weights=aligned_zeros(rows, columns),
        transposed=aligned_zeros(max(shape.depth - 1, 0), shape.width, columns),
        stds=aligned_zeros(2, shape.outputs),
        scaler=np.repeat(np.array([[0], [1], [np.inf]], np.float32), shape.inputs, axis=1),
        when_cold=aligned_zeros(max(shape.width, shape.outputs)),
    )


def positions(network: Network) -> Ints:
    """Where each parameter lies in the flattened matrix, in the order that checkpoints use.

    That order is each layer's weights as [outputs, inputs] and its biases, then any log-stds.
    """
    shape = network.shape
    grid = np.arange(network.weights.size).reshape(network.weights.shape)
    parts = []
    for layer in range(shape.depth):
        top = first_row(shape, layer)
        biases = top + fan_in(shape, layer)
        parts += [grid[top:biases, : shape.width].T, grid[biases, : shape.width]]
    parts.append(
        grid[first_row(shape, shape.depth) : bias_row(shape), : fan_in(shape, shape.depth)]
    )
    parts.append(grid[bias_row(shape) :].ravel()[: shape.outputs])
    if shape.gaussian:
        parts.append(grid[log_std_row(shape, network.weights) :].ravel()[: shape.outputs])
    return np.concatenate([part.ravel() for part in parts])
