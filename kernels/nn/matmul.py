"""Matrix products on register tiles."""

from typing import Any

from pgterm.kernels.arrays import Floats, Single
from pgterm.kernels.compiler import tiles
from pgterm.kernels.compiler.cpu import TILING, VECTOR
from pgterm.kernels.compiler.jit import apart, inline

_, ROWS, VECTORS, SINGLE_ROW_VECTORS = TILING

_SLAB = 256  # rows of b that every tile uses before any goes on, so that they stay in cache


@inline
def _fill_tile(shape: Any, factors: Any, start: Floats, out: Floats, i: int, j: int) -> None:
    """The tile at [i, j] of start + a[:, first:stop] @ b[first:stop]."""
    a, b, first, stop = factors
    tile = tiles.load(shape, start, i, j)
    for k in range(first, stop):
        tile = tiles.add_outer(tile, a, i, k, tiles.row_of(tile, b, k, j))
    tiles.store(tile, out, i, j)


@apart
def multiply_add(a: Any, b: Floats, start: Floats, out: Floats) -> None:
    """out = start + a @ b, for out [m, n] and b [k, n], with n in whole vectors.

    `a` is at least [m, k], and may be transposed or `Gathered`. `start` is `out` itself, to
    accumulate, or a single row, such as a bias. Each element is summed in order of k whatever tile
    covers it, so a row gives the same bits alone as in a block.
    """
    for first in range(0, len(b), _SLAB):
        stop = min(first + _SLAB, len(b))
        _fill_tiles((a, b, first, stop), out if first else start, out)


@inline
def _fill_tiles(factors: Any, start: Floats, out: Floats) -> None:
    rows, columns = out.shape
    tall = rows - rows % ROWS
    wide = columns - columns % (VECTORS * VECTOR)
    for i in range(0, tall, ROWS):
        for j in range(0, wide, VECTORS * VECTOR):
            _fill_tile(tiles.zeros(ROWS, VECTORS), factors, start, out, i, j)

    # Columns that are too few for such a tile get taller ones, which keep as many sums in flight.
    if VECTORS > 1 and wide < columns:
        taller = rows - rows % 8
        last = columns - VECTOR
        for i in range(0, taller, 8):
            if wide < last:
                _fill_tile(tiles.zeros(8, 2), factors, start, out, i, wide)
            if columns % (2 * VECTOR):
                _fill_tile(tiles.zeros(8, 1), factors, start, out, i, last)
        if taller < tall:
            for j in range(wide, columns, VECTOR):
                _fill_tile(tiles.zeros(4, 1), factors, start, out, taller, j)

    # The rows left over still share their loads of `b`, in fours and then in twos.
    if ROWS > 4 and rows - tall >= 4:
        for j in range(0, columns, VECTOR):
            _fill_tile(tiles.zeros(4, 1), factors, start, out, tall, j)
        tall += 4
    if ROWS > 2 and rows - tall >= 2 and columns % (2 * VECTOR) == 0:
        for j in range(0, columns, 2 * VECTOR):
            _fill_tile(tiles.zeros(2, 2), factors, start, out, tall, j)
        tall += 2

    wide = columns - columns % (SINGLE_ROW_VECTORS * VECTOR)
    for i in range(tall, rows):
        for j in range(0, wide, SINGLE_ROW_VECTORS * VECTOR):
            _fill_tile(tiles.zeros(1, SINGLE_ROW_VECTORS), factors, start, out, i, j)
        for j in range(wide, columns, VECTOR):
            _fill_tile(tiles.zeros(1, 1), factors, start, out, i, j)


@inline
def dot(a: Floats, i: int, b: Floats, j: int) -> Single:
    """a[i] · b[j], over the width of `b`."""
    sums = tiles.zeros(1, 1)
    for k in range(0, b.shape[1], VECTOR):
        sums = tiles.add_product(sums, tiles.row_of(sums, a, i, k), tiles.row_of(sums, b, j, k))
    return tiles.total(sums)
