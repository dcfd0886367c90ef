"""Device functions and kernels: declaring, compiling, caching and launching them."""

import ctypes
import math
import pickle
import re
from collections.abc import Callable, Iterator
from importlib.metadata import version
from typing import Any, TypeVar, cast

import numpy as np
from llvmlite import ir
from numba import cuda, types

from pgterm.kernels import cache
from pgterm.kernels.cuda.driver import SIMULATED, Compiled, DeviceArray, Stream, gpu

F = TypeVar("F", bound=Callable[..., Any])
Array = Any  # a DeviceArray to the host, and an ordinary array within a kernel

WARP = 32
THREADS = WARP if SIMULATED else 4 * WARP  # of most blocks. The simulator pays dearly for each

# An index that is signed would be tested for being negative, which costs more than the load.
at: Any = int if SIMULATED else np.uint64


def inline(function: F) -> F:
    """Make a function callable from kernels, which inline it."""
    options = {} if SIMULATED else {"forceinline": True}
    return cast(F, cuda.jit(device=True, **options)(function))


def intrinsic(definition: Callable[..., Any], simulated: Callable[..., Any] | None = None) -> Any:
    """A device function that is written in LLVM's terms, and what the simulator runs for it."""
    if SIMULATED:
        return simulated
    from numba.cuda import extending

    return extending.intrinsic(definition)


def instruction(text: str, constraints: str, simulated: Callable[..., Any] | None = None) -> Any:
    """A line of PTX, as a device function of a tuple of operands. Its results are float32."""
    results = constraints.count("=")
    kinds = constraints.split(",")[results:]
    several = ir.LiteralStructType([ir.FloatType()] * results)
    returned = {0: ir.VoidType(), 1: ir.FloatType()}.get(results, several)

    def definition(_: Any, given: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            operands = [builder.extract_value(arguments[0], i) for i in range(len(kinds))]
            operands = [
                builder.bitcast(each, ir.IntType(32)) if kind == "r" else each
                for each, kind in zip(operands, kinds, strict=True)
            ]
            kind = ir.FunctionType(returned, [each.type for each in operands])
            # One with several results is a whole warp's, and must not be moved into a branch.
            found = builder.asm(kind, text, constraints, operands, side_effect=results != 1)
            if results < 2:
                return found if results else None
            parts = [builder.extract_value(found, i) for i in range(results)]
            return context.make_tuple(builder, signature.return_type, parts)

        result = {0: types.none, 1: types.float32}.get(results)
        return (result or types.UniTuple(types.float32, results))(given), emit

    return intrinsic(definition, simulated and (lambda given: simulated(*given)))


def unrolled(times: int) -> Callable[[Callable[..., None]], Any]:
    """Make `body(n, ...)` into a device function of the other arguments, which takes each n in turn.

    An array stays in registers only if its every index is a constant, and the compiler cannot be
    relied on to unroll a loop.
    """

    def decorate(body: Callable[..., None]) -> Any:
        once = inline(body)

        def definition(typing: Any, *given: Any) -> Any:
            callee = typing.resolve_value_type(once)
            signature = callee.get_call_type(typing, (types.int64, *given), {})

            def emit(context: Any, builder: Any, _: Any, arguments: Any) -> None:
                call = context.get_function(callee, signature)
                rest = [builder.extract_value(arguments[0], i) for i in range(len(given))]
                for n in range(times):
                    call(builder, [context.get_constant(types.int64, n), *rest])

            return types.none(types.StarArgTuple(given)), emit

        return intrinsic(definition, lambda *given: [once(n, *given) for n in range(times)])

    return decorate


def _window(_: Any, array: Any, start: Any, length: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        view = context.make_array(array)(context, builder, arguments[0])
        view.data = builder.gep(view.data, [arguments[1]])
        view.nitems, view.shape = arguments[2], builder.insert_value(view.shape, arguments[2], 0)
        return view._getvalue()

    return array(array, types.int64, types.int64), emit


# vector[start : start + length], unchecked. If the length is a constant, loops over it unroll.
window = intrinsic(_window, lambda vector, start, length: vector[start : start + length])


def _address(_: Any, array: Any, index: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        data = context.make_array(array)(context, builder, arguments[0]).data
        return builder.ptrtoint(builder.gep(data, [arguments[1]]), ir.IntType(64))

    return types.int64(array, types.int64), emit


# Where an array's entry lies, counted as if it were flat, for an instruction.
address = intrinsic(_address, lambda array, index: array.reshape(-1)[index:])


def _pair(_: Any, vector: Any, index: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        data = context.make_array(vector)(context, builder, arguments[0]).data
        two = ir.VectorType(data.type.pointee, 2).as_pointer()
        both = builder.load(builder.bitcast(builder.gep(data, [arguments[1]]), two), align=8)
        parts = [builder.extract_element(both, ir.IntType(32)(i)) for i in range(2)]
        return context.make_tuple(builder, signature.return_type, parts)

    return types.UniTuple(vector.dtype, 2)(vector, types.int64), emit


# vector[index] and the next, in one load. The first must lie on a multiple of eight bytes.
pair = intrinsic(_pair, lambda vector, index: (vector[index], vector[index + 1]))


@inline
def part(count: int, index: int, parts: int) -> tuple[int, int]:
    """The start and stop of one of some nearly equal parts of `count` things."""
    return count * index // parts, count * (index + 1) // parts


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
            if (saved := cache.load(file)) is None:
                cache.save(file, saved := pickle.dumps(self.compiled(arguments)))
            self._loaded[kinds] = gpu().load(pickle.loads(saved), self.shared_bytes)
        return self._loaded[kinds]

    def on(self, grid: tuple[int, ...], *arguments: Any) -> "Launch":
        """A launch on this grid of blocks. Arguments are arrays, whole numbers or tuples of them."""
        return Launch(self, grid, arguments)


class Launch:
    """A kernel with its arguments, packed once, so that each launch costs only the driver's call."""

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
