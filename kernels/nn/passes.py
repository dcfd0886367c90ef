"""The walk over a network's layers: forward, backward, and forward with a direction."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from pgterm.kernels.arrays import Floats, Ints, copy_row
from pgterm.kernels.compiler.jit import apart, helper, inline, kernel
from pgterm.kernels.nn import convolution, dense, gru, join, one_hot, output
from pgterm.kernels.nn.activations import activate, clamp, scale_by_derivative
from pgterm.kernels.nn.network import (
    CONVOLUTION,
    DENSE,
    JOIN,
    LOOKUP,
    OUTPUT,
    RECURRENCE,
    Layer,
    Network,
    Workspace,
    deltas,
    transposed,
    values,
    weights_and_biases,
)
from pgterm.kernels.nn.one_hot import scaled
from pgterm.kernels.nn.sequences import Memory, block_from, carries_on

# Beyond this, a standard deviation's square leaves float32's range.
LOG_STD_LIMIT = np.float32(20)

_TRANSPOSED_AT_ONCE = 64  # rows, which then stay in cache


def _by_kind(name: str) -> Callable[..., None]:
    """A function that calls `forward`, `backward` or `jvp` in the module of a layer's kind.

    Numba must know each callee as it compiles, so these are branches and not a table.
    """
    modules = dense, output, one_hot, convolution, join, gru
    of_dense, of_output, of_lookup, of_convolution, of_join, of_gru = (
        getattr(module, name) for module in modules
    )

    def call(kind: int, any_kind: bool | None, arguments: tuple[Any, ...]) -> None:
        if kind == DENSE:
            of_dense(*arguments)
        elif kind == OUTPUT:
            of_output(*arguments)
        elif kind == LOOKUP:
            of_lookup(*arguments)
        elif any_kind is not None:
            if kind == CONVOLUTION:
                of_convolution(*arguments)
            elif kind == JOIN:
                of_join(*arguments)
            elif kind == RECURRENCE:
                of_gru(*arguments)

    call.__name__ = call.__qualname__ = f"{name}_by_kind"
    return inline(call)


_forward, _backward, _jvp = map(_by_kind, ("forward", "backward", "jvp"))


@apart
def forward(network: Network, work: Workspace, rows: int) -> None:
    """Take the first `rows` inputs through the network."""
    for index in range(len(network.layers)):
        layer = network.layers[index]
        _forward(layer.kind, network.any_kind, (network, layer, work, rows))
        activate(values(work, layer.above, layer.width, rows), layer.activation)


@inline
def _through_activation(layer: Layer, work: Workspace, rows: int) -> None:
    activated = values(work, layer.above, layer.width, rows)
    scale_by_derivative(deltas(work, layer.above, layer.width, rows), activated, layer.activation)


@helper
def backward(network: Network, work: Workspace, rows: int, gradient: Floats) -> None:
    """Add to `gradient`, which is laid out like the weights, what the outputs' deltas imply."""
    for index in range(len(network.layers) - 1, -1, -1):
        layer = network.layers[index]
        _through_activation(layer, work, rows)
        _backward(layer.kind, network.any_kind, (network, layer, work, rows, gradient))


@helper
def jvp(network: Network, work: Workspace, rows: int, direction: Network) -> None:
    """After a forward pass, leave in the outputs' deltas how they change along a direction.

    That is the Jacobian-vector product. `direction` holds the vector in place of weights.
    """
    for index in range(len(network.layers)):
        layer = network.layers[index]
        _jvp(layer.kind, network.any_kind, (network, layer, work, rows, direction))
        _through_activation(layer, work, rows)


@inline
def outputs_in(network: Network, work: Workspace, rows: int) -> tuple[Floats, Floats]:
    """The outputs, and their deltas."""
    last = network.layers[len(network.layers) - 1]
    return values(work, last.above, last.width, rows), deltas(work, last.above, last.width, rows)


