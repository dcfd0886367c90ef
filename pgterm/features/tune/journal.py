"""A tuning's folder. Every decision and result is a line of a file, so that it can resume."""

import os
from pathlib import Path
from typing import TYPE_CHECKING, Any

import msgspec

from pgterm.config import RunConfig
from pgterm.errors import UsageError
from pgterm.features.sweep.grid import first_difference
from pgterm.features.tune.ranges import Range
from pgterm.features.tune.records import BEST_FILE
from pgterm.jobs.search import Trial
from pgterm.stats.outcomes import Outcome
from pgterm.store import folders
from pgterm.store.files import short_digest, write_atomically

if TYPE_CHECKING:
    from filelock import BaseFileLock

JOURNAL = "trials.jsonl"


class Setup(msgspec.Struct, frozen=True, tag="setup"):
    """The first line: what all the others depend on."""

    config: RunConfig
    ranges: list[Range]
    source: str  # the version of a user's task


class Bracket(msgspec.Struct, frozen=True, tag="bracket"):
    """New candidates, which are numbered on from the last. The defaults are candidate 0."""

    values: list[list[Any]]
    seeds: int  # of each, in each round


class Result(msgspec.Struct, frozen=True, tag="result"):
    trial: Trial
    outcome: Outcome
    spent: float  # seconds of the budget, by then


class Choice(msgspec.Struct, frozen=True, tag="choice"):
    """The winner under a budget, and how many fresh seeds are to test it."""

    budget: float
    winner: int
    seeds: int


class Written(msgspec.Struct, frozen=True, tag="written"):
    """A digest of best.toml, by which one that a person has edited is never replaced."""

    digest: str


Line = Setup | Bracket | Result | Choice | Written

_encode = msgspec.json.Encoder(enc_hook=str).encode
_decode = msgspec.json.Decoder(Line).decode


class Journal:
    """The lines so far. It holds its folder's lock until `close`."""

    def __init__(self, setup: Setup, out: Path | None) -> None:
        """Raises UsageError if the folder holds a tuning of something else."""
        words = setup.config.exp_name or setup.config.env.rpartition(":")[2]
        name = f"tune_{folders.safe_name(words)}_{short_digest(_encode(setup))}"
        self._folder = out or folders.root().absolute() / name
        self._path = self._folder / JOURNAL
        self._lock = _locked(self._folder)
        try:
            self.lines, size = self._read()
            self._require_own_best()
            self._begin(setup, size)
        except BaseException:
            self.close()
            raise

    def _read(self) -> tuple[list[Line], int]:
        try:
            content = self._path.read_bytes()
        except FileNotFoundError:
            return [], 0
        except OSError as error:
            raise UsageError(f"cannot read {self._path}: {error.strerror}") from error
        whole = content[: content.rfind(b"\n") + 1]  # a kill may have torn the last line
        try:
            lines = list(map(_decode, whole.splitlines()))
            if content and not (lines and isinstance(lines[0], Setup)):
                raise ValueError("it has no first line")
        except ValueError as error:
            raise UsageError(
                f"{self._path} is not a tuning's ({error}): move it, or choose another --out"
            ) from error
        return lines, len(whole)

    def _require_own_best(self) -> None:
        best = self._folder / BEST_FILE
        ours = {line.digest for line in self.lines if isinstance(line, Written)}
        is_ours = best.is_file() and short_digest(best.read_bytes()) in ours
        if os.path.lexists(best) and not is_ours:
            raise UsageError(f"{best} is not as pgterm wrote it: move it, or choose another --out")

    def _begin(self, setup: Setup, size: int) -> None:
        if not self.lines:
            write_atomically(self._path, _encode(setup) + b"\n")
            self.lines.append(setup)
        elif difference := _difference(self.lines[0], _decode(_encode(setup))):
            raise UsageError(
                f"{self._folder} holds a tuning with {difference}: move it, or choose another --out"
            )
        else:
            os.truncate(self._path, size)

    def add(self, line: Line) -> None:
        with self._path.open("ab") as file:
            file.write(_encode(line) + b"\n")
        self.lines.append(line)

    def write_best(self, text: str) -> Path:
        self._require_own_best()
        if (written := Written(short_digest(text.encode()))) not in self.lines:
            self.add(written)
        write_atomically(self._folder / BEST_FILE, text.encode())
        return self._folder / BEST_FILE

    def close(self) -> None:
        self._lock.release()


def _locked(folder: Path) -> "BaseFileLock":
    try:
        folder.mkdir(parents=True, exist_ok=True)
        return folders.take_lock(folder)
    except OSError as error:
        raise folders.unwritable(folder, error) from error
    except UsageError as error:
        if isinstance(error.__cause__, TimeoutError):
            raise UsageError(f"another process is tuning in {folder}: stop it first") from error
        raise


def _difference(saved: Any, wanted: Any) -> str:
    if other := first_difference(saved.config, wanted.config):
        return f"another {other}"
    if saved.source != wanted.source:
        return "another version of the environment"
    return "other ranges" if saved.ranges != wanted.ranges else ""
