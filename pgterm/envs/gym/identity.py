"""What a user's task was when it was loaded: its code, settings, data, arguments and wrappers."""

import contextlib
import dataclasses
import os
import sys
import traceback
from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from gymnasium.envs.registration import EnvSpec

from pgterm.config import RunConfig
from pgterm.envs.gym.wrappers import Env, wrapper_names
from pgterm.store.records import Task
from pgterm.usercode import source
from pgterm.usercode.fingerprints import fingerprint
from pgterm.usercode.imports import Named, lives_in_memory
from pgterm.usercode.source import DIGITS
from pgterm.usercode.variables import UserCode
from pgterm.usercode.versions import code_in_memory, digest_as_loaded

_MOST_LISTED = 200
_MOST_SIBLINGS_READ = 1000  # more count only by their sizes
_FILE_EVENTS = ("open", "os.scandir", "os.listdir")


@dataclasses.dataclass
class Loaded:
    modules: set[str] = dataclasses.field(default_factory=set)
    read: dict[str, str] = dataclasses.field(default_factory=dict)  # digests, by absolute path
    written: set[str] = dataclasses.field(default_factory=set)
    listed: set[str] = dataclasses.field(default_factory=set)  # folders


# This lasts as long as the process, as Python imports a module once and it may cache its data.
loaded_by: defaultdict[str, Loaded] = defaultdict(Loaded)

_noting: Loaded | None = None  # where the audit hook notes paths, within `watching`
_hooked = False


def is_a_librarys_doing() -> bool:
    """For an audit hook: whether the event was caused by an import, by Numba or by pgterm."""
    for frame, _ in traceback.walk_stack(sys._getframe(2)):
        file = frame.f_code.co_filename
        module = frame.f_globals.get("__name__", "")
        if module.startswith(("importlib._", "numba", "pgterm.kernels", "pgterm.usercode.source")):
            return True
        if not (file.startswith("<frozen") or source.is_installed(file)):
            break
    return False


def _note_opening(event: str, arguments: tuple[Any, ...]) -> None:
    if _noting is None or event not in _FILE_EVENTS or isinstance(arguments[0], int):
        return
    if is_a_librarys_doing():
        return
    path = os.path.abspath(os.fsdecode(arguments[0] or "."))  # noqa: PTH100
    if event != "open":
        _noting.listed.add(path)
    elif arguments[2] & (os.O_WRONLY | os.O_RDWR):
        _noting.written.add(path)
    else:
        _noting.read[path] = ""


@contextlib.contextmanager
def watching(what: str) -> Iterator[None]:
    """Note under `loaded_by[what]` the modules and files that the block loads."""
    global _noting, _hooked
    if not _hooked:
        sys.addaudithook(_note_opening)
        _hooked = True
    modules_before = set(sys.modules)
    outer = _noting
    _noting = noted = Loaded()
    try:
        yield
    finally:
        _noting = outer
    loaded = loaded_by[what]
    loaded.modules |= set(filter(source.users_file, set(sys.modules) - modules_before))
    loaded.written |= noted.written
    loaded.listed |= noted.listed
    loaded.read |= _digests(noted.read.keys() - loaded.written)


def _with_siblings(read: dict[str, str], listed: set[str]) -> dict[str, str]:
    """A task that lists a folder and reads one file there may read any other of that type."""
    kinds = {(file.parent, file.suffix) for file in map(Path, read) if str(file.parent) in listed}
    siblings = [file for folder, suffix in kinds for file in folder.glob(f"*{suffix}")]
    if len(siblings) > _MOST_SIBLINGS_READ:
        return read | {str(file): f"{file.lstat().st_size} bytes" for file in siblings}
    return read | _digests(set(map(str, siblings)) - read.keys())


