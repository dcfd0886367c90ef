"""The CPU's own helpers, compiled for the device from the same source.

A helper's globals name other helpers that are bound to the CPU's compiler. Its twin runs the same
bytecode with each of those swapped for its own twin.
"""

import functools
import math
import types
from collections.abc import Callable
from typing import Any, TypeVar, cast

from pgterm.kernels.cuda.intrinsics import inline

F = TypeVar("F", bound=Callable[..., Any])
Swaps = tuple[tuple[Any, Any], ...]

_OURS = "pgterm.kernels."


def twin(function: F, swaps: Swaps = ()) -> F:
    """`swaps` pairs any helpers that cannot run on the device with those that take their place."""
    return cast(F, _twin(getattr(function, "py_func", function), swaps))


@functools.cache
def _twin(source: Any, swaps: Swaps) -> Any:
    used = source.__code__.co_names  # attributes too, which is how a module's members are found
    names = {
        name: _swapped(value, used, swaps)
        for name, value in source.__globals__.items()
        if name in used or name.startswith("__")
    }
    return inline(types.FunctionType(source.__code__, names, source.__name__))


def _swapped(value: Any, used: tuple[str, ...], swaps: Swaps) -> Any:
    for original, replacement in swaps:
        if value is original:
            return replacement
    if isinstance(value, types.ModuleType) and value.__name__.startswith(_OURS):
        members = vars(value)
        return namespace(**{x: _swapped(members[x], (), swaps) for x in used if x in members})
    source = getattr(value, "py_func", value)
    is_helper = isinstance(source, types.FunctionType) and source.__module__.startswith(_OURS)
    return _twin(source, swaps) if is_helper else value


def namespace(**members: Any) -> Any:
    """A module with these members, as the compiler can see through a module and inline them."""
    module = types.ModuleType("members")
    vars(module).update(members)
    return module


# The library's pow is a call, with a stack frame, which nothing else here needs.
_power = inline(lambda base, exponent: math.exp(exponent * math.log(base)) if base else 0.0)
WITHOUT_POW: Swaps = ((math, namespace(sqrt=math.sqrt, pow=_power)),)
