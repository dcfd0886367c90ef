"""The SHA-256 by which the log names each policy (FIPS 180-4).

The host would need longer for a group's digests than for all its other work.
"""

import math
from typing import Any

import numpy as np
from numba import cuda, uint32

from pgterm.kernels.cuda.compiling import Kernel
from pgterm.kernels.cuda.intrinsics import Array, at, inline, unrolled

_PRIMES = [n for n in range(2, 312) if all(n % divisor for divisor in range(2, n))]
_FIRST = np.array([math.sqrt(prime) % 1 * 2**32 for prime in _PRIMES[:8]], np.uint32)
_CONSTANTS = np.array([math.cbrt(prime) % 1 * 2**32 for prime in _PRIMES], np.uint32)
_MASK = 2**32 - 1
_wide: Any = np.int64  # so that sums of words have room to carry


@inline
def _rotated(word: int, bits: int) -> int:
    return (word >> bits | word << (32 - bits)) & _MASK


@inline
def _padded_word(message: Array, length: int, blocks: int, i: int) -> int:
    """The message is read as big-endian words. A one follows it, and its bits are counted last."""
    if i < length:
        word = _wide(message[at(i)])
        return _rotated(word, 8) & 0xFF00FF00 | _rotated(word, 24) & 0x00FF00FF
    if i >= 16 * blocks - 2:
        return (32 * length >> 32 if i % 2 == 0 else 32 * length) & _MASK
    return 2**31 if i == length else 0


@unrolled(16)
def _load(n: int, words: Array, message: Array, length: int, blocks: int, block: int) -> None:
    words[n] = _padded_word(message, length, blocks, 16 * block + n)


@unrolled(64)
def _compress(t: int, words: Array, letters: Array) -> None:
    """Round t. The letters a to h stay where they are, and their names move."""
    if t >= 16:
        far, near = _wide(words[(t - 15) & 15]), _wide(words[(t - 2) & 15])
        mixed = _rotated(far, 7) ^ _rotated(far, 18) ^ far >> 3
        mixed += _rotated(near, 17) ^ _rotated(near, 19) ^ near >> 10
        words[t & 15] = (_wide(words[t & 15]) + _wide(words[(t - 7) & 15]) + mixed) & _MASK
    a = _wide(letters[(0 - t) & 7])
    b = _wide(letters[(1 - t) & 7])
    c = _wide(letters[(2 - t) & 7])
    e = _wide(letters[(4 - t) & 7])
    f = _wide(letters[(5 - t) & 7])
    g = _wide(letters[(6 - t) & 7])
    first = _wide(letters[(7 - t) & 7]) + _wide(_CONSTANTS[t]) + _wide(words[t & 15])
    first += (_rotated(e, 6) ^ _rotated(e, 11) ^ _rotated(e, 25)) + (e & f ^ ~e & g)
    second = (_rotated(a, 2) ^ _rotated(a, 13) ^ _rotated(a, 22)) + (a & b ^ a & c ^ b & c)
    letters[(3 - t) & 7] = (_wide(letters[(3 - t) & 7]) + first) & _MASK
    letters[(7 - t) & 7] = (first + second) & _MASK


@Kernel
def digest(requests: Array, policies: Array, length: int, digests: Array) -> None:
    """A thread for each request writes the first words of the digest of its policy's parameters."""
    index = cuda.grid(1)
    if index >= len(requests) or requests[index].policy < 0:
        return
    message = policies[requests[index].policy]
    blocks = (length + 2) // 16 + 1
    words, letters = cuda.local.array(16, uint32), cuda.local.array(8, uint32)
    total = cuda.local.array(8, uint32)
    for i in range(8):
        total[i] = _FIRST[i]
    for block in range(blocks):
        _load(words, message, length, blocks, block)
        for i in range(8):
            letters[i] = total[i]
        _compress(words, letters)
        for i in range(8):
            total[i] = (_wide(total[i]) + _wide(letters[i])) & _MASK
    digests[index, 0], digests[index, 1] = total[0], total[1]
