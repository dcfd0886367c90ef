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
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import llvmlite
import numba
import numpy as np
from llvmlite import binding
from numba.core.caching import NullCache
from numba.core.compiler import CompileResult
from platformdirs import user_cache_path

from pgterm.kernels import compile_listeners
from pgterm.kernels.compiler import cpu

_CHECKSUM_BYTES = hashlib.sha256().digest_size
_DIGEST = "[0-9a-f]" * 16
MOST_IDLE_DAYS, MOST_BYTES = 30, 256 * 2**20


@functools.cache
def folder() -> Path:
    """Where this exact source, compiler and CPU keep their kernels."""
    versions = sys.version, numba.__version__, llvmlite.__version__, np.__version__
    settings = sorted(item for item in os.environ.items() if re.match("NUMBA_(?!.*CUDA)", item[0]))
    digest = hashlib.sha256(repr((versions, settings, cpu.NAME, cpu.FEATURES, cpu.TILING)).encode())
    for source in sorted(Path(__file__).parents[1].rglob("*.py")):
        digest.update(source.read_bytes())
    root = os.environ.get("PGTERM_CACHE") or user_cache_path("pgterm", appauthor=False)
    return Path(root) / digest.hexdigest()[:16]


def name_for(label: str, identity: object) -> str:
    """The name of a file in the cache."""
    return f"{label}-{hashlib.sha256(str(identity).encode()).hexdigest()[:16]}"


def _intact_payload(path: Path) -> bytes | None:
    stored = path.read_bytes()
    checksum, payload = stored[:_CHECKSUM_BYTES], stored[_CHECKSUM_BYTES:]
    return payload if hashlib.sha256(payload).digest() == checksum else None


def load(name: str) -> bytes | None:
    """What was saved under this name, if it is intact. If not, a compile is about to start."""
    with contextlib.suppress(OSError):
        if (payload := _intact_payload(folder() / name)) is not None:
            with contextlib.suppress(OSError):
                os.utime(folder() / name)  # for `prune`, as access times are often not kept
            return payload
    for listener in compile_listeners:
        listener(name.partition("-")[0])
    return None


def save(name: str, payload: bytes) -> None:
    """Keep compiled code. Without a writable cache, every run compiles again; it still trains."""
    path, draft = folder() / name, folder() / f"{name}.{os.getpid()}"
    with contextlib.suppress(OSError):
        path.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
        draft.write_bytes(hashlib.sha256(payload).digest() + payload)
        draft.replace(path)
    prune()


@functools.cache
def prune() -> None:
    """Delete kernels, of any version, that are long unused, or least recently used past MOST_BYTES.

    Only a compile makes the cache grow, so a process does this once, at its first.
    """
    found = []
    for path in folder().parent.glob(f"{_DIGEST}/*-{_DIGEST}*"):
        with contextlib.suppress(OSError):  # another process may be pruning too
            found.append((path.stat().st_mtime, path.stat().st_size, path))
    kept, oldest = 0, time.time() - MOST_IDLE_DAYS * 86_400
    for used, size, path in sorted(found, reverse=True):
        kept += size
        with contextlib.suppress(OSError):
            # The checksum shows that pgterm wrote it.
            if (used < oldest or kept > MOST_BYTES) and _intact_payload(path) is not None:
                path.unlink()
                path.parent.rmdir()  # once it is empty


def _names_only(bitcode: bytes) -> bytes:
    """Numba keeps a kernel's IR beside its code, for callers to link. It loads as megabytes.

    No caller links a kernel (see `linking.py`), so Numba needs only the names that it defines.
    """
    module = binding.parse_bitcode(bitcode)
    defined = [
        x.name for x in (*module.functions, *module.global_variables) if not x.is_declaration
    ]
    stubs = "".join(
        f'@"{name}" = global i8 0\n' for name in defined if not name.startswith("llvm.")
    )
    return bytes(binding.parse_assembly(stubs).as_bitcode())


class KernelCache(NullCache):  # type: ignore[misc]
    """The two calls that a Numba dispatcher makes on its cache."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._name = f"{function.__module__.rpartition('.')[2]}.{function.__name__}"

    def load_overload(self, signature: Any, context: Any) -> Any:
        payload = load(name_for(self._name, signature))
        return payload and CompileResult._rebuild(context, *pickle.loads(payload))

    def save_overload(self, signature: Any, compiled: Any) -> None:
        (name, kind, (code, bitcode)), *rest = compiled._reduce()
        library = name, kind, (code, _names_only(bitcode))
        save(name_for(self._name, signature), numba.core.serialize.dumps((library, *rest)))
