"""What a user's task was when it was loaded: its code, settings, data, arguments and wrappers."""

import ast
import contextlib
import dataclasses
import enum
import os
import re
import sys
import traceback
from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
from gymnasium.envs.registration import EnvSpec

from pgterm.envs.gym import source
from pgterm.envs.gym.fingerprints import fingerprint
from pgterm.envs.gym.shared_state import UserCode, attributes_of, is_record, nested_code
from pgterm.envs.gym.source import DIGITS
from pgterm.envs.gym.wrappers import Env, wrapper_names
from pgterm.store.records import Task

_MOST_LISTED = 200
_MOST_SIBLINGS_READ = 1000  # more count only by their sizes
_FILE_EVENTS = ("open", "os.scandir", "os.listdir")
_READING_CALL = re.compile("load|read|open|fromfile|fromtxt")
_module_digests: dict[str, tuple[object, str | None]] = {}

# A value that is computed from one of these differs between runs of the same task.
_VOLATILE = {"time", "datetime", "uuid", "getpid", "tempfile", "__file__", "cwd", "getcwd", "home"}
_PLAIN = (type(None), int, float, str, bytes, set, frozenset, enum.Enum, np.ndarray, np.generic)
_DEEPEST, _MOST_SETTINGS_ENTERED = 5, 100

# What each variable was before this process's runs changed it, by what they left it as.
_before_runs: dict[tuple[str, str], str] = {}


@dataclasses.dataclass
class Loaded:
    """What was imported and opened while something was being loaded."""

    modules: set[str] = dataclasses.field(default_factory=set)
    read: dict[str, str] = dataclasses.field(default_factory=dict)  # digests, by absolute path
    written: set[str] = dataclasses.field(default_factory=set)
    listed: set[str] = dataclasses.field(default_factory=set)  # folders


# Both last as long as the process, as Python imports a module once and it may cache its data.
loaded_by: defaultdict[str, Loaded] = defaultdict(Loaded)

_opened: list[tuple[str, str]] | None = None  # paths, each with read, write or list
_hooked = False


def is_a_librarys_doing() -> bool:
    """For an audit hook: whether the event comes of a library's loading, or of Numba's."""
    for frame, _ in traceback.walk_stack(sys._getframe(2)):
        file, module = frame.f_code.co_filename, frame.f_globals.get("__name__", "")
        if module.startswith(("importlib._", "numba", "pgterm.kernels")):
            return True
        if not (file.startswith("<frozen") or source.is_installed(file)):
            break
    return False


def _note_opening(event: str, arguments: tuple[Any, ...]) -> None:
    if _opened is None or event not in _FILE_EVENTS or isinstance(arguments[0], int):
        return
    if is_a_librarys_doing():
        return
    if event == "open":
        how = "write" if arguments[2] & (os.O_WRONLY | os.O_RDWR) else "read"
    else:
        how = "list"
    _opened.append((os.path.abspath(os.fsdecode(arguments[0] or ".")), how))  # noqa: PTH100


@contextlib.contextmanager
def watching(what: str) -> Iterator[None]:
    """Note under `loaded_by[what]` the modules and files that the block loads."""
    global _opened, _hooked
    if not _hooked:
        sys.addaudithook(_note_opening)
        _hooked = True
    before, opened = {*sys.modules}, list[tuple[str, str]]()
    _opened = opened
    try:
        yield
    finally:
        _opened = None
    loaded = loaded_by[what]
    loaded.modules |= {name for name in {*sys.modules} - before if source.users_file(name)}
    read, written, listed = (
        {x for x, how in opened if how == y} for y in ("read", "write", "list")
    )
    loaded.written |= written
    loaded.listed |= listed
    loaded.read |= _digests(read - loaded.written)


def _with_siblings(read: dict[str, str], listed: set[str]) -> dict[str, str]:
    """A task that lists a folder and reads one file there may read any other of that type."""
    kinds = {(file.parent, file.suffix) for file in map(Path, read) if str(file.parent) in listed}
    siblings = [file for folder, suffix in kinds for file in folder.glob(f"*{suffix}")]
    if len(siblings) > _MOST_SIBLINGS_READ:
        return read | {str(file): f"{file.lstat().st_size} bytes" for file in siblings}
    return read | _digests({*map(str, siblings)} - read.keys())


