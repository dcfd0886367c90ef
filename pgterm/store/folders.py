"""Where sessions live, and the lock that gives each one writer."""

import contextlib
import errno
import fnmatch
import functools
import importlib.util
import os
import re
import secrets
import time
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import TYPE_CHECKING

from pgterm.config import RunConfig
from pgterm.errors import UsageError
from pgterm.store.files import write_atomically

if TYPE_CHECKING:
    from filelock import BaseFileLock


LOG = "log.jsonl"
LOCK = ".lock"
_HOLDER = ".pgterm-holder"
_GROUP = ".pgterm-group"  # in a session, it names the folder of the lock that its group shares
_EXAMPLES = "examples/"

MOST_SESSIONS = 10_000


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


def _logs_within(top: Path) -> list[Path]:
    """Links are followed last, so a folder with several names is found once, by its real one."""
    logs = []
    seen = set()
    waiting = [top]
    for start in waiting:
        for folder, inner, files in os.walk(start):
            if (real := os.path.realpath(folder)) in seen:
                inner.clear()
                continue
            seen.add(real)
            if LOG in files:
                logs.append(Path(folder, LOG))
            children = [Path(folder, name) for name in sorted(inner)]
            waiting += filter(Path.is_symlink, children)
    return sorted(logs)


def all_sessions() -> list[Path]:
    """The examples, then every session under the root, in order of name and so of age."""
    own = [log.parent for log in _logs_within(root()) if not is_example(log.parent)]
    return sorted(log.parent for log in examples().glob(f"*/{LOG}")) + sorted(own)


def name_of(folder: Path) -> str:
    """The name by which `find_log` finds this session."""
    if is_example(folder):
        return f"{_EXAMPLES}{folder.name}"
    whole, top = folder.absolute(), root().absolute()
    return str(whole.relative_to(top) if whole.is_relative_to(top) else as_typed(folder))


def for_others(name: str) -> str:
    """A session's or a file's name for an export, which must not tell where on this disk it is."""
    path = Path(name)
    return path.name if path.anchor or name.startswith(("..", "~")) else name


def as_typed(folder: Path) -> Path:
    """A path as a person would type it: from the current folder, if it lies within that."""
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
                f"{session} is a folder of sessions: name one, such as {name_of(first.parent)}. "
                f"`pgterm sessions {session}` says which is best, `pgterm compare` takes them all, "
                "and a sweep is finished by running its own command again"
            )
    raise UsageError(f"no session at {session}: it has no {LOG}; `pgterm sessions` lists them")


def require_resumable(log: Path) -> None:
    """Refuse a copy of a log: only the log itself goes with the folder's checkpoints."""
    if log.name != LOG:
        raise UsageError(f"only a folder's {LOG} can be resumed, not {log}")


def find_sessions(name: str) -> list[Path]:
    """One session, every session within a folder, or those whose names fit a pattern."""
    with contextlib.suppress(UsageError):
        return [find_log(name)]
    for folder in (os.path.expanduser(name), root() / name):  # noqa: PTH111
        if os.path.isdir(folder) and (logs := _logs_within(Path(folder).absolute())):  # noqa: PTH112
            return logs
    named = []
    for session in all_sessions():
        own = name_of(session)
        if fnmatch.fnmatch(own, name) or fnmatch.fnmatch(own, f"{name.rstrip('/')}/*"):
            named.append(session)
    if not named and set(name) & set("*?"):
        raise UsageError(f"no session or file fits {name}; `pgterm sessions` lists their names")
    return [folder.absolute() / LOG for folder in named] or [find_log(name)]


def safe_name(words: str) -> str:
    return re.sub(r"[^\w.=-]+", "-", words).encode()[:120].decode(errors="ignore")


def new_folder(config: RunConfig, root: Path) -> Path:
    """Make an empty folder under the root that no other run can have."""
    words = f"{config.env.rpartition(':')[2]}_{config.exp_name or config.estimator}"
    name = f"{time.strftime('%Y%m%d-%H%M%S')}_{safe_name(words)}"
    folder = root / name
    try:
        root.mkdir(parents=True, exist_ok=True)
        attempt = 1
        while True:
            with contextlib.suppress(FileExistsError):
                folder.mkdir()
                return folder
            attempt += 1
            folder = root / f"{name}_{attempt}"
    except OSError as error:
        raise unwritable(root, error) from error


