"""The values that a task's code reads from its modules and classes, as they are in memory.

A file's digest does not show a value that a script has set, or that came from the environment.
"""

import ast
import enum
from collections.abc import Iterator
from typing import Any

import numpy as np

from pgterm.envs import source
from pgterm.envs.fingerprints import fingerprint
from pgterm.envs.user_code import UserCode, attributes_of, is_record, nested_code

# A value that is computed from one of these differs between runs of the same task.
_VOLATILE = {"time", "datetime", "uuid", "getpid", "tempfile", "__file__", "cwd", "getcwd", "home"}
_PLAIN = (type(None), int, float, str, bytes, set, frozenset, enum.Enum, np.ndarray, np.generic)
_DEEPEST, _MOST_ITEMS_ENTERED = 5, 100

# What each variable was before this process's runs changed it, by what they left it as.
_before_runs: dict[tuple[str, str], str] = {}


class Settings:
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
        """So that the next run does not take what this one did, as to a cache, for an edit."""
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
        if len(value) > _MOST_ITEMS_ENTERED:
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
