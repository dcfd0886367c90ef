"""Digests of a user's code as this process runs it, which may not be as its files now have it."""

import ast
import enum
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from pgterm.usercode import source
from pgterm.usercode.fingerprints import fingerprint
from pgterm.usercode.plain_data import fields_of
from pgterm.usercode.source import DIGITS, is_users
from pgterm.usercode.variables import UNSET, UserCode, nested_code

_module_digests: dict[str, tuple[object, str | None]] = {}  # each with the spec that it is of

# A value that is computed from one of these differs between runs of the same task.
_VOLATILE = {"time", "datetime", "uuid", "getpid", "tempfile", "__file__", "cwd", "getcwd", "home"}
_PLAIN = (type(None), int, float, str, bytes, set, frozenset, enum.Enum, np.ndarray, np.generic)
_DEEPEST = 5
_MOST_SETTINGS_ENTERED = 100

# A run may change a variable, as by filling a cache, and the next must not take that for an edit.
# This maps (the variable's name, its digest after a run) to its digest before.
_before_runs: dict[tuple[str, str], str] = {}
_compiled_under: dict[Any, dict[str, str]] = {}  # the settings that each @njit function last saw


def digest_as_loaded(module: str) -> str | None:
    """A module's digest. An edit counts only once it is reloaded, which gives it a new spec."""
    spec = getattr(sys.modules.get(module), "__spec__", None)
    known_spec, digest = _module_digests.get(module, (None, None))
    if not spec or spec is not known_spec:
        digest = None if module == "__main__" else source.module_digest(module)
        _module_digests[module] = spec, digest
    return digest


def code_in_memory(code: UserCode, files: dict[str, Path]) -> str | None:
    """A digest of the functions that no file holds as they were loaded.

    Those are a script's or a notebook's, and any whose file was edited before pgterm first saw it.
    """
    current = {x for x, file in files.items() if source.file_digest(file) == digest_as_loaded(x)}
    edited = files.keys() - current  # their digests are from before the edit
    in_files: set[str] = set()
    for name in current & code.modules:
        compiled = compile(source.parsed(files[name]), "", "exec", dont_inherit=True)
        in_files.update(map(fingerprint, nested_code(compiled)))
    found = []
    for function in code.functions:
        digest = fingerprint(function.__code__)
        if function.__module__ not in edited and digest not in in_files:
            found.append((function.__qualname__, digest))
    return fingerprint(sorted(found))[:DIGITS] if found else None


class Settings:
    """The values that some code reads from its modules and classes, as digests.

    A file's digest does not show a value that a script has set in memory.
    """

    def __init__(self, code: UserCode) -> None:
        self._used: set[str] = set()  # every name and string in the code
        for function in code.functions:
            for block in nested_code(function.__code__):
                self._used.update(x for x in block.co_names + block.co_consts if type(x) is str)
        self._used -= {"seed", "SEED"}  # which differ between the runs of one task
        volatile = {module: _volatile_names(module) for module in code.modules}
        self.variables = {
            label: each
            for label, each in code.variables.items()
            if (each.name in self._used or not each.name.isidentifier())
            and each.name not in volatile[each.module]
        }
        current = self._current().items()
        self._began = {label: _before_runs.get((label, now), now) for label, now in current}
        self.digests = {label: each for label, each in self._began.items() if each}
        for helper in reversed(code.compiled):  # Numba compiles the globals in as constants
            if _compiled_under.setdefault(helper, self.digests) != self.digests:
                _compiled_under[helper] = self.digests
                helper.recompile()

    def note_changes(self) -> None:
        """Remember what this run changed, such as a cache, lest the next take it for an edit."""
        for label, now in self._current().items():
            if now != self._began[label]:
                _before_runs[label, now] = self._began[label]

    def _current(self) -> dict[str, str]:
        values = {label: each.get() for label, each in self.variables.items()}
        return {
            label: "" if value is UNSET else fingerprint(self._read(value, _DEEPEST))[:DIGITS]
            for label, value in values.items()
        }

    def _read(self, value: Any, depth: int) -> Any:
        """The part of a value that the code reads: `args.size`, say, but not `args.seed`."""
        kind = type(value)
        fields = fields_of(value)
        if issubclass(kind, _PLAIN) or hasattr(kind, "to_numpy"):
            return value
        if depth and fields is not None:
            used = [key for key in fields if key in self._used]
            return [(key, self._read(fields[key], depth - 1)) for key in used]
        if not (depth and issubclass(kind, dict | list | tuple)):
            return None
        if len(value) > _MOST_SETTINGS_ENTERED:
            return value
        if not isinstance(value, dict):
            return [self._read(each, depth - 1) for each in value]
        keys = [key for key in value if key in self._used] or value
        return [(key, self._read(value[key], depth - 1)) for key in keys]


def _volatile_names(module: str) -> set[str]:
    """The names of a module that are computed from the time, its own path or the like."""
    names = set(_VOLATILE)
    file = source.users_file(module)
    if not file:
        return names
    for statement in _outside_functions(source.parsed(file)):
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


def function_digest(function: Any) -> str:
    """A digest of a function: the user's modules that it may use, and the values that it reads."""
    code = UserCode([], [function])
    module = getattr(function, "func", function).__module__ or "__main__"
    own = source.users_modules([module, *code.modules])
    installed = () if is_users(module) else {module.partition(".")[0]}
    modules = {name: digest_as_loaded(name) for name in (*own, *installed)}
    in_memory = code_in_memory(code, own)
    settings = sorted(Settings(code).digests.items())
    return fingerprint([modules, in_memory, settings])[:DIGITS]
