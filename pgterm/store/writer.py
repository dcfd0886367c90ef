"""The one writer of a session."""

import contextlib
import io
import os
import threading
import time
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path

from pgterm.errors import RunError, UsageError
from pgterm.store import folders
from pgterm.store.checkpoints import Arrays, CheckpointWriter, saved_in
from pgterm.store.files import short_digest, write_atomically
from pgterm.store.records import End, Header, Iteration, Record, encode

_SECONDS_FOR_EACH = 0.002  # in a group, a log is written at most once in this times its size


class SessionGroup(folders.GroupLock):
    """Sessions that one process writes at once. None keeps a file open, and lines go in batches."""

    def __init__(self, size: int) -> None:
        super().__init__()
        self.size = size


class SessionWriter:
    """Holds the session's lock until `close`, which any thread may call at any time."""

    def __init__(self, folder: Path, group: SessionGroup | None = None) -> None:
        self.folder = folder
        self._group = group
        self._release = group.cover(folder) if group else folders.take_lock(folder).release
        self._checkpoints = CheckpointWriter(folder, group.size if group else 1)
        self._has_log = False
        self._log: io.FileIO | None = None  # which stays open, except in a group
        self._unwritten: list[bytes] = []
        self._write_at = 0.0
        self._mutex = threading.RLock()
        self._closed = False

    @classmethod
    def create(
        cls, folder: Path, header: Header, group: SessionGroup | None = None
    ) -> "SessionWriter":
        try:
            with contextlib.ExitStack() as on_failure:
                folder.mkdir(parents=True, exist_ok=True)
                _refuse_existing(folder)
                writer = cls(folder, group)
                on_failure.callback(writer.close)
                _refuse_existing(folder)  # a whole run may have come and gone before the lock
                writer._replace_log([header], durable=False)
                on_failure.pop_all()
        except OSError as error:
            raise folders.unwritable(folder, error) from error
        return writer

    def reopen(self, header: Header, iterations: Sequence[Iteration]) -> Path | None:
        """Go on from these records. Returns where any checkpoints from past them were moved."""
        with self._writing():
            aside = self._checkpoints.set_aside_after(len(iterations))
            self._replace_log([header, *iterations], durable=True)
        return aside

    def keep_copy_of_log(self) -> Path:
        """Copy the log beside itself, under a name from its digest, and return that."""
        content = (self.folder / folders.LOG).read_bytes()
        copy = self.folder / f"log-{short_digest(content)}.jsonl"
        with self._writing():
            write_atomically(copy, content, durable=True)
        return copy

    def _replace_log(self, records: Sequence[Record], durable: bool) -> None:
        path = self.folder / folders.LOG
        write_atomically(path, b"".join(map(encode, records)), durable)
        self._has_log = True
        self._log = None if self._group else io.FileIO(path, "a")

    def append(self, record: Record) -> None:
        """Add a record to the log, whole or not at all. In a group, it may wait a little."""
        with self._mutex:
            self._unwritten.append(encode(record))
            if self._closed or isinstance(record, End) or time.monotonic() >= self._write_at:
                self._flush()

    def _flush(self) -> None:
        lines = b"".join(self._unwritten)
        self._unwritten.clear()
        with self._writing():
            if not (self._has_log and lines):
                return  # a resume that ends before it reopens the log leaves it as it was
            log = self._log or io.FileIO(self.folder / folders.LOG, "a")
            size = log.tell()
            try:
                while lines:
                    lines = lines[log.write(lines) :]
            except OSError:
                log.seek(log.truncate(size))  # no half line under a later record
                raise
            finally:
                if self._group:
                    log.close()
                    self._write_at = time.monotonic() + self._group.size * _SECONDS_FOR_EACH

    def checkpoint(self, iteration: int, arrays: Arrays, keeping: Collection[int] = ()) -> None:
        """Write a checkpoint, after the lines that lead to it. Thinning spares `keeping`."""
        with self._writing():
            self._flush()
            self._checkpoints.save(iteration, arrays, keeping)

    def discard_checkpoint(self, iteration: int) -> None:
        with self._writing():
            self._checkpoints.discard(iteration)

    @contextlib.contextmanager
    def _writing(self) -> Iterator[None]:
        with self._mutex:
            if self._closed:
                raise RunError(f"{self.folder} is closed")
            try:
                yield
            except OSError as error:
                raise RunError(
                    f"cannot write to {self.folder}: {error.strerror}; what was saved is intact"
                ) from error

    def close(self, end: End | None = None) -> None:
        """End the log and give up the lock.

        Only the first call counts. An end that cannot be written leaves the log cut off.
        """
        with self._mutex:
            if self._closed:
                return
            if end:
                self._unwritten.append(encode(end))
            with contextlib.suppress(RunError), self._log or contextlib.nullcontext():
                self._flush()
            self._closed = True
            self._release()


def _refuse_existing(folder: Path) -> None:
    if os.path.lexists(folder / folders.LOG) or saved_in(folder):
        raise UsageError(
            f"{folder} already holds a session: resume it, delete it, or choose another --out"
        )
