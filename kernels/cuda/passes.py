"""A network's forward and backward passes over one tile of rows, by one block.

Each `Layout` gets its own device functions, in which every size is a constant. All of a block's
threads must call each one.
"""

import functools
import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numba import cuda, float32

from pgterm.kernels import activations
from pgterm.kernels.arrays import ONE, ZERO, Single
from pgterm.kernels.cuda.compiling import (
    Array,
    Kernel,
    address,
    at,
    inline,
    instruction,
    unrolled,
    window,
)
from pgterm.kernels.cuda.driver import SIMULATED, gpu
from pgterm.kernels.cuda.layout import Layer, Layout, stride
from pgterm.kernels.cuda.product import Arithmetic, Operand, Patches, patches_of, product
from pgterm.kernels.cuda.twins import namespace, twin
from pgterm.kernels.mlp import LOG_STD_LIMIT

_TWO, _TWICE_LOG2_E = np.float32(2), np.float32(2 / math.log(2))

_clamp = twin(activations.clamp)
_exp2 = instruction("ex2.approx.ftz.f32 $0, $1;", "=f,f", lambda x: np.exp2(min(x, np.float32(99))))
_inverse = instruction("rcp.approx.ftz.f32 $0, $1;", "=f,f", lambda x: 1 / x)
_tanh_in_tf32 = instruction("tanh.approx.f32 $0, $1;", "=f,f")
# Only one thread adds to each entry, so the order is fixed. These need no wait for the old value.
_add_to = instruction("red.global.add.f32 [$0], $1;", "l,f", lambda x, y: np.add.at(x, 0, y))
_add_two_to = instruction("red.global.add.v2.f32 [$0], {$1, $2};", "l,f,f")
_ALIGNMENT = None if SIMULATED else 16


class Held(NamedTuple):
    """The network that a block holds."""

    parameters: Array  # in main memory
    weights: Array  # where the passes read them
    values: Array
    stds: Array


class Gradient(NamedTuple):
    """Where a block adds up a gradient."""

    kept: Array  # this thread's registers
    total: Array  # a row of main memory: the parameters' gradients, and then the measures


def _activation(layout: Layout) -> tuple[Any, Any]:
    """A hidden unit's output from its sum, and its derivative from its output."""
    if layout.shape.relu:
        return inline(lambda x: ZERO if x < ZERO else x), inline(
            lambda y: ONE if y > ZERO else ZERO
        )
    derivative = inline(lambda y: ONE - y * y)
    if layout.arithmetic is Arithmetic.TF32:
        return inline(lambda x: _tanh_in_tf32((x,))), derivative
    return inline(lambda x: ONE - _TWO * _inverse((_exp2((_TWICE_LOG2_E * x,)) + ONE,))), derivative


def _copying(layout: Layout, layer: Layer) -> Callable[..., None]:
    """Copy a layer's weights and biases to shared memory."""
    threads, inputs, outputs = layout.threads, layer.inputs, layer.outputs
    source, count = layer.parameters, layer.outputs * layer.inputs
    weights, weight_stride, biases = layer.weights, layer.weight_stride, layer.biases
    turns = math.ceil(count / threads)

    @unrolled(turns)
    def copy_weights(turn: int, held: Held) -> None:
        i = turn * threads + (cuda.threadIdx.x & threads - 1)
        if i < count:
            target = weights + i // inputs * weight_stride + i % inputs
            held.weights[at(target)] = held.parameters[at(source + i)]

    def copy(held: Held, _: Any) -> None:
        copy_weights(held)
        for j in range(cuda.threadIdx.x, outputs, threads):
            held.weights[at(biases + j)] = held.parameters[at(source + count + j)]

    return copy


def _forward(layout: Layout, layer: Layer) -> Callable[..., None]:
    """above = f(below Wᵀ + b), with no f for the last layer."""
    patches = patches_of(layout.rows, layer.padded_outputs, layout.warps)
    below = Operand(layer.below, stride(layer.padded_inputs), 1)
    weights = Operand(layer.weights, layer.weight_stride, 1)
    p = product(patches, layer.padded_inputs, below, weights, layout.warps, layout.arithmetic)
    activate = inline(lambda x: x) if layer.is_last else _activation(layout)[0]
    size, turns, outputs, biases = patches.sums, patches.turns, layer.outputs, layer.biases
    above, above_stride = layer.above, stride(layer.padded_outputs)
    unpadded = layer.is_last or outputs == layer.padded_outputs

    @unrolled(size)
    def start_from_biases(n: int, sums: Array, turn: int, held: Held) -> None:
        sums[n] = held.weights[at(biases + p.place(turn, n)[1])]

    @unrolled(size)
    def write(n: int, sums: Array, turn: int, held: Held) -> None:
        i, j = p.place(turn, n)
        value = activate(sums[n]) if unpadded or j < outputs else ZERO
        held.values[at(above + i * above_stride + j)] = value

    def forward(held: Held, _: Any) -> None:
        sums = cuda.local.array(size, float32)
        for turn in range(turns):
            if p.busy(turn):
                start_from_biases(sums, turn, held)
                p.add(sums, turn, held.values, held.weights)
                write(sums, turn, held)
        cuda.syncthreads()

    return forward