def _is_data(path: str) -> bool:
    """Not code, a library's file, or one of the system's, which have no size."""
    return bool(
        os.path.isfile(path)  # noqa: PTH113
        and Path(path).stat().st_size
        and os.access(path, os.R_OK)
        and not (path.endswith((".py", ".pyc")) or source.is_installed(path))
    )


def _digests(paths: Iterable[str]) -> dict[str, str]:
    return {path: source.file_digest(Path(path)) for path in paths if _is_data(path)}


def files_named(arguments: Iterable[Any]) -> list[str]:
    """The data files that these values name. C code opens files unseen."""
    values = [each for value in arguments for each in _as_list(value)]
    names = [os.path.expanduser(each) for each in values if isinstance(each, str | Path)]  # noqa: PTH111
    return [path for path in map(os.path.abspath, names) if _is_data(path)]


def _read_on_import(module: str, file: Path) -> dict[str, str]:
    """For a module that was imported unwatched: the files that its top level names to read."""
    variables, names = getattr(sys.modules.get(module), "__dict__", {}), list[Any]()
    definitions = ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef, ast.If
    for statement in (
        each for each in source.parsed(file).body if not isinstance(each, definitions)
    ):
        for call in (each for each in ast.walk(statement) if isinstance(each, ast.Call)):
            if _READING_CALL.search(ast.unparse(call.func)):
                parts = [*ast.walk(call)]
                values = [each.value for each in parts if isinstance(each, ast.Constant)]
                writes = {"w", "a", "wb", "ab"}.intersection(values)
                values += [variables.get(each.id) for each in parts if isinstance(each, ast.Name)]
                names += [] if writes else [each for each in values if isinstance(each, str | Path)]
    return _digests(files_named(names + [file.parent / each for each in names]))


def _as_list(value: Any) -> list[Any]:
    return [*value] if isinstance(value, list | tuple) else [value]


def describe(
    spec: EnvSpec,
    given: dict[str, Any],
    roots: set[str],
    loads: list[Loaded],
    code: UserCode,
    settings: dict[str, str],
    env: Env,
) -> Task:
    """The task's identity, for a session's header.

    `roots` are the modules that the task names, and `loads` what was seen to be loaded.
    """
    own = source.users_modules(
        [*roots, *code.modules, *(m for each in loads for m in each.modules)]
    )
    installed = {name.partition(".")[0] for name in roots - own.keys()}
    modules = {name: _digest_as_loaded(name) for name in [*own, *installed - {*own, "gymnasium"}]}
    modules["(not in a file)"] = _code_in_memory(code, own)

    read = {path: digest for each in loads for path, digest in each.read.items()}
    watched = {name for each in loaded_by.values() for name in each.modules}
    for name in own.keys() - watched:
        read = _read_on_import(name, own[name]) | read
    read = _with_siblings(read, {folder for each in loads for folder in each.listed})
    named = files_named((spec.kwargs | given).values())
    read |= _digests(path for path in named if path not in read)
    outputs = {path for each in loads for path in each.written}
    arguments = {name: value for name, value in spec.kwargs.items() if name not in given}
    arguments |= {each.name: each.kwargs for each in spec.additional_wrappers}
    arguments |= {"entry_point": spec.entry_point, "max_episode_steps": spec.max_episode_steps}
    arguments["spaces"] = [repr(env.observation_space), repr(env.action_space)]
    return Task(
        _abridged({name: digest for name, digest in modules.items() if digest}),
        _abridged({_short_name(path): read[path] for path in read.keys() - outputs}),
        _abridged({name: _in_brief(value) for name, value in arguments.items()}),
        wrapper_names(env),
        _abridged(settings),
    )


