"""A batch as sequences of steps, through which a network's memory and its gradient flow.

Each step has the state that the network had before it. A pass over some rows uses that only where
a row does not carry on from the one above. Without memory, every sequence is one step long.
"""

from typing import NamedTuple

import numpy as np

from pgterm.kernels.arrays import Bytes, Floats, Ints
from pgterm.kernels.compiler.jit import inline

# Rows that go through every layer together. Their values stay in cache for the backward pass, and
# every tiling's height divides it.
BLOCK = 96
# With memory, a block is the fewest whole sequences that have this many, as they share products.
_BLOCK_OF_SEQUENCES = 256

LONGEST = 1024  # steps of a sequence. The state goes on past that, but the gradient does not


class Memory(NamedTuple):
    """A network's memory at each step of a batch."""

    states: Floats  # [steps, memory]: before the step
    follows: Bytes  # whether the step is in the same sequence as the one before


NO_MEMORY = Memory(np.empty((0, 0), np.float32), np.empty(0, np.uint8))


def most_rows(memory: int) -> int:
    """Of a block, for a network with that much memory."""
    return _BLOCK_OF_SEQUENCES + LONGEST if memory else BLOCK


@inline
def carries_on(memory: Memory, rows: Ints, i: int) -> bool:
    """Whether rows[i] is the next step after rows[i − 1], in one sequence."""
    if i == 0 or len(memory.follows) == 0:
        return False
    return bool(memory.follows[rows[i]] and rows[i] == rows[i - 1] + 1)


@inline
def next_start(memory: Memory, rows: Ints, i: int) -> int:
    """The first place from i on at which the rows can be cut, without cutting a sequence."""
    while i < len(rows) and carries_on(memory, rows, i):
        i += 1
    return min(i, len(rows))


@inline
def block_from(memory: Memory, rows: Ints, start: int) -> Ints:
    """The block of these rows that begins at `start`."""
    size = _BLOCK_OF_SEQUENCES if len(memory.follows) else BLOCK
    return rows[start : next_start(memory, rows, start + size)]


@inline
def share_of(memory: Memory, rows: Ints, index: int, shares: int) -> slice:
    """One of some nearly equal shares of the rows, in whole sequences."""
    start = next_start(memory, rows, len(rows) * index // shares)
    return slice(start, next_start(memory, rows, len(rows) * (index + 1) // shares))


def rows_in_order(memory: Memory, orders: Ints) -> Ints:
    """For each ordering of a batch's sequences, its rows in that order."""
    starts = np.flatnonzero(memory.follows == 0)
    lengths = np.diff(starts, append=len(memory.follows))[orders]
    moved_by = starts[orders] - (lengths.cumsum(axis=1) - lengths)
    shifts = np.repeat(moved_by.ravel(), lengths.ravel()).reshape(len(orders), -1)
    rows: Ints = np.arange(len(memory.follows)) + shifts
    return rows
