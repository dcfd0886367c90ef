"""The decorators behind every compiled function, and a clock that leaves compiling out."""

import time
from collections.abc import Callable
from typing import Any, TypeVar, cast

from numba.core import cgutils, event
from numba.extending import intrinsic

from pgterm.kernels.compiler.dispatch import Helper, Job, Kernel, call_by_symbol
from pgterm.kernels.compiler.linking import LazyCompiler

F = TypeVar("F", bound=Callable[..., Any])

OPTIONS = {
    "error_model": "numpy",  # no zero check before each division
    "fastmath": {"contract"},  # fuse multiply-adds, but never reorder a sum or assume away NaN
    "_nrt": False,  # no reference counting; allocating becomes a compile error
    "no_cfunc_wrapper": True,
}
_KERNEL_OPTIONS = OPTIONS | {"nopython": True, "nogil": True}
_HELPER_OPTIONS = OPTIONS | {"nopython": True, "no_cpython_wrapper": True}
INLINE_OVERLOAD = OPTIONS | {"pipeline_class": LazyCompiler, "forceinline": True}


def kernel(function: F) -> F:
    """A compiled entry point: cached on disk, and run without the GIL."""
    return cast(F, Kernel(inline(function), _KERNEL_OPTIONS))


def job(entry_point: Callable[..., Any], *examples: Any) -> Job:
    """The job of compiling a kernel for arguments like these."""
    assert isinstance(entry_point, Kernel)
    return Job(entry_point, tuple(map(entry_point.typeof_pyval, examples)))


def apart(function: F) -> F:
    """A large helper, which is compiled once for all the kernels that call it, on any core.

    It is never inlined. Its annotation gives the type that it returns.
    """
    call_by_symbol(Kernel(function, _HELPER_OPTIONS))
    return function


def helper(function: F) -> F:
    """Compiled into the kernels that call it, and plain Python to everyone else."""
    # Left unsaid, `forceinline` is inherited from the caller, at a great cost in compiling.
    Helper(function, _HELPER_OPTIONS | {"forceinline": False})
    return function


def inline(function: F) -> F:
    """A helper that is too small to be worth a call."""
    Helper(function, _HELPER_OPTIONS | {"forceinline": True})
    return function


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
