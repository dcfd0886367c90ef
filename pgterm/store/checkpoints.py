"""Checkpoints: plain NumPy archives, named by the number of iterations behind them."""

import contextlib
import io
import re
import tempfile
import zipfile
from collections.abc import Collection
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pgterm.store.files import once_closed, write_atomically

Arrays = dict[str, NDArray[Any]]

FOLDER = "checkpoints"
ASIDE = "checkpoints-pgterm-"  # then random letters
NAME = r"[0-9]{9}\.npz"
MOST_KEPT = 64  # with fewer, the inspector would wait on recomputing a slow environment
MOST_BYTES_KEPT = 256 * 2**20
LARGEST_BYTES = 2 * 2**30  # all of one checkpoint's arrays, unpacked


class DamagedCheckpoint(Exception):
    """A file is not a usable state of this run."""


def require(condition: Any, name: str) -> None:
    """Raise DamagedCheckpoint, naming the array, unless the condition holds."""
    if not condition:
        raise DamagedCheckpoint(f"its {name} does not fit this run")


def require_like(saved: Arrays, expected: Arrays, any_length: tuple[str, ...] = ()) -> None:
    """Raise DamagedCheckpoint unless each expected array is there, finite and alike."""
    for name, model in expected.items():
        require(name in saved, name)
        array, fixed = saved[name], slice(name in any_length, None)
        require(array.dtype == model.dtype and array.ndim == model.ndim, name)
        require(array.shape[fixed] == model.shape[fixed] and np.isfinite(array).all(), name)


def saved_in(session: Path) -> dict[int, Path]:
    """The checkpoints by iteration, oldest first."""
    paths = (session / FOLDER).glob("*.npz")
    return dict(sorted((int(path.stem), path) for path in paths if re.fullmatch(NAME, path.name)))


def milestones(session: Path) -> list[int]:
    """The updates to step between: those that are saved, and any tenth of the run that is not."""
    saved = {0, *saved_in(session)}
    tenth = max(saved) / 10
    tenths = (round(count * tenth) for count in range(1, 10))
    return sorted(saved | {x for x in tenths if all(abs(x - each) > tenth / 2 for each in saved)})


def path_of(session: Path, iteration: int) -> Path:
    """Where the checkpoint after this many iterations belongs."""
    return session / FOLDER / f"{iteration:09d}.npz"


def load(path: Path) -> Arrays:
    """A checkpoint's arrays. Raises DamagedCheckpoint if it cannot be read."""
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
    """Writes a session's checkpoints, and thins them to stay within the limits.

    The runs that are trained `together` share the limit on bytes, but each keeps room for as many
    as it came with.
    """

    def __init__(self, session: Path, together: int = 1) -> None:
        self._folder, self._together = session / FOLDER, together
        self._kept, self._largest = saved_in(session), 1
        self._found = len(self._kept)

    def save(self, iteration: int, arrays: Arrays, keeping: Collection[int] = ()) -> None:
        """Write one. Others go to make room, but never the newest, nor any of `keeping`."""
        buffer = io.BytesIO()
        np.savez(buffer, allow_pickle=False, **arrays)
        self._folder.mkdir(exist_ok=True)
        path = path_of(self._folder.parent, iteration)
        write_atomically(path, buffer.getbuffer())
        self._kept[iteration] = path
        self._largest = max(self._largest, buffer.getbuffer().nbytes)
        share = max(room_for(self._largest * self._together), self._found)
        while len(self._kept) > min(share, room_for(self._largest)):
            if (spare := least_missed(sorted(self._kept), keeping)) is None:
                break
            self.discard(spare)

    def discard(self, iteration: int) -> None:
        """Delete one, if it is still there."""
        with contextlib.suppress(KeyError, FileNotFoundError):
            once_closed(self._kept.pop(iteration).unlink)

    def set_aside_after(self, iteration: int) -> Path | None:
        """Move later checkpoints to a new folder: they may be the only copy of their weights."""
        later = [kept for kept in self._kept if kept > iteration]
        if not later:
            return None
        aside = Path(tempfile.mkdtemp(prefix=ASIDE, dir=self._folder.parent))
        for path in map(self._kept.pop, later):
            once_closed(path.rename, aside / path.name)
        return aside


def room_for(size: int) -> int:
    """How many checkpoints of this many bytes are kept. The newest and the best always are."""
    return min(max(MOST_BYTES_KEPT // size, 2), MOST_KEPT)


def least_missed(iterations: list[int], keeping: Collection[int] = ()) -> int | None:
    """The one whose loss leaves the smallest gap. The first and the second newest go last."""

    def loss(i: int) -> tuple[bool, int]:
        return i in (0, len(iterations) - 2), iterations[i + 1] - iterations[max(i - 1, 0)]

    spare = [i for i, each in enumerate(iterations[:-1]) if each not in keeping]
    return iterations[min(spare, key=loss)] if spare else None
