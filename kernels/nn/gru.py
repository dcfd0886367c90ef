"""A gated recurrent unit (Cho et al., 2014), in PyTorch's form.

With x for the inputs' sums and p = h U + c for the state's, each in three parts:

    r = σ(x_r + p_r)            the reset gate
    z = σ(x_z + p_z)            the update gate: how much of the state is kept
    n = tanh(x_n + r p_n)       the candidate
    h' = n + z (h − n)

The sums x are an ordinary dense layer, so all of a block's rows share that product. This module is
the rest, which must wait for the step before. It goes in waves: the first step of every sequence in
the block, then the second, and so on. It keeps h and p in that order, so that a wave shares one
product, and leaves r, z and n in the place of x.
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


@inline
def _deltas_of_kept(layer: Layer, work: Workspace, rows: int) -> tuple[Floats, Floats, Floats]:
    of_inputs = deltas(work, layer.below, layer.columns, rows)
    of_sums = deltas(work, layer.own, layer.columns, rows)
    return of_inputs, of_sums, deltas(work, layer.own + layer.columns, layer.width, rows)


@helper
def _order_by_wave(work: Workspace, rows: int) -> None:
    count = 0
    for row in range(rows):
        if not work.follows[row]:
            work.order[count] = row
            count += 1
    for place in range(rows):
        row = work.order[place] + 1
        if row < rows and work.follows[row]:
            work.order[count] = row
            count += 1


@inline
def _starts_wave(work: Workspace, place: int) -> bool:
    """Within a wave the rows rise, and none is the next step of the one before."""
    row = work.order[place]
    return bool(place == 0 or row <= work.order[place - 1] + work.follows[row])


@inline
def _end_of_wave(work: Workspace, start: int, rows: int) -> int:
    stop = start + 1
    while stop < rows and not _starts_wave(work, stop):
        stop += 1
    return stop


@helper
def forward(network: Network, layer: Layer, work: Workspace, rows: int) -> None:
    """Each row's next state, which is also its output."""
    gates, sums, before = _kept(layer, work, rows)
    after = values(work, layer.above, layer.width, rows)
    start = 0
    _order_by_wave(work, rows)
    while start < rows:
        stop = _end_of_wave(work, start, rows)
        for place in range(start, stop):
            source = work.order[place] - 1 if start else work.order[place]
            for j in range(0, layer.width, VECTOR):
                tiles.store(_vector(work.states, source, layer.state + j), before, place, j)
        affine(layer, network.weights, before[start:stop], sums[start:stop])
        for place in range(start, stop):
            row = work.order[place]
            for j in range(0, layer.width, VECTOR):
                x_r, x_z, x_n = _parts(gates, row, j)
                p_r, p_z, p_n = _parts(sums, place, j)
                r = _sigmoid(x_r + p_r)
                z = _sigmoid(x_z + p_z)
                n = tanh_of_vector(x_n + r * p_n)
                state = n + z * (_vector(before, place, j) - n)
                _store_parts(r, z, n, gates, row, j)
                tiles.store(state, after, row, j)
                tiles.store(state, work.states, row, layer.state + j)
        start = stop


@helper
def backward(network: Network, layer: Layer, work: Workspace, rows: int, gradient: Floats) -> None:
    """Back through time: each step adds the delta of its h to that of the step before's output."""
    gates, sums, before = _kept(layer, work, rows)
    of_inputs, of_sums, of_before = _deltas_of_kept(layer, work, rows)
    of_after = deltas(work, layer.above, layer.width, rows)
    stop = rows
    _order_by_wave(work, rows)
    for place in range(rows - 1, -1, -1):
        row = work.order[place]
        for j in range(0, layer.width, VECTOR):
            r, z, n = _parts(gates, row, j)
            _, _, p_n = _parts(sums, place, j)
            of_state = _vector(of_after, row, j)
            of_n = of_state * (ONE - z) * (ONE - n * n)
            of_z = of_state * (_vector(before, place, j) - n) * z * (ONE - z)
            of_r = of_n * p_n * r * (ONE - r)
            _store_parts(of_r, of_z, of_n, of_inputs, row, j)
            _store_parts(of_r, of_z, of_n * r, of_sums, place, j)
            tiles.store(of_state * z, of_before, place, j)
        if place and _starts_wave(work, place):
            wave = of_before[place:stop]
            multiply_add(of_sums[place:stop], transposed(network, layer), wave, wave)
            for i in range(len(wave)):
                earlier = work.order[place + i] - 1
                for j in range(0, layer.width, VECTOR):
                    both = _vector(of_after, earlier, j) + _vector(wave, i, j)
                    tiles.store(both, of_after, earlier, j)
            stop = place
    add_gradient(network, layer, before.T, of_sums, gradient)


@helper
def jvp(network: Network, layer: Layer, work: Workspace, rows: int, direction: Network) -> None:
    """Forward through time. A sequence's first state is given, and so does not change."""
    gates, sums, before = _kept(layer, work, rows)
    of_inputs, of_sums, of_before = _deltas_of_kept(layer, work, rows)
    of_after = deltas(work, layer.above, layer.width, rows)
    start = 0
    weights, _ = weights_and_biases(layer, network.weights)
    affine(layer, direction.weights, before, of_sums)
    _order_by_wave(work, rows)
    while start < rows:
        stop = _end_of_wave(work, start, rows)
        for place in range(start, stop):
            for j in range(layer.width):
                of_before[place, j] = of_after[work.order[place] - 1, j] if start else ZERO
        multiply_add(of_before[start:stop], weights, of_sums[start:stop], of_sums[start:stop])
        for place in range(start, stop):
            row = work.order[place]
            for j in range(0, layer.width, VECTOR):
                r, z, n = _parts(gates, row, j)
                _, _, p_n = _parts(sums, place, j)
                dx_r, dx_z, dx_n = _parts(of_inputs, row, j)
                dp_r, dp_z, dp_n = _parts(of_sums, place, j)
                h, dh = _vector(before, place, j), _vector(of_before, place, j)
                dr = r * (ONE - r) * (dx_r + dp_r)
                dz = z * (ONE - z) * (dx_z + dp_z)
                dn = (ONE - n * n) * (dx_n + dr * p_n + r * dp_n)
                tiles.store((ONE - z) * dn + dz * (h - n) + z * dh, of_after, row, j)
        start = stop
