"""The user's functions that an environment can run, and the variables that they can reach."""

import dis
import functools
import sys
import types
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from pgterm.envs.source import users_file

UNSET = object()
_MOST_ITEMS_FOLLOWED = 100  # a longer table holds data, not classes or functions


Owner = dict[str, Any] | type | types.CellType


class Variable(NamedTuple):
    """A module's, a class's or a closure's, so all copies of the environment share it."""

    module: str
    owner: Owner
    name: str

    @property
    def label(self) -> str:
        return f"{self.owner.__name__ if isinstance(self.owner, type) else self.module}.{self.name}"

    def get(self) -> Any:
        if isinstance(self.owner, types.CellType):
            return _attribute(self.owner, "cell_contents")
        names = vars(self.owner) if isinstance(self.owner, type) else self.owner
        return names.get(self.name, UNSET)

    def set(self, value: Any) -> None:
        if value is self.get():
            return
        if isinstance(self.owner, types.CellType):
            self.owner.cell_contents = value
        elif isinstance(self.owner, type):
            setattr(self.owner, self.name, value)
        elif value is UNSET:
            del self.owner[self.name]
        else:
            self.owner[self.name] = value


def is_users(module: str | None) -> bool:
    """A script or a notebook counts, though it has no file to import."""
    return module not in sys.modules or module == "__main__" or bool(users_file(module or ""))


def nested_code(code: types.CodeType) -> Iterator[types.CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from nested_code(constant)


class UserCode:
    """Everything in the user's `modules`, and whatever else of theirs the `roots` refer to."""

    def __init__(self, modules: Iterable[str], roots: Iterable[Any]) -> None:
        self.functions: list[types.FunctionType] = []
        self.variables: dict[str, Variable] = {}
        self.assigned: set[str] = set()  # the labels of those under a `global` statement
        self.modules: set[str] = set()  # the user's that any of it comes from
        self._waiting = [*roots, *(sys.modules.get(name) for name in modules)]
        seen = {}
        while self._waiting:
            if id(value := self._waiting.pop()) not in seen:
                seen[id(value)] = value
                self._follow(value)

    def _follow(self, value: Any) -> None:
        if isinstance(value, types.ModuleType):
            if users_file(value.__name__):
                self._look_up(value.__name__, vars(value), [*vars(value)])
        elif isinstance(value, type):
            self._waiting += value.__bases__
            if is_users(value.__module__):
                self._look_up(value.__module__, value, [*vars(value)])
        elif isinstance(value, types.FunctionType):
            self._waiting.append(getattr(value, "__wrapped__", None))
            module = value.__globals__.get("__name__", "__main__")
            generated = value.__code__.co_filename == "<string>" and module != "__main__"
            if is_users(module) and not generated:  # as by dataclass or NamedTuple
                self._follow_function(value)
        elif isinstance(value, dict | list | tuple) and len(value) <= _MOST_ITEMS_FOLLOWED:
            self._waiting += value.values() if isinstance(value, dict) else value
        elif isinstance(value, functools.partial):
            self._waiting += value.func, *value.args, *value.keywords.values()
        else:
            held = ("__func__", "__wrapped__", "fget")
            self._waiting += type(value), *(_attribute(value, name) for name in held)

    def _follow_function(self, function: types.FunctionType) -> None:
        module = function.__globals__.get("__name__", "__main__")
        uses = [
            each
            for code in nested_code(function.__code__)
            for each in dis.get_instructions(code)
            if each.opname in ("LOAD_GLOBAL", "STORE_GLOBAL")
        ]
        stored = [each.argval for each in uses if each.opname == "STORE_GLOBAL"]
        loaded = [each.argval for each in uses if each.argval in function.__globals__]
        self.functions.append(function)
        self.assigned |= {f"{module}.{name}" for name in stored}
        self._look_up(module, function.__globals__, stored + loaded)
        for name, cell in zip(
            function.__code__.co_freevars, function.__closure__ or (), strict=True
        ):
            self._look_up(module, cell, [f"{function.__qualname__}.{name}"])
        own = {f"{function.__qualname__}.defaults": (function.__defaults__, vars(function))}
        if function.__defaults__ or vars(function):
            self._look_up(module, own, [*own])

    def _look_up(self, module: str, owner: Owner, names: list[str]) -> None:
        self.modules.add(module)
        for name in names:
            variable = Variable(module, owner, name)
            self._waiting.append(value := variable.get())
            is_code = isinstance(value, type | types.ModuleType) or hasattr(type(value), "__get__")
            if not is_code and not name.startswith(("__", "_abc_", "@")):
                self.variables[variable.label] = variable


def _attribute(value: Any, name: str) -> Any:
    """Without the object's own `__getattr__`, which may invent an answer."""
    try:
        return object.__getattribute__(value, name)
    except (AttributeError, ValueError):
        return None
