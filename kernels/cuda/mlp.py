"""A layer's forward and backward passes over a batch, for networks too large for `fused.py`.

Weights are [outputs, inputs], as in a checkpoint. A gradient is summed over chunks of rows, each
into its own row of `partials`, which is laid out like the parameters.
"""

from numba import cuda, float32

from pgterm.kernels import activations
from pgterm.kernels.arrays import ONE, ZERO, Single
from pgterm.kernels.cuda.device import DeviceArray, inline, kernel
from pgterm.kernels.cuda.tiles import PATCH, SIDE, corner, multiply
from pgterm.kernels.cuda.twins import twin
from pgterm.kernels.network import Shape

LINEAR, TANH, RELU = range(3)

clamp, _tanh = twin(activations.clamp), twin(activations.tanh)


def activation_of(shape: Shape) -> int:
    """The activation of the network's hidden layers."""
    return RELU if shape.relu else TANH


@inline
def activated(total: float, activation: int) -> float:
    """A unit's output, from its weighted sum."""
    if activation == TANH:
        total = _tanh(total)
    elif activation == RELU and total < ZERO:
        total = ZERO  # type: ignore[assignment]
    return total


@inline
def derivative(output: Single, activation: int) -> Single:
    """A hidden unit's, from its output."""
    return ONE - output * output if activation == TANH else ONE if output > ZERO else ZERO


@inline
def scaled(value: Single, scaler: DeviceArray, j: int) -> Single:
    """One input, centred, scaled and clipped by the network's scaler."""
    return clamp((value - scaler[0, j]) * scaler[1, j], -scaler[2, j], scaler[2, j])


@kernel
def gather_inputs(
    observations: DeviceArray, rows: DeviceArray, scaler: DeviceArray, inputs: DeviceArray
) -> None:
    """Copy some rows of the observations, scaled, to the network's inputs."""
    entry, width = cuda.grid(1), inputs.shape[1]
    if entry < len(rows) * width:
        i, j = entry // width, entry % width
        inputs[i, j] = scaled(observations[rows[i], j], scaler, j)


@kernel
def forward(
    below: DeviceArray,
    rows: int,
    weights: DeviceArray,
    biases: DeviceArray,
    activation: int,
    above: DeviceArray,
) -> None:
    """One layer's outputs for every row, a tile to a block."""
    sums = cuda.local.array((PATCH, PATCH), float32)
    outputs, inputs = weights.shape
    multiply(sums, below, True, rows, weights, True, outputs, 0, inputs)
    top, left = corner()
    for i in range(PATCH):
        for j in range(PATCH):
            row, column = top + SIDE * i, left + SIDE * j
            if row < rows and column < outputs:
                above[row, column] = activated(sums[i, j] + biases[column], activation)


@kernel
def backward(
    deltas: DeviceArray,
    rows: int,
    weights: DeviceArray,
    below: DeviceArray,
    activation: int,
    onward: DeviceArray,
) -> None:
    """From the gradients at a layer's sums to those at the sums of the layer below."""
    sums = cuda.local.array((PATCH, PATCH), float32)
    outputs, inputs = weights.shape
    multiply(sums, deltas, True, rows, weights, False, inputs, 0, outputs)
    top, left = corner()
    for i in range(PATCH):
        for j in range(PATCH):
            row, column = top + SIDE * i, left + SIDE * j
            if row < rows and column < inputs:
                onward[row, column] = sums[i, j] * derivative(below[row, column], activation)


@kernel
def weight_grads(
    deltas: DeviceArray,
    outputs: int,
    below: DeviceArray,
    rows: int,
    partials: DeviceArray,
    offset: int,
) -> None:
    """One layer's gradient in its weights, summed over each chunk of rows."""
    sums = cuda.local.array((PATCH, PATCH), float32)
    inputs = below.shape[1]
    chunk, chunks = cuda.blockIdx.z, len(partials)
    multiply(
        sums,
        deltas,
        False,
        outputs,
        below,
        False,
        inputs,
        rows * chunk // chunks,
        rows * (chunk + 1) // chunks,
    )
    top, left = corner()
    for i in range(PATCH):
        for j in range(PATCH):
            row, column = top + SIDE * i, left + SIDE * j
            if row < outputs and column < inputs:
                partials[chunk, offset + row * inputs + column] = sums[i, j]


@kernel
def column_sums(
    values: DeviceArray, first: int, width: int, rows: int, partials: DeviceArray, offset: int
) -> None:
    """For whatever each row simply adds to: biases, log standard deviations and measures."""
    entry, chunks = cuda.grid(1), len(partials)
    if entry < chunks * width:
        chunk, column, total = entry // width, entry % width, ZERO
        for row in range(rows * chunk // chunks, rows * (chunk + 1) // chunks):
            total += values[row, first + column]
        partials[chunk, offset + column] = total
