"""Reaching a C library's functions and memory by address, from inside a kernel.

Addresses arrive as arguments, never as constants, so the compiled code can be cached.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from pgterm.kernels.compiler.jit import instruction

_POINTER = ir.IntType(8).as_pointer()


@instruction
def pointer(_: Any, address: Any, dtype: Any) -> Any:
    """The C array of `dtype` at an address. Nothing checks its bounds."""
    kind = types.CPointer(dtype.instance_type)

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        return builder.inttoptr(args[0], context.get_value_type(kind))

    return kind(types.int64, dtype), emit


@instruction
def call(_: Any, function: Any, addresses: Any) -> Any:
    """Call the `void function(void *, ...)` at an address, with a tuple of addresses."""

    def emit(context: Any, builder: Any, _: Any, args: Any) -> None:
        pointers = [builder.inttoptr(x, _POINTER) for x in cgutils.unpack_tuple(builder, args[1])]
        kind = ir.FunctionType(ir.VoidType(), [_POINTER] * len(pointers))
        builder.call(builder.inttoptr(args[0], kind.as_pointer()), pointers)

    return types.none(types.int64, addresses), emit


@instruction
def evaluate(_: Any, function: Any, x: Any, y: Any) -> Any:
    """Call the `double function(double, double)` at an address."""

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        kind = ir.FunctionType(ir.DoubleType(), [ir.DoubleType()] * 2)
        return builder.call(builder.inttoptr(args[0], kind.as_pointer()), args[1:])

    return types.float64(types.int64, types.float64, types.float64), emit
