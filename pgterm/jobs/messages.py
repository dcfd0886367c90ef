"""The one protocol between pgterm and its worker processes.

A worker is given a Job, some jobs to train Together, or a Request. It replies with any number of
Progress and Notice messages, and ends with Done. Before that it sends a group's News, or a
Request's records. Each message is one pickle, on a pipe that only the two processes hold.
"""

import importlib
import traceback
from collections.abc import Generator
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple

import msgspec

from pgterm.config import RunConfig
from pgterm.config.permits import Permit
from pgterm.errors import Progress, RunError, UsageError, UserCodeCrash

if TYPE_CHECKING:
    from pgterm.stats.outcomes import Outcome
    from pgterm.usercode.script_state import ScriptState

TRAINING = "Training"  # what a Job's Progress is doing, when it counts the run's own length


class Job(msgspec.Struct, frozen=True):
    """A run to train in a folder, or to resume if the folder already holds it."""

    config: RunConfig
    folder: Path
    cost: float = 1.0  # beside the other jobs, to judge the time left
    threads: int = 1
    parent: Path | None = None  # where a branch's parent lies, if not where its config says
    script: "ScriptState | None" = None  # of the Python that asked for it
    is_trial: bool = False  # which saves nothing, so its folder is only a name

    @property
    def needs_own_process(self) -> bool:
        """Whether it imports a user's module, whose state no other run may see or change."""
        return bool(self.script or Permit.of(self.config).imports())


class Together(msgspec.Struct, frozen=True):
    """Jobs of one shape, for a GPU to train as a group."""

    jobs: list[Job]


class Request(msgspec.Struct, frozen=True):
    """A question that takes heavy work to answer. Each feature subclasses it."""

    # The module whose `answer(request)` yields the records. Only the one who answers imports it.
    ANSWERED_BY: ClassVar[str]

    def answer(self) -> Generator[Any, None, None]:
        """Do the work in this process, yielding Progress and then the feature's own records."""
        yield from importlib.import_module(self.ANSWERED_BY).answer(self)


class Stop(msgspec.Struct, frozen=True):
    """Save the run in hand, and exit. A worker does the same if its parent disappears."""


class Release(msgspec.Struct, frozen=True):
    """Save one run of a group, and go on without it."""

    folder: Path


class Detach(msgspec.Struct, frozen=True):
    """Finish the run in hand without a parent, unless the `marker` file is deleted first."""

    marker: Path


class Notice(msgspec.Struct, frozen=True):
    """Something that the user should know, though the work goes on."""

    text: str


class Done(msgspec.Struct, frozen=True):
    """The last reply to a Job or a Request, with the reason if it failed."""

    error: str = ""
    stopped: bool = False  # by a Stop or a signal, so the worker is about to exit
    refused: bool = False  # whether the error is in what was asked, and not in the doing
    outcome: "Outcome | None" = None  # of a trial
    left_no_trace: bool = False  # whether a trial left the user's code as it found it


class News(msgspec.Struct, frozen=True):
    """A message about one job of a group."""

    folder: Path
    message: Progress | Notice | Done


class Exited(msgspec.Struct, frozen=True):
    """The worker's process has ended, and its children with it. Nothing follows this."""

    reason: str


Order = Job | Together | Request | Stop | Release | Detach


class Event(NamedTuple):
    """News of one of a scheduler's jobs."""

    job: Job
    message: Progress | Notice | Done


def failed_with(error: UsageError | RunError) -> Done:
    """There is no room for a traceback, so the message names the environment's line."""
    reason, cause = str(error), error.__cause__
    if isinstance(error, UserCodeCrash) and cause and cause.__traceback__:
        *_, frame = traceback.extract_tb(cause.__traceback__)
        reason += f" ({Path(frame.filename).name}, line {frame.lineno})"
    return Done(reason.encode(errors="replace").decode(), refused=isinstance(error, UsageError))
