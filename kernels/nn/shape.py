"""What a network is, apart from how it lies in memory: its layers, and their parameters."""

import math
from typing import Any, Literal, NamedTuple

import numpy as np

from pgterm.kernels.arrays import Ints


class Hidden(NamedTuple):
    """A hidden layer. A convolution's units are its filters, and it is never padded."""

    kind: str  # dense, conv or gru
    units: int
    size: int = 1  # of a filter's side
    stride: int = 1


class Picture(NamedTuple):
    """The part of a flat observation that is a picture. All of its other axes are channels."""

    start: int
    shape: tuple[int, ...]
    row_axis: int  # the columns are the next one
    brightest: float = 1.0
    is_bytes: bool = False

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def sides(self) -> tuple[int, int, int]:
        """Its channels, rows and columns."""
        rows, columns = self.shape[self.row_axis : self.row_axis + 2]
        return self.size // (rows * columns), rows, columns

    def places(self) -> Ints:
        """Where each [channel, row, column] lies in the flat observation."""
        places = self.start + np.arange(self.size).reshape(self.shape)
        return np.moveaxis(places, (self.row_axis, self.row_axis + 1), (-2, -1)).reshape(self.sides)


class Head(NamedTuple):
    """What a policy's outputs are: a Gaussian's means, and then some softmaxes' logits."""

    means: int = 0
    logits: int = 0
    masked: bool = False  # whether an alternative may be illegal in some states


class Shape(NamedTuple):
    """A network's layers, and what its inputs and outputs are."""

    inputs: int
    hidden: tuple[Hidden, ...]
    outputs: int
    relu: bool = False  # for the dense layers. Convolutions always have it
    head: Head = Head()
    one_hot: bool = False  # whether every observation is one-hot
    picture: Picture | None = None

    @property
    def is_dense(self) -> bool:
        """Whether it is a plain multilayer perceptron."""
        return all(layer.kind == "dense" for layer in self.hidden)

    @property
    def remembers(self) -> bool:
        return any(layer.kind == "gru" for layer in self.hidden)


class Affine(NamedTuple):
    """A matrix of weights and its biases. A GRU has two: for its inputs, and for its state."""

    layer: int  # the output layer is one past the hidden ones
    kind: Literal["dense", "conv", "gates", "recurrence", "output"]
    weights: tuple[int, ...]  # as in PyTorch: [outputs, inputs], or [filters, channels, side, side]
    gives: tuple[int, ...]  # the shape of its layer's outputs
    stride: int = 1

    @property
    def fan_in(self) -> int:
        """How many inputs each of its sums has."""
        return math.prod(self.weights[1:])

    @property
    def size(self) -> int:
        return self.weights[0] * (self.fan_in + 1)

    @property
    def products(self) -> int:
        """The multiplications of one forward pass."""
        return math.prod(self.weights) * math.prod(self.gives[1:])

    def split(self, parameters: Any) -> tuple[Any, Any]:
        """Its weights and its biases, from its stretch of a network's parameters."""
        weights, biases = np.split(parameters, [-self.weights[0]])
        return weights.reshape(self.weights), biases


def affines(shape: Shape) -> list[Affine]:
    """A network's matrices, in the order of its parameters. Convolutions must come first.

    After them, the picture is flattened by channel, and the rest of the observation joins it.
    """
    found = []
    inputs = shape.inputs
    channels, rows, columns = shape.picture.sides if shape.picture else (0, 0, 0)
    beside = inputs - channels * rows * columns
    for index, (kind, units, size, stride) in enumerate(shape.hidden):
        if kind == "conv":
            rows, columns = (max((side - size) // stride + 1, 0) for side in (rows, columns))
            weights = units, channels, size, size
            found.append(Affine(index, "conv", weights, (units, rows, columns), stride))
            channels, inputs = units, units * rows * columns + beside
            continue
        if kind == "gru":
            found.append(Affine(index, "gates", (3 * units, inputs), (units,)))
            found.append(Affine(index, "recurrence", (3 * units, units), (units,)))
        elif kind == "dense":
            found.append(Affine(index, "dense", (units, inputs), (units,)))
        else:
            raise NotImplementedError(f"the matrices of a {kind} layer")
        inputs = units
    found.append(Affine(len(shape.hidden), "output", (shape.outputs, inputs), (shape.outputs,)))
    return found


def parameter_count(shape: Shape) -> int:
    """Its weights, biases and log standard deviations."""
    return sum(each.size for each in affines(shape)) + shape.head.means


def by_affine(shape: Shape, parameters: Any) -> list[Any]:
    """The parameters of each matrix, and last the log standard deviations, which may be none."""
    return np.split(parameters, np.cumsum([each.size for each in affines(shape)]))
