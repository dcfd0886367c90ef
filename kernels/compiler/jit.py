"""The decorators behind every compiled function, and a clock that leaves compiling out."""

import time
from collections.abc import Callable
from typing import Any, TypeVar, cast

from numba.core import cgutils, event
from numba.extending import intrinsic, register_jitable

from pgterm.kernels.compiler.cache import KernelCache
from pgterm.kernels.compiler.linking import HelperCompiler, Kernel

F = TypeVar("F", bound=Callable[..., Any])

OPTIONS = {
    "error_model": "numpy",  # no zero check before each division
    "fastmath": {"contract"},  # fuse multiply-adds, but never reorder a sum or assume away NaN
    "_nrt": False,  # no reference counting; allocating becomes a compile error
}
HELPER_OPTIONS = OPTIONS | {"pipeline_class": HelperCompiler, "no_cfunc_wrapper": True}


def kernel(function: F) -> F:
    """A compiled entry point: cached on disk, and run without the GIL."""
    options = OPTIONS | {"nopython": True, "nogil": True, "no_cfunc_wrapper": True}
    dispatcher = Kernel(inline(function), targetoptions=options)
    dispatcher._cache = KernelCache(function)
    return cast(F, dispatcher)


def helper(function: F) -> F:
    """Compiled into the kernels that call it, and plain Python to everyone else."""
    # Left unsaid, `forceinline` is inherited from the caller, at a great cost in compiling.
    return cast(F, register_jitable(forceinline=False, **HELPER_OPTIONS)(function))


def inline(function: F) -> F:
    """A helper that is too small to be worth a call."""
    return cast(F, register_jitable(forceinline=True, **HELPER_OPTIONS)(function))


def instruction(definition: Callable[..., Any]) -> Callable[..., Any]:
    """An operation written in LLVM's terms, for kernels only."""
    return cast(Callable[..., Any], intrinsic(prefer_literal=True)(definition))


def element_address(context: Any, builder: Any, kind: Any, array: Any, *index: Any) -> Any:
    """For instructions: a pointer to array[index], unchecked."""
    view = context.make_array(kind)(context, builder, array)
    return cgutils.get_item_pointer(context, builder, kind, view, list(index))


_compiling = event.TimingListener()  # of any thread's compiling and loading
event.register("numba:compiler_lock", _compiling)


def clock() -> float:
    """Seconds on a clock that stands still while kernels compile or load."""
    return time.perf_counter() - (float(_compiling.duration) if _compiling.done else 0.0)
