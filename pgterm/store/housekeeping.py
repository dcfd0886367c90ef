"""Copying a session, and deleting one."""

import contextlib
import re
from pathlib import Path

from pgterm.config import RunConfig
from pgterm.errors import UsageError
from pgterm.store import folders
from pgterm.store.files import write_atomically

# A session may have been saved with --out into a folder that holds other things.
_OUR_FILES = ("checkpoints/*.npz", "checkpoints-????????/*.npz", "log-????????.jsonl", folders.LOG)
_OUR_NAMES = re.compile(r"checkpoints(-\w{8})?/[\w-]+\.npz|log(-\w{8})?\.jsonl")
_OUR_LEFTOVERS = (".draft", "checkpoints/.draft")


def packed(folder: Path) -> dict[str, bytes]:
    """A session's files by their places in it, with the log last."""
    return {
        file.relative_to(folder).as_posix(): file.read_bytes()
        for file in _files(folder, _OUR_FILES)
    }


def unpack(files: dict[str, bytes], folder: Path) -> None:
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with contextlib.ExitStack() as done:
            done.callback(folders.take_lock(folder).release)
            for name, content in files.items():
                if not _OUR_NAMES.fullmatch(name):
                    raise UsageError(f"{name!r} is no part of a session")
                (folder / name).parent.mkdir(exist_ok=True)
                write_atomically(folder / name, content)
    except OSError as error:
        raise folders.unwritable(folder, error) from error


def own_copy(example: Path, config: RunConfig) -> Path:
    """A new session under the root, with the example's log and checkpoints."""
    copy = folders.new_folder(config, folders.root().absolute())
    unpack(packed(example), copy)
    return copy


def delete(folder: Path) -> None:
    """Remove what pgterm wrote there, and the folder too if that leaves it empty."""
    if folders.is_example(folder):
        raise UsageError("the examples are part of pgterm, so they stay")
    lock = folders.take_lock(folder)
    try:
        files = _files(folder, _OUR_LEFTOVERS + _OUR_FILES)
        for file in files:
            file.unlink()
    except OSError as error:
        raise UsageError(f"cannot delete {error.filename}: {error.strerror}") from error
    finally:
        lock.release()
    (folder / folders.LOCK).unlink(missing_ok=True)
    for emptied in [*{file.parent for file in files} - {folder}, folder]:
        with contextlib.suppress(OSError):
            emptied.rmdir()


def _files(folder: Path, patterns: tuple[str, ...]) -> list[Path]:
    """Not through a link: a stranger's session could point anywhere."""
    found = (file for pattern in patterns for file in folder.glob(pattern))
    return [file for file in found if file.parent == folder or not file.parent.is_symlink()]
