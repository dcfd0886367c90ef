"""A gated recurrent unit (Cho et al., 2014), in PyTorch's form.

With x for the inputs' sums and p = h U + c for the state's, each in three parts:

    r = σ(x_r + p_r)            the reset gate
    z = σ(x_z + p_z)            the update gate: how much of the state is kept
    n = tanh(x_n + r p_n)       the candidate
    h' = n + z (h − n)

The sums x are an ordinary dense layer, so all of a block's rows share that product. This module is
the rest, which goes row by row. It leaves r, z and n in the place of x.
"""

from typing import Any

import numpy as np

from pgterm.kernels.arrays import HALF, ONE, ZERO, Floats, Ints
from pgterm.kernels.compiler import tiles
from pgterm.kernels.compiler.cpu import VECTOR
from pgterm.kernels.compiler.jit import helper, inline
from pgterm.kernels.nn.activations import tanh_of_vector
from pgterm.kernels.nn.dense import add_gradient, affine
from pgterm.kernels.nn.matmul import multiply_add
from pgterm.kernels.nn.network import (
    RECURRENCE,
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


def gate_slots(units: int) -> Ints:
    """Where the three parts of x, or of p, lie in a row."""
    return np.add.outer(padded(units) * np.arange(3), np.arange(units)).ravel()


def lay_out(layout: Layout, units: int) -> None:
    """Add the recurrence, after a dense layer for its gates."""
    slots, width = np.arange(units), padded(units)
    layer = layout.add(RECURRENCE, slots, width)
    layout.add_matrix(layer, slots, gate_slots(units), (units, 3 * width))
    layer.own = layout.new_columns(4 * width)  # p, and then h
    layer.state = layout.memory
    layout.memory += width


@inline
def _vector(numbers: Floats, i: int, j: int) -> Any:
    return tiles.row_of(tiles.zeros(1, 1), numbers, i, j)


@inline
def _parts(numbers: Floats, i: int, j: int) -> tuple[Any, Any, Any]:
    """The same units of a row's three parts."""
    width = numbers.shape[1] // 3
    return (
        _vector(numbers, i, j),
        _vector(numbers, i, width + j),
        _vector(numbers, i, 2 * width + j),
    )


@inline
def _store_parts(r: Any, z: Any, n: Any, numbers: Floats, i: int, j: int) -> None:
    width = numbers.shape[1] // 3
    tiles.store(r, numbers, i, j)
    tiles.store(z, numbers, i, width + j)
    tiles.store(n, numbers, i, 2 * width + j)


@inline
def _sigmoid(x: Any) -> Any:
    return HALF + HALF * tanh_of_vector(HALF * x)


@inline
def _kept(layer: Layer, work: Workspace, rows: int) -> tuple[Floats, Floats, Floats]:
    """What the forward pass keeps of each row: the gates, p, and h."""
    gates = values(work, layer.below, layer.columns, rows)
    sums = values(work, layer.own, layer.columns, rows)
    return gates, sums, values(work, layer.own + layer.columns, layer.width, rows)


@helper
def forward(network: Network, layer: Layer, work: Workspace, rows: int) -> None:
    """Each row's next state, which is also its output."""
    gates, sums, before = _kept(layer, work, rows)
    after, start = values(work, layer.above, layer.width, rows), 0
    while start < rows:
        stop = start + 1
        while stop < rows and not work.follows[stop]:  # these need not wait, and share a product
            stop += 1
        for i in range(start, stop):
            source = i - 1 if work.follows[i] else i
            for j in range(0, layer.width, VECTOR):
                tiles.store(_vector(work.states, source, layer.state + j), before, i, j)
        affine(layer, network.weights, before[start:stop], sums[start:stop])
        for i in range(start, stop):
            for j in range(0, layer.width, VECTOR):
                x_r, x_z, x_n = _parts(gates, i, j)
                p_r, p_z, p_n = _parts(sums, i, j)
                r = _sigmoid(x_r + p_r)
                z = _sigmoid(x_z + p_z)
                n = tanh_of_vector(x_n + r * p_n)
                state = n + z * (_vector(before, i, j) - n)
                _store_parts(r, z, n, gates, i, j)
                tiles.store(state, after, i, j)
                tiles.store(state, work.states, i, layer.state + j)
        start = stop


@helper
def backward(network: Network, layer: Layer, work: Workspace, rows: int, gradient: Floats) -> None:
    """Back through time: each row adds its state's delta to that of the row that it follows."""
    gates, sums, before = _kept(layer, work, rows)
    of_states = deltas(work, layer.above, layer.width, rows)
    of_inputs = deltas(work, layer.below, layer.columns, rows)
    of_sums = deltas(work, layer.own, layer.columns, rows)
    for i in range(rows - 1, -1, -1):
        for j in range(0, layer.width, VECTOR):
            r, z, n = _parts(gates, i, j)
            _, _, p_n = _parts(sums, i, j)
            of_state = _vector(of_states, i, j)
            of_n = of_state * (ONE - z) * (ONE - n * n)
            of_z = of_state * (_vector(before, i, j) - n) * z * (ONE - z)
            of_r = of_n * p_n * r * (ONE - r)
            _store_parts(of_r, of_z, of_n, of_inputs, i, j)
            _store_parts(of_r, of_z, of_n * r, of_sums, i, j)
            if work.follows[i]:
                tiles.store(_vector(of_states, i - 1, j) + of_state * z, of_states, i - 1, j)
        if work.follows[i]:
            earlier = of_states[i - 1 : i]
            multiply_add(of_sums[i : i + 1], transposed(network, layer), earlier, earlier)
    add_gradient(network, layer, before.T, of_sums, gradient)


@helper
def jvp(network: Network, layer: Layer, work: Workspace, rows: int, direction: Network) -> None:
    """Forward through time. A sequence's first state is given, and so does not change."""
    gates, sums, before = _kept(layer, work, rows)
    changes = deltas(work, layer.above, layer.width, rows)
    of_inputs = deltas(work, layer.below, layer.columns, rows)
    of_sums = deltas(work, layer.own, layer.columns, rows)
    weights, _ = weights_and_biases(layer, network.weights)
    affine(layer, direction.weights, before, of_sums)
    for i in range(rows):
        if work.follows[i]:
            multiply_add(changes[i - 1 : i], weights, of_sums[i : i + 1], of_sums[i : i + 1])
        for j in range(0, layer.width, VECTOR):
            r, z, n = _parts(gates, i, j)
            _, _, p_n = _parts(sums, i, j)
            dx_r, dx_z, dx_n = _parts(of_inputs, i, j)
            dp_r, dp_z, dp_n = _parts(of_sums, i, j)
            dr = r * (ONE - r) * (dx_r + dp_r)
            dz = z * (ONE - z) * (dx_z + dp_z)
            dn = (ONE - n * n) * (dx_n + dr * p_n + r * dp_n)
            dh = _vector(changes, i - 1, j) if work.follows[i] else ZERO * z
            change = (ONE - z) * dn + dz * (_vector(before, i, j) - n) + z * dh
            tiles.store(change, changes, i, j)