@kernel
def refresh(network: Network) -> None:
    """Bring the copies that follow from the weights up to date."""
    if network.layers[0].kind == LOOKUP:
        one_hot.refresh(network)
    for index in range(len(network.layers)):
        layer = network.layers[index]
        if layer.transposed >= 0:
            weights, _ = weights_and_biases(layer, network.weights)
            _transpose(weights, transposed(network, layer))
    for j in range(network.head.means):
        log_std = clamp(network.weights[network.log_stds + j], -LOG_STD_LIMIT, LOG_STD_LIMIT)
        network.stds[0, j] = log_std
        network.stds[1, j] = math.exp(log_std)


@inline
def _transpose(source: Floats, target: Floats) -> None:
    for top in range(0, len(source), _TRANSPOSED_AT_ONCE):
        rows = source[top : top + _TRANSPOSED_AT_ONCE]
        for j in range(source.shape[1]):
            part = target[j, top:]
            for i in range(len(rows)):
                part[i] = rows[i, j]


@inline
def packed_words(network: Network) -> int:
    """How many words of a stored observation hold a picture's bytes, four to each."""
    return (network.byte_span[1] + 3) // 4


@helper
def _scale(scaler: Floats, numbers: Any, first: int, inputs: Floats) -> None:
    centres, gains, limits = scaler[0, first:], scaler[1, first:], scaler[2, first:]
    part = inputs[first:]
    for j in range(len(numbers)):
        part[j] = clamp((np.float32(numbers[j]) - centres[j]) * gains[j], -limits[j], limits[j])


@helper
def _unpack(network: Network, any_kind: bool | None, observation: Floats, inputs: Floats) -> None:
    if any_kind is not None:
        start, count = network.byte_span
        floats = observation[packed_words(network) :]
        _scale(network.scaler, floats[:start], 0, inputs)
        _scale(network.scaler, observation.view(np.uint8)[:count], start, inputs)
        _scale(network.scaler, floats[start:], start + count, inputs)


@inline
def set_input(network: Network, observation: Floats, work: Workspace, row: int) -> None:
    """Centre, scale and clip a stored observation into a row of the inputs."""
    first = network.layers[0]
    scaler = network.scaler
    inputs = values(work, 0, first.below_width, row + 1)[row]
    if first.kind == LOOKUP:
        one_hot.set_input(scaler, observation, inputs)
    elif packed_words(network):
        _unpack(network, network.any_kind, observation, inputs)
    else:
        for j in range(len(observation)):
            inputs[j] = scaled(scaler, observation[j], j)


@helper
def take_block(
    network: Network, work: Workspace, observations: Floats, memory: Memory, block: Ints
) -> None:
    """Take these rows of a batch through the network."""
    for i in range(len(block)):
        set_input(network, observations[block[i]], work, i)
    if network.memory:
        for i in range(len(block)):
            work.follows[i] = carries_on(memory, block, i)
            copy_row(memory.states, block[i], work.states, i)
    forward(network, work, len(block))


@kernel
def predict(
    network: Network,
    work: Workspace,
    observations: Floats,
    memory: Memory,
    rows: Ints,
    out: Floats,
    states: Floats,
) -> None:
    """out[i] = the outputs at step rows[i] of a batch, and states[i] = the state after it."""
    start = 0
    while start < len(rows):
        block = block_from(memory, rows, start, network.block)
        take_block(network, work, observations, memory, block)
        outputs, _ = outputs_in(network, work, len(block))
        for i in range(len(block)):
            copy_row(outputs, i, out, start + i)
            copy_row(work.states, i, states, start + i)
        start += len(block)


@kernel
def predict_changes(
    network: Network,
    work: Workspace,
    observations: Floats,
    memory: Memory,
    rows: Ints,
    direction: Network,
    out: Floats,
) -> None:
    """out[i] = how the outputs at step rows[i] of a batch change along a direction."""
    start = 0
    while start < len(rows):
        block = block_from(memory, rows, start, network.block)
        take_block(network, work, observations, memory, block)
        jvp(network, work, len(block), direction)
        _, changes = outputs_in(network, work, len(block))
        for i in range(len(block)):
            copy_row(changes, i, out, start + i)
        start += len(block)
