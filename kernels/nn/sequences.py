"""A batch as sequences of steps, through which a network's memory and its gradient flow.

Each step has the state that the network had before it. A pass over some rows uses that only where
a row does not carry on from the one above. Without memory, every sequence is one step long.
"""

from typing import NamedTuple

import numpy as np

from pgterm.kernels.arrays import Bytes, Floats, Ints
from pgterm.kernels.compiler.jit import inline

# Rows that go through every layer together, so that their values stay in cache for the backward
# pass. With memory, more are worth it, as their sequences share products.
_BLOCK, _BLOCK_OF_SEQUENCES = 96, 256
_LEAST_BLOCK = 12  # which every tiling's height divides
_MOST_VALUES = 2**23  # of a block, as a picture leaves many

LONGEST = 1024  # steps of a sequence. The state goes on past that, but the gradient does not


class Memory(NamedTuple):
    """A network's memory at each step of a batch."""

    states: Floats  # [steps, memory]: before the step
    follows: Bytes  # whether the step is in the same sequence as the one before


NO_MEMORY = Memory(np.empty((0, 0), np.float32), np.empty(0, np.uint8))


def block_size(columns: int, memory: int) -> int:
    """How many rows a block has, if each takes that many columns of a workspace."""
    fitting = max(_MOST_VALUES // columns // _LEAST_BLOCK, 1) * _LEAST_BLOCK
    return min(fitting, _BLOCK_OF_SEQUENCES if memory else _BLOCK)


def most_rows(block: int, memory: int) -> int:
    """The most rows that a block can have, as it goes on to the end of its last sequence."""
    return block + LONGEST if memory else block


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
def block_from(memory: Memory, rows: Ints, start: int, size: int) -> Ints:
    """The block of these rows that begins at `start`."""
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
