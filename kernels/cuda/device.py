"""Declaring and launching kernels, and moving arrays to and from the device."""

import math
import os
import warnings
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numpy as np
from numba import config, cuda

F = TypeVar("F", bound=Callable[..., Any])
DeviceArray = Any

SIMULATED = bool(config.ENABLE_CUDASIM)
# In a block: 16, 64 or 256. The simulator starts a thread of its own for each, so it gets few.
THREADS = int(os.environ.get("PGTERM_CUDA_THREADS") or (16 if SIMULATED else 256))

warnings.filterwarnings("ignore", "Grid size")  # small batches are the user's choice
if SIMULATED:  # the random streams wrap around on purpose
    warnings.filterwarnings("ignore", "overflow encountered in scalar")


def kernel(function: Callable[..., None]) -> Any:
    """Compile a function as a CUDA kernel, when it is first launched."""
    return cuda.jit(function)


def inline(function: F) -> F:
    """Make a function callable from CUDA kernels, which inline it."""
    return cast(F, cuda.jit(device=True, inline="always")(function))


def launch(entry: Any, blocks: int | tuple[int, ...], threads: int, *arguments: Any) -> None:
    """Launch a kernel on a grid of blocks."""
    entry[blocks, threads](*arguments)


def for_each(entry: Any, count: int, *arguments: Any, threads: int = THREADS) -> None:
    """At least `count` threads, so the kernel must check its index."""
    if count:
        launch(entry, math.ceil(count / threads), min(count, threads), *arguments)


def empty(*shape: int, dtype: Any = np.float32) -> DeviceArray:
    """An array on the device, with nothing written to it."""
    return cuda.device_array(shape, dtype)


def upload(array: Any) -> DeviceArray:
    """A copy on the device of an array on the host."""
    return cuda.to_device(np.ascontiguousarray(array))


def upload_all(arrays: Any) -> Any:
    """A NamedTuple of arrays."""
    return type(arrays)(*map(upload, arrays))


def download(array: DeviceArray) -> np.ndarray:
    """A copy on the host of an array on the device."""
    return np.asarray(array.copy_to_host())


def name() -> str:
    """The GPU's name."""
    found = "simulated" if SIMULATED else cuda.get_current_device().name
    return found.decode() if isinstance(found, bytes) else str(found)


def free_bytes() -> float:
    """How much of the GPU's memory is free."""
    return float(cuda.current_context().get_memory_info().free)
