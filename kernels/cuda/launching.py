"""Launching a kernel with little of Python's time.

numba-cuda types and packs every argument at each launch, which takes far longer than the driver
does. Here each array is packed once in its life, by numba-cuda's own code, and the launch ends in
the same call as numba-cuda's.
"""

import ctypes
import functools
from collections.abc import Callable, Iterator
from typing import Any

_compiled: dict[tuple[Any, ...], tuple[Any, list[Any]]] = {}  # with the type of each leaf


def _leaves(values: Any) -> Iterator[Any]:
    for value in values:
        if isinstance(value, tuple):
            yield from _leaves(value)
        else:
            yield value


@functools.lru_cache(256)
def _configured(entry: Any, blocks: int | tuple[int, ...], threads: int) -> tuple[Any, ...]:
    """The driver's call, with its stream and grid."""
    from numba.cuda import dispatcher

    usual = entry[blocks, threads]
    grid = dispatcher.LaunchConfig(grid=usual.griddim, block=usual.blockdim, shmem_size=0)
    return dispatcher.launch, usual.stream, grid


def packed(
    entry: Any, blocks: int | tuple[int, ...], threads: int, arguments: tuple[Any, ...]
) -> Callable[..., None]:
    """A function that makes the launch. Given a whole number, it uses that as the last argument."""
    leaves, (start, stream, grid) = [*_leaves(arguments)], _configured(entry, blocks, threads)
    key = entry, *(getattr(each, "_numba_type_", None) or type(each) for each in leaves)
    if key not in _compiled:
        compiled = entry.compile(tuple(map(entry.typeof_pyval, arguments)))
        _compiled[key] = compiled, [*map(entry.typeof_pyval, leaves)]
    (compiled, kinds), words = _compiled[key], list[Any]()
    for kind, leaf in zip(kinds, leaves, strict=True):
        kept = getattr(leaf, "__dict__", {})  # only an array has one
        if "packed" not in kept:
            kept["packed"] = []
            compiled._prepare_args(kind, leaf, stream, [], kept["packed"])
        words += kept["packed"]
    function = compiled.library.get_cufunc().kernel

    def launch(last: int | None = None, _: Any = leaves) -> None:  # which keeps the arrays alive
        if last is not None:
            words[-1] = ctypes.c_int64(last)
        start(stream, grid, function, *words)

    return launch
