"""Replacing files: a reader or a crash finds the old one or the new, and a user's are safe."""

import contextlib
import hashlib
import os
import shutil
import sys
import time
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any, BinaryIO, TypeVar

from pgterm.errors import UsageError

DRAFT = ".pgterm-draft"
_WINDOWS_PATIENCE = 3  # seconds

T = TypeVar("T")


def once_closed(action: Callable[..., T], *arguments: Any) -> T:
    """Call an action on a file. On Windows, wait a little for another program to close that first.

    There a file cannot be replaced, moved or deleted while it is read, nor read during those.
    """
    if sys.platform != "win32":
        return action(*arguments)
    deadline = time.monotonic() + _WINDOWS_PATIENCE
    while True:
        try:
            return action(*arguments)
        except PermissionError as error:
            if time.monotonic() >= deadline:
                error.strerror = f"{error.strerror}, as when another program has the file open"
                raise
        time.sleep(0.01)


@contextlib.contextmanager
def _replacing(path: Path, draft: Path) -> Iterator[BinaryIO]:
    """A new file to write, which takes the path's place only if the block succeeds."""
    draft.unlink(missing_ok=True)
    try:
        with draft.open("xb") as file:
            yield file
        once_closed(draft.replace, path)
    except BaseException:
        draft.unlink(missing_ok=True)
        raise


def write_atomically(path: Path, content: bytes | memoryview, durable: bool = False) -> None:
    """Replace a file whole, so that a reader or a crash finds the old one or the new.

    With `durable`, the content reaches the disk before it replaces anything.
    """
    with _replacing(path, path.with_name(DRAFT)) as file:
        file.write(content)
        if durable:
            file.flush()
            os.fsync(file.fileno())


def export_to(path: Path, content: Iterable[bytes]) -> None:
    """A file for the user, in a folder of theirs: it appears whole, or not at all.

    A link stays a link and its target is replaced. A pipe or a device is written to.
    """
    try:
        if path.exists() and not path.is_file():
            with path.open("wb") as stream:
                stream.writelines(content)
            return
        target = Path(os.path.realpath(path))
        target.parent.mkdir(parents=True, exist_ok=True)
        draft = target.with_name(f".{target.name[:100]}.{os.getpid()}.draft")
        with _replacing(target, draft) as file:
            if target.exists():
                shutil.copymode(target, draft)
            file.writelines(content)
    except OSError as error:
        raise UsageError(f"cannot write {path}: {error.strerror}") from error


def short_digest(content: bytes) -> str:
    """Eight hex digits. A file that is named or listed by them is known to be pgterm's own."""
    return hashlib.sha256(content).hexdigest()[:8]


class ReportFolder:
    """A folder where pgterm chooses the names. It replaces only its own files, while unedited."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._list = folder / ".pgterm-written"
        self._digests = self._list.read_bytes().split() if self._list.is_file() else []

    def is_free(self, name: str) -> bool:
        """Whether that name is unused, or holds an unedited file of pgterm's."""
        path = self._folder / name
        if path.is_file() and not path.is_symlink():
            return short_digest(path.read_bytes()).encode() in self._digests
        return not os.path.lexists(path)

    def write(self, name: str, content: bytes) -> None:
        self._digests.append(short_digest(content).encode())
        export_to(self._list, [b"\n".join(dict.fromkeys(self._digests))])
        export_to(self._folder / name, [content])
