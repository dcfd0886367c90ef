"""The first layer for one-hot observations, where a product with its matrix is a row lookup.

Normalising makes such an input dense, but only in a simple way. Entry j is cold[j] everywhere
except at the hot one, where it is higher by a `rise`. So

    b + x W = (b + cold W) + rise W[hot],

and the bracket, `Network.when_cold`, changes only with the weights. A row of the inputs holds
just the hot index and its rise.
"""

import numpy as np

from pgterm.kernels.arrays import ONE, ZERO, Floats, Single
from pgterm.kernels.compiler.jit import helper, inline, kernel
from pgterm.kernels.nn.activations import clamp
from pgterm.kernels.nn.network import (
    LOOKUP,
    Layer,
    Layout,
    Network,
    Workspace,
    deltas,
    values,
    weights_and_biases,
)

_HOT, _RISE = range(2)


def lay_out_alone(layout: Layout, outputs: int) -> None:
    """Add the only layer of a linear network. Any other is laid out as a dense one."""
    inputs, slots = layout.slots, np.arange(outputs)
    layout.add_matrix(layout.add(LOOKUP, slots, outputs), inputs, slots, (len(inputs), outputs))


@inline
def scaled(scaler: Floats, entry: Single, j: int) -> Single:
    """The entry as input number j: centred, scaled and clipped."""
    return clamp((entry - scaler[0, j]) * scaler[1, j], -scaler[2, j], scaler[2, j])


@kernel
def refresh(network: Network) -> None:
    """Bring `when_cold` up to date."""
    layer = network.layers[0]
    weights, biases = weights_and_biases(layer, network.weights)
    sums = network.when_cold
    for unit in range(layer.columns):
        sums[unit] = biases[0, unit]
    for j in range(layer.inputs):
        cold = scaled(network.scaler, ZERO, j)
        if cold:
            for unit in range(layer.columns):
                sums[unit] += cold * weights[j, unit]


@helper
def set_input(scaler: Floats, observation: Floats, inputs: Floats) -> None:
    """Find the hot entry, by a sum that vectorises."""
    hot = 0
    for j in range(len(observation)):
        hot += j if observation[j] else 0
    inputs[_HOT], inputs[_RISE] = hot, scaled(scaler, ONE, hot) - scaled(scaler, ZERO, hot)


@helper
def _look_up(weights: Floats, when_cold: Floats, inputs: Floats, sums: Floats) -> None:
    for i in range(len(sums)):
        hot, rise = int(inputs[i, _HOT]), inputs[i, _RISE]
        for unit in range(sums.shape[1]):
            sums[i, unit] = when_cold[unit] + rise * weights[hot, unit]


@inline
def forward(network: Network, layer: Layer, work: Workspace, rows: int) -> None:
    weights, _ = weights_and_biases(layer, network.weights)
    inputs = values(work, layer.below, layer.below_width, rows)
    _look_up(weights, network.when_cold, inputs, values(work, layer.above, layer.width, rows))


@inline
def backward(network: Network, layer: Layer, work: Workspace, rows: int, gradient: Floats) -> None:
    """Add the weights' gradient. It sums the deltas into their first row."""
    inputs = values(work, layer.below, layer.below_width, rows)
    delta = deltas(work, layer.above, layer.width, rows)
    of_weights, of_biases = weights_and_biases(layer, gradient)
    units = layer.width
    for i in range(rows):
        hot, rise = int(inputs[i, _HOT]), inputs[i, _RISE]
        for unit in range(units):
            of_weights[hot, unit] += rise * delta[i, unit]
            of_biases[0, unit] += delta[i, unit]
        if i > 0:
            for unit in range(units):
                delta[0, unit] += delta[i, unit]
    for j in range(layer.inputs):
        cold = scaled(network.scaler, ZERO, j)
        if cold:
            for unit in range(units):
                of_weights[j, unit] += cold * delta[0, unit]


@inline
def jvp(network: Network, layer: Layer, work: Workspace, rows: int, direction: Network) -> None:
    """The sums are linear in the weights, so their change is the same lookup in the direction."""
    tangent, _ = weights_and_biases(layer, direction.weights)
    inputs = values(work, layer.below, layer.below_width, rows)
    _look_up(tangent, direction.when_cold, inputs, deltas(work, layer.above, layer.width, rows))
