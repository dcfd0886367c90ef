"""Which version of a user's own environment a run trained on, found without importing it."""

import hashlib
import sys
from importlib.machinery import PathFinder
from pathlib import Path


def source_digest(env: str) -> str | None:
    """Of the module that `module:Id` names, or of all the Python files in its package."""
    top = env.rpartition(":")[0].partition(".")[0]
    spec = PathFinder.find_spec(top, [*sys.path, str(Path.cwd())]) if top.isidentifier() else None
    if not spec:
        return None
    packages = spec.submodule_search_locations
    files = [file for each in packages or () for file in sorted(Path(each).rglob("*.py"))]
    texts = (file.read_bytes() for file in files or [Path(spec.origin or "")] if file.is_file())
    return hashlib.sha256(b"".join(texts)).hexdigest()[:6]
