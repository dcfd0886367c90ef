"""The files of a user's own code, found and digested without importing them."""

import ast
import functools
import hashlib
import importlib.util
import re
import sys
import sysconfig
from collections.abc import Iterable, Iterator
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path

DIGITS = 6
_MOST_BYTES_READ = 2**28
# These are never a user's own code, even when they are built from source.
_LIBRARIES = {"pgterm", "gymnasium", "numpy", "numba", "scipy", "pandas", "torch", "jax", "mujoco"}


@functools.cache
def is_installed(file: str) -> bool:
    """Whether the file belongs to Python or to an installed library, on PYTHONPATH or elsewhere."""
    path = Path(file).resolve()
    if {"site-packages", "dist-packages"}.intersection(path.parts):
        return True
    if path.is_relative_to(Path(sysconfig.get_path("stdlib")).resolve()):
        return True
    return any(each.name in _installed_in(each.parent) for each in (path, *path.parents))


@functools.cache
def _installed_in(folder: Path) -> set[str]:
    """The packages and files that pip has put there, as with --target."""
    records = (each.read_text(errors="replace") for each in folder.glob("*.dist-info/RECORD"))
    return {re.split("[/,]", line)[0] for record in records for line in record.splitlines()}


def find_module(name: str) -> ModuleSpec | None:
    """A module's spec, found without importing it or its packages."""
    if loaded := sys.modules.get(name):
        return getattr(loaded, "__spec__", None)
    parent, _, last = name.rpartition(".")
    if not parent:
        return PathFinder.find_spec(name, [*sys.path, str(Path.cwd())])
    package = find_module(parent)
    if package and package.submodule_search_locations:
        return PathFinder.find_spec(last, list(package.submodule_search_locations))
    return None


def users_file(module: str) -> Path | None:
    """The module's file, if it is one that the user may edit."""
    if module.partition(".")[0] in (*_LIBRARIES, "__main__"):
        return None
    spec = find_module(module)
    if spec and spec.has_location and spec.origin and not is_installed(spec.origin):
        return Path(spec.origin) if Path(spec.origin).is_file() else None
    return None


def is_users(module: str | None) -> bool:
    """Whether a module is the user's own. A script or a notebook counts too."""
    return module not in sys.modules or module == "__main__" or bool(users_file(module or ""))


def users_modules(roots: Iterable[str]) -> dict[str, Path]:
    """Those of these modules that are the user's, and all of the user's that they import."""
    found = {}
    seen = set()
    waiting = list(roots)
    while waiting:
        name = waiting.pop()
        if not name or name in seen:
            continue
        seen.add(name)
        waiting.append(name.rpartition(".")[0])
        if file := users_file(name):
            found[name] = file
            waiting += _imported_by(name, file)
    return dict(sorted(found.items()))


def parsed(file: Path) -> ast.Module:
    """A file's syntax tree. It is empty for a compiled extension, or a file in mid-edit."""
    try:
        return ast.parse(file.read_bytes())
    except (SyntaxError, ValueError):
        return ast.Module([], [])


def _imported_by(module: str, file: Path) -> Iterator[str]:
    package = module if file.stem == "__init__" else module.rpartition(".")[0]
    depth = package.count(".") + 1 if package else 0
    for node in ast.walk(parsed(file)):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and node.level <= depth:
            base = importlib.util.resolve_name("." * node.level + (node.module or ""), package)
            yield from (f"{base}.{alias.name}" for alias in node.names)


def file_digest(file: Path) -> str:
    """A short digest of a file. A very large one counts by its size and evenly spaced parts."""
    size = file.stat().st_size
    with file.open("rb") as stream:
        if size <= _MOST_BYTES_READ:
            return hashlib.file_digest(stream, "sha256").hexdigest()[:DIGITS]
        digest = hashlib.sha256(b"%d" % size)
        for place in range(0, size, size // 1024):
            stream.seek(place)
            digest.update(stream.read(2**16))
    return digest.hexdigest()[:DIGITS]


def package_digest(module: str) -> str | None:
    top = module.partition(".")[0]
    spec = find_module(top) if top.isidentifier() else None
    if not spec:
        return None
    folders = spec.submodule_search_locations or ()
    files = [file for folder in folders for file in sorted(Path(folder).rglob("*.py"))]
    files = files or [Path(spec.origin or "")]
    texts = (file.read_bytes() for file in files if file.is_file())
    return hashlib.sha256(b"".join(texts)).hexdigest()[:DIGITS]


def module_digest(module: str) -> str | None:
    """A digest of a user's module, or of the whole of an installed package."""
    file = users_file(module)
    return file_digest(file) if file else package_digest(module)
