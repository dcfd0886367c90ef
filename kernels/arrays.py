"""The array types that kernels exchange, and how to allocate them."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pgterm.kernels.compiler.jit import inline

Floats = NDArray[np.float32]
Doubles = NDArray[np.float64]
Ints = NDArray[np.int64]
Bytes = NDArray[np.uint8]

# Inside a kernel `float32 * 0.5` is float64, so single-precision scalars are spelt out.
Single = Any
ZERO = np.float32(0)
HALF = np.float32(0.5)
ONE = np.float32(1)

CACHE_LINE = 64


def aligned_zeros(*shape: int, dtype: Any = np.float32) -> NDArray[Any]:
    """Zeros that start on a cache line and share none with another array."""
    size = np.dtype(dtype).itemsize * math.prod(shape)
    raw = np.zeros(size + 2 * CACHE_LINE, np.uint8)
    start = -raw.ctypes.data % CACHE_LINE
    zeros: NDArray[Any] = raw[start : start + size].view(dtype).reshape(shape)
    return zeros


def record(**fields: Any) -> np.dtype[Any]:
    """A type of element whose fields are its attributes, in kernels and in Python alike."""
    return np.dtype((np.record, np.dtype([*fields.items()], align=True)))


@inline
def copy_row(source: NDArray[Any], i: int, target: NDArray[Any], j: int) -> None:
    """target[j] = source[i], without the temporary that Numba would allocate."""
    for k in range(source.shape[1]):
        target[j, k] = source[i, k]
