"""After the convolutions, the rest of an observation joins what they made of its picture."""

import numpy as np

from pgterm.kernels.arrays import ZERO, Floats, Ints
from pgterm.kernels.compiler.jit import helper
from pgterm.kernels.nn.network import (
    JOIN,
    Layer,
    Layout,
    Network,
    Workspace,
    deltas,
    padded,
    values,
)


def lay_out(layout: Layout, others: Ints) -> None:
    """Add a layer that puts these inputs after the latest layer's outputs."""
    slots = np.append(layout.slots, layout.width + np.arange(len(others)))
    layer = layout.add(JOIN, slots, layout.width + padded(len(others)))
    layer.count = len(others)
    layout.tables += others.tolist()


@helper
def _copy(source: Floats, target: Floats, columns: int) -> None:
    for i in range(len(source)):
        for j in range(columns):
            target[i, j] = source[i, j]


@helper
def forward(network: Network, layer: Layer, work: Workspace, rows: int) -> None:
    joined = values(work, layer.above, layer.width, rows)
    _copy(values(work, layer.below, layer.below_width, rows), joined, layer.below_width)
    inputs = values(work, 0, network.layers[0].below_width, rows)
    for i in range(rows):
        for j in range(layer.count):
            joined[i, layer.below_width + j] = inputs[i, network.tables[layer.table + j]]


@helper
def backward(network: Network, layer: Layer, work: Workspace, rows: int, gradient: Floats) -> None:
    below = deltas(work, layer.below, layer.below_width, rows)
    _copy(deltas(work, layer.above, layer.width, rows), below, layer.below_width)


@helper
def jvp(network: Network, layer: Layer, work: Workspace, rows: int, direction: Network) -> None:
    """Only the picture's part depends on any weight."""
    change = deltas(work, layer.above, layer.width, rows)
    _copy(deltas(work, layer.below, layer.below_width, rows), change, layer.below_width)
    for i in range(rows):
        for j in range(layer.below_width, layer.width):
            change[i, j] = ZERO
