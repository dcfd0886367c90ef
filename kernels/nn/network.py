"""How a network lies in memory, as the kernels take it.

All its parameters are one flat vector, so that Adam, clipping and the sum over threads are each a
single loop. A table says where each layer's matrix lies in it, and where its values lie in a
thread's workspace. Widths are padded to whole SIMD vectors. The padding is zero and gets no
gradient, so it stays zero.

A kind of layer has a `forward`, a `backward` and a `jvp`, which keep to these rules:

- `backward` adds to the gradient, and overwrites the deltas of the layer below.
- Padding stays zero in the values and the deltas too. A layer's units need not lie side by side.
- What `backward` or `jvp` needs of the forward pass lies among the values, from `layer.own`.
- With one-hot observations, the first layer becomes a LOOKUP.
"""

from typing import Any, NamedTuple

import numpy as np

from pgterm.kernels.arrays import Bytes, Floats, Ints, aligned_zeros, record
from pgterm.kernels.compiler.cpu import VECTOR
from pgterm.kernels.compiler.jit import inline
from pgterm.kernels.compiler.tiles import matrix
from pgterm.kernels.nn.activations import LINEAR
from pgterm.kernels.nn.sequences import most_rows
from pgterm.kernels.nn.shape import Head

DENSE, LOOKUP, OUTPUT, CONVOLUTION, JOIN, RECURRENCE = range(6)  # each has a module

Layer = Any
LAYER = record(
    kind=int,
    activation=int,
    # Its matrix: a row for each input, and then a row of biases.
    weights=int,
    inputs=int,
    columns=int,
    transposed=int,  # where the backward pass has a copy, or −1 if it needs none
    # The first columns of a workspace that hold its inputs, outputs and other values; their widths.
    below=int,
    above=int,
    own=int,
    below_width=int,
    width=int,
    table=int,  # where its indices begin, in `Network.tables`
    count=int,  # a convolution's places in a picture, or the numbers that a join adds
    state=int,  # the first column of its memory
)


class Network(NamedTuple):
    """A list of layers over one vector of weights."""

    layers: Any
    any_kind: bool | None  # Numba drops the other kinds' branches where this is None
    head: Head
    weights: Floats
    transposed: Floats
    tables: Ints
    log_stds: int  # where they begin among the weights
    stds: Floats  # [2, means]: a Gaussian's log standard deviations, and their exp
    scaler: Floats  # [3, inputs]: an input is clamp((x - scaler[0]) * scaler[1], ±scaler[2])
    byte_span: tuple[int, int]  # the first input that is stored as a byte, and how many are
    when_cold: Floats  # see `one_hot.py`
    zero: Floats  # one row, to start sums from
    ones: Floats  # a bias's input, for each row of a product
    columns: int  # of a workspace
    block: int  # how many rows go through it together
    memory: int  # the numbers of state that it carries from step to step


class Workspace(NamedTuple):
    """One thread's room for a block of rows. Each layer has a matrix in `values` and `deltas`."""

    rows: int
    values: Floats
    deltas: Floats  # the gradient at each value, or its rate of change along a direction
    states: Floats  # [rows, memory]: from before each step, and after a forward pass from after it
    follows: Bytes  # whether a row takes its state from the row above instead
    order: Ints  # see `gru.py`
    patches: Floats  # see `convolution.py`


@inline
def values(work: Workspace, first: int, width: int, rows: int) -> Floats:
    """The matrix of values that begins at that column."""
    return matrix(work.values, work.rows * first, rows, width)  # type: ignore[no-any-return]


@inline
def deltas(work: Workspace, first: int, width: int, rows: int) -> Floats:
    """The matrix of deltas that begins at that column."""
    return matrix(work.deltas, work.rows * first, rows, width)  # type: ignore[no-any-return]


@inline
def weights_and_biases(layer: Layer, parameters: Floats) -> tuple[Floats, Floats]:
    """A layer's part of a vector that is laid out like the weights, such as their gradient."""
    weights = matrix(parameters, layer.weights, layer.inputs, layer.columns)
    return weights, matrix(parameters, layer.weights + weights.size, 1, layer.columns)


@inline
def transposed(network: Network, layer: Layer) -> Floats:
    """The copy of a layer's weights that has a row for each output."""
    width = padded(layer.inputs)
    return matrix(network.transposed, layer.transposed, layer.columns, width)  # type: ignore[no-any-return]


@inline
def padded(size: int) -> int:
    """A size, rounded up to whole SIMD vectors."""
    return -(-size // VECTOR) * VECTOR


def new_workspace(network: Network, rows: int | None = None) -> Workspace:
    """Room for that many rows, or else for any block of a batch."""
    rows = rows or most_rows(network.block, network.memory)
    convolutions = network.layers[network.layers["kind"] == CONVOLUTION][1:]
    widest_patch = int(convolutions["inputs"].max(initial=0))
    return Workspace(
        rows=rows,
        values=aligned_zeros(rows * network.columns),
        deltas=aligned_zeros(rows * network.columns),
        states=aligned_zeros(rows, network.memory),
        follows=np.zeros(rows, np.uint8),
        order=np.zeros(rows, np.int64),
        patches=aligned_zeros(widest_patch * network.ones.size),
    )


class Layout:
    """A network that is being laid out. Each kind of layer adds itself, in its `lay_out`."""

    def __init__(self, inputs: int) -> None:
        self.layers: list[Layer] = []
        self.positions: list[Ints] = []  # of each parameter among the weights
        self.tables: list[int] = []
        self.weights = self.transposed = self.memory = 0  # how many numbers each has so far
        self.most_patches = 0  # in one product of a convolution
        self.columns = self.width = padded(inputs)
        self.slots: Ints = np.arange(inputs)  # of the latest layer's outputs, within their row
        self._above = 0

    def add(self, kind: int, slots: Ints, width: int, activation: int = LINEAR) -> Layer:
        """A new layer, whose outputs lie at these slots in rows of that width."""
        layer = np.zeros(1, LAYER)[0]
        layer.kind = kind
        layer.activation = activation
        layer.transposed = -1
        layer.below, layer.below_width = self._above, self.width
        layer.above, layer.width = self.new_columns(width), width
        layer.table = len(self.tables)
        self.layers.append(layer)
        self.slots = slots
        self.width = width
        self._above = layer.above
        return layer

    def new_columns(self, width: int) -> int:
        """Reserve columns in a workspace, and return the first."""
        first = self.columns
        self.columns += padded(width)
        return first

    def new_weights(self, count: int) -> Ints:
        """Reserve that many weights, and return their positions."""
        first = self.weights
        self.weights += padded(count)
        return first + np.arange(count)

    def add_matrix(self, layer: Layer, rows: Ints, columns: Ints, size: tuple[int, int]) -> None:
        """Give the layer a matrix of that size. Its real inputs and outputs lie at these places."""
        layer.weights = self.weights
        layer.inputs, layer.columns = size
        grid = self.new_weights((layer.inputs + 1) * layer.columns).reshape(-1, layer.columns)
        self.positions += [grid[np.ix_(rows.ravel(), columns)].T.ravel(), grid[-1, columns]]
        if layer.below:
            layer.transposed = self.transposed
            self.transposed += layer.columns * padded(layer.inputs)
