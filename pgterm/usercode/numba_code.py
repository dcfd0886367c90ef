"""Compiling a user's code with Numba: with its indexes checked, and errors cut to one line."""

import inspect
import re
import types
from typing import Any

import numba

from pgterm.usercode.source import users_file
from pgterm.usercode.variables import nested_code


def checked_helper(value: Any, made: dict[int, Any]) -> Any:
    """A new copy of an @njit function, which checks indexes and reads the globals as they are now.

    A module of the user's is copied to hold such copies. Anything else is returned as it is.
    `made` holds the copies so far, by the originals' ids.
    """
    if id(value) in made:
        return made[id(value)]
    if isinstance(value, numba.core.registry.CPUDispatcher):
        function = _copied(value.py_func)
        options = value.targetoptions | {"boundscheck": True}
        made[id(value)] = numba.jit(**options, locals=value.locals)(function)
        _check_helpers_of(function, made)  # only now, as it may call itself
        return made[id(value)]
    if type(value) is types.ModuleType and users_file(value.__name__):
        made[id(value)] = module = types.ModuleType(value.__name__)
        vars(module).update({name: checked_helper(x, made) for name, x in vars(value).items()})
        return module
    return value


def _copied(function: types.FunctionType) -> types.FunctionType:
    return types.FunctionType(
        function.__code__,
        dict(function.__globals__),
        function.__name__,
        function.__defaults__,
        function.__closure__,
    )


def _check_helpers_of(copy: types.FunctionType, made: dict[int, Any]) -> None:
    names = {name for code in nested_code(copy.__code__) for name in code.co_names}
    for name in names & copy.__globals__.keys():
        copy.__globals__[name] = checked_helper(copy.__globals__[name], made)


def checked_class(kind: type) -> type:
    """A subclass whose methods call checked helpers. The user's own functions stay as they are."""
    methods = {}
    made: dict[int, Any] = {}
    for name, method in inspect.getmembers_static(kind, inspect.isfunction):
        if not name.startswith("__"):
            methods[name] = _copied(method)
            _check_helpers_of(methods[name], made)
    return type(kind.__name__, (kind,), methods | {"__module__": kind.__module__})


def plain_report(error: Exception) -> str:
    return re.sub(r"\x1b\[\d*m", "", str(error))


def first_fault(error: Exception) -> str:
    """The user's line and the innermost cause, worded to follow a function's name."""
    report = plain_report(error)
    lines = (line.strip() for line in report.splitlines())
    cause = next((x for x in lines if x and not x.startswith("Failed in")), "").rstrip(".:")
    cause = re.sub(r"Unknown attribute '(\w+)' of type Module.*", r"it cannot use .\1", cause)
    if re.match("- Resolution|No implementation", cause):
        cause = "no such call"
    places = re.findall(r'File "([^"]+)", line (\d+):\n(?:.*\n)*?(.*)\n\s*\^', report)
    for file, number, text in places:
        if not re.search(r"numba[/\\]", file):
            return f", at {file}, line {number}, `{text.strip()}`: {cause}"
    return f": {cause}"
