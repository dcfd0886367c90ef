"""Replacing a file so that a reader, or a crash, finds the old one or the new one."""

import contextlib
import os
from collections.abc import Iterable
from pathlib import Path

from pgterm.errors import UsageError


def write_atomically(path: Path, content: bytes | memoryview, durable: bool = False) -> None:
    """With `durable`, the content reaches the disk before it replaces anything."""
    draft = path.with_name(".draft")
    draft.unlink(missing_ok=True)
    try:
        with draft.open("xb") as file:
            file.write(content)
            if durable:
                file.flush()
                os.fsync(file.fileno())
        draft.replace(path)
    except OSError:
        draft.unlink(missing_ok=True)
        raise


def export_to(path: Path, content: Iterable[bytes]) -> None:
    """A file for the user, in a folder of theirs: it appears whole, or not at all."""
    draft = path.with_name(f".{path.name[:100]}.{os.getpid()}.draft")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with draft.open("wb") as file:
            file.writelines(content)
        draft.replace(path)
    except OSError as error:
        raise UsageError(f"cannot write {path}: {error.strerror}") from error
    finally:
        with contextlib.suppress(OSError):
            draft.unlink()