def _backward(layout: Layout, layer: Layer) -> Callable[..., None]:
    """Put the deltas of the layer below in the place of its values: (deltas W) f′(below)."""
    patches = patches_of(layout.rows, layer.padded_inputs, layout.warps)
    deltas = Operand(layer.deltas, layer.delta_stride, 1)
    weights = Operand(layer.weights, 1, layer.weight_stride)
    p = product(patches, layer.padded_outputs, deltas, weights, layout.warps, layout.arithmetic)
    derivative, size, turns = _activation(layout)[1], patches.sums, patches.turns
    below, below_stride, inputs = layer.below, stride(layer.padded_inputs), layer.inputs
    unpadded = inputs == layer.padded_inputs

    @unrolled(size)
    def write(n: int, sums: Array, turn: int, held: Held) -> None:
        i, j = p.place(turn, n)
        own = at(below + i * below_stride + j)
        delta = sums[n] * derivative(held.values[own])
        held.values[own] = delta if unpadded or j < inputs else ZERO

    def backward(held: Held, _: Any) -> None:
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


def _weight_gradient(
    layout: Layout, layer: Layer, patches: Patches, kept_from: int
) -> tuple[Callable[..., None], Callable[..., None]]:
    """Adding Σ over the rows of deltas ⊗ below, and moving what registers hold to the total."""
    deltas = Operand(layer.deltas, 1, layer.delta_stride)
    below = Operand(layer.below, 1, stride(layer.padded_inputs))
    a, b = (below, deltas) if layer.is_last else (deltas, below)
    p = product(patches, layout.rows, a, b, layout.warps, layout.arithmetic)
    size, turns, transposed = patches.sums, patches.turns, layer.is_last
    start, inputs, outputs = layer.parameters, layer.inputs, layer.outputs
    unpadded = (inputs, outputs) == (layer.padded_inputs, layer.padded_outputs)

    in_pairs = gpu().facts.compute_capability >= (9, 0) and not (transposed or (start | inputs) % 2)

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

    move = move_two if in_pairs else move_one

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

    return (
        (add_to_kept, move_kept) if layout.keeps_gradient else (add_to_total, lambda held, _: None)
    )


def _bias_gradient(layout: Layout, layer: Layer) -> Callable[..., None]:
    """Add up each column of the deltas. The last layer's extras follow its biases in the total."""
    threads, rows, deltas, delta_stride = (
        layout.threads,
        layout.rows,
        layer.deltas,
        layer.delta_stride,
    )
    biases, outputs = layer.parameters + layer.outputs * layer.inputs, layer.outputs
    columns, padding = outputs + layout.extras * layer.is_last, layer.padded_outputs - outputs
    turns = math.ceil(columns / threads)

    @unrolled(rows)
    def add_row(i: int, sums: Array, held: Held, column: int) -> None:
        sums[i % 2] += held.values[at(column + i * delta_stride)]

    def add(held: Held, gradient: Gradient) -> None:
        sums = cuda.local.array(2, float32)
        for turn in range(turns):
            # Counted from the last thread, as the first warps have the most other work.
            j = turn * threads + (~cuda.threadIdx.x & threads - 1)
            if j < columns:
                sums[0] = sums[1] = ZERO
                add_row(sums, held, deltas + j + (padding if j >= outputs else 0))
                _add_to((address(gradient.total, biases + j), sums[0] + sums[1]))

    return add


