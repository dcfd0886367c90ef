"""A student's file or module, and the functions in it that there is an exercise for."""

import importlib.machinery
import importlib.util
import inspect
import re
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from types import ModuleType
from typing import Any

from pgterm.errors import UsageError
from pgterm.usercode.imports import import_users_module, importing

_PACKAGE = "_homework"  # a file is imported inside it, so that its relative imports work
# The exercises that a function's name points to. The first pattern that matches decides.
_NAMED_FOR = {
    "gae|advantage": ["gae"],
    "to_?go|rtg|cumsum": ["reward-to-go"],
    "discounted_?return$": ["discounted-return"],
    "return|discount": ["reward-to-go", "discounted-return"],
}


def module_of(place: str) -> ModuleType:
    """Import a module, given its path or its name."""
    file = Path(place).expanduser()
    if file.suffix == ".py" and file.is_file():
        return _import_file(file.resolve())
    if len(file.parts) > 1 or file.suffix == ".ipynb":
        raise UsageError(f"{place} is not a Python file: give the path of a .py file")
    return import_users_module(place.removesuffix(".py"), "check")


def _import_file(file: Path) -> ModuleType:
    """Import a file. Its own packages, such as cs285, are looked for in the folders above it."""
    with importing(file.name):
        imported = re.findall(r"(?m)^\s*(?:from|import)\s+(\w+)", file.read_text("latin-1"))
        own = set(imported) - sys.stdlib_module_names
        sys.path[:0] = [
            str(folder)
            for folder in file.parents
            if any((folder / x).is_dir() or (folder / f"{x}.py").is_file() for x in own)
        ]
        package = importlib.machinery.ModuleSpec(_PACKAGE, None, is_package=True)
        package.submodule_search_locations = [str(file.parent)]
        sys.modules[_PACKAGE] = importlib.util.module_from_spec(package)
        spec = importlib.util.spec_from_file_location(f"{_PACKAGE}.checked", file)
        assert spec and spec.loader
        module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(module)
    return module


def functions_in(owner: Any, module: ModuleType) -> Iterator[tuple[str, Callable[..., Any]]]:
    """The functions of a module or a class, by name. A module's include its classes' methods."""
    for name in vars(owner):
        member = getattr(owner, name, None)
        if getattr(member, "__module__", None) != module.__name__:
            continue
        if inspect.isclass(member) and owner is module:
            yield from functions_in(member, module)
        elif callable(member) and not inspect.isclass(member):
            yield (name if owner is module else f"{owner.__name__}.{name}"), member


def exercises_for(name: str) -> list[str]:
    """What a function of this name may be meant to compute."""
    own = name.rpartition(".")[2].lower()
    return next((likes for pattern, likes in _NAMED_FOR.items() if re.search(pattern, own)), [])
