"""What all copies of a Python environment share: global generators and module variables."""

import contextlib
import functools
import operator
import random
import sys
from collections import deque
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from pgterm.envs.fingerprints import fingerprint
from pgterm.envs.user_code import UserCode, attributes_of, is_record

# Larger things are taken to be data that the environment only reads.
_MOST_ITEMS_ENTERED = 1000
_MOST_ARRAY_BYTES = 2**22

Undo = Callable[[], object]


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

    def fingerprints(self) -> dict[str, str]:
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
