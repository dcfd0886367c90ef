"""Counter-based random numbers.

A stream is a 64-bit key, and its n-th number is a pure function of (key, n): the SplitMix64
output at that position. Nothing is consumed, so threads, evaluation and the order of work
cannot shift one another's draws.
"""

import math
from enum import IntEnum

import numpy as np

from pgterm.kernels.arrays import Doubles, Ints
from pgterm.kernels.compiler.jit import inline, kernel

_GOLDEN = np.uint64(0x9E3779B97F4A7C15)
_MIX_1 = np.uint64(0xBF58476D1CE4E5B9)
_MIX_2 = np.uint64(0x94D049BB133111EB)
_BRANCH = 0x5851F42D4C957F2D  # keeps a stream's children apart from its own numbers


class Purpose(IntEnum):
    """What a random stream is for. Each has its own, so that none can disturb another."""

    ACTOR_WEIGHTS = 0
    CRITIC_WEIGHTS = 1
    TRAINING = 2
    EVALUATION = 3
    COPIES = 4
    SHUFFLING = 5
    MEASURING = 6
    CONSTRUCTION = 7
    TESTING = 8
    RANKING = 9
    ESTIMATING = 10


@inline
def _bits(key: int, counter: int) -> np.uint64:
    z = np.uint64(key) + np.uint64(counter + 1) * _GOLDEN
    z = (z ^ (z >> np.uint64(30))) * _MIX_1
    z = (z ^ (z >> np.uint64(27))) * _MIX_2
    return z ^ (z >> np.uint64(31))


@kernel
def substream(key: int, index: int) -> int:
    """The key of a stream's `index`-th child. It is never negative, so it can seed Gymnasium."""
    return np.int64(_bits(key ^ _BRANCH, index) >> np.uint64(1))  # type: ignore[return-value]


def parent_key(seed: int, purpose: Purpose) -> int:
    """The key whose children are a run's streams for one purpose."""
    return substream(substream(0, seed), int(purpose))


def stream(seed: int, purpose: Purpose, index: int = 0) -> int:
    """The key for one purpose in one iteration or copy of a run."""
    return substream(parent_key(seed, purpose), index)


@inline
def uniform(key: int, counter: int, low: float, high: float) -> float:
    fraction = np.int64(_bits(key, counter) >> np.uint64(11)) * 2.0**-53
    return float(low + (high - low) * fraction)


@inline
def normal(key: int, counter: int) -> float:
    """Standard normal, by Box and Muller, from the two halves of one draw."""
    bits = _bits(key, counter)
    radius = (np.int64(bits >> np.uint64(24)) + 0.5) * 2.0**-40
    turn = np.int64(bits & np.uint64(0xFFFFFF)) * 2.0**-24
    return math.sqrt(-2 * math.log(radius)) * math.cos(2 * math.pi * turn)


@kernel
def fill(key: int, gaussian: bool, out: Doubles) -> None:
    """A stream's first numbers: standard normal, or uniform in ±1."""
    for i in range(len(out)):
        out[i] = normal(key, i) if gaussian else uniform(key, i, -1.0, 1.0)


@kernel
def fill_permutation(key: int, order: Ints) -> None:
    """Write a random ordering of 0, 1, 2, ..."""
    for i in range(len(order)):
        j = int(uniform(key, i, 0.0, 1.0) * (i + 1))
        order[i] = order[j]
        order[j] = i


@inline
def bits_for(count: int) -> int:
    """How many bits `shuffled` works in. With under six, some orderings are favoured."""
    bits = 6
    while 1 << bits < count:
        bits += 1
    return bits


@inline
def shuffled(key: int, position: int, count: int, bits: int) -> int:
    """The entry at a position of a random permutation of range(count), which is never stored.

    Adding, multiplying by an odd number and folding in the high bits each permute the numbers below
    a power of two. One that lands past `count` goes through again.
    """
    # The two constants show a GPU's compiler that 32-bit registers will do.
    bits &= 31
    mask = ((1 << bits) - 1) & 0x7FFFFFFF
    fold = (bits + 1) // 2
    while True:
        for turn in range(6):
            position = ((position + ((key >> 8 * turn) & mask)) * 0x2C1B3C6D) & mask
            position ^= position >> fold
        if position < count:
            return position


@kernel
def fill_shuffled(key: int, order: Ints) -> None:
    bits = bits_for(len(order))
    for i in range(len(order)):
        order[i] = shuffled(key, i, len(order), bits)
