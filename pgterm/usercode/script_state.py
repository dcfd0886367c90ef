"""What a script has changed in this process, to be changed again in a worker.

A worker imports the user's modules afresh, so it would see neither `task.SIZE = 9` nor an id
that the script gave to `gymnasium.register`.
"""

import contextlib
import importlib
import pickle
import sys
from collections.abc import Iterable
from typing import Any

import msgspec

from pgterm.errors import UsageError
from pgterm.usercode import source
from pgterm.usercode.fingerprints import fingerprint
from pgterm.usercode.generators import generators_from
from pgterm.usercode.imports import pickled
from pgterm.usercode.variables import UNSET, UserCode, Variable
from pgterm.usercode.versions import Settings, digest_as_loaded


class ScriptState(msgspec.Struct, frozen=True):
    """Where the script finds its modules, what their variables hold, and what it registered."""

    path: list[str]
    variables: list[bytes]  # each a pickle of the module's name, the class or None, a name, a value
    registrations: list[bytes]

    @classmethod
    def of(cls, code: UserCode, registrations: Iterable[Any]) -> "ScriptState":
        """The state that this code depends on. Raises UsageError if its files have been edited."""
        for module in source.users_modules(code.modules).keys() & sys.modules.keys():
            if digest_as_loaded(module) != source.module_digest(module):
                raise UsageError(
                    f"{module} has been edited since this Python imported it, and a sweep's "
                    "workers would run the new text: reload it, or restart Python"
                )
        variables = []
        for each in (*Settings(code).variables.values(), *code.patches):
            in_class = isinstance(each.owner, type) and "<" not in each.owner.__qualname__
            in_module = each.owner is getattr(sys.modules.get(each.module), "__dict__", None)
            value = each.get()
            if source.users_file(each.module) and (in_class or in_module) and value is not UNSET:
                owner = each.owner if in_class else None
                with contextlib.suppress(UsageError):  # a lock or a file: the worker has its own
                    variables.append(pickled((each.module, owner, each.name, value), ""))
        return cls(list(sys.path), variables, [pickled(each, each.id) for each in registrations])

    def restore(self) -> None:
        """Make this process like the script's."""
        sys.path += [each for each in self.path if each not in sys.path]
        with generators_from(0):
            for module, owner, name, value in map(pickle.loads, self.variables):
                variable = Variable(module, owner or vars(importlib.import_module(module)), name)
                if fingerprint(variable.get()) != fingerprint(value):
                    variable.set(value)
            for spec in map(pickle.loads, self.registrations):
                importlib.import_module("gymnasium").registry[spec.id] = spec
