"""The CPU's own helpers, compiled for the device from the same source.

A helper's globals name other helpers that are bound to the CPU's compiler. Its twin runs the same
bytecode with each of those swapped for its own twin.
"""

import functools
import types
from collections.abc import Callable
from typing import Any, TypeVar, cast

from pgterm.kernels.cuda.device import inline

F = TypeVar("F", bound=Callable[..., Any])

_OURS = "pgterm.kernels."


def twin(function: F, **replaced: Any) -> F:
    """`replaced` gives device code for the globals that must differ there."""
    source: Any = getattr(function, "py_func", function)
    used = source.__code__.co_names  # attributes too, which is how a module's members are found
    names = {
        name: replaced[name] if name in replaced else _swapped(value, used)
        for name, value in source.__globals__.items()
        if name in used or name.startswith("__")
    }
    return cast(F, inline(types.FunctionType(source.__code__, names, source.__name__)))


def with_methods(owner: Any, *names: str) -> Any:
    """A stand-in for a NamedTuple, on which device code can call these methods of two arguments.

    It is a module, as the compiler can see through a module's members and inline them.
    """

    def bound(method: Any) -> Any:
        return inline(lambda first, second: method(owner, first, second))

    module = types.ModuleType(type(owner).__name__)
    vars(module).update(
        {name: bound(twin(getattr(type(owner), name))) for name in names}, owner=owner
    )
    return module


_shared_twin = functools.cache(twin)


def _swapped(value: Any, used: tuple[str, ...]) -> Any:
    if isinstance(value, types.ModuleType) and value.__name__.startswith(_OURS):
        module = types.ModuleType(value.__name__)
        vars(module).update(
            {name: _swapped(vars(value)[name], ()) for name in used if name in vars(value)}
        )
        return module
    source = getattr(value, "py_func", value)
    is_helper = isinstance(source, types.FunctionType) and source.__module__.startswith(_OURS)
    return _shared_twin(source) if is_helper else value
