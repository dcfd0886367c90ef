"""Asking for memory ahead of its use. A shuffled batch defeats the CPU's own guesses."""

from typing import Any

from llvmlite import ir
from numba import types

from pgterm.kernels.compiler.jit import element_address, instruction


@instruction
def prefetch(_: Any, array: Any, row: Any) -> Any:
    """Load the first byte of array[row], and drop it.

    The CPU skips most of a burst of prefetch hints, but overlaps real loads. This one is atomic
    only so that LLVM keeps it.
    """

    def emit(context: Any, builder: Any, _: Any, args: Any) -> None:
        index = [args[1], *[args[1].type(0)] * (array.ndim - 1)]
        address = element_address(context, builder, array, args[0], *index)
        builder.load_atomic(builder.bitcast(address, ir.IntType(8).as_pointer()), "monotonic", 1)

    return types.none(array, types.intp), emit
