"""Holding a network in one block, and its forward pass over a tile of rows.

Each `Layout` gets its own device functions, in which every size is a constant. All of a block's
threads must call each one.
"""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numba import cuda, float32

from pgterm.kernels.arrays import ONE, ZERO, Single
from pgterm.kernels.cuda.compiling import Kernel
from pgterm.kernels.cuda.driver import SIMULATED
from pgterm.kernels.cuda.intrinsics import Array, at, inline, instruction, unrolled
from pgterm.kernels.cuda.layout import Layer, Layout, stride
from pgterm.kernels.cuda.product import Arithmetic, Operand, patches_of, product
from pgterm.kernels.cuda.twins import namespace, twin
from pgterm.kernels.nn import activations
from pgterm.kernels.nn.passes import LOG_STD_LIMIT

_TWO = np.float32(2)
_TWICE_LOG2_E = np.float32(2 / math.log(2))
_ALIGNMENT = None if SIMULATED else 16

_clamp = twin(activations.clamp)
_exp2 = instruction("ex2.approx.ftz.f32 $0, $1;", "=f,f", lambda x: np.exp2(min(x, np.float32(99))))
_inverse = instruction("rcp.approx.ftz.f32 $0, $1;", "=f,f", lambda x: 1 / x)
_tanh_in_tf32 = instruction("tanh.approx.f32 $0, $1;", "=f,f")

Step = Callable[..., None]  # one layer's part of a pass, given the held network and any gradient


class Held(NamedTuple):
    parameters: Array  # in main memory
    weights: Array  # where the passes read them
    values: Array
    stds: Array


def _activation(layout: Layout, layer: Layer) -> Any:
    """A unit's output, from its sum."""
    if layer.is_last:
        return inline(lambda x: x)
    if layout.shape.relu:
        return inline(lambda x: ZERO if x < ZERO else x)
    if layout.arithmetic is Arithmetic.TF32:
        return inline(lambda x: _tanh_in_tf32((x,)))
    return inline(lambda x: ONE - _TWO * _inverse((_exp2((_TWICE_LOG2_E * x,)) + ONE,)))


def _copying(layout: Layout, layer: Layer) -> Step:
    """Copy a layer's weights and biases to shared memory."""
    threads = layout.threads
    inputs, outputs = layer.inputs, layer.outputs
    source = layer.parameters
    count = layer.outputs * layer.inputs
    weights, weight_stride, biases = layer.weights, layer.weight_stride, layer.biases
    turns = math.ceil(count / threads)

    @unrolled(turns)
    def copy_weights(turn: int, held: Held) -> None:
        i = turn * threads + (cuda.threadIdx.x & (threads - 1))
        if i < count:
            target = weights + i // inputs * weight_stride + i % inputs
            held.weights[at(target)] = held.parameters[at(source + i)]

    def copy(held: Held, _: Any) -> None:
        copy_weights(held)
        for j in range(cuda.threadIdx.x, outputs, threads):
            held.weights[at(biases + j)] = held.parameters[at(source + count + j)]

    return copy


def _forward(layout: Layout, layer: Layer) -> Step:
    """above = f(below Wᵀ + b), with no f for the last layer."""
    patches = patches_of(layout.rows, layer.padded_outputs, layout.warps)
    below = Operand(layer.below, stride(layer.padded_inputs), 1)
    weights = Operand(layer.weights, layer.weight_stride, 1)
    p = product(patches, layer.padded_inputs, below, weights, layout.warps, layout.arithmetic)
    activate = _activation(layout, layer)
    size, turns = patches.sums, patches.turns
    outputs, biases = layer.outputs, layer.biases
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


def in_turn(steps: Sequence[Step]) -> Any:
    """A device function that takes each step. It is no loop, so sizes stay constant."""
    if len(steps) < 2:
        return inline(steps[0] if steps else lambda held, gradient: None)
    earlier, later = in_turn(steps[: len(steps) // 2]), in_turn(steps[len(steps) // 2 :])

    def both(held: Held, gradient: Any) -> None:
        earlier(held, gradient)
        later(held, gradient)

    return inline(both)


@functools.cache
def forward_pass_for(layout: Layout) -> Any:
    """The device functions of a block that holds this network."""
    threads, rows = layout.threads, layout.rows
    inputs, outputs = layout.shape.inputs, layout.shape.outputs
    layers = layout.layers
    copied = layout.copied_floats > 0
    values_are_shared = layout.values_are_shared
    used = layout.copied_floats + layout.value_floats
    log_stds = layout.log_stds
    first_log_std = layout.parameters - log_stds
    first_input, input_stride = layers[0].below, stride(layers[0].padded_inputs)
    first_output, output_stride = layers[-1].above, stride(outputs)
    first_delta, delta_stride = layers[-1].deltas, layers[-1].delta_stride
    input_turns = math.ceil(inputs * rows / threads)
    copy = in_turn([_copying(layout, layer) for layer in layers] if copied else [])
    forward = in_turn([_forward(layout, layer) for layer in layers])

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
        for turn in range(input_turns):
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


def network_kernel(
    function: Callable[..., None], layout: Layout, blocks: int, constants: object = None
) -> Kernel:
    """A kernel whose blocks each hold a network."""
    return Kernel(function, (layout, constants), layout.threads, blocks, layout.shared_floats)
