"""tanh and ReLU over a block, written so that LLVM vectorises them."""

from typing import Any

import numpy as np

from pgterm.kernels.arrays import ONE, ZERO, Floats, Single
from pgterm.kernels.compiler import tiles
from pgterm.kernels.compiler.cpu import VECTOR
from pgterm.kernels.compiler.jit import inline

LINEAR, TANH, RELU = range(3)

# A minimax fit of x·P(x²)/Q(x²) to tanh on [0, 7.9], with the derivative at zero held at 1.
_EDGE = np.float32(7.9)
_P1, _P2, _P3 = np.array([0.129336934, 2.95969085e-3, 1.15236774e-5], np.float32)
_Q1, _Q2, _Q3, _Q4 = np.array([0.462669325, 2.38508756e-2, 2.39902858e-4, 2.49001773e-7], "f")


@inline
def clamp(x: Single, low: Single, high: Single) -> Single:
    """x within its bounds. Unlike `min(max(...))`, it lets NaN through."""
    x = low if low > x else x
    return high if high < x else x


@inline
def _fit(x: Any) -> Any:
    u = x * x
    above = ((_P3 * u + _P2) * u + _P1) * u + ONE
    below = (((_Q4 * u + _Q3) * u + _Q2) * u + _Q1) * u + ONE
    return x * above / below


@inline
def tanh(x: Single) -> Single:
    """tanh to within 1e-6. The library's is a scalar call, about fifty times slower."""
    return _fit(clamp(x, -_EDGE, _EDGE))


@inline
def tanh_of_vector(x: Any) -> Any:
    """`tanh`, for a tile of one row."""
    return _fit(tiles.at_most(tiles.at_least(x, -_EDGE), _EDGE))


@inline
def _tanh_of_tile(shape: Any, block: Floats, i: int, j: int) -> None:
    tiles.store(tanh_of_vector(tiles.row_of(shape, block, i, j)), block, i, j)


@inline
def activate(block: Floats, activation: int) -> None:
    """Apply the activation in place, to rows of whole vectors."""
    flat = block.flat
    rows, columns = block.shape
    if activation == RELU:
        for i in range(block.size):
            flat[i] = ZERO if flat[i] < ZERO else flat[i]
    if activation != TANH:
        return
    # A plain loop would take one register at a time, and load all ten constants again for each.
    wide = columns - columns % (2 * VECTOR)
    for i in range(rows):
        for j in range(0, wide, 2 * VECTOR):
            _tanh_of_tile(tiles.zeros(1, 2), block, i, j)
        if wide < columns:
            _tanh_of_tile(tiles.zeros(1, 1), block, i, wide)


@inline
def scale_by_derivative(deltas: Floats, activated: Floats, activation: int) -> None:
    """The chain rule through the activation, whose derivative follows from its output."""
    flat, outputs = deltas.flat, activated.flat
    if activation == RELU:
        for i in range(deltas.size):
            flat[i] = flat[i] if outputs[i] > ZERO else ZERO
    elif activation == TANH:
        for i in range(deltas.size):
            flat[i] *= ONE - outputs[i] * outputs[i]
