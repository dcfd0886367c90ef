"""A convolution, as a dense layer on each patch of a picture.

The patches are never copied out. Two tables say where each patch begins, and where its numbers lie
from there, and the product reads them in place. So a picture's axes may come in any order. The
outputs lie as [row, column, filter].
"""

import numpy as np

from pgterm.kernels.arrays import ZERO, Floats
from pgterm.kernels.compiler import tiles
from pgterm.kernels.compiler.cpu import VECTOR
from pgterm.kernels.compiler.jit import helper, inline
from pgterm.kernels.compiler.tiles import Gathered, matrix
from pgterm.kernels.nn.activations import RELU
from pgterm.kernels.nn.dense import add_gradient, affine
from pgterm.kernels.nn.matmul import multiply_add
from pgterm.kernels.nn.network import (
    CONVOLUTION,
    Layer,
    Layout,
    Network,
    Workspace,
    padded,
    transposed,
    weights_and_biases,
)
from pgterm.kernels.nn.shape import Affine

_PATCHES_AT_ONCE = 200  # small pictures share a product, which then still fits in the cache


@inline
def pictures_at_once(layer: Layer) -> int:
    """How many of a block's pictures go into one product."""
    return max(_PATCHES_AT_ONCE // layer.count, 1)


def lay_out(layout: Layout, shape: Affine) -> None:
    """Add a convolution. The layout's slots must be [channel, row, column]."""
    below = layout.slots
    filters, rows, columns = shape.gives
    side = shape.weights[-1]
    corners = below[0, :: shape.stride, :: shape.stride][:rows, :columns].ravel()
    within = below[:, :side, :side] - below[0, 0, 0]
    # With a hidden layer's padding, a patch is made of whole vectors.
    channels = np.arange(padded(len(below))).reshape(-1, 1, 1)
    offsets = np.sort(within[0] + channels if layout.layers else within, axis=None)

    places = np.arange(rows * columns * padded(filters)).reshape(rows, columns, -1)
    layer = layout.add(CONVOLUTION, places.transpose(2, 0, 1)[:filters], places.size, RELU)
    size = len(offsets), padded(filters)
    layout.add_matrix(layer, offsets.searchsorted(within), np.arange(filters), size)
    layer.count = len(corners)
    pictures = layer.below_width * np.arange(pictures_at_once(layer))
    layout.most_patches = max(layout.most_patches, int(len(pictures) * layer.count))
    layout.tables += [*offsets, *np.add.outer(pictures, corners).ravel()]


@inline
def _patches(
    network: Network, layer: Layer, work: Workspace, numbers: Floats, first: int, rows: int
) -> Gathered:
    """A row for each patch of the layer's inputs, in some pictures from the `first` on."""
    pictures = min(pictures_at_once(layer), rows - first)
    table = network.tables[layer.table :]
    return Gathered(
        numbers[work.rows * layer.below + first * layer.below_width :],
        table[layer.inputs : layer.inputs + pictures * layer.count],
        table[: layer.inputs],
    )


@inline
def _outputs(layer: Layer, work: Workspace, numbers: Floats, first: int, patches: int) -> Floats:
    """A row for each of those patches, with a column for each filter."""
    start = work.rows * layer.above + first * layer.width
    return matrix(numbers, start, patches, layer.columns)  # type: ignore[no-any-return]


@helper
def forward(network: Network, layer: Layer, work: Workspace, rows: int) -> None:
    """y = x W + b, for each patch x."""
    for first in range(0, rows, pictures_at_once(layer)):
        patches = _patches(network, layer, work, work.values, first, rows)
        sums = _outputs(layer, work, work.values, first, len(patches.rows))
        affine(layer, network.weights, patches, sums)


@helper
def backward(network: Network, layer: Layer, work: Workspace, rows: int, gradient: Floats) -> None:
    """Add the weights' gradient, and pass δ Wᵀ down to each patch."""
    for first in range(0, rows, pictures_at_once(layer)):
        patches = _patches(network, layer, work, work.values, first, rows)
        delta = _outputs(layer, work, work.deltas, first, len(patches.rows))
        by_input = Gathered(patches.numbers, patches.columns, patches.rows)
        add_gradient(network, layer, by_input, delta, gradient)
        if layer.below:
            of_patches = matrix(work.patches, 0, len(delta), layer.inputs)
            multiply_add(delta, transposed(network, layer), network.zero, of_patches)
            size = len(delta) // layer.count * layer.below_width
            _add_up(of_patches, _patches(network, layer, work, work.deltas, first, rows), size)


@inline
def _add_up(of_patches: Floats, below: Gathered, size: int) -> None:
    """An input's delta is the sum over all the patches that hold it."""
    total = matrix(below.numbers, 0, 1, size)
    vector = tiles.zeros(1, 1)
    for j in range(size):
        total[0, j] = ZERO
    for i in range(len(of_patches)):
        for k in range(0, of_patches.shape[1], VECTOR):
            j = below.rows[i] + below.columns[k]
            both = tiles.row_of(vector, total, 0, j) + tiles.row_of(vector, of_patches, i, k)
            tiles.store(both, total, 0, j)


@helper
def jvp(network: Network, layer: Layer, work: Workspace, rows: int, direction: Network) -> None:
    """dy = x dW + db + dx W, for each patch x."""
    weights, _ = weights_and_biases(layer, network.weights)
    for first in range(0, rows, pictures_at_once(layer)):
        patches = _patches(network, layer, work, work.values, first, rows)
        change = _outputs(layer, work, work.deltas, first, len(patches.rows))
        affine(layer, direction.weights, patches, change)
        if layer.below:
            moved = _patches(network, layer, work, work.deltas, first, rows)
            multiply_add(moved, weights, change, change)
