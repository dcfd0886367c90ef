"""The one matrix product: a block's, with its sums in registers.

The result is cut into patches, and a warp computes one at a time. Each thread owns the sums that
the tensor cores' m16n8k8 instruction would give it, so that one caller serves every `Arithmetic`.
"""

import enum
import itertools
import math
from typing import Any, NamedTuple

from numba import cuda, float32

from pgterm.kernels.arrays import ZERO
from pgterm.kernels.cuda.compiling import WARP, Array, at, inline, instruction
from pgterm.kernels.cuda.twins import namespace

TILE_ROWS, TILE_COLUMNS, TILE_TERMS = 16, 8, 8
_MOST_TILES = 4  # along either side of a patch


class Arithmetic(enum.Enum):
    """How float32 matrices are multiplied."""

    PLAIN = enum.auto()  # by multiply-adds, on any GPU and in the simulator
    SPLIT = enum.auto()  # by three products on tensor cores, nearly as exactly
    TF32 = enum.auto()  # by one, which keeps 10 bits of each factor


_mma = instruction(
    "mma.sync.aligned.m16n8k8.row.col.f32.tf32.tf32.f32 "
    "{$0,$1,$2,$3}, {$4,$5,$6,$7}, {$8,$9}, {$10,$11,$12,$13};",
    "=f,=f,=f,=f,r,r,r,r,r,r,f,f,f,f",
)
_high_bits = instruction("and.b32 $0, $1, 0xffffe000;", "=f,f")


@inline
def _low(x: float) -> Any:
    """What the tensor cores leave out of a factor."""
    return x - _high_bits((x,))


class Operand(NamedTuple):
    """Where a matrix lies in a vector. A's lines are its rows, and B's are its columns.

    In shared memory, a stride of 4 more than a multiple of 8 avoids most bank conflicts.
    """

    start: int
    between_lines: int
    between_terms: int


class Patches(NamedTuple):
    """How a result is shared among a block's warps. `tall` and `wide` count a patch's tiles."""

    tall: int
    wide: int
    across: int
    number: int
    turns: int  # that each warp takes

    @property
    def sums(self) -> int:
        """How many a thread holds of one patch."""
        return 4 * self.tall * self.wide


