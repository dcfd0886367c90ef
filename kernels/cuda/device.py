"""Declaring, caching and launching kernels, and moving arrays to and from the device."""

import contextlib
import math
import os
import pickle
import warnings
from collections.abc import Callable, Iterator
from importlib.metadata import version
from typing import Any, TypeVar, cast

import numpy as np
from numba import config, cuda

from pgterm.kernels import cache
from pgterm.kernels.cuda import launching

F = TypeVar("F", bound=Callable[..., Any])
DeviceArray = Any

SIMULATED = bool(config.ENABLE_CUDASIM)
# In a block: 16, 64 or 256. The simulator starts a thread of its own for each, so it gets few.
THREADS = int(os.environ.get("PGTERM_CUDA_THREADS") or (16 if SIMULATED else 256))
WIDE = 4 * THREADS  # for work that one block must do alone

warnings.filterwarnings("ignore", "Grid size")  # small batches are the user's choice
if SIMULATED:  # the random streams wrap around on purpose, and idle seats hold any bits
    warnings.filterwarnings("ignore", "(overflow|invalid value) encountered in scalar")


class _LinkedKernels(cache.KernelCache):
    """Keeps each kernel's machine code, for one kind of GPU."""

    def __init__(self, function: Callable[..., Any], constants: object) -> None:
        super().__init__(function)
        self._constants = constants

    def _file(self, signature: Any) -> str:
        tools = version("numba-cuda"), compute_capability(), THREADS
        return cache.name_for(f"cuda.{self._name}", (signature, self._constants, tools))

    def load_overload(self, signature: Any, context: Any) -> Any:
        payload = cache.load(self._file(signature))
        return payload and pickle.loads(payload)

    def save_overload(self, signature: Any, compiled: Any) -> None:
        cache.save(self._file(signature), cuda.serialize.dumps(compiled))


def kernel(
    function: Callable[..., None], constants: object = None, bounds: tuple[int, int] = (THREADS, 2)
) -> Any:
    """A CUDA kernel, compiled or loaded when it is first launched.

    The repr of `constants` must tell apart the kernels that one function's source is made into.
    `bounds` shares out the registers: the threads of a block, and the blocks of a multiprocessor.
    """
    if SIMULATED:
        return cuda.jit(function)
    entry = cuda.jit(launch_bounds=bounds)(function)
    entry._cache = _LinkedKernels(function, constants)
    return entry


def wide_kernel(function: Callable[..., None]) -> Any:
    """A kernel for blocks of WIDE threads."""
    return kernel(function, bounds=(WIDE, 1))


def inline(function: F) -> F:
    """Make a function callable from CUDA kernels, which inline it."""
    options = {} if SIMULATED else {"forceinline": True}
    return cast(F, cuda.jit(device=True, **options)(function))


def launch(entry: Any, blocks: int | tuple[int, ...], threads: int, *arguments: Any) -> None:
    """Launch a kernel on a grid of blocks."""
    if SIMULATED:
        entry[blocks, threads](*arguments)
    else:
        launching.packed(entry, blocks, threads, arguments)()


def prepared(entry: Any, blocks: int, threads: int, *arguments: Any) -> Callable[[int], None]:
    """A launch that is made many times, with only a last whole number changing."""
    if SIMULATED:
        return lambda step: launch(entry, blocks, threads, *arguments, step)
    return launching.packed(entry, blocks, threads, (*arguments, 0))


def for_each(entry: Any, count: int, *arguments: Any) -> None:
    """At least `count` threads, so the kernel must check its index."""
    if count:
        launch(entry, math.ceil(count / THREADS), min(count, THREADS), *arguments)


@inline
def part(count: int, index: int, parts: int) -> tuple[int, int]:
    """The start and stop of one of some nearly equal parts of `count` things."""
    return count * index // parts, count * (index + 1) // parts


def empty(*shape: int, dtype: Any = np.float32) -> DeviceArray:
    """An array on the device, with nothing written to it."""
    return cuda.device_array(shape, dtype)


def upload(array: Any) -> DeviceArray:
    """A copy on the device of an array on the host. An empty one gets one entry, for an address."""
    return cuda.to_device(np.ascontiguousarray(array) if array.size else np.zeros(1, array.dtype))


def upload_all(arrays: Any) -> Any:
    """A NamedTuple of arrays."""
    return type(arrays)(*map(upload, arrays))


def download(array: DeviceArray) -> np.ndarray:
    """A copy on the host of an array on the device."""
    return np.asarray(array.copy_to_host())


class Scratch:
    """Arrays that are lent until the next `rewind`, and then lent again in the same order.

    Every iteration asks for the same ones, so after the first nothing is allocated.
    """

    def __init__(self) -> None:
        self._slots: dict[tuple[Any, ...], list[list[DeviceArray]]] = {}
        self._lent: dict[tuple[Any, ...], int] = {}

    def rewind(self) -> None:
        """Take everything back."""
        self._lent.clear()

    @contextlib.contextmanager
    def briefly(self) -> Iterator[None]:
        """Take back at the end whatever is lent within."""
        before = dict(self._lent)
        yield
        self._lent = before

    def take(self, rows: int, *more: int, dtype: Any = np.float64) -> DeviceArray:
        """An array with anything in it."""
        slots = self._slots.setdefault(kind := (np.dtype(dtype), *more), [])
        index = self._lent[kind] = self._lent.get(kind, -1) + 1
        if index == len(slots) or len(slots[index][0]) < rows:
            spare = rows // 8 * (index < len(slots))  # as batches of whole episodes vary in length
            slots[index : index + 1] = [[empty(rows + spare, *more, dtype=dtype)] * 2]
        whole, top = slots[index]
        if len(top) != rows:  # making a view takes as long as a launch
            top = slots[index][1] = whole[:rows]
        return top

    def holding(self, array: Any) -> DeviceArray:
        """An array with a copy of this one in it."""
        (there := self.take(*array.shape, dtype=array.dtype)).copy_to_device(array)
        return there


def name() -> str:
    """The GPU's name."""
    found = "simulated" if SIMULATED else cuda.get_current_device().name
    return found.decode() if isinstance(found, bytes) else str(found)


def compute_capability() -> tuple[int, ...]:
    """The GPU's generation."""
    return (9, 0) if SIMULATED else tuple(cuda.get_current_device().compute_capability)


def driver_version() -> tuple[int, ...]:
    """The newest CUDA that the driver can run, or nothing if it does not say."""
    with contextlib.suppress(Exception):
        return tuple(cuda.cudadrv.driver.driver.get_version())
    return ()


def free_bytes() -> float:
    """How much of the GPU's memory is free."""
    return float(cuda.current_context().get_memory_info().free)
