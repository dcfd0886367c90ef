"""The matrix product that every layer is made of, through tiles in shared memory.

A block computes TILE by TILE sums, and each of its threads PATCH by PATCH of them in registers.
"""

import math

from numba import cuda, float32

from pgterm.kernels.arrays import ZERO
from pgterm.kernels.cuda.device import THREADS, DeviceArray, inline

PATCH, DEPTH = 4, 16
SIDE = math.isqrt(THREADS)  # threads along a tile; a thread's rows and columns lie this far apart
TILE = SIDE * PATCH
_PADDED = TILE + 1  # so that writing down a column of the tile touches every bank


@inline
def _load(
    tile: DeviceArray, matrix: DeviceArray, by_rows: bool, first: int, count: int, k0: int, k1: int
) -> None:
    """tile[k, i] = term k0 + k of line first + i. Neighbouring threads read neighbouring memory."""
    for part in range(TILE * DEPTH // THREADS):
        entry = part * THREADS + cuda.threadIdx.x
        if by_rows:
            i, k = entry // DEPTH, entry % DEPTH
        else:
            i, k = entry % TILE, entry // TILE
        value = ZERO
        if first + i < count and k0 + k < k1:
            value = matrix[first + i, k0 + k] if by_rows else matrix[k0 + k, first + i]
        tile[k, i] = value


@inline
def corner() -> tuple[int, int]:
    """The row and column of this thread's first sum."""
    thread = cuda.threadIdx.x
    return cuda.blockIdx.x * TILE + thread // SIDE, cuda.blockIdx.y * TILE + thread % SIDE


@inline
def multiply(
    sums: DeviceArray,
    a: DeviceArray,
    a_by_rows: bool,
    rows: int,
    b: DeviceArray,
    b_by_rows: bool,
    columns: int,
    start: int,
    stop: int,
) -> None:
    """sums = this thread's patch of Σ_k a(row, k) b(column, k), for k from `start` to `stop`.

    A matrix that is `by_rows` holds line i's term k at [i, k], and otherwise at [k, i].
    """
    a_tile = cuda.shared.array((DEPTH, _PADDED), float32)
    b_tile = cuda.shared.array((DEPTH, _PADDED), float32)
    top, left = cuda.blockIdx.x * TILE, cuda.blockIdx.y * TILE
    down, across = cuda.threadIdx.x // SIDE, cuda.threadIdx.x % SIDE
    for i in range(PATCH):
        for j in range(PATCH):
            sums[i, j] = ZERO
    for k0 in range(start, stop, DEPTH):
        _load(a_tile, a, a_by_rows, top, rows, k0, stop)
        _load(b_tile, b, b_by_rows, left, columns, k0, stop)
        cuda.syncthreads()
        if top + down < rows and left + across < columns:
            for k in range(min(DEPTH, stop - k0)):
                for i in range(PATCH):
                    for j in range(PATCH):
                        sums[i, j] += a_tile[k, down + SIDE * i] * b_tile[k, across + SIDE * j]
        cuda.syncthreads()
