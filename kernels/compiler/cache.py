"""A disk cache for compiled kernels, in place of Numba's.

Numba's own keeps stale code when a callee in another file changes, shares an index between
processes, and trusts damaged files. Here the folder is named by a hash of everything that
shapes the code, and each kernel is one checksummed file that appears atomically.
"""

import contextlib
import functools
import hashlib
import os
import sys
import time
from pathlib import Path

import llvmlite
import numba
import numpy as np
from platformdirs import user_cache_path

from pgterm.kernels.compiler import cpu

REQUEST, LOCK = ".request", ".lock"  # suffixes of a kernel's name: see `sharing.py`
_REQUEST_SECONDS = 120  # after this, the process that asked has done without, or been stopped
_CHECKSUM_BYTES = hashlib.sha256().digest_size
_DIGEST = "[0-9a-f]" * 16
# Numba's settings that change the compiled code.
_SETTINGS = (
    *("BOUNDSCHECK", "DEBUGINFO_DEFAULT", "EXTEND_VARIABLE_LIFETIMES", "OPT"),
    *("LOOP_VECTORIZE", "SLP_VECTORIZE", "ENABLE_AVX", "DISABLE_INTEL_SVML"),
)
MOST_IDLE_DAYS = 30
MOST_BYTES = 256 * 2**20


@functools.cache
def folder() -> Path:
    """Where this exact source, compiler and CPU keep their kernels."""
    versions = sys.version, numba.__version__, llvmlite.__version__, np.__version__
    settings = [repr(getattr(numba.config, name)) for name in _SETTINGS]
    digest = hashlib.sha256(repr((versions, settings, cpu.NAME, cpu.FEATURES, cpu.TILING)).encode())
    for source in sorted(Path(__file__).parents[1].rglob("*.py")):
        digest.update(source.read_bytes())
    root = os.environ.get("PGTERM_CACHE") or user_cache_path("pgterm", appauthor=False)
    return Path(root) / digest.hexdigest()[:16]


def name_for(label: str, identity: object) -> str:
    return f"{label}-{hashlib.sha256(str(identity).encode()).hexdigest()[:16]}"


def _intact_payload(path: Path) -> bytes | None:
    stored = path.read_bytes()
    checksum, payload = stored[:_CHECKSUM_BYTES], stored[_CHECKSUM_BYTES:]
    return payload if hashlib.sha256(payload).digest() == checksum else None


def has(name: str) -> bool:
    return os.access(folder() / name, os.R_OK)


def load(name: str) -> bytes | None:
    """What was saved under this name, if it is intact."""
    with contextlib.suppress(OSError):
        if (payload := _intact_payload(folder() / name)) is not None:
            with contextlib.suppress(OSError):
                os.utime(folder() / name)  # for `prune`, as access times are often not kept
            return payload
    return None


def make_folder() -> None:
    """Create the folder. Its files are run, so only their owner may write there."""
    folder().mkdir(parents=True, exist_ok=True, mode=0o700)


def save(name: str, payload: bytes) -> None:
    """Keep compiled code, if the cache can be written. Otherwise every run compiles again."""
    path, draft = folder() / name, folder() / f"{name}.{os.getpid()}"
    with contextlib.suppress(OSError):
        make_folder()
        draft.write_bytes(hashlib.sha256(payload).digest() + payload)
        draft.replace(path)
    prune()


def delete(name: str) -> None:
    with contextlib.suppress(OSError):
        (folder() / name).unlink()


def requested() -> list[str]:
    """The kernels that some process has lately asked for, oldest first."""
    found = []
    earliest = time.time() - _REQUEST_SECONDS
    for path in folder().glob(f"*{REQUEST}"):
        with contextlib.suppress(OSError):  # it may just have been met
            found.append((path.stat().st_mtime, path.stem))
    return [name for asked, name in sorted(found) if asked > earliest]


@functools.cache
def prune() -> None:
    """Delete kernels, of any version, that are long unused, or least recently used past MOST_BYTES.

    Only a compile makes the cache grow, so a process does this once, at its first.
    """
    found = []
    for path in folder().parent.glob(f"{_DIGEST}/*-{_DIGEST}*"):
        with contextlib.suppress(OSError):  # another process may be pruning too
            found.append((path.stat().st_mtime, path.stat().st_size, path))
    kept = 0
    oldest = time.time() - MOST_IDLE_DAYS * 86_400
    for used, size, path in sorted(found, reverse=True):
        kept += size
        if used >= oldest and kept <= MOST_BYTES:
            continue
        with contextlib.suppress(OSError):
            is_left_by_a_kill = path.suffix == LOCK and not size and used < oldest
            # The checksum shows that pgterm wrote it.
            if is_left_by_a_kill or _intact_payload(path) is not None:
                path.unlink()
                path.parent.rmdir()  # once it is empty
