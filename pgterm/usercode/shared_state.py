"""What every use of a user's code shares: the global generators, and its modules' variables."""

import contextlib
import dis
import functools
import gc
import operator
import random
import sys
import types
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np

from pgterm.usercode.fingerprints import fingerprint
from pgterm.usercode.source import users_file

UNSET = object()
_MOST_ITEMS_FOLLOWED = 100  # a longer table holds data, not classes or functions

_Cache = type(functools.cache(len))
Owner = dict[str, Any] | type | types.CellType | Callable[..., Any]

# Larger things are taken to be data that the environment only reads.
_MOST_ITEMS_ENTERED = 1000
_MOST_ARRAY_BYTES = 2**22

Undo = Callable[[], object]


class Variable(NamedTuple):
    """A variable that all copies of an environment share: in a module, class, closure or cache."""

    module: str
    owner: Owner
    name: str

    @property
    def label(self) -> str:
        """Its name, after that of its class or module."""
        return f"{self.owner.__name__ if isinstance(self.owner, type) else self.module}.{self.name}"

    def get(self) -> Any:
        """Its value now, or UNSET."""
        if isinstance(self.owner, types.CellType):
            return _attribute(self.owner, "cell_contents")
        if not isinstance(self.owner, dict | type):
            return _cached_by(self.owner)
        names = vars(self.owner) if isinstance(self.owner, type) else self.owner
        return names.get(self.name, UNSET)

    def set(self, value: Any) -> None:
        """Give it a value, or with UNSET remove it."""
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
    """Whether a module is the user's own. A script or a notebook counts too."""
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
    """A code object, and those of all the functions within it."""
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
        self.patches: list[Variable] = []  # where a script has put its own code into a module
        self._waiting = [*(roots := [*roots]), *(sys.modules.get(name) for name in modules)]
        for index, root in enumerate(roots):
            if isinstance(root, functools.partial):
                held = {f"{index}.arguments": (root.args, *root.keywords.items())}
            else:
                held = {f"{index}.self": root} if callable(root) and is_record(root) else {}
            if held:
                self._look_up("__main__", held, [*held])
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
            if name != "__classdict__":  # which annotations close over, from Python 3.14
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
            elif _attribute(value, "__module__") == "__main__" != module:
                self.patches.append(variable)


def _attribute(value: Any, name: str) -> Any:
    """Without the object's own `__getattr__`, which may invent an answer."""
    try:
        return object.__getattribute__(value, name)
    except (AttributeError, ValueError):
        return None


def _torch_generator() -> Any:
    return getattr(sys.modules.get("torch"), "default_generator", None)


def seed_generators(key: int) -> None:
    """Seed the global generators of `random`, of NumPy and, if it is loaded, of PyTorch."""
    random.seed(key)
    np.random.seed((key >> 31) % 2**32)
    if torch := _torch_generator():
        torch.manual_seed(key)


def save_generators() -> Undo:
    """Returns a function that puts the global generators back as they are now."""
    python, numpy, torch = random.getstate(), np.random.get_state(), _torch_generator()
    of_torch = torch and torch.get_state()

    def restore() -> None:
        random.setstate(python)
        np.random.set_state(numpy)
        if torch:
            torch.set_state(of_torch)

    return restore


@contextlib.contextmanager
def generators_from(key: int) -> Iterator[None]:
    """Seed the global generators for the block, and give the caller's own back after it."""
    restore = save_generators()
    seed_generators(key)
    try:
        yield
    finally:
        restore()


class ModuleState:
    """The variables of the user's modules and classes."""

    def __init__(self, code: UserCode) -> None:
        self._variables = code.variables

    def values(self) -> list[Any]:
        """What the variables hold now."""
        return [each.get() for each in self._variables.values()]

    def fingerprints(self) -> dict[str, str]:
        """A fingerprint of each variable's value, by its label."""
        return {label: fingerprint(each.get()) for label, each in self._variables.items()}

    def save(self) -> Undo:
        """Returns a function that undoes whatever is done to the variables meanwhile."""
        undos, seen, waiting = list[Undo](), set[int](), list[Any]()

        def keep(value: Any, put: Callable[[Any], object]) -> None:
            if isinstance(value, Iterator) and type(value).__module__ in ("builtins", "itertools"):
                put(value := _Rewindable(value))
            undos.append(functools.partial(put, value))
            waiting.append(value)

        for variable in self._variables.values():
            keep(variable.get(), variable.set)
        while waiting:
            if id(value := waiting.pop()) in seen:
                continue
            seen.add(id(value))
            if undo := _undo_for(value):
                undos.append(undo)
            if isinstance(value, dict | list | tuple | deque) and len(value) <= _MOST_ITEMS_ENTERED:
                waiting += value.values() if isinstance(value, dict) else value
            elif is_record(value):
                for name, each in attributes_of(value).items():
                    keep(each, functools.partial(_set_attribute, value, name))
                if hasattr(value, "__dict__"):
                    undos.append(functools.partial(_drop_new, vars(value), {*vars(value)}))
        return lambda: [undo() for undo in undos]

    @contextlib.contextmanager
    def preserved(self) -> Iterator[None]:
        """Undo, at the end of the block, whatever it does to the variables."""
        undo = self.save()
        try:
            yield
        finally:
            undo()


class _Rewindable:
    """Stands in for a generator or the like, which cannot be copied, and keeps what it yields."""

    def __init__(self, generator: Iterator[Any]) -> None:
        self._generator, self._yielded, self.position = generator, list[Any](), 0

    def __iter__(self) -> "_Rewindable":
        return self

    def __next__(self) -> Any:
        if self.position == len(self._yielded):
            self._yielded.append(next(self._generator))
        self.position += 1
        return self._yielded[self.position - 1]

    def __reduce__(self) -> tuple[Any, ...]:
        return int, (self.position,)  # for its fingerprint


def _set_attribute(record: Any, name: str, value: Any) -> None:
    if getattr(record, name, None) is not value:
        object.__setattr__(record, name, value)


def _drop_new(attributes: dict[str, Any], old: set[str]) -> None:
    for name in attributes.keys() - old:
        del attributes[name]


def _undo_for(value: Any) -> Undo | None:
    """Restoring is in place, as others may hold the same object."""
    if isinstance(value, dict):
        return functools.partial(_refill_mapping, value, dict(value))
    if isinstance(value, list | deque | set):
        return functools.partial(_refill, value, [*value])
    if (
        isinstance(value, np.ndarray)
        and value.flags.writeable
        and value.nbytes <= _MOST_ARRAY_BYTES
    ):
        return functools.partial(np.copyto, value, value.copy())
    if isinstance(value, _Rewindable):
        return functools.partial(setattr, value, "position", value.position)
    if isinstance(value, np.random.Generator):
        return functools.partial(setattr, value.bit_generator, "state", value.bit_generator.state)
    if isinstance(value, np.random.RandomState):
        return functools.partial(value.set_state, value.get_state())
    if type(value) is random.Random:
        return functools.partial(value.setstate, value.getstate())
    return None


def _same_items(one: Any, other: Any) -> bool:
    return len(one) == len(other) and all(map(operator.is_, one, other))


def _refill(container: list[Any] | deque[Any] | set[Any], items: list[Any]) -> None:
    if not _same_items(container, items):
        container.clear()
        (container.update if isinstance(container, set) else container.extend)(items)


def _refill_mapping(mapping: dict[Any, Any], items: dict[Any, Any]) -> None:
    if not (_same_items(mapping, items) and _same_items(mapping.values(), items.values())):
        mapping.clear()
        mapping.update(items)