def unwritable(folder: Path, error: OSError) -> UsageError:
    return UsageError(
        f"cannot write to {folder}: {error.strerror}; mend that, or save elsewhere "
        "with --out or PGTERM_SESSIONS"
    )


def _acquired(folder: Path, timeout: float) -> "BaseFileLock":
    """Raises TimeoutError if another process holds it."""
    from filelock import FileLock, SoftFileLock  # slow to import, and a finished session needs none

    try:
        lock: BaseFileLock = FileLock(folder / LOCK, thread_local=False)
        lock.acquire(timeout, poll_interval=0.005)
    except OSError as error:
        if error.errno not in (errno.ENOLCK, errno.EOPNOTSUPP):
            raise
        # Some network disks have no locks, so a file there names its holder's process instead.
        lock = SoftFileLock(folder / _HOLDER, thread_local=False)
        lock.acquire(timeout, poll_interval=0.005)
    return lock


def take_lock(folder: Path) -> "BaseFileLock":
    """Take a session's lock for writing. It ends with its holder, so a kill leaves none stale."""
    try:
        lock = _acquired(folder, 0.3)  # a reader may be holding it for an instant, to ask
        if group := _group_of(folder):
            if _is_locked(group):
                lock.release()
                raise TimeoutError
            (folder / _GROUP).unlink()
            _remove_lock_folder(group)
    except TimeoutError as error:
        marker = (_group_of(folder) or folder) / _HOLDER
        advice = "stop it first, or follow it with pgterm replay"
        if marker.exists():
            advice += f"; if it died on another machine, delete {marker}"
        raise UsageError(f"another process is training {folder}: {advice}") from error
    except OSError as error:
        raise unwritable(folder, error) from error
    return lock


def _is_locked(folder: Path) -> bool:
    if not any((folder / name).is_file() for name in (LOCK, _HOLDER)):
        return False
    try:
        _acquired(folder, 0.02).release()
    except OSError as error:
        return isinstance(error, TimeoutError)
    return False


def is_being_written(folder: Path) -> bool:
    if _is_locked(folder):
        return True
    group = _group_of(folder)
    return group is not None and _is_locked(group)


def _group_of(folder: Path) -> Path | None:
    try:
        with (folder / _GROUP).open("rb") as file:
            token = file.read(17).decode(errors="replace")
    except OSError:
        return None
    if not re.fullmatch("[0-9a-f]{16}", token):  # a stranger's session must not lead elsewhere
        return None
    group = folder.resolve().with_name(f"{_GROUP}-{token}")
    return None if group.is_symlink() else group


def _remove_lock_folder(group: Path) -> None:
    with contextlib.suppress(OSError):
        (group / LOCK).unlink(missing_ok=True)
        group.rmdir()


class GroupLock:
    """One lock for many sessions, as each lock keeps a file open."""

    def __init__(self) -> None:
        self._token = secrets.token_hex(8)
        self._held: dict[Path, BaseFileLock] = {}

    def cover(self, folder: Path) -> Callable[[], None]:
        """Lock a session as `take_lock` does. Returns the function that releases it."""
        group = folder.resolve().with_name(f"{_GROUP}-{self._token}")
        own = take_lock(folder)
        try:
            if group not in self._held:
                group.mkdir()
                self._held[group] = _acquired(group, 0.3)
            write_atomically(folder / _GROUP, self._token.encode())
        except OSError as error:
            raise unwritable(group.parent, error) from error
        finally:
            own.release()

        def release() -> None:
            with contextlib.suppress(OSError):  # it then ends with the group's
                (folder / _GROUP).unlink()

        return release

    def close(self) -> None:
        for group, lock in self._held.items():
            lock.release()
            _remove_lock_folder(group)
        self._held.clear()


def log_paths(names: Iterable[str]) -> list[Path]:
    """The log of every session that these names find, each once."""
    by_real_path = {path.resolve(): path for name in names for path in find_sessions(name)}
    paths = list(by_real_path.values())
    if len(paths) > MOST_SESSIONS:
        raise UsageError(f"that is {len(paths):,} sessions, past the limit of {MOST_SESSIONS:,}")
    return paths
