"""The array types that kernels exchange, and how to allocate them."""

import math
from collections.abc import Callable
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
    """A structured dtype whose fields read as attributes, in kernels and in Python alike."""
    return np.dtype((np.record, np.dtype(list(fields.items()), align=True)))


def leaves(nest: Any) -> list[Any]:
    """All that lies in a nest of lists and tuples, in order."""
    if isinstance(nest, list | tuple):
        return [leaf for part in nest for leaf in leaves(part)]
    return [nest]


def map_leaves(function: Callable[[Any], Any], nest: Any) -> Any:
    """The same nest of lists and tuples, with the function applied to each leaf."""
    if not isinstance(nest, list | tuple):
        return function(nest)
    return getattr(nest, "_make", type(nest))([map_leaves(function, part) for part in nest])


@inline
def copy_row(source: NDArray[Any], i: int, target: NDArray[Any], j: int) -> None:
    """target[j] = source[i], without the temporary that Numba would allocate."""
    for k in range(source.shape[1]):
        target[j, k] = source[i, k]
