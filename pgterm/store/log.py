"""Reading a session's log, whether it is finished, growing, or damaged."""

import codecs
import itertools
import numbers
import os
from operator import attrgetter
from pathlib import Path
from typing import Literal

import msgspec

from pgterm.errors import UsageError
from pgterm.store import folders
from pgterm.store.files import once_closed
from pgterm.store.migration import migrated
from pgterm.store.records import FORMAT, End, Header, Iteration, Record

LONGEST_LINE = 2**20

Status = Literal["running", "finished", "stopped", "failed", "cut off"]

_decode = msgspec.json.Decoder(Record).decode
_UNREADABLE = (msgspec.DecodeError, UnicodeDecodeError, RecursionError)

_MOST_HELD = 4000
_NEWEST_HELD = 100
_SPANS = 512  # more than a chart has columns of dots


class _Version(msgspec.Struct):
    format: int


class SessionLog:
    """The records so far. `refresh` reads whatever has been written since."""

    header: Header

    def __init__(self, session: str | Path) -> None:
        self.path = folders.find_log(session)
        self.folder = self.path.parent
        self._forget(None)
        self.refresh()

    def _forget(self, inode: int | None) -> None:
        self.iterations: list[Iteration] = []
        self.end: End | None = None
        self._inode = inode
        self._has_header = False
        self._offset = 0
        self._lines = 0

    @property
    def length(self) -> int:
        return self.iterations[-1].iteration + 1 if self.iterations else 0

    @property
    def last(self) -> Iteration | None:
        return self.iterations[-1] if self.iterations else None

    @property
    def finished(self) -> bool:
        return bool(self.end and self.end.status == "finished")

    @property
    def finished_early(self) -> bool:
        """Whether it finished short of its length, as a run does at its --target."""
        config = self.header.config
        if config.target is None or not self.finished or not self.last:
            return False
        return config.position(self.length, self.last.env_steps) < config.length

    def status(self) -> Status:
        """How the run stands. One with no end record is running if its lock is held."""
        if not self.end:
            if folders.is_being_written(self.folder):
                return "running"
            self.refresh()  # the writer may have finished since the last read
        return self.end.status if self.end else "cut off"

    def require_update(self, update: int) -> None:
        if not 0 <= update < self.length:
            known = f"0 to {self.length - 1}" if self.length else "none"
            raise UsageError(f"there is no update {max(update, 0)}: this session has {known}")

    def require_policy(self, at: object) -> None:
        """Raise UsageError unless `at` is None, "best", or a number of updates that was reached."""
        if at is None or at == "best":
            return
        if isinstance(at, bool) or not isinstance(at, numbers.Integral):
            raise UsageError(f"--at needs a number of updates, or best, not {at!r}")
        if not 0 <= int(at) <= self.length:
            raise UsageError(
                f"--at {at}: this session's policies have had 0 to {self.length} updates"
            )

    def refresh(self) -> None:
        """Read whatever has been written since. Raises UsageError if the log is damaged."""
        try:
            with once_closed(lambda: self.path.open("rb")) as file:
                stat = os.fstat(file.fileno())
                if stat.st_ino != self._inode or stat.st_size < self._offset:
                    self._forget(stat.st_ino)  # a resumed run replaces its log
                file.seek(self._offset)
                while line := file.readline(LONGEST_LINE + 1):
                    if len(line) > LONGEST_LINE:
                        raise self._damage(f"is longer than the limit of {LONGEST_LINE:,} bytes")
                    try:
                        self._take(line.removeprefix(codecs.BOM_UTF8).strip())
                    except _UNREADABLE as error:
                        is_json = isinstance(error, msgspec.ValidationError)
                        is_last = not (line.endswith(b"\n") and file.read(LONGEST_LINE).strip())
                        if self._has_header and is_last and not is_json:
                            break  # it is torn, or still being written
                        raise self._damage(f"is not a pgterm record ({error})") from error
                    self._offset += len(line)
                    if line.endswith(b"\n"):
                        self._lines += 1
        except OSError as error:
            raise UsageError(f"cannot read {self.path}: {error.strerror}") from error
        if not self._has_header:
            raise UsageError(f"{self.path} is empty, so there is no session to read")

    def _damage(self, what: str) -> UsageError:
        advice = "restore it, or delete from that line on to keep what came before"
        if not self._has_header:
            advice = "a log is UTF-8 JSON lines, and starts with a header"
        return UsageError(f"{self.path}, line {self._lines + 1}, {what}: {advice}")

    def _take(self, line: bytes) -> None:
        if not line:
            return
        if not self._has_header:
            self._check_format(line)
        record = _decode(line)
        if isinstance(record, Header) == self._has_header or self.end:
            raise self._damage("is out of place")
        if isinstance(record, Header):
            self.header = migrated(record)
            self._has_header = True
        elif isinstance(record, End):
            self.end = record
        elif record.iteration == self.length:
            self._keep(record)
        else:
            raise self._damage(f"holds iteration {record.iteration}, not {self.length}")

    def _keep(self, record: Iteration) -> None:
        self.iterations.append(record)

    def _check_format(self, line: bytes) -> None:
        version = msgspec.json.decode(line, type=_Version).format
        if version > FORMAT:
            raise UsageError(
                f"{self.path} is in format {version}, and this pgterm reads up to {FORMAT}: "
                "install a newer pgterm"
            )
        if version < 1:
            raise self._damage(f"names format {version}, which never existed")


class ThinnedLog(SessionLog):
    """A log held in bounded memory, for views that need only its curve and newest records.

    `iterations` keeps the highest and lowest returns of each span, so no collapse is lost.
    """

    def _keep(self, record: Iteration) -> None:
        self.iterations.append(record)
        if len(self.iterations) > _MOST_HELD:
            older, newest = self.iterations[:-_NEWEST_HELD], self.iterations[-_NEWEST_HELD:]
            width = 2 ** (record.iteration // _SPANS).bit_length()  # so that spans only merge
            spans = itertools.groupby(older, lambda each: each.iteration // width)
            self.iterations = [kept for _, span in spans for kept in _extremes(list(span))] + newest


def _extremes(span: list[Iteration]) -> list[Iteration]:
    kept = []
    for score in (attrgetter("train_return"), attrgetter("eval_return")):
        known = sorted((each for each in span if score(each) is not None), key=score)
        kept += known[:1] + known[-1:]
    return sorted({each.iteration: each for each in kept}.values(), key=attrgetter("iteration"))
