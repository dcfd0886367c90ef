"""How each run of a sweep stands, from its folder."""

import contextlib
import threading
from collections.abc import Callable, Generator, Sequence
from typing import NamedTuple, Protocol

from msgspec.structs import replace

from pgterm.config import OPTIONS, RunConfig, flag
from pgterm.config.resolve import say_rate_past_horizon
from pgterm.config.variants import variant_of
from pgterm.envs.source import edited_since
from pgterm.errors import UsageError
from pgterm.store import folders
from pgterm.store.thinned import ThinnedLog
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
    """Whether `config` is the saved run's, only longer."""
    same = replace(saved, n_iter=config.n_iter, total_steps=config.total_steps) == config
    return same and config.length_flag == saved.length_flag and config.length > saved.length


def on_saved_schedules(jobs: Sequence[Job]) -> list[Job]:
    """A longer sweep keeps each variant's annealing schedule, for its new seeds too."""
    horizons = {}
    for job in (each for each in jobs if each.config.anneal_horizon == each.config.length):
        with contextlib.suppress(UsageError):
            if (log := log_of(job)) and (horizon := log.header.config.anneal_horizon):
                horizons[variant_of(job.config)] = min(horizon, job.config.length)
    configs = (job.config for job in jobs)
    kept = [
        replace(x, anneal_horizon=horizons.get(variant_of(x), x.anneal_horizon)) for x in configs
    ]
    for config in {each.anneal_horizon: each for each in kept if horizons}.values():
        say_rate_past_horizon(config)
    return [job._replace(config=config) for job, config in zip(jobs, kept, strict=True)]


def predates_an_edit(job: Job) -> bool:
    """Whether a finished run trained on another version of the user's environment."""
    log = log_of(job) if ":" in job.config.env or job.config.env_args else None
    return bool(log and edited_since(log.header))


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
