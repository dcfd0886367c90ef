"""Where sessions live, and the lock that gives each one writer."""

import contextlib
import fnmatch
import functools
import importlib.util
import itertools
import os
import re
import time
from pathlib import Path
from typing import TYPE_CHECKING

from pgterm.config import RunConfig
from pgterm.errors import UsageError

if TYPE_CHECKING:
    from filelock import BaseFileLock

LOG = "log.jsonl"
LOCK = ".lock"
_EXAMPLES = "examples/"


def root() -> Path:
    return Path(os.environ.get("PGTERM_SESSIONS") or "sessions").expanduser()


@functools.cache
def examples() -> Path:
    """The sessions that ship with pgterm. Nothing ever writes there."""
    package = importlib.util.find_spec("pgterm.examples")
    assert package and package.origin
    return Path(package.origin).parent.resolve()


def is_example(folder: Path) -> bool:
    return folder.resolve().parent == examples()


def all_sessions() -> list[Path]:
    """The examples, then every session under the root, in order of name and so of age."""
    own = [log.parent for log in root().rglob(LOG) if not is_example(log.parent)]
    return sorted(log.parent for log in examples().glob(f"*/{LOG}")) + sorted(own)


def name_of(folder: Path) -> str:
    """What `find_log` would find it by."""
    if is_example(folder):
        return f"{_EXAMPLES}{folder.name}"
    whole, top = folder.absolute(), root().absolute()
    return str(whole.relative_to(top) if whole.is_relative_to(top) else as_typed(folder))


def as_typed(folder: Path) -> Path:
    """From the current folder, if it lies within that."""
    return folder.relative_to(Path.cwd()) if folder.is_relative_to(Path.cwd()) else folder


def find_log(session: str | Path) -> Path:
    """The log that a folder, a log's own path, or a name under the root refers to."""
    given = Path(os.path.expanduser(session))  # noqa: PTH111 (Path's raises on an unknown user)
    places = [given / LOG, given, root() / session / LOG]
    if str(session).startswith(_EXAMPLES):
        places.append(examples() / str(session).removeprefix(_EXAMPLES) / LOG)
    for path in places:
        if os.path.isfile(path):  # noqa: PTH113 (Path.is_file raises on a name that is too long)
            return path.absolute()
    for folder in (given, root() / session):
        if os.path.isdir(folder) and (first := min(folder.glob(f"*/{LOG}"), default=None)):  # noqa: PTH112
            raise UsageError(
                f"{session} is a folder of sessions: name one, such as {name_of(first.parent)}, or "
                "give the folder to `pgterm compare` or `pgterm sweep --out`"
            )
    raise UsageError(f"no session at {session}: it has no {LOG}; `pgterm sessions` lists them")


def find_sessions(name: str) -> list[Path]:
    """One session, every session within a folder, or those whose names fit a pattern."""
    with contextlib.suppress(UsageError):
        return [find_log(name)]
    for folder in (os.path.expanduser(name), root() / name):  # noqa: PTH111
        if os.path.isdir(folder) and (logs := sorted(Path(folder).absolute().rglob(LOG))):  # noqa: PTH112
            return logs
    patterns = name, f"{name.rstrip('/')}/*"
    named = [
        each for each in all_sessions() if any(fnmatch.fnmatch(name_of(each), p) for p in patterns)
    ]
    if not named and set(name) & set("*?"):
        raise UsageError(f"no session or file fits {name}; `pgterm sessions` lists their names")
    return [folder.absolute() / LOG for folder in named] or [find_log(name)]


def safe_name(words: str) -> str:
    """For a file or a folder."""
    return re.sub(r"[^\w.=-]+", "-", words).encode()[:120].decode(errors="ignore")


def new_folder(config: RunConfig, root: Path) -> Path:
    """Make an empty folder under the root that no other run can have."""
    words = f"{config.env.rpartition(':')[2]}_{config.exp_name or config.estimator}"
    name = f"{time.strftime('%Y%m%d-%H%M%S')}_{safe_name(words)}"
    try:
        root.mkdir(parents=True, exist_ok=True)
        for attempt in itertools.count(1):
            folder = root / (name if attempt == 1 else f"{name}_{attempt}")
            try:
                folder.mkdir()
            except FileExistsError:
                continue
            break
    except OSError as error:
        raise unwritable(root, error) from error
    return folder


def unwritable(folder: Path, error: OSError) -> UsageError:
    return UsageError(
        f"cannot write to {folder}: {error.strerror}; mend that, or save elsewhere "
        "with --out or PGTERM_SESSIONS"
    )


def _lock(folder: Path) -> "BaseFileLock":
    from filelock import FileLock  # slow to import, and a finished session needs none

    return FileLock(folder / LOCK, thread_local=False)


def take_lock(folder: Path) -> "BaseFileLock":
    """The system drops the lock when its holder dies, so a kill never leaves one stale."""
    lock = _lock(folder)
    try:
        lock.acquire(timeout=0.3)  # a reader may be holding it for an instant, to ask
    except TimeoutError as error:
        raise UsageError(
            f"another process is training {folder}: stop it first, or follow it with pgterm replay"
        ) from error
    except OSError as error:
        raise unwritable(folder, error) from error
    return lock


def is_being_written(folder: Path) -> bool:
    if not (folder / LOCK).is_file():
        return False
    try:
        with _lock(folder).acquire(timeout=0.02, poll_interval=0.005):
            return False
    except OSError as error:
        return isinstance(error, TimeoutError)
