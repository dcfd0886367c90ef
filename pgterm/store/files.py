"""Replacing a file so that a reader, or a crash, finds the old one or the new one."""

import os
from pathlib import Path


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
