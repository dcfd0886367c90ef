"""What device functions are written with, on a GPU and in the simulator alike."""

import warnings
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numpy as np
from llvmlite import ir
from numba import cuda, float64, types

from pgterm.kernels.cuda.driver import SIMULATED

F = TypeVar("F", bound=Callable[..., Any])
Array = Any  # a DeviceArray to the host, and an ordinary array within a kernel

if SIMULATED:  # the random streams wrap around on purpose, and a run that has failed holds NaN
    warnings.filterwarnings("ignore", "(overflow|invalid value) encountered in scalar")

WARP = 32
THREADS = WARP if SIMULATED else 4 * WARP  # of most blocks. The simulator pays dearly for each

# Makes an index unsigned. A signed one is tested for being negative, which costs more than a load.
at: Any = int if SIMULATED else np.uint64


def inline(function: F) -> F:
    """Make a function callable from kernels, which inline it."""
    if not SIMULATED:
        return cast(F, cuda.jit(device=True, forceinline=True)(function))
    # The simulator's wrapper only gives `cuda` its meaning, and takes longer than most functions.
    needs_wrapper = "cuda" in function.__code__.co_names
    return cast(F, cuda.jit(device=True)(function)) if needs_wrapper else function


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
    if results == 0:
        returned, numba_type = ir.VoidType(), types.none
    elif results == 1:
        returned, numba_type = ir.FloatType(), types.float32
    else:
        returned = ir.LiteralStructType([ir.FloatType()] * results)
        numba_type = types.UniTuple(types.float32, results)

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

        return numba_type(given), emit

    if simulated is None:
        return intrinsic(definition)
    return intrinsic(definition, lambda operands: simulated(*operands))


def unrolled(times: int) -> Callable[[Callable[..., None]], Any]:
    """Make `body(n, ...)` a device function of the other arguments, which takes each n in turn.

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


def block_sum_for(threads: int) -> Any:
    """A device function that gives every thread of a block the sum of their numbers."""

    @inline
    def block_sum(value: float) -> Any:
        terms = cuda.shared.array(threads, float64)
        thread = cuda.threadIdx.x
        half = threads // 2
        terms[thread] = value
        cuda.syncthreads()
        while half:
            if thread < half:
                terms[thread] += terms[thread + half]
            cuda.syncthreads()
            half //= 2
        return terms[0]

    return block_sum
