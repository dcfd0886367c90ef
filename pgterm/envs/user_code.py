"""The user's functions that an environment can run, and the variables that they can reach."""

import dis
import functools
import gc
import sys
import types
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

from pgterm.envs.source import users_file

UNSET = object()
_MOST_ITEMS_FOLLOWED = 100  # a longer table holds data, not classes or functions


_Cache = type(functools.cache(len))
Owner = dict[str, Any] | type | types.CellType | Callable[..., Any]


class Variable(NamedTuple):
    """One that all copies of an environment share: in a module, class, closure or cache."""

    module: str
    owner: Owner
    name: str

    @property
    def label(self) -> str:
        return f"{self.owner.__name__ if isinstance(self.owner, type) else self.module}.{self.name}"

    def get(self) -> Any:
        if isinstance(self.owner, types.CellType):
            return _attribute(self.owner, "cell_contents")
        if not isinstance(self.owner, dict | type):
            return _cached_by(self.owner)
        names = vars(self.owner) if isinstance(self.owner, type) else self.owner
        return names.get(self.name, UNSET)

    def set(self, value: Any) -> None:
        if value is self.get():
            return
        if isinstance(self.owner, types.CellType):
            self.owner.cell_contents = value
        elif isinstance(self.owner, type):
            setattr(self.owner, self.name, value)
        elif not isinstance(self.owner, dict):
            pass  # a cache's objects are put back in place
        elif value is UNSET:
            del self.owner[self.name]
        else:
            self.owner[self.name] = value


def is_users(module: str | None) -> bool:
    """A script or a notebook counts, though it has no file to import."""
    return module not in sys.modules or module == "__main__" or bool(users_file(module or ""))


def is_record(value: Any) -> bool:
    """Whether it is an object whose attributes are the user's data."""
    kind = type(value)
    return kind.__name__ in ("SimpleNamespace", "Namespace") or _is_users_cached(kind.__module__)


_is_users_cached = functools.cache(is_users)


def attributes_of(value: Any) -> dict[str, Any]:
    """A copy of an object's `__dict__`, with its slots."""
    kinds = [kind for kind in type(value).__mro__ if "__slots__" in vars(kind)]
    members = (each for kind in kinds for each in vars(kind).items())
    slots = [name for name, each in members if isinstance(each, types.MemberDescriptorType)]
    filled = {
        x: _attribute(value, x) for x in slots if not x.startswith("__") and hasattr(value, x)
    }
    return filled | (_attribute(value, "__dict__") or {})


def _cached_by(function: Any) -> list[Any]:
    """The user's objects that a function under `functools.cache` has returned."""
    held = gc.get_referents(function)
    held += [each for table in held if isinstance(table, dict) for each in table.values()]
    return [*filter(is_record, held)]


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
        elif isinstance(value, _Cache):
            self._waiting.append(value.__wrapped__)
            if is_users(value.__module__):
                self._look_up(value.__module__, value, [f"{value.__wrapped__.__qualname__}()"])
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
