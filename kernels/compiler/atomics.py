"""Counters that threads share from inside kernels."""

import sys
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from pgterm.kernels.arrays import Ints
from pgterm.kernels.compiler.jit import element_address, instruction, kernel

_YIELD = "SwitchToThread" if sys.platform == "win32" else "sched_yield"


@instruction
def yield_core(_: Any) -> Any:
    """Let another thread have this core, in case it is the one being waited for."""

    def emit(context: Any, builder: Any, *_: Any) -> None:
        kind = ir.FunctionType(ir.IntType(32), [])
        builder.call(cgutils.get_or_insert_function(builder.module, kind, _YIELD), [])

    return types.none(), emit


@instruction
def _fetch_add(_: Any, counters: Any, index: Any, amount: Any) -> Any:
    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        address = element_address(context, builder, counters, args[0], args[1])
        return builder.atomic_rmw("add", address, args[2], "seq_cst")

    return types.int64(counters, types.int64, types.int64), emit


@kernel
def fetch_add(counters: Ints, index: int, amount: int) -> int:
    """Add to a counter atomically, and return what it held before. Adding 0 reads it."""
    return int(_fetch_add(counters, index, amount))
