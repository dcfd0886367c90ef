"""Reaching a user's class or function: by its `module:name`, or as an object from Python."""

import contextlib
import importlib
import pickle
import sys
from collections.abc import Iterator
from pathlib import Path
from types import ModuleType
from typing import Any

from pgterm.errors import UsageError, UserCodeCrash


class Named(str):
    """A `module:name` that brings its object along, as a closure could never be imported.

    A log holds only the text. A worker process gets the object too, and unpickles it when needed.
    """

    _target: Any
    _packed: tuple[bytes, list[str]] | None = None  # its pickle, and where its modules lie

    @classmethod
    def of(cls, target: Any) -> "Named":
        """The name of a class, a function, a partial one or any other callable."""
        inner = getattr(target, "func", target)
        own = inner if hasattr(inner, "__qualname__") else type(inner)
        mark = "" if own is target else ".<object>"
        named = cls(f"{own.__module__ or '__main__'}:{own.__qualname__}{mark}")
        named._target = target
        return named

    @property
    def target(self) -> Any:
        """The object. A worker unpickles it on first use."""
        if self._packed and not hasattr(self, "_target"):
            content, path = self._packed
            sys.path += [each for each in path if each not in sys.path]
            with contextlib.suppress(ImportError):  # so that its variables are those of its module
                importlib.import_module(self.partition(":")[0])
            self._target = pickle.loads(content)
        return self._target

    @property
    def came_pickled(self) -> bool:
        return bool(self._packed)

    def __reduce__(self) -> tuple[Any, ...]:
        packed = self._packed or (pickled(self.target, self), list(sys.path))
        return Named, (str(self),), {"_packed": packed}

    def __deepcopy__(self, _: object) -> "Named":
        return self


def pickled(value: Any, name: str) -> bytes:
    """A user's object as bytes for a worker, with any code that no module holds."""
    import cloudpickle

    try:
        return bytes(cloudpickle.dumps(value))
    except Exception as error:  # an object's own pickling may raise anything
        raise UsageError(
            f"{name} cannot go to a worker process ({error}): open files and locks inside it, "
            "or loop over pgterm.train"
        ) from error


def lives_in_memory(name: str) -> bool:
    """Whether this names something from a script, a notebook or a closure."""
    return name.startswith("__main__:") or "<" in name.partition("(")[0]


def ask_again(name: str, argument: str) -> UsageError:
    return UsageError(
        f"{name} was an object in a script or notebook, which no file can bring back: open this "
        f"from Python, and pass it again as {argument}="
    )


def import_users_module(module: str, flag: str) -> ModuleType:
    """A module from the current folder, or an installed one."""
    if not all(part.isidentifier() for part in module.split(".")) or module.endswith(".py"):
        raise UsageError(
            f"{flag}: {module!r} is not a module's name; for mine.py in the current folder, "
            f"write mine:{'Id-v0' if flag == '--env' else 'name'}"
        )
    if str(Path.cwd()) not in sys.path:
        # Last, so that a stray random.py in that folder cannot shadow the real one.
        sys.path.append(str(Path.cwd()))
    top = module.partition(".")[0]
    if Path(f"{top}.py").is_file() and top in sys.stdlib_module_names:
        raise UsageError(f"{flag}: {top} is also a module of Python's own, so rename your {top}.py")
    with importing(module):
        try:
            return importlib.import_module(module)
        except ModuleNotFoundError as error:
            if not f"{module}.".startswith(f"{error.name}."):
                raise
    raise UsageError(
        f"{flag}: no module {module}; run from the folder that holds it, or install it"
    )


def missing_library(name: str, error: ModuleNotFoundError) -> UsageError:
    return UsageError(
        f"{name} imports {error.name or error}, which this Python lacks: install that and pgterm "
        "in the same environment"
    )


@contextlib.contextmanager
def importing(name: str) -> Iterator[None]:
    """Wraps the import of a user's code: seeds what it draws, and names it in what it raises."""
    from pgterm.usercode.generators import generators_from

    try:
        with generators_from(0):
            yield
    except ModuleNotFoundError as error:
        raise missing_library(name, error) from error
    except (Exception, SystemExit) as error:
        raise UserCodeCrash(name, "its import", error) from error


def load(name: str, flag: str, argument: str) -> Any:
    """What `module:name` names, or None if the module has no such thing.

    `flag` and `argument` are how it is given on the command line, and in Python.
    """
    if isinstance(name, Named):
        return name.target
    if lives_in_memory(name):
        raise ask_again(name, argument)
    module, _, path = name.partition(":")
    found: Any = import_users_module(module, flag)
    for part in path.split("."):
        found = getattr(found, part, None)
    return found