def patches_of(rows: int, columns: int, warps: int) -> Patches:
    """The patches that leave the busiest warp the fewest loads and products."""
    down, across, options = rows // TILE_ROWS, columns // TILE_COLUMNS, []
    for tall, wide in itertools.product(range(1, _MOST_TILES + 1), repeat=2):
        if down % tall == 0 and across % wide == 0:
            number = down // tall * (across // wide)
            options.append(Patches(tall, wide, across // wide, number, math.ceil(number / warps)))
    return min(options, key=lambda x: x.turns * (2 * x.tall + x.wide + x.tall * x.wide))


def _repeated(add: Any, times: int, a_step: int, b_step: int) -> Any:
    """`add` for that many steps in a row. The compiler would not unroll so long a loop."""
    if times == 1:
        return add
    half = times // 2
    earlier = _repeated(add, half, a_step, b_step)
    later = _repeated(add, times - half, a_step, b_step) if times % 2 else earlier

    @inline
    def both(sums: Array, of_a: Array, own_a: int, of_b: Array, own_b: int) -> None:
        earlier(sums, of_a, own_a, of_b, own_b)
        later(sums, of_a, own_a + half * a_step, of_b, own_b + half * b_step)

    return both


def product(
    patches: Patches, terms: int, a: Operand, b: Operand, warps: int, arithmetic: Arithmetic
) -> Any:
    """Device functions for sums += A B, a patch at a time. Every size is a constant in them."""
    tall, wide, across, number, _ = patches
    size, a_size, b_size = patches.sums, 4 * tall, 2 * wide
    (a_start, a_row, a_term), (b_start, b_column, b_term) = a, b
    every_warp_works, split = number % warps == 0, arithmetic is Arithmetic.SPLIT
    # A thread may take any two of a tile's eight terms, if it takes the same two of A and of B.
    first, second = (2, 1) if a_term != 1 and b_term != 1 else (1, 4)
    steps = terms // TILE_TERMS
    unrolled = max(x for x in range(1, 9) if steps % x == 0)

    @inline
    def patch(turn: int) -> int:
        # The mask lets the compiler see the range.
        return int(turn * warps + (cuda.threadIdx.x // WARP & warps - 1))

    @inline
    def busy(turn: int) -> bool:
        """Whether this warp has a patch in that turn."""
        return every_warp_works or patch(turn) < number

    @inline
    def corner(turn: int) -> tuple[int, int]:
        return patch(turn) // across * tall * TILE_ROWS, patch(turn) % across * wide * TILE_COLUMNS

    @inline
    def offsets(n: int) -> tuple[int, int]:
        """The row and column of a thread's nth sum, from those of its first."""
        return n // (4 * wide) * TILE_ROWS + (n & 2) * 4, n // 4 % wide * TILE_COLUMNS + (n & 1)

    @inline
    def place(turn: int, n: int) -> tuple[int, int]:
        """The row and column of this thread's nth sum."""
        (top, left), (down, right), thread = corner(turn), offsets(n), cuda.threadIdx.x
        return top + (thread >> 2 & 7) + down, left + 2 * (thread & 3) + right

    @inline
    def clear(sums: Array) -> None:
        for n in range(size):
            sums[n] = ZERO

    @inline
    def add_plainly(sums: Array, turn: int, of_a: Array, of_b: Array) -> None:
        top, left = place(turn, 0)
        own_a, own_b = a_start + top * a_row, b_start + left * b_column
        for k in range(terms):
            for n in range(size):
                i, j = offsets(n)
                factor = of_a[at(own_a + i * a_row + k * a_term)]
                sums[n] += factor * of_b[at(own_b + j * b_column + k * b_term)]

    @inline
    def add_eight_terms(sums: Array, of_a: Array, own_a: int, of_b: Array, own_b: int) -> None:
        x, y = cuda.local.array(a_size, float32), cuda.local.array(b_size, float32)
        for n in range(a_size):
            i, k = n // 4 * TILE_ROWS + (n & 1) * 8, (n >> 1 & 1) * second
            x[n] = of_a[at(own_a + i * a_row + k * a_term)]
        for n in range(b_size):
            j, k = n // 2 * TILE_COLUMNS, (n & 1) * second
            y[n] = of_b[at(own_b + j * b_column + k * b_term)]
        for tile in range(tall * wide):
            i, j, n = tile // wide * 4, tile % wide * 2, 4 * tile
            p, q = (x[i], x[i + 1], x[i + 2], x[i + 3]), (y[j], y[j + 1])
            c = sums[n], sums[n + 1], sums[n + 2], sums[n + 3]
            if split:
                c = _mma((_low(p[0]), _low(p[1]), _low(p[2]), _low(p[3])) + q + c)  # noqa: RUF005
                c = _mma(p + (_low(q[0]), _low(q[1])) + c)  # noqa: RUF005
            sums[n], sums[n + 1], sums[n + 2], sums[n + 3] = _mma(p + q + c)

    a_step, b_step = TILE_TERMS * a_term, TILE_TERMS * b_term
    add_many_terms = _repeated(add_eight_terms, unrolled, a_step, b_step)

    @inline
    def add_on_tensor_cores(sums: Array, turn: int, of_a: Array, of_b: Array) -> None:
        (top, left), thread = corner(turn), cuda.threadIdx.x
        line, term = thread >> 2 & 7, (thread & 3) * first
        own_a = a_start + (top + line) * a_row + term * a_term
        own_b = b_start + (left + line) * b_column + term * b_term
        step = 0
        while step < steps:  # `range` would keep three counters
            add_many_terms(sums, of_a, own_a + step * a_step, of_b, own_b + step * b_step)
            step += unrolled

    add = add_plainly if arithmetic is Arithmetic.PLAIN else add_on_tensor_cores
    return namespace(busy=busy, place=place, clear=clear, add=add)
