"""How each run of a sweep stands, from its folder."""

import threading
from collections.abc import Callable, Generator, Sequence
from typing import NamedTuple, Protocol

from msgspec.structs import replace

from pgterm.config import OPTIONS, RunConfig, flag
from pgterm.envs.source import source_digest
from pgterm.errors import UsageError
from pgterm.store import folders
from pgterm.store.thinned import ThinnedLog
from pgterm.studies.gathering import source_of
from pgterm.studies.sweep.grid import Job


class Ended(NamedTuple):
    job: Job
    error: str = ""  # why it could not go on, where its log cannot say


class Crew(Protocol):
    """Trains the jobs, and yields each as it ends. It tells `advanced` how far a job has come."""

    def __call__(
        self, jobs: Sequence[Job], advanced: Callable[[Job, float], None], stopping: threading.Event
    ) -> Generator[Ended, None, None]: ...


def log_of(job: Job) -> ThinnedLog | None:
    return ThinnedLog(job.folder) if (job.folder / folders.LOG).exists() else None


def _extends(config: RunConfig, saved: RunConfig) -> bool:
    """Whether going on from the saved run gives the run that `config` would."""
    same = replace(saved, n_iter=config.n_iter, total_steps=config.total_steps) == config
    longer = config.length_flag == saved.length_flag and config.length > saved.length
    return same and longer and config.target is None


def predates_an_edit(job: Job) -> bool:
    """Whether a finished run trained on another version of the user's environment."""
    now = source_digest(job.config.env)
    log = log_of(job) if now else None
    return bool(log and source_of(log) not in ("", now))


def is_finished(job: Job) -> bool:
    """Raises UsageError if the folder holds some other run."""
    try:
        log = log_of(job)
    except UsageError:  # it fails when its turn comes, with the reason, and the rest go on
        return False
    if log and _extends(job.config, log.header.config):
        return False
    if log and log.header.config != job.config:
        name = next(n for n in OPTIONS if getattr(log.header.config, n) != getattr(job.config, n))
        raise UsageError(
            f"{job.folder} holds a run with another {flag(name)}: move it, or choose another --out"
        )
    return bool(log and log.end and log.end.status == "finished")