def _in_turn(steps: Sequence[Callable[..., None]]) -> Any:
    """A device function that takes each step. It is no loop, so sizes stay constant."""
    if len(steps) < 2:
        return inline(steps[0] if steps else lambda held, gradient: None)
    earlier, later = _in_turn(steps[: len(steps) // 2]), _in_turn(steps[len(steps) // 2 :])

    def both(held: Held, gradient: Any) -> None:
        earlier(held, gradient)
        later(held, gradient)

    return inline(both)


@functools.cache
def passes_for(layout: Layout) -> Any:
    """The device functions of a block that holds this network."""
    threads, rows, shape, layers = layout.threads, layout.rows, layout.shape, layout.layers
    inputs, outputs, log_stds = shape.inputs, shape.outputs, shape.outputs * shape.gaussian
    copied, values_are_shared = layout.copied_floats > 0, layout.values_are_shared
    used, first_log_std = layout.copied_floats + layout.value_floats, layout.parameters - log_stds
    first_input, input_stride = layers[0].below, stride(layers[0].padded_inputs)
    first_output, output_stride = layers[-1].above, stride(outputs)
    first_delta, delta_stride = layers[-1].deltas, layers[-1].delta_stride
    copy = _in_turn([_copying(layout, layer) for layer in layers if copied])
    forward = _in_turn([_forward(layout, layer) for layer in layers])

    @inline
    def hold(parameters: Array, scratch: Array) -> Held:
        """Make room for a network. `scratch` has a row for each block of the grid."""
        shared = cuda.shared.array(0, float32, alignment=_ALIGNMENT)
        stds = cuda.shared.array((2, outputs), float32)
        block = cuda.blockIdx.z * cuda.gridDim.y + cuda.blockIdx.y
        block = block * cuda.gridDim.x + cuda.blockIdx.x
        values = shared if values_are_shared else scratch[block]
        for i in range(cuda.threadIdx.x, used, threads):
            values[at(i)] = ZERO
        cuda.syncthreads()
        return Held(parameters, shared if copied else parameters, values, stds)

    @inline
    def write_stds(parameters: Array, stds: Array) -> None:
        for j in range(cuda.threadIdx.x, log_stds, threads):
            log_std = _clamp(parameters[first_log_std + j], -LOG_STD_LIMIT, LOG_STD_LIMIT)
            stds[0, j], stds[1, j] = log_std, math.exp(log_std)

    @inline
    def refresh(held: Held) -> None:
        """Take in the parameters as they now are."""
        copy(held, 0)
        write_stds(held.parameters, held.stds)

    @inline
    def set_input(held: Held, sample: int, j: int, value: Single, scaler: Array) -> None:
        scaled = (value - scaler[0, at(j)]) * scaler[1, at(j)]
        limit = scaler[2, at(j)]
        held.values[at(first_input + sample * input_stride + j)] = _clamp(scaled, -limit, limit)

    @inline
    def gather(held: Held, observations: Array, row: int, scaler: Array) -> None:
        """Each thread gives the row of sample number `thread % rows`, or −1 if there is none."""
        sample, first = cuda.threadIdx.x % rows, cuda.threadIdx.x // rows
        for turn in range(-(-inputs * rows // threads)):
            j = turn * (threads // rows) + first
            if j < inputs:
                value = observations[at(row), at(j)] if row >= 0 else ZERO
                set_input(held, sample, j, value, scaler)

    @inline
    def run_forward(held: Held) -> None:
        cuda.syncthreads()
        forward(held, 0)

    return namespace(
        hold=hold,
        refresh=refresh,
        write_stds=write_stds,
        set_input=set_input,
        gather=gather,
        forward=run_forward,
        outputs_at=inline(lambda sample: first_output + sample * output_stride),
        deltas_at=inline(lambda sample: first_delta + sample * delta_stride),
    )


@functools.cache
def backward_pass_for(layout: Layout) -> Any:
    """`add`, from the last layer's deltas to a tile's gradient, and `finish` after the last tile."""
    starts = itertools.accumulate((x.sums for x in layout.gradient_patches), initial=0)
    steps, moves = list[Callable[..., None]](), []
    for layer, patches, start in zip(layout.layers, layout.gradient_patches, starts, strict=False):
        add_weights, move = _weight_gradient(layout, layer, patches, start)
        onward = (
            _backward(layout, layer) if layer.parameters else lambda held, _: cuda.syncthreads()
        )
        steps = [add_weights, _bias_gradient(layout, layer), onward, *steps]
        moves.append(move)
    return namespace(add=_in_turn(steps), finish=_in_turn(moves))


def network_kernel(
    function: Callable[..., None], layout: Layout, blocks: int, constants: object = None
) -> Kernel:
    """A kernel whose blocks each hold a network."""
    return Kernel(function, (layout, constants), layout.threads, blocks, layout.shared_floats)
