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
from pgterm.kernels.cuda.intrinsics import WARP, Array, at, inline, instruction, pair, unrolled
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
    """Where a matrix lies in a vector. A's lines are its rows, and B's are its columns."""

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
    down, across = rows // TILE_ROWS, columns // TILE_COLUMNS
    options = []
    for tall, wide in itertools.product(range(1, _MOST_TILES + 1), repeat=2):
        if down % tall == 0 and across % wide == 0:
            number = down // tall * (across // wide)
            options.append(Patches(tall, wide, across // wide, number, math.ceil(number / warps)))
    return min(options, key=lambda x: x.turns * (2 * x.tall + x.wide + x.tall * x.wide))


def _two_terms(operand: Operand, apart: int) -> Any:
    """A device function that loads a term of a line, and the one that many after it."""
    distance = apart * operand.between_terms
    if distance == 1 and operand.start % 2 == operand.between_lines % 2 == 0:
        return pair
    return inline(lambda vector, i: (vector[at(i)], vector[at(i + distance)]))


def product(
    patches: Patches, terms: int, a: Operand, b: Operand, warps: int, arithmetic: Arithmetic
) -> Any:
    """Device functions for sums += A B, a patch at a time. Every size is a constant in them."""
    tall, wide, across, number, _ = patches
    size = patches.sums
    a_size, b_size = 4 * tall, 2 * wide
    (a_start, a_row, a_term), (b_start, b_column, b_term) = a, b
    every_warp_works = number % warps == 0
    split = arithmetic is Arithmetic.SPLIT
    # A thread may take any two of a tile's eight terms, if it takes the same two of A and of B.
    # Neighbours come in one load, and otherwise those four apart meet fewer bank conflicts.
    first, second = (2, 1) if a_term == 1 else (1, 4)
    a_terms, b_terms = _two_terms(a, second), _two_terms(b, second)
    steps = terms // TILE_TERMS
    # Unrolled any further, the code would not stay in the GPU's cache of instructions.
    most_in_a_row = 2 if split and steps <= 8 else 8
    in_a_row = max(x for x in range(1, most_in_a_row + 1) if steps % x == 0)

    @inline
    def patch(turn: int) -> int:
        # The mask lets the compiler see the range.
        return int(turn * warps + (cuda.threadIdx.x // WARP & (warps - 1)))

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
        top, left = corner(turn)
        down, right = offsets(n)
        thread = cuda.threadIdx.x
        return top + (thread >> 2 & 7) + down, left + 2 * (thread & 3) + right

    @unrolled(size)
    def clear(n: int, sums: Array) -> None:
        sums[n] = ZERO

    @unrolled(size)
    def add_term(n: int, sums: Array, of_a: Array, own_a: int, of_b: Array, own_b: int) -> None:
        i, j = offsets(n)
        sums[n] += of_a[at(own_a + i * a_row)] * of_b[at(own_b + j * b_column)]

    @inline
    def add_plainly(sums: Array, turn: int, of_a: Array, of_b: Array) -> None:
        top, left = place(turn, 0)
        own_a, own_b = a_start + top * a_row, b_start + left * b_column
        for k in range(terms):
            add_term(sums, of_a, own_a + k * a_term, of_b, own_b + k * b_term)

    @unrolled(in_a_row)
    def add_terms(step: int, sums: Array, of_a: Array, own_a: int, of_b: Array, own_b: int) -> None:
        x, y = cuda.local.array(a_size, float32), cuda.local.array(b_size, float32)
        own_a, own_b = own_a + step * TILE_TERMS * a_term, own_b + step * TILE_TERMS * b_term
        for half in range(2 * tall):
            n = half // 2 * 4 + half % 2
            x[n], x[n + 2] = a_terms(of_a, own_a + half * 8 * a_row)
        for tile in range(wide):
            y[2 * tile], y[2 * tile + 1] = b_terms(of_b, own_b + tile * TILE_COLUMNS * b_column)
        for tile in range(tall * wide):
            i, j, n = tile // wide * 4, tile % wide * 2, 4 * tile
            p, q = (x[i], x[i + 1], x[i + 2], x[i + 3]), (y[j], y[j + 1])
            c = sums[n], sums[n + 1], sums[n + 2], sums[n + 3]
            if split:
                c = _mma((_low(p[0]), _low(p[1]), _low(p[2]), _low(p[3])) + q + c)  # noqa: RUF005
                c = _mma(p + (_low(q[0]), _low(q[1])) + c)  # noqa: RUF005
            sums[n], sums[n + 1], sums[n + 2], sums[n + 3] = _mma(p + q + c)

    @inline
    def add_on_tensor_cores(sums: Array, turn: int, of_a: Array, of_b: Array) -> None:
        top, left = corner(turn)
        thread = cuda.threadIdx.x
        line, term = thread >> 2 & 7, (thread & 3) * first
        own_a = a_start + (top + line) * a_row + term * a_term
        own_b = b_start + (left + line) * b_column + term * b_term
        step = 0
        while step < steps:  # `range` would keep three counters
            k = step * TILE_TERMS
            add_terms(sums, of_a, own_a + k * a_term, of_b, own_b + k * b_term)
            step += in_a_row

    add = add_plainly if arithmetic is Arithmetic.PLAIN else add_on_tensor_cores
    return namespace(busy=busy, place=place, clear=clear, add=add)
