"""Kernels: compiling, caching and launching them."""

import ctypes
import math
import pickle
import re
from collections.abc import Callable, Iterator
from importlib.metadata import version
from typing import Any

import numpy as np
from numba import cuda

from pgterm.kernels.compiler import cache, sharing
from pgterm.kernels.cuda.driver import SIMULATED, Compiled, DeviceArray, Stream, gpu
from pgterm.kernels.cuda.intrinsics import THREADS, inline


class Kernel:
    """A kernel, compiled or loaded from the cache when it is first launched.

    The repr of `constants` must tell apart the kernels that one function's source is made into.
    Its registers are shared out so that `blocks` of them fit on a multiprocessor.
    """

    def __init__(
        self,
        function: Callable[..., None],
        constants: object = None,
        threads: int = THREADS,
        blocks: int = 4,
        shared_floats: int = 0,
    ) -> None:
        self.function, self.threads, self.blocks = function, threads, blocks
        self.shared_bytes, self._constants = 4 * shared_floats, constants
        self._loaded: dict[str, Any] = {}

    def compiled(self, arguments: tuple[Any, ...]) -> Compiled:
        """Its code for arguments of these types."""
        from cuda.core import Linker, LinkerOptions, ObjectCode
        from numba.cuda.typing.typeof import typeof

        signature = tuple(typeof(_as_numpy(each, _specimen)) for each in arguments)
        major, minor = generation = gpu().facts.compute_capability
        bounds = self.threads, self.blocks
        ptx, _ = cuda.compile_ptx(self.function, signature, cc=generation, launch_bounds=bounds)
        options = LinkerOptions(arch=f"sm_{major}{minor}", verbose=True, ptxas_options=["-v"])
        linker = Linker(ObjectCode.from_ptx(ptx.encode()), options=options)
        cubin = bytes(linker.link("cubin").code)
        return Compiled(re.findall(r"\.entry (\w+)", ptx)[0], ptx, cubin, linker.get_info_log())

    def loaded(self, arguments: tuple[Any, ...]) -> Any:
        """The driver's handle to its code for arguments of these types."""
        kinds = repr([(x.dtype, len(x.shape)) for x in _leaves(arguments) if hasattr(x, "shape")])
        if kinds not in self._loaded:
            tools = version("numba-cuda"), gpu().facts.compute_capability
            label = f"cuda.{self.function.__name__}"
            file = cache.name_for(label, (kinds, self._constants, self.threads, self.blocks, tools))
            saved = sharing.obtain(file, lambda: pickle.dumps(self.compiled(arguments)))
            self._loaded[kinds] = gpu().load(pickle.loads(saved), self.shared_bytes)
        return self._loaded[kinds]

    def on(self, grid: tuple[int, ...], *arguments: Any) -> "Launch":
        """A launch on this grid of blocks, with arrays, whole numbers or tuples of them."""
        return Launch(self, grid, arguments)


class Launch:
    """A kernel with its arguments, packed once, so that a launch costs only the driver's call."""

    def __init__(self, kernel: Kernel, grid: tuple[int, ...], arguments: tuple[Any, ...]) -> None:
        self.kernel, self.arguments, self.grid = kernel, arguments, (*grid, 1, 1)[:3]
        if not SIMULATED:
            self._function = kernel.loaded(arguments)
            self._words = np.array([word for x in _leaves(arguments) for word in _words(x)])
            self._addresses = self._words.ctypes.data + 8 * np.arange(len(self._words))

    def __call__(self, stream: Stream) -> None:
        threads, shared = self.kernel.threads, self.kernel.shared_bytes
        if SIMULATED:
            body, given = inline(self.kernel.function), _as_numpy(self.arguments, _host_view)
            cuda.jit(lambda: body(*given))[self.grid, threads, 0, shared]()
        else:
            gpu().launch(self._function, self.grid, threads, shared, stream, self._addresses)


def _leaves(values: tuple[Any, ...]) -> Iterator[Any]:
    for value in values:
        if isinstance(value, tuple):
            yield from _leaves(value)
        else:
            yield value


def _words(leaf: DeviceArray | int) -> list[int]:
    """An argument as Numba's calling convention has it."""
    if not isinstance(leaf, DeviceArray):
        return [leaf]
    shape, itemsize = leaf.shape, leaf.dtype.itemsize
    strides = [itemsize * math.prod(shape[axis + 1 :]) for axis in range(len(shape))]
    return [0, 0, math.prod(shape), itemsize, leaf.address, *shape, *strides]


def _as_numpy(value: Any, convert: Callable[[DeviceArray], Any]) -> Any:
    if isinstance(value, tuple):
        return getattr(value, "_make", tuple)(_as_numpy(each, convert) for each in value)
    return convert(value) if isinstance(value, DeviceArray) else value


def _specimen(array: DeviceArray) -> Any:
    return np.empty((2,) * len(array.shape), array.dtype)


def _host_view(array: DeviceArray) -> Any:
    memory = (ctypes.c_uint8 * array.nbytes).from_address(array.address)
    return np.frombuffer(memory, array.dtype).reshape(array.shape)
