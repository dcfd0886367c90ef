"""Sums over a batch, in float64 and by trees of fixed shape, and simple work on each entry.

BLOCKS blocks each sum up a part, whatever the batch's size, and the host joins their few figures.
"""

import math
from collections.abc import Sequence

import numpy as np
from numba import cuda, float64

from pgterm.kernels.arrays import Doubles
from pgterm.kernels.cuda import device
from pgterm.kernels.cuda.device import THREADS, WIDE, DeviceArray, Scratch, inline, kernel, part
from pgterm.kernels.tape import CUT, GOING, Tape

BLOCKS = THREADS // 4
MOST_COPIED = 12
# What a block finds: of any numbers, and of a tape's finished episodes the rest too.
COUNT, MEAN, SQUARES, LEAST, GREATEST, LENGTHS, WORST_ENDING = range(7)
_MOMENTS, EPISODE_FIGURES = SQUARES + 1, WORST_ENDING + 1


@inline
def _over_block(value: float, greatest: bool) -> float:
    terms = cuda.shared.array(WIDE, float64)
    thread, half = cuda.threadIdx.x, cuda.blockDim.x // 2
    terms[thread] = value
    cuda.syncthreads()
    while half:
        if thread < half:
            own, other = terms[thread], terms[thread + half]
            terms[thread] = max(own, other) if greatest else own + other
        cuda.syncthreads()
        half //= 2
    found: float = terms[0]
    cuda.syncthreads()
    return found


@inline
def block_sum(value: float) -> float:
    """Every thread must call it, and each gets the sum. Their number is a power of two."""
    return _over_block(value, False)


@inline
def _block_moments(values: DeviceArray, out: DeviceArray) -> None:
    """The mean is taken about the first value, so that equal values have no deviation at all."""
    start, stop = part(len(values), cuda.blockIdx.x, BLOCKS)
    first, offset, squares = np.float64(values[0]), 0.0, 0.0
    for i in range(start + cuda.threadIdx.x, stop, THREADS):
        offset += values[i] - first
    mean = first + block_sum(offset) / max(stop - start, 1)
    for i in range(start + cuda.threadIdx.x, stop, THREADS):
        squares += (values[i] - mean) * (values[i] - mean)
    squares = block_sum(squares)
    if cuda.threadIdx.x == 0:
        out[COUNT], out[MEAN], out[SQUARES] = stop - start, mean, squares


@kernel
def _of_vectors(vectors: tuple[DeviceArray, ...], out: DeviceArray) -> None:
    _block_moments(vectors[cuda.blockIdx.y], out[cuda.blockIdx.y, cuda.blockIdx.x])


@kernel
def _of_columns(rows: DeviceArray, out: DeviceArray) -> None:
    _block_moments(rows[:, cuda.blockIdx.y], out[cuda.blockIdx.y, cuda.blockIdx.x])


def joined(blocks: Doubles) -> tuple[Doubles, Doubles]:
    """The mean and summed squared deviation, from [..., blocks, figures] (Chan et al., 1979)."""
    counts, means, first = blocks[..., COUNT], blocks[..., MEAN], blocks[..., :1, MEAN]
    with np.errstate(over="ignore", invalid="ignore"):
        mean = first + (counts * (means - first)).sum(-1, keepdims=True) / counts.sum(-1)[..., None]
        return mean[..., 0], (blocks[..., SQUARES] + counts * (means - mean) ** 2).sum(-1)


def moments(vectors: Sequence[DeviceArray], scratch: Scratch) -> tuple[Doubles, Doubles]:
    """`joined` for each of up to four vectors."""
    out, four = scratch.take(len(vectors), BLOCKS, _MOMENTS), (*vectors, *[vectors[0]] * 3)[:4]
    device.launch(_of_vectors, (BLOCKS, len(vectors)), THREADS, four, out)
    return joined(device.download(out))


def column_moments(rows: DeviceArray, scratch: Scratch) -> tuple[Doubles, Doubles]:
    """`joined` for each column."""
    out = scratch.take(rows.shape[1], BLOCKS, _MOMENTS)
    device.launch(_of_columns, (BLOCKS, rows.shape[1]), THREADS, rows, out)
    return joined(device.download(out))


@kernel
def survey(tape: Tape, every: int, out: DeviceArray) -> None:
    """Each block's EPISODE_FIGURES, and after those the observations and outputs of spaced rows."""
    start, stop = part(len(tape.endings), cuda.blockIdx.x, BLOCKS)
    count, lengths, worst, least, greatest = 0.0, 0.0, 0.0, math.inf, -math.inf
    for row in range(start + cuda.threadIdx.x, stop, THREADS):
        worst = max(worst, float(tape.endings[row]))
        if GOING < tape.endings[row] < CUT:
            count, lengths = count + 1, lengths + tape.lengths[row]
            least, greatest = min(least, tape.returns[row]), max(greatest, tape.returns[row])
    count, lengths, worst = block_sum(count), block_sum(lengths), _over_block(worst, True)
    least, greatest = -_over_block(-least, True), _over_block(greatest, True)

    offset = squares = 0.0
    for row in range(start + cuda.threadIdx.x, stop, THREADS):
        offset += tape.returns[row] - least if GOING < tape.endings[row] < CUT else 0.0
    mean = least + block_sum(offset) / max(count, 1.0)
    for row in range(start + cuda.threadIdx.x, stop, THREADS):
        squares += (tape.returns[row] - mean) ** 2 if GOING < tape.endings[row] < CUT else 0.0
    figures = count, mean, block_sum(squares), least, greatest, lengths, worst
    if cuda.threadIdx.x == 0:
        for figure in range(EPISODE_FIGURES):
            out[cuda.blockIdx.x * EPISODE_FIGURES + figure] = figures[figure]

    inputs, first = tape.observations.shape[1], BLOCKS * EPISODE_FIGURES
    width = inputs + tape.outputs.shape[1]
    for entry in range(cuda.grid(1), len(out) - first, cuda.gridsize(1)):
        row, j = entry // width * every, entry % width
        out[first + entry] = (
            tape.observations[row, j] if j < inputs else tape.outputs[row, j - inputs]
        )


@kernel
def to_targets(values: DeviceArray, centre: float, scale: float, out: DeviceArray) -> None:
    """Normalise, and round to the networks' float32."""
    i = cuda.grid(1)
    if i < len(values):
        out.flat[i] = (values[i] - centre) / scale


@kernel
def combine(first: DeviceArray, factor: float, second: DeviceArray, out: DeviceArray) -> None:
    """out = first + factor × second."""
    i = cuda.grid(1)
    if i < len(first):
        out[i] = first[i] + factor * second[i]


@kernel
def count_up(out: DeviceArray) -> None:
    """0, 1, 2, ... along one row."""
    i = cuda.grid(1)
    if i < out.shape[1]:
        out[0, i] = i


@kernel
def copy_words(sources: tuple[DeviceArray, ...], out: DeviceArray) -> None:
    """Lay as many of MOST_COPIED vectors end to end as the grid is high."""
    source, start = sources[cuda.blockIdx.y], 0
    for earlier in range(cuda.blockIdx.y):
        start += len(sources[earlier])
    for i in range(cuda.grid(1), len(source), cuda.gridsize(1)):
        out[start + i] = source[i]
