"""A digest of any Python value, which is equal for equal contents in any process."""

import contextlib
import hashlib
import marshal
import time
import types
import warnings
from collections import deque
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from pgterm.usercode.plain_data import fields_of

_FEW = 100  # items of a container
_MOST_PARTS = 10**6
_DEEPEST_NAMED = 3
_MOST_ARRAY_BYTES = 2**25  # an array of twice this is only sampled; it may be a file in memory
_ATOMS = (type(None), int, float, complex, str, bytes, range)
# These differ from one copy of an environment to the next, and no episode depends on that.
BOOKKEEPERS = {"RecordEpisodeStatistics", "PassiveEnvChecker", "Monitor"}
_IGNORED = {"EnvSpec", "MjData", "module", *BOOKKEEPERS}
_SPACES_FILL_IN = {"_np_random", "low_repr", "high_repr"}  # when first sampled or printed


class _Opaque(list[Any]):
    """The little that shows of a file, a lock, or an object that lives in C."""


def fingerprint(value: Any, skipping: Iterable[Any] = ()) -> str:
    """Sixteen hex digits. The objects in `skipping` count only by their type."""
    return _survey(value, skipping)[0]


def fingerprints(named: dict[str, Any], skipping: Iterable[Any] = ()) -> dict[str, str]:
    """One for each value, and for each entry of a small dict or record, as `name.key`.

    So a counter is told apart from a timestamp that lies beside it.
    """
    found = {}
    waiting = [(name, value, _DEEPEST_NAMED) for name, value in named.items()]
    while waiting:
        name, value, depth = waiting.pop()
        entries = value if type(value) is dict else fields_of(value)
        if depth and entries and len(entries) <= _FEW and all(type(x) is str for x in entries):
            waiting += [(f"{name}.{key}", each, depth - 1) for key, each in entries.items()]
        elif not _is_timestamp(value):
            found[name] = fingerprint(value, skipping)
            if type(value) in (list, deque, dict):
                found[f"{name}.length"] = str(len(value))
    return found


def _is_timestamp(value: Any) -> bool:
    return type(value) in (int, float) and time.time() - 600 < value < time.time() + 1


def is_transparent(value: Any) -> bool:
    return _survey(value, ())[1]


def _survey(value: Any, skipping: Iterable[Any]) -> tuple[str, bool]:
    """Its fingerprint, and whether that covers all of it."""
    digest = hashlib.sha256()
    transparent = True
    waiting = [value]
    seen = {id(each): each for each in (*skipping, np.random.get_bit_generator())}  # type: ignore[attr-defined]
    with warnings.catch_warnings(action="ignore"):
        while waiting and len(seen) < _MOST_PARTS:
            value = waiting.pop()
            try:
                digest.update(type(value).__name__.encode())
                if (content := _content(value)) is not None:
                    digest.update(content)
                elif isinstance(value, tuple) or id(value) not in seen:
                    seen[id(value)] = value
                    found = _parts(value)
                    if isinstance(found, _Opaque):
                        transparent = False
                    parts = list(found)
                    digest.update(b"%d" % len(parts))
                    waiting += parts
            except Exception:  # looking at an object may run its own code
                transparent = False
    return digest.hexdigest()[:16], transparent and not waiting


def _content(value: Any) -> bytes | None:
    """The bytes of an array, a single value, or a long table of plain data."""
    if isinstance(value, np.ndarray | np.generic) and not value.dtype.hasobject:
        step = max(value.nbytes // _MOST_ARRAY_BYTES, 1) ** 2
        sample = value.flat[::step] if step > 1 else value
        return f"{value.dtype}{value.shape}".encode() + sample.tobytes()
    if isinstance(value, _ATOMS):
        return repr(value).encode()
    if type(value) in (list, tuple, dict) and len(value) > _FEW:
        with contextlib.suppress(ValueError):
            return marshal.dumps(value, 2)  # which does not depend on what is shared
    return None


def _parts(value: Any) -> Iterable[Any]:
    if isinstance(value, dict):
        return value.items()
    if isinstance(value, list | tuple | deque):
        return value
    if isinstance(value, set | frozenset):
        return sorted(value, key=repr)
    if isinstance(value, type):
        return [value.__qualname__]
    if isinstance(value, types.FunctionType):
        cells = [cell.cell_contents for cell in value.__closure__ or ()]
        return value.__qualname__, value.__defaults__, value.__kwdefaults__, cells
    if isinstance(value, types.CodeType):
        return value.co_code, value.co_consts, value.co_names
    if isinstance(value, types.GeneratorType) and value.gi_frame:
        return value.gi_frame.f_lasti, dict(value.gi_frame.f_locals)
    kinds = {kind.__name__ for kind in type(value).__mro__}
    if kinds & _IGNORED:
        return [value.env] if "Wrapper" in kinds else []
    if "Space" in kinds:  # a curriculum may move its bounds
        return [item for item in vars(value).items() if item[0] not in _SPACES_FILL_IN]
    # Many environments pickle as their constructor's arguments, without their state.
    return [vars(value)] if "Env" in kinds else _as_pickled(value)


def _as_pickled(value: Any) -> list[Any]:
    try:
        # The constructor, its arguments, the state, and iterators over any items.
        _, *parts = value.__reduce_ex__(2)
        items = [list(each) for each in parts[2:] if isinstance(each, Iterator)]
        return [*parts[:2], *items]
    except Exception:
        return _Opaque([getattr(value, "__dict__", None)])
