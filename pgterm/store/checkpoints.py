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
ASIDE = "checkpoints-pgterm-"  # how the folder of those set aside begins
NAME = r"[0-9]{9}\.npz"
MOST_KEPT = 64  # with fewer, the inspector would wait on recomputing a slow environment
MOST_BYTES_KEPT = 256 * 2**20
LARGEST_BYTES = 2 * 2**30  # all of one checkpoint's arrays, unpacked


class DamagedCheckpoint(Exception):
    """A file is not a usable state of this run."""


def require(condition: Any, name: str) -> None:
    if not condition:
        raise DamagedCheckpoint(f"its {name} does not fit this run")


def require_like(saved: Arrays, expected: Arrays, any_length: tuple[str, ...] = ()) -> None:
    """Raise DamagedCheckpoint unless each expected array is there, finite, and of that shape."""
    for name, model in expected.items():
        require(name in saved, name)
        array = saved[name]
        require(array.dtype == model.dtype and array.ndim == model.ndim, name)
        first_axis = 1 if name in any_length else 0
        require(array.shape[first_axis:] == model.shape[first_axis:], name)
        require(np.isfinite(array).all(), name)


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
    return session / FOLDER / f"{iteration:09d}.npz"


def load(path: Path) -> Arrays:
    try:
        with zipfile.ZipFile(path) as archive:
            if sum(member.file_size for member in archive.infolist()) > LARGEST_BYTES:
                raise ValueError(f"it unpacks to more than {LARGEST_BYTES // 2**30} GiB")
            arrays = {}
            for name in archive.namelist():
                array = np.lib.format.read_array(archive.open(name), allow_pickle=False)
                arrays[name.removesuffix(".npy")] = array
            return arrays
    except Exception as error:  # zipfile and NumPy raise a dozen kinds on damaged bytes
        raise DamagedCheckpoint(str(error)) from error


class CheckpointWriter:
    """Writes a session's checkpoints, and thins them to stay within the limits.

    The runs that are trained `together` share the limit on bytes, but each keeps room for as many
    checkpoints as it already had.
    """

    def __init__(self, session: Path, together: int) -> None:
        self._session = session
        self._together = together
        self._kept = saved_in(session)
        self._count_at_start = len(self._kept)
        self._largest = 1  # in bytes

    def save(self, iteration: int, arrays: Arrays, keeping: Collection[int] = ()) -> None:
        """Write one. Others go to make room, but never the newest, nor any of `keeping`."""
        buffer = io.BytesIO()
        np.savez(buffer, allow_pickle=False, **arrays)
        path = path_of(self._session, iteration)
        path.parent.mkdir(exist_ok=True)
        write_atomically(path, buffer.getbuffer())
        self._kept[iteration] = path
        self._largest = max(self._largest, buffer.getbuffer().nbytes)
        share = max(room_for(self._largest * self._together), self._count_at_start)
        while len(self._kept) > min(share, room_for(self._largest)):
            if (spare := _least_missed(sorted(self._kept), keeping)) is None:
                break
            self.discard(spare)

    def discard(self, iteration: int) -> None:
        with contextlib.suppress(KeyError, FileNotFoundError):
            once_closed(self._kept.pop(iteration).unlink)

    def set_aside_after(self, iteration: int) -> Path | None:
        """Move later checkpoints to a new folder: they may be the only copy of their weights."""
        later = [kept for kept in self._kept if kept > iteration]
        if not later:
            return None
        aside = Path(tempfile.mkdtemp(prefix=ASIDE, dir=self._session))
        for path in map(self._kept.pop, later):
            once_closed(path.rename, aside / path.name)
        return aside


def room_for(size: int) -> int:
    """How many checkpoints of this many bytes are kept. The newest and the best always are."""
    return min(max(MOST_BYTES_KEPT // size, 2), MOST_KEPT)


def _least_missed(iterations: list[int], keeping: Collection[int]) -> int | None:
    """The one whose loss leaves the smallest gap. The first and the second newest go last."""

    def loss(i: int) -> tuple[bool, int]:
        goes_last = i in (0, len(iterations) - 2)
        gap = iterations[i + 1] - iterations[max(i - 1, 0)]
        return goes_last, gap

    spare = [i for i, each in enumerate(iterations[:-1]) if each not in keeping]
    return iterations[min(spare, key=loss)] if spare else None
