"""The first layer for one-hot observations, where a product with its matrix is a row lookup.

Normalising makes such an input dense, but only in a simple way. Entry j is cold[j] everywhere
except at the hot one, where it is higher by a `rise`. So

    b + x W = (b + cold W) + rise W[hot],

and the bracket, `Network.when_cold`, changes only with the weights. A row of the inputs holds
just the hot index and its rise.
"""

from pgterm.kernels.arrays import ONE, ZERO, Floats, Single
from pgterm.kernels.compiler.jit import helper, inline
from pgterm.kernels.nn.activations import clamp
from pgterm.kernels.nn.network import Network, Shape, bias_row

_HOT, _RISE = range(2)


@inline
def _scaled(network: Network, entry: Single, j: int) -> Single:
    scaler = network.scaler
    return clamp((entry - scaler[0, j]) * scaler[1, j], -scaler[2, j], scaler[2, j])


@inline
def _units(shape: Shape) -> int:
    return shape.width if shape.depth else shape.outputs


@inline
def _weight(shape: Shape, j: int, unit: int) -> tuple[int, int]:
    """Where input j's weight lies in the matrix. An output layer has a row for each unit."""
    return (j, unit) if shape.depth else (unit, j)


@helper
def refresh(network: Network) -> None:
    """Bring `when_cold` up to date."""
    shape, weights, sums = network.shape, network.weights, network.when_cold
    biases = weights[shape.inputs if shape.depth else bias_row(shape) :].flat
    for unit in range(_units(shape)):
        sums[unit] = biases[unit]
    for j in range(shape.inputs):
        cold = _scaled(network, ZERO, j)
        for unit in range(_units(shape) if cold else 0):
            sums[unit] += cold * weights[_weight(shape, j, unit)]


@helper
def set_input(network: Network, observation: Floats, inputs: Floats) -> None:
    """Find the hot entry, by a sum that vectorises."""
    hot = 0
    for j in range(len(observation)):
        hot += j if observation[j] else 0
    inputs[_HOT], inputs[_RISE] = hot, _scaled(network, ONE, hot) - _scaled(network, ZERO, hot)


@helper
def forward(network: Network, inputs: Floats, sums: Floats) -> None:
    """The first layer's sums, for as many rows as `sums` has."""
    shape, weights = network.shape, network.weights
    for i in range(len(sums)):
        hot, rise = int(inputs[i, _HOT]), inputs[i, _RISE]
        for unit in range(_units(shape)):
            sums[i, unit] = network.when_cold[unit] + rise * weights[_weight(shape, hot, unit)]


@helper
def backward(network: Network, inputs: Floats, deltas: Floats, gradient: Floats) -> None:
    """Add the gradient of the first layer's weights. It sums `deltas` into their first row."""
    shape = network.shape
    for i in range(len(deltas)):
        hot, rise = int(inputs[i, _HOT]), inputs[i, _RISE]
        for unit in range(_units(shape)):
            gradient[_weight(shape, hot, unit)] += rise * deltas[i, unit]
        for unit in range(_units(shape) if i else 0):
            deltas[0, unit] += deltas[i, unit]
    for j in range(shape.inputs):
        cold = _scaled(network, ZERO, j)
        for unit in range(_units(shape) if cold else 0):
            gradient[_weight(shape, j, unit)] += cold * deltas[0, unit]
