"""Plain data is all that pgterm copies of a user's: numbers, text, arrays, and containers of them.

It can be put back as it was, or packed for a checkpoint. Anything else is left alone.
"""

import collections
import contextlib
import functools
import operator
import random
from collections.abc import Iterable
from typing import Any

import msgspec
import numpy as np

from pgterm.usercode.generators import Undo
from pgterm.usercode.source import is_users

# Larger things are taken to be data that the environment only reads.
_MOST_ITEMS_ENTERED = 1000
_MOST_ARRAY_BYTES = 2**22
_MAPPINGS = (dict, collections.defaultdict, collections.Counter, collections.OrderedDict)
_COLLECTIONS = (list, collections.deque, set)
_ARRAY, _SCALAR, _TUPLE, _SET, _LONG = range(5)  # the types that MessagePack lacks


def fields_of(value: Any) -> dict[str, Any] | None:
    """The attributes of a namespace, or of an instance of a user's class that is no environment."""
    kind: Any = type(value)
    if _is_record(kind):
        with contextlib.suppress(AttributeError):
            return object.__getattribute__(value, "__dict__")  # type: ignore[no-any-return]
    return None


@functools.cache
def _is_record(kind: type) -> bool:
    names = {each.__name__ for each in kind.__mro__}
    is_namespace = bool(names & {"SimpleNamespace", "Namespace"})
    return (is_namespace or is_users(kind.__module__)) and not names & {"type", "Env", "Enum"}


def snapshot(values: Iterable[Any]) -> list[Undo]:
    """Functions that put the plain data in these back, in place, as it is now."""
    undos: list[Undo] = []
    seen = set()
    waiting = list(values)
    while waiting:
        value = waiting.pop()
        if id(value) in seen:
            continue
        seen.add(id(value))
        kind = type(value)
        items = []
        if kind in _MAPPINGS:
            copied = dict(value)
            undos.append(functools.partial(_refill_mapping, value, copied))
            items = list(copied.values())
        elif kind in _COLLECTIONS:
            items = list(value)
            undos.append(functools.partial(_refill, value, items))
        elif kind is tuple:
            items = list(value)
        elif kind is np.ndarray and value.flags.writeable and value.nbytes <= _MOST_ARRAY_BYTES:
            undos.append(functools.partial(np.copyto, value, value.copy()))
        elif kind is np.random.Generator:
            bits = value.bit_generator
            undos.append(functools.partial(setattr, bits, "state", bits.state))
        elif kind is np.random.RandomState:
            undos.append(functools.partial(value.set_state, value.get_state()))
        elif kind is random.Random:
            undos.append(functools.partial(value.setstate, value.getstate()))
        elif (fields := fields_of(value)) is not None:
            items = [fields]
        if len(items) <= _MOST_ITEMS_ENTERED:
            waiting += items
    return undos


def _same_items(one: Any, other: Any) -> bool:
    return len(one) == len(other) and all(map(operator.is_, one, other))


def _refill(container: Any, items: list[Any]) -> None:
    if not _same_items(container, items):
        container.clear()
        add_all = container.update if isinstance(container, set) else container.extend
        add_all(items)


def _refill_mapping(mapping: dict[Any, Any], items: dict[Any, Any]) -> None:
    if not (_same_items(mapping, items) and _same_items(mapping.values(), items.values())):
        mapping.clear()
        mapping.update(items)


def packed(value: Any) -> bytes:
    """Plain data as MessagePack. Raises TypeError or RecursionError for anything else."""
    return msgspec.msgpack.encode(_packable(value))


def _packable(value: Any) -> Any:
    if isinstance(value, np.ndarray | np.generic) and value.dtype.kind in "biufc":
        parts = [value.dtype.str, list(value.shape), value.tobytes()]
        kind = _SCALAR if isinstance(value, np.generic) else _ARRAY
        return msgspec.msgpack.Ext(kind, packed(parts))
    if isinstance(value, tuple | set):
        kind = _TUPLE if isinstance(value, tuple) else _SET
        return msgspec.msgpack.Ext(kind, packed(list(value)))
    if isinstance(value, dict):
        return {key: _packable(each) for key, each in value.items()}
    if isinstance(value, list):
        return [_packable(each) for each in value]
    if type(value) is int and value.bit_length() > 63:  # as in a generator's state
        return msgspec.msgpack.Ext(_LONG, packed(hex(value)))
    if value is None or type(value) in (bool, int, float, str, bytes):
        return value
    raise TypeError(f"a {type(value).__name__} is not plain data")


def unpacked(content: bytes | memoryview) -> Any:
    """What `packed` was given. Raises ValueError, TypeError or RecursionError if it is damaged."""
    return msgspec.msgpack.decode(content, ext_hook=_extended)


def _extended(kind: int, content: memoryview) -> Any:
    parts = unpacked(content)
    if kind in (_ARRAY, _SCALAR):
        dtype, shape, numbers = parts
        array = np.frombuffer(numbers, dtype).reshape(shape).copy()
        return array[()] if kind == _SCALAR else array
    if kind == _LONG:
        return int(parts, 16)
    return tuple(parts) if kind == _TUPLE else set(parts)
