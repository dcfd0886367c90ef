"""Kernels: compiling, caching and launching them."""

import ctypes
import math
import pickle
import re
from collections.abc import Callable
from importlib.metadata import version
from typing import Any

import numpy as np
from numba import cuda

from pgterm.kernels.arrays import leaves, map_leaves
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
        if function.__closure__ and constants is None:
            raise TypeError(f"{function.__name__} is a closure, so the cache needs its constants")
        self.function, self.threads, self.blocks = function, threads, blocks
        self.shared_bytes = 4 * shared_floats
        self._constants = constants
        self._loaded: dict[str, Any] = {}

    def compiled(self, arguments: tuple[Any, ...]) -> Compiled:
        from cuda.core import Linker, LinkerOptions, ObjectCode
        from numba.cuda.typing.typeof import typeof

        signature = tuple(typeof(map_leaves(_specimen, each)) for each in arguments)
        major, minor = gpu().facts.compute_capability
        bounds = self.threads, self.blocks
        ptx, _ = cuda.compile_ptx(self.function, signature, cc=(major, minor), launch_bounds=bounds)
        options = LinkerOptions(arch=f"sm_{major}{minor}", verbose=True, ptxas_options=["-v"])
        linker = Linker(ObjectCode.from_ptx(ptx.encode()), options=options)
        cubin = bytes(linker.link("cubin").code)
        return Compiled(re.findall(r"\.entry (\w+)", ptx)[0], ptx, cubin, linker.get_info_log())

    def loaded(self, arguments: tuple[Any, ...]) -> Any:
        """The driver's handle to its code for arguments of these types."""
        kinds = repr([(x.dtype, len(x.shape)) for x in leaves(arguments) if hasattr(x, "shape")])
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
        self.kernel = kernel
        self.arguments = arguments
        self.grid = (*grid, 1, 1)[:3]
        if not SIMULATED:
            self._function = kernel.loaded(arguments)
            self._words = np.array([word for x in leaves(arguments) for word in _words(x)])
            self._addresses = self._words.ctypes.data + 8 * np.arange(len(self._words))

    def __call__(self, stream: Stream) -> None:
        threads, shared = self.kernel.threads, self.kernel.shared_bytes
        if SIMULATED:
            body = inline(self.kernel.function)
            arguments = map_leaves(_host_view, self.arguments)
            cuda.jit(lambda: body(*arguments))[self.grid, threads, 0, shared]()
        else:
            gpu().launch(self._function, self.grid, threads, shared, stream, self._addresses)


def _words(leaf: DeviceArray | int) -> list[int]:
    """An argument as Numba's calling convention has it."""
    if not isinstance(leaf, DeviceArray):
        return [leaf]
    shape, itemsize = leaf.shape, leaf.dtype.itemsize
    strides = [itemsize * math.prod(shape[axis + 1 :]) for axis in range(len(shape))]
    return [0, 0, math.prod(shape), itemsize, leaf.address, *shape, *strides]


def _specimen(leaf: DeviceArray | int) -> Any:
    """A value on the host that Numba gives the same type."""
    if not isinstance(leaf, DeviceArray):
        return leaf
    return np.empty((2,) * len(leaf.shape), leaf.dtype)


def _host_view(leaf: DeviceArray | int) -> Any:
    if not isinstance(leaf, DeviceArray):
        return leaf
    memory = (ctypes.c_uint8 * leaf.nbytes).from_address(leaf.address)
    return np.frombuffer(memory, leaf.dtype).reshape(leaf.shape)
