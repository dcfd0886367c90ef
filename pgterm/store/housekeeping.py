"""Copying an example to work on, and deleting a session."""

import contextlib
import shutil
from pathlib import Path

from pgterm.config import RunConfig
from pgterm.errors import UsageError
from pgterm.store import folders

# A session may have been saved with --out into a folder that holds other things.
_OUR_FILES = ("checkpoints/*.npz", "checkpoints-????????/*.npz", "log-????????.jsonl", folders.LOG)
_OUR_LEFTOVERS = (".draft", "checkpoints/.draft")


def own_copy(example: Path, config: RunConfig) -> Path:
    """A new session under the root, with the example's log and checkpoints."""
    copy = folders.new_folder(config, folders.root().absolute())
    try:
        for file in _files(example, _OUR_FILES):
            target = copy / file.relative_to(example)
            target.parent.mkdir(exist_ok=True)
            shutil.copyfile(file, target)
    except OSError as error:
        raise folders.unwritable(copy, error) from error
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
