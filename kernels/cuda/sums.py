"""Float64 vectors: their sums, by a tree of fixed shape, and simple work on each entry."""

import math

import numpy as np
from numba import cuda, float64

from pgterm.kernels.cuda import device
from pgterm.kernels.cuda.device import THREADS, DeviceArray, inline, kernel

_MOST_BLOCKS = 1024


def tree_threads(count: int) -> int:
    """A block for `block_sum`: a power of two."""
    return min(1 << (count - 1).bit_length(), THREADS)


@inline
def block_sum(value: float) -> float:
    """Every thread must call it, and the first gets the sum. It can be used once in a kernel."""
    terms = cuda.shared.array(THREADS, float64)
    thread, half = cuda.threadIdx.x, cuda.blockDim.x // 2
    terms[thread] = value
    cuda.syncthreads()
    while half:
        if thread < half:
            terms[thread] += terms[thread + half]
        cuda.syncthreads()
        half //= 2
    return terms[0]  # type: ignore[no-any-return]


@kernel
def _power_sums(values: DeviceArray, centre: float, squared: bool, totals: DeviceArray) -> None:
    total = 0.0
    for i in range(cuda.grid(1), len(values), cuda.gridsize(1)):
        offset = values[i] - centre
        total += offset * offset if squared else offset
    total = block_sum(total)
    if cuda.threadIdx.x == 0:
        totals[cuda.blockIdx.x] = total


def summarise(values: DeviceArray) -> tuple[float, float]:
    """Mean and standard deviation. Equal values give exactly 0 for the second."""
    count = len(values)
    totals = device.empty(min(math.ceil(count / THREADS), _MOST_BLOCKS), dtype=np.float64)

    def mean(centre: float, squared: bool) -> float:
        device.launch(
            _power_sums, len(totals), tree_threads(count), values, centre, squared, totals
        )
        return float(device.download(totals).sum()) / count

    first = float(device.download(values[:1])[0])
    centre = first + mean(first, False)
    return centre, math.sqrt(mean(centre, True))


@kernel
def to_targets(values: DeviceArray, centre: float, scale: float, out: DeviceArray) -> None:
    """Normalise, and round to the networks' float32."""
    i = cuda.grid(1)
    if i < len(values):
        out[i] = (values[i] - centre) / scale


@kernel
def combine(first: DeviceArray, factor: float, second: DeviceArray, out: DeviceArray) -> None:
    """out = first + factor × second."""
    i = cuda.grid(1)
    if i < len(first):
        out[i] = first[i] + factor * second[i]


@kernel
def scatter_values(outputs: DeviceArray, rows: DeviceArray, out: DeviceArray) -> None:
    """A critic's outputs, widened, to their rows."""
    i = cuda.grid(1)
    if i < len(rows):
        out[rows[i]] = outputs[i, 0]
