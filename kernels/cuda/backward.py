"""A network's backward pass over a tile of rows, by the block that has just made the forward pass.

A layer's deltas are the loss's gradients at its sums. Those of a hidden layer take the place of its
values.
"""

import functools
import math
from typing import Any, NamedTuple

import numpy as np
from numba import cuda, float32

from pgterm.kernels.arrays import ONE, ZERO
from pgterm.kernels.cuda.driver import gpu
from pgterm.kernels.cuda.forward import Held, Step, in_turn
from pgterm.kernels.cuda.intrinsics import Array, address, at, inline, instruction, unrolled, window
from pgterm.kernels.cuda.layout import Layer, Layout, stride
from pgterm.kernels.cuda.product import Operand, Patches, patches_of, product
from pgterm.kernels.cuda.twins import namespace
from pgterm.kernels.nn.losses import MEASURES

# Only one thread adds to each entry, so the order is fixed. These need no wait for the old value.
_add_to = instruction("red.global.add.f32 [$0], $1;", "l,f", lambda x, y: np.add.at(x, 0, y))
_add_two_to = instruction("red.global.add.v2.f32 [$0], {$1, $2};", "l,f,f")

# An activation's derivative, from its output.
_of_tanh = inline(lambda y: ONE - y * y)
_of_relu = inline(lambda y: ONE if y > ZERO else ZERO)


class Gradient(NamedTuple):
    """Where a block adds up a gradient."""

    kept: Array  # this thread's registers
    total: Array  # a row of main memory: the parameters' gradients, and then the measures


def _deltas_below(layout: Layout, layer: Layer) -> Step:
    """The deltas of the layer below: (deltas W) f′(below)."""
    patches = patches_of(layout.rows, layer.padded_inputs, layout.warps)
    deltas = Operand(layer.deltas, layer.delta_stride, 1)
    weights = Operand(layer.weights, 1, layer.weight_stride)
    p = product(patches, layer.padded_outputs, deltas, weights, layout.warps, layout.arithmetic)
    derivative = _of_relu if layout.shape.relu else _of_tanh
    size, turns = patches.sums, patches.turns
    below, below_stride = layer.below, stride(layer.padded_inputs)
    inputs = layer.inputs
    unpadded = inputs == layer.padded_inputs

    @unrolled(size)
    def write(n: int, sums: Array, turn: int, held: Held) -> None:
        i, j = p.place(turn, n)
        own = at(below + i * below_stride + j)
        delta = sums[n] * derivative(held.values[own])
        held.values[own] = delta if unpadded or j < inputs else ZERO

    def backward(held: Held, _: Gradient) -> None:
        sums = cuda.local.array(size, float32)
        for turn in range(turns):
            p.clear(sums)
            if p.busy(turn):
                p.add(sums, turn, held.values, held.weights)
            if turn == 0:
                cuda.syncthreads()  # the weights' gradient has now read the values
            if p.busy(turn):
                write(sums, turn, held)
        cuda.syncthreads()

    return backward


def _moving(layer: Layer, p: Any, size: int) -> Any:
    """A device function that adds a patch of a layer's gradient to the total."""
    start = layer.parameters
    transposed = layer.is_last
    inputs, outputs = layer.inputs, layer.outputs
    unpadded = (inputs, outputs) == (layer.padded_inputs, layer.padded_outputs)

    @unrolled(size)
    def move_one(n: int, sums: Array, turn: int, total: Array) -> None:
        row, column = p.place(turn, n)
        j, i = (column, row) if transposed else (row, column)
        if unpadded or (j < outputs and i < inputs):
            _add_to((address(total, start + j * inputs + i), sums[n]))

    @unrolled(size // 2)
    def move_two(n: int, sums: Array, turn: int, total: Array) -> None:
        j, i = p.place(turn, 2 * n)
        if unpadded or (j < outputs and i < inputs):
            _add_two_to((address(total, start + j * inputs + i), sums[2 * n], sums[2 * n + 1]))

    in_pairs = not transposed and start % 2 == inputs % 2 == 0
    return move_two if in_pairs and gpu().facts.compute_capability >= (9, 0) else move_one


def _weight_gradient(
    layout: Layout, layer: Layer, patches: Patches, kept_from: int
) -> tuple[Step, Step]:
    """Two steps: one adds Σ deltas ⊗ below, and one moves what registers hold to the total."""
    deltas = Operand(layer.deltas, 1, layer.delta_stride)
    below = Operand(layer.below, 1, stride(layer.padded_inputs))
    a, b = (below, deltas) if layer.is_last else (deltas, below)
    p = product(patches, layout.rows, a, b, layout.warps, layout.arithmetic)
    size, turns = patches.sums, patches.turns
    move = _moving(layer, p, size)

    def add_to_kept(held: Held, gradient: Gradient) -> None:
        if p.busy(0):
            p.add(window(gradient.kept, kept_from, size), 0, held.values, held.values)

    def move_kept(_: Held, gradient: Gradient) -> None:
        if p.busy(0):
            move(window(gradient.kept, kept_from, size), 0, gradient.total)

    def add_to_total(held: Held, gradient: Gradient) -> None:
        sums = cuda.local.array(size, float32)
        for turn in range(turns):
            if p.busy(turn):
                p.clear(sums)
                p.add(sums, turn, held.values, held.values)
                move(sums, turn, gradient.total)

    if layout.keeps_gradient:
        return add_to_kept, move_kept
    return add_to_total, lambda held, gradient: None


def _bias_gradient(layout: Layout, layer: Layer) -> Step:
    """Add up each column of the deltas.

    The last layer's have more columns: the gradients in any log-stds, and the measures. In the
    total, those follow its biases.
    """
    threads = layout.threads
    deltas, delta_stride = layer.deltas, layer.delta_stride
    outputs = layer.outputs
    padding = layer.padded_outputs - layer.outputs
    biases = layer.parameters + layer.outputs * layer.inputs
    columns = outputs + layout.log_stds + MEASURES if layer.is_last else outputs
    turns = math.ceil(columns / threads)

    @unrolled(layout.rows)
    def add_rows(i: int, sums: Array, held: Held, column: int) -> None:
        sums[i % 2] += held.values[at(column + i * delta_stride)]

    def add(held: Held, gradient: Gradient) -> None:
        sums = cuda.local.array(2, float32)
        for turn in range(turns):
            # Counted from the last thread, as the first warps have the most other work.
            j = turn * threads + (~cuda.threadIdx.x & (threads - 1))
            if j < columns:
                sums[0] = sums[1] = ZERO
                add_rows(sums, held, deltas + j + (padding if j >= outputs else 0))
                _add_to((address(gradient.total, biases + j), sums[0] + sums[1]))

    return add


def _barrier(held: Held, gradient: Gradient) -> None:
    cuda.syncthreads()


@functools.cache
def backward_pass_for(layout: Layout) -> Any:
    """`add`, from the last layer's deltas to a tile's gradient, and `finish` after all tiles."""
    steps: list[Step] = []
    moves: list[Step] = []
    kept_from = 0
    for layer, patches in zip(layout.layers, layout.gradient_patches, strict=True):
        add_weights, move = _weight_gradient(layout, layer, patches, kept_from)
        onward = _barrier if layer is layout.layers[0] else _deltas_below(layout, layer)
        steps = [add_weights, _bias_gradient(layout, layer), onward, *steps]
        moves.append(move)
        kept_from += patches.sums
    return namespace(add=in_turn(steps), finish=in_turn(moves))
