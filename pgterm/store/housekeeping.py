"""Naming a session, copying one, and deleting one."""

import codecs
import contextlib
import os
import re
from pathlib import Path

from pgterm.config import RunConfig
from pgterm.errors import UsageError
from pgterm.store import checkpoints, folders
from pgterm.store.files import DRAFT, short_digest, write_atomically
from pgterm.store.log import LONGEST_LINE

LONGEST_TITLE = 200  # characters
_TITLE = ".pgterm-title"  # the folder keeps its name, by which branches and sweeps know it
_OUR_NAMES = re.compile(
    rf"({checkpoints.FOLDER}|{checkpoints.ASIDE}\w{{8}})/{checkpoints.NAME}|log(-\w{{8}})?\.jsonl"
    rf"|{re.escape(_TITLE)}"
)
_HEADER = re.compile(rb'"type": ?"header", ?"format"')


def own_files(folder: Path) -> list[Path]:
    """The files that pgterm wrote in a folder which may hold others, with the log last.

    None is reached through a link: a stranger's session could point anywhere.
    """
    files = []
    for file in folder.glob(f"{checkpoints.FOLDER}*/*"):
        is_ours = _OUR_NAMES.fullmatch(file.relative_to(folder).as_posix())
        if is_ours and not file.parent.is_symlink():
            files.append(file)
    has_checkpoints = bool(files)
    for copy in folder.glob("log-????????.jsonl"):
        if copy.is_file() and copy.stem == f"log-{short_digest(copy.read_bytes())}":
            files.append(copy)
    title = folder / _TITLE
    if title.is_file() and not title.is_symlink():
        files.append(title)
    log = folder / folders.LOG
    if log.is_file() and (has_checkpoints or _is_pgterms(log)):
        files.append(log)
    return files


def _is_pgterms(log: Path) -> bool:
    """Whether it starts with pgterm's header, or is damaged. Other JSON is another program's."""
    with log.open("rb") as file:
        line = file.readline(LONGEST_LINE)
    return bool(_HEADER.search(line)) or not line.lstrip(codecs.BOM_UTF8).startswith((b"{", b"["))


def title_of(folder: Path) -> str:
    file = folder / _TITLE
    if file.is_symlink() or not file.is_file():
        return ""
    with contextlib.suppress(OSError), file.open(encoding="utf-8", errors="replace") as opened:
        return opened.read(LONGEST_TITLE)
    return ""


def set_title(folder: Path, title: str) -> None:
    """Name a session. An empty title takes its name away."""
    if folders.is_example(folder):
        raise UsageError("the examples are part of pgterm, so they keep their names")
    try:
        if title:
            write_atomically(folder / _TITLE, title.encode(errors="replace"))
        else:
            (folder / _TITLE).unlink(missing_ok=True)
    except OSError as error:
        raise folders.unwritable(folder, error) from error


def session_holding(path: Path) -> Path | None:
    """The session that this file is part of, under any of its names."""
    real = Path(os.path.realpath(path))
    return next((each for each in real.parents[:2] if real in own_files(each)), None)


def packed(folder: Path) -> dict[str, bytes]:
    """A session's files by their places in it, with the log last."""
    return {file.relative_to(folder).as_posix(): file.read_bytes() for file in own_files(folder)}


def unpack(files: dict[str, bytes], folder: Path) -> None:
    """Write what `packed` gave into a folder. Any other name is refused."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with contextlib.ExitStack() as after:
            after.callback(folders.take_lock(folder).release)
            for name, content in files.items():
                if not _OUR_NAMES.fullmatch(name):
                    raise UsageError(f"{name!r} is no part of a session")
                (folder / name).parent.mkdir(exist_ok=True)
                write_atomically(folder / name, content)
    except OSError as error:
        raise folders.unwritable(folder, error) from error


def own_copy(example: Path, config: RunConfig) -> Path:
    copy = folders.new_folder(config, folders.root().absolute())
    unpack(packed(example), copy)
    return copy


def delete(folder: Path) -> None:
    """Remove what pgterm wrote there, and the folder too if that leaves it empty."""
    if folders.is_example(folder):
        raise UsageError("the examples are part of pgterm, so they stay")
    if folder.is_symlink():
        raise UsageError(f"{folder} is a link to {folder.resolve()}: delete either one yourself")
    if not own_files(folder):
        raise UsageError(f"{folder / folders.LOG} does not look like pgterm's, so it stays")
    lock = folders.take_lock(folder)
    try:
        files = own_files(folder)
        for file in files:
            file.with_name(DRAFT).unlink(missing_ok=True)
            file.unlink(missing_ok=True)
    except OSError as error:
        raise UsageError(f"cannot delete {error.filename}: {error.strerror}") from error
    finally:
        lock.release()
    with contextlib.suppress(OSError):
        if not (folder / folders.LOCK).stat().st_size:  # pgterm's own is empty
            (folder / folders.LOCK).unlink()
    subfolders = {file.parent for file in files} - {folder}
    for emptied in (*subfolders, folder):
        with contextlib.suppress(OSError):
            emptied.rmdir()