def _digest_as_loaded(module: str) -> str | None:
    """An edit counts only once the module is loaded again, which gives it a new spec."""
    spec = getattr(sys.modules.get(module), "__spec__", None)
    if not spec or _module_digests.get(module, (None,))[0] is not spec:
        _module_digests[module] = (
            spec,
            None if module == "__main__" else source.module_digest(module),
        )
    return _module_digests[module][1]


def _code_in_memory(code: UserCode, files: dict[str, Path]) -> str | None:
    """A digest of the functions that no file holds as they were loaded.

    Those are a script's or a notebook's, and any whose file was edited before pgterm first saw it.
    """
    current = {x for x, file in files.items() if source.file_digest(file) == _digest_as_loaded(x)}
    compiled = {
        fingerprint(each)
        for name in current & code.modules
        for each in nested_code(compile(source.parsed(files[name]), "", "exec", dont_inherit=True))
    }
    edited = files.keys() - current  # their digests are from before the edit
    found = sorted(
        (function.__qualname__, digest)
        for function in code.functions
        if function.__module__ not in edited
        and (digest := fingerprint(function.__code__)) not in compiled
    )
    return fingerprint(found)[:DIGITS] if found else None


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
    rest = items[_MOST_LISTED:]
    more = {f"({len(rest)} more)": fingerprint(rest)[:DIGITS]} if rest else {}
    return dict(items[:_MOST_LISTED]) | more


class Settings:
    """The values that a task's code reads from its modules and classes, as digests.

    A file's digest does not show a value that a script has set in memory.
    """

    def __init__(self, code: UserCode) -> None:
        blocks = [each for function in code.functions for each in nested_code(function.__code__)]
        self._used = {
            x for each in blocks for x in (*each.co_names, *each.co_consts) if type(x) is str
        }
        self._used -= {"seed", "SEED"}  # what tells one task's runs apart
        volatile = {module: _volatile_names(module) for module in code.modules}
        self._variables = {
            label: each
            for label, each in code.variables.items()
            if (each.name in self._used or not each.name.isidentifier())
            and each.name not in volatile[each.module]
        }
        self.digests = {
            label: _before_runs.get((label, now), now) for label, now in self._current().items()
        }

    def note_changes(self) -> None:
        """Remember what this run changed, such as a cache, lest the next take it for an edit."""
        for label, now in self._current().items():
            if now != self.digests[label]:
                _before_runs[label, now] = self.digests[label]

    def _current(self) -> dict[str, str]:
        return {
            label: fingerprint(self._read(each.get(), _DEEPEST))[: source.DIGITS]
            for label, each in self._variables.items()
        }

    def _read(self, value: Any, depth: int) -> Any:
        """The part of a value that the code reads: `args.size`, say, but not `args.seed`."""
        if isinstance(value, _PLAIN) or hasattr(type(value), "to_numpy"):
            return value
        if depth and is_record(value):
            named = attributes_of(value).items()
            return [(key, self._read(each, depth - 1)) for key, each in named if key in self._used]
        if not (depth and isinstance(value, dict | list | tuple)):
            return None
        if len(value) > _MOST_SETTINGS_ENTERED:
            return value
        if not isinstance(value, dict):
            return [self._read(each, depth - 1) for each in value]
        keys = [key for key in value if key in self._used] or value
        return [(key, self._read(value[key], depth - 1)) for key in keys]


def _volatile_names(module: str) -> set[str]:
    names, file = {*_VOLATILE}, source.users_file(module)
    for statement in _outside_functions(source.parsed(file)) if file else ():
        targets = statement.targets if isinstance(statement, ast.Assign) else [statement.target]
        if names & _names_in(statement.value):
            names.update(*map(_names_in, targets))
    return names


def _outside_functions(tree: ast.AST) -> Iterator[ast.Assign | ast.AnnAssign]:
    for node in ast.iter_child_nodes(tree):
        if isinstance(node, ast.Assign | ast.AnnAssign):
            yield node
        elif not isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):
            yield from _outside_functions(node)


def _names_in(tree: ast.AST | None) -> set[str]:
    nodes = ast.walk(tree) if tree else ()
    return {getattr(node, "id", None) or getattr(node, "attr", "") for node in nodes} - {""}
