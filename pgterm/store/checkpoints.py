"""Checkpoints: plain NumPy archives, named by the number of iterations behind them."""

import io
import re
import tempfile
import zipfile
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pgterm.store.files import write_atomically

Arrays = dict[str, NDArray[Any]]

FOLDER = "checkpoints"
ASIDE = "checkpoints-pgterm-"  # then random letters
NAME = r"[0-9]{9}\.npz"
MOST_KEPT = 64  # with fewer, the inspector would wait on recomputing a slow environment
LARGEST_BYTES = 2 * 2**30  # all of one checkpoint's arrays, unpacked


class DamagedCheckpoint(Exception):
    """A file is not a usable state of this run."""


def require(condition: Any, name: str) -> None:
    if not condition:
        raise DamagedCheckpoint(f"its {name} does not fit this run")


def require_like(saved: Arrays, expected: Arrays, any_length: tuple[str, ...] = ()) -> None:
    """Each expected array is there, finite, and of the right type and shape."""
    for name, model in expected.items():
        require(name in saved, name)
        array, fixed = saved[name], slice(name in any_length, None)
        require(array.dtype == model.dtype and array.ndim == model.ndim, name)
        require(array.shape[fixed] == model.shape[fixed] and np.isfinite(array).all(), name)


def saved_in(session: Path) -> dict[int, Path]:
    """The checkpoints by iteration, oldest first."""
    paths = (session / FOLDER).glob("*.npz")
    return dict(sorted((int(path.stem), path) for path in paths if re.fullmatch(NAME, path.name)))


def load(path: Path) -> Arrays:
    try:
        with zipfile.ZipFile(path) as archive:
            if sum(member.file_size for member in archive.infolist()) > LARGEST_BYTES:
                raise ValueError(f"it unpacks to more than {LARGEST_BYTES // 2**30} GiB")
            return {
                name.removesuffix(".npy"): np.lib.format.read_array(
                    archive.open(name), allow_pickle=False
                )
                for name in archive.namelist()
            }
    except Exception as error:  # zipfile and NumPy raise a dozen kinds on damaged bytes
        raise DamagedCheckpoint(str(error)) from error


class CheckpointWriter:
    def __init__(self, session: Path) -> None:
        self._folder = session / FOLDER
        self._kept = saved_in(session)

    def save(self, iteration: int, arrays: Arrays) -> None:
        buffer = io.BytesIO()
        np.savez(buffer, allow_pickle=False, **arrays)
        self._folder.mkdir(exist_ok=True)
        path = self._folder / f"{iteration:09d}.npz"
        write_atomically(path, buffer.getbuffer())
        self._kept[iteration] = path
        while len(self._kept) > MOST_KEPT:
            self._kept.pop(least_missed(sorted(self._kept))).unlink(missing_ok=True)

    def set_aside_after(self, iteration: int) -> Path | None:
        """Move later checkpoints to a new folder: they may be the only copy of their weights."""
        later = [kept for kept in self._kept if kept > iteration]
        if not later:
            return None
        aside = Path(tempfile.mkdtemp(prefix=ASIDE, dir=self._folder.parent))
        for path in map(self._kept.pop, later):
            path.rename(aside / path.name)
        return aside


def least_missed(iterations: list[int]) -> int:
    """The one whose loss leaves the smallest gap. The first and the last two always stay."""
    inner = range(1, len(iterations) - 2)
    return iterations[min(inner, key=lambda i: iterations[i + 1] - iterations[i - 1])]