def _is_data(path: str) -> bool:
    """Whether a file is data: not code, a library's, or one of the system's, which have no size."""
    return bool(
        os.path.isfile(path)  # noqa: PTH113
        and Path(path).stat().st_size
        and os.access(path, os.R_OK)
        and not (path.endswith((".py", ".pyc")) or source.is_installed(path))
    )


def _digests(paths: Iterable[str]) -> dict[str, str]:
    return {path: source.file_digest(Path(path)) for path in paths if _is_data(path)}


def files_named(arguments: Iterable[Any]) -> list[str]:
    """The data files that these values name, as the audit hook cannot see C code open them."""
    values: list[Any] = []
    for argument in arguments:
        values += argument if isinstance(argument, list | tuple) else [argument]
    names = [os.path.expanduser(each) for each in values if isinstance(each, str | Path)]  # noqa: PTH111
    return [path for path in map(os.path.abspath, names) if _is_data(path)]


def describe(
    spec: EnvSpec,
    config: RunConfig,
    roots: set[str],
    loads: list[Loaded],
    code: UserCode,
    settings: dict[str, str],
    env: Env,
) -> Task:
    """The task's identity, for a session's header.

    `roots` are the modules that the task names, and `loads` what was seen to be loaded.
    """
    imported = [name for each in loads for name in each.modules]
    own = source.users_modules([*roots, *code.modules, *imported])
    installed = {name.partition(".")[0] for name in roots - own.keys()}
    installed -= {"gymnasium", "pgterm"}  # whose versions the header has apart from the task
    modules = {name: digest_as_loaded(name) for name in own.keys() | installed}
    modules["(not in a file)"] = code_in_memory(code, own)

    read = {path: digest for each in loads for path, digest in each.read.items()}
    read = _with_siblings(read, {folder for each in loads for folder in each.listed})
    named = files_named((spec.kwargs | config.env_args).values())
    read |= _digests(path for path in named if path not in read)
    outputs = {path for each in loads for path in each.written}

    arguments = {name: value for name, value in spec.kwargs.items() if name not in config.env_args}
    arguments |= {each.name: each.kwargs for each in spec.additional_wrappers}
    arguments |= {"entry_point": spec.entry_point, "max_episode_steps": spec.max_episode_steps}
    for index, wrapper in enumerate(config.wrappers):
        if isinstance(wrapper, Named) and lives_in_memory(wrapper):
            arguments[f"wrapper {index}"] = wrapper.target
    arguments["spaces"] = [repr(env.observation_space), repr(env.action_space)]
    return Task(
        _abridged({name: digest for name, digest in modules.items() if digest}),
        _abridged({_short_name(path): read[path] for path in read.keys() - outputs}),
        _abridged({name: _in_brief(value) for name, value in arguments.items()}),
        wrapper_names(env),
        _abridged(settings),
    )


def _short_name(path: str) -> str:
    """Sessions are shared, so they name no folder above the current one."""
    file = Path(path)
    inside = file.is_relative_to(Path.cwd())
    name = file.relative_to(Path.cwd()).as_posix() if inside else f".../{'/'.join(file.parts[-2:])}"
    return name.encode(errors="replace").decode()


def _in_brief(value: Any) -> str:
    """Only a number is shown. Text may be a password or a path, so it is digested like the rest."""
    if isinstance(value, str | Path) and (named := files_named([value])):
        return f"file {source.file_digest(Path(named[0]))}"
    if isinstance(value, bool | float | None) or (isinstance(value, int) and abs(value) < 10**9):
        return repr(value)
    return f"{getattr(value, '__name__', type(value).__name__)} {fingerprint(value)[:DIGITS]}"


def _abridged(digests: dict[str, str]) -> dict[str, str]:
    """In order, and short enough for the header's line."""
    items = sorted(digests.items())
    kept, rest = dict(items[:_MOST_LISTED]), items[_MOST_LISTED:]
    if rest:
        kept[f"({len(rest)} more)"] = fingerprint(rest)[:DIGITS]
    return kept
