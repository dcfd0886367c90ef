"""Saving the Watch tab's chart. Matplotlib is slow to load, so a worker does it."""

import itertools
from collections.abc import Iterator
from pathlib import Path

from pgterm.errors import UsageError
from pgterm.features.watch.records import FigureRequest
from pgterm.store.folders import safe_name
from pgterm.ui.image_files import figure_bytes


def answer(request: FigureRequest) -> Iterator[Path]:
    """Yield the file's path. It never replaces another."""
    content = figure_bytes([request.picture], "png")
    stem = safe_name(request.picture.title)[:60]
    for number in itertools.count(1):
        path = Path(f"{stem}-{number}.png")
        try:
            with path.open("xb") as file:
                file.write(content)
        except FileExistsError:
            continue
        except OSError as error:
            raise UsageError(f"cannot write {path}: {error.strerror}") from error
        yield path
        return
