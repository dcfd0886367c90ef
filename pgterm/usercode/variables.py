"""The variables of a user's modules, classes and closures, which all uses of their code share."""

import contextlib
import functools
import sys
import types
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from pgterm.usercode.fingerprints import fingerprints
from pgterm.usercode.generators import Undo
from pgterm.usercode.plain_data import fields_of, snapshot
from pgterm.usercode.source import is_users, users_file

UNSET = object()
_MOST_ITEMS_FOLLOWED = 100  # a longer table holds data, not classes or functions
_CACHE = type(functools.cache(len))


class Variable(NamedTuple):
    """A name in a module's dict, in a class, or in a closure."""

    module: str
    owner: dict[str, Any] | type | types.CellType
    name: str

    def get(self) -> Any:
        if isinstance(self.owner, types.CellType):
            return _attribute(self.owner, "cell_contents")
        names = vars(self.owner) if isinstance(self.owner, type) else self.owner
        return names.get(self.name, UNSET)

    def set(self, value: Any) -> None:
        """Give it a value. UNSET is ignored, and a closure's variable is never set."""
        if value is UNSET or value is self.get():
            return
        if isinstance(self.owner, type):
            type.__setattr__(self.owner, self.name, value)
        elif isinstance(self.owner, dict):
            self.owner[self.name] = value


def _attribute(value: Any, name: str) -> Any:
    """An attribute or None, without the object's own `__getattr__`, which may invent one."""
    try:
        return object.__getattribute__(value, name)
    except Exception:  # a property may raise anything
        return None


def nested_code(code: types.CodeType) -> Iterator[types.CodeType]:
    """A code object, and those of all the functions within it."""
    yield code
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from nested_code(constant)


class UserCode:
    """The functions and variables in the user's `modules`, and any more that the `roots` name."""

    def __init__(self, modules: Iterable[str], roots: Iterable[Any]) -> None:
        self.functions: list[types.FunctionType] = []
        self.variables: dict[str, Variable] = {}  # by `module.name` or `Class.name`
        self.modules: set[str] = set()  # the user's that any of it comes from
        self.patches: list[Variable] = []  # where a script has put its own code into a module
        self.compiled: list[Any] = []  # its functions under @njit
        self.has_singletons = False  # cached functions of no argument, which hold unseen state
        self._waiting = list(roots)
        for index, root in enumerate(self._waiting.copy()):
            if isinstance(root, functools.partial):
                self._hold("__main__", f"{index}.arguments", (root.args, *root.keywords.items()))
            elif callable(root) and fields_of(root) is not None:
                self._hold("__main__", f"{index}.self", root)
        self._waiting += map(sys.modules.get, modules)
        seen = {}
        while self._waiting:
            value = self._waiting.pop()
            if id(value) not in seen:
                seen[id(value)] = value
                with contextlib.suppress(Exception):  # what it cannot understand, it leaves alone
                    self._follow(value)

    def _follow(self, value: Any) -> None:
        """Note what a value defines, and queue whatever it leads to."""
        kind = type(value)
        if kind is types.ModuleType:
            if users_file(value.__name__):
                self._look_up(value.__name__, vars(value), vars(value))
        elif issubclass(kind, type):
            self._waiting += value.__bases__
            if is_users(value.__module__):
                self._look_up(value.__module__, value, vars(value))
        elif kind is types.FunctionType:
            self._waiting.append(getattr(value, "__wrapped__", None))
            self._follow_function(value)
        elif kind in (dict, list, tuple):
            if len(value) <= _MOST_ITEMS_FOLLOWED:
                self._waiting += value.values() if kind is dict else value
        elif kind is functools.partial:
            self._waiting += value.func, *value.args, *value.keywords.values()
        else:
            wrapped = _attribute(value, "__wrapped__")
            self._waiting += kind, wrapped, _attribute(value, "__func__"), _attribute(value, "fget")
            if wrapped and is_users(wrapped.__module__):
                if kind is _CACHE and not wrapped.__code__.co_argcount:
                    self.has_singletons = True
                if _attribute(value, "py_func"):
                    self.compiled.append(value)

    def _follow_function(self, function: types.FunctionType) -> None:
        module = function.__globals__.get("__name__", "__main__")
        code = function.__code__
        is_generated = code.co_filename == "<string>" and module != "__main__"  # as by dataclass
        if is_generated or not is_users(module):
            return
        self.functions.append(function)
        names = (name for each in nested_code(code) for name in each.co_names)
        self._look_up(module, function.__globals__, names)
        for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
            if name != "__classdict__":  # which annotations close over, from Python 3.14
                self._look_up(module, cell, [f"{function.__qualname__}.{name}"])
        if function.__defaults__ or vars(function):
            own = function.__defaults__, vars(function)
            self._hold(module, f"{function.__qualname__}.defaults", own)

    def _hold(self, module: str, name: str, value: Any) -> None:
        """Count a value that has no name of its own as a variable."""
        self._look_up(module, {name: value}, [name])

    def _look_up(self, module: str, owner: Any, names: Iterable[str]) -> None:
        self.modules.add(module)
        prefix = owner.__name__ if isinstance(owner, type) else module
        for name in list(names):
            variable = Variable(module, owner, name)
            value = variable.get()
            self._waiting.append(value)
            kind = type(value)
            is_code = issubclass(kind, type | types.ModuleType) or hasattr(kind, "__get__")
            if not is_code and not name.startswith(("__", "_abc_", "@")):
                self.variables[f"{prefix}.{name}"] = variable
            elif module != "__main__" and _attribute(value, "__module__") == "__main__":
                self.patches.append(variable)

    def values(self) -> dict[str, Any]:
        held = ((label, variable.get()) for label, variable in self.variables.items())
        return {label: value for label, value in held if value is not UNSET}

    def fingerprints(self) -> dict[str, str]:
        return fingerprints(self.values())

    def save(self) -> Undo:
        """Returns a function that puts the variables' plain data back as it is now."""
        values = self.values()
        undos = snapshot(values.values())
        undos += [functools.partial(self.variables[label].set, x) for label, x in values.items()]

        def restore() -> None:
            for undo in undos:
                with contextlib.suppress(Exception):  # as if an array has been resized since
                    undo()

        return restore

    @contextlib.contextmanager
    def preserved(self) -> Iterator[None]:
        """Undo, at the end of the block, whatever it does to that data."""
        restore = self.save()
        try:
            yield
        finally:
            restore()
