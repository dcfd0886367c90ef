"""A disk cache for compiled kernels, in place of Numba's.

Numba's own keeps stale code when a callee in another file changes, shares an index between
processes, and trusts damaged files. Here the folder is named by a hash of everything that
shapes the code, and each kernel is one checksummed file that appears atomically.
"""

import contextlib
import functools
import hashlib
import os
import pickle
import re
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import llvmlite
import numba
import numpy as np
from numba.core.caching import NullCache
from numba.core.compiler import CompileResult
from platformdirs import user_cache_path

from pgterm.kernels import compile_listeners, cpu

_CHECKSUM_BYTES = hashlib.sha256().digest_size


@functools.cache
def folder() -> Path:
    """Where this exact source, compiler and CPU keep their kernels."""
    versions = sys.version, numba.__version__, llvmlite.__version__, np.__version__
    settings = sorted(item for item in os.environ.items() if re.match("NUMBA_(?!.*CUDA)", item[0]))
    digest = hashlib.sha256(repr((versions, settings, cpu.NAME, cpu.FEATURES, cpu.TILING)).encode())
    for source in sorted(Path(__file__).parent.rglob("*.py")):
        digest.update(source.read_bytes())
    root = os.environ.get("PGTERM_CACHE") or user_cache_path("pgterm", appauthor=False)
    return Path(root) / digest.hexdigest()[:16]


class KernelCache(NullCache):  # type: ignore[misc]
    """The two calls that a Numba dispatcher makes on its cache."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._name = f"{function.__module__.rpartition('.')[2]}.{function.__name__}"

    def _path(self, signature: Any) -> Path:
        return folder() / f"{self._name}-{hashlib.sha256(str(signature).encode()).hexdigest()[:16]}"

    def load_overload(self, signature: Any, context: Any) -> Any:
        with contextlib.suppress(OSError):
            stored = self._path(signature).read_bytes()
            checksum, payload = stored[:_CHECKSUM_BYTES], stored[_CHECKSUM_BYTES:]
            if hashlib.sha256(payload).digest() == checksum:
                return CompileResult._rebuild(context, *pickle.loads(payload))
        for listener in compile_listeners:
            listener(self._name)
        return None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        payload = numba.core.serialize.dumps(compiled._reduce())
        path = self._path(signature)
        draft = path.with_name(f"{path.name}.{os.getpid()}")
        # Without a writable cache, every run compiles again; it still trains.
        with contextlib.suppress(OSError):
            path.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
            draft.write_bytes(hashlib.sha256(payload).digest() + payload)
            draft.replace(path)
