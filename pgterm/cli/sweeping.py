"""Seeing many runs through, for `sweep`, `reproduce` and `compare --against`."""

import argparse
import contextlib
import sys
import time
from collections.abc import Callable, Sequence
from typing import Any

from pgterm.cli import output
from pgterm.cli.parser import Parser
from pgterm.cli.signals import stop_on_signals
from pgterm.errors import UsageError, notices_to
from pgterm.store import folders
from pgterm.studies.sweep.grid import Job
from pgterm.studies.sweep.local import LocalCrew
from pgterm.studies.sweep.outcomes import Crew, Ended, is_finished, log_of
from pgterm.views.table import score
from pgterm.views.words import counted, roughly


def add_crew_options(parser: Parser) -> None:
    parser.add_threads()
    parser.add_argument(
        "--ray",
        nargs="?",
        const="",
        metavar="ADDRESS",
        help="train on a Ray cluster; with no address, on a local one",
    )


def crew_for(arguments: argparse.Namespace) -> Crew:
    if arguments.ray is None:
        return LocalCrew(arguments.threads)
    from pgterm.studies.sweep.cluster import RayCrew

    return RayCrew(arguments.ray, arguments.threads)


def result_of(ended: Ended) -> dict[str, Any]:
    job, log = ended.job, None
    with contextlib.suppress(UsageError):
        log = log_of(job)
    last = log.iterations[-1] if log and log.iterations else None
    return {
        "name": folders.name_of(job.folder),
        "path": str(job.folder),
        "status": "failed" if ended.error or not log else log.status(),
        "error": ended.error or None,
        "seed": job.config.seed,
        "score": score(log) if log else None,
        "env_steps": last.env_steps if last else 0,
        "policy_digest": last.policy_digest if last else None,
    }


class _Progress(output.ProgressLine):
    def __init__(self, jobs: Sequence[Job]) -> None:
        super().__init__()
        self._jobs, self._whole = len(jobs), sum(job.cost for job in jobs)
        self._began = time.monotonic()
        self._done: dict[object, float] = {}
        self._said: set[str] = set()
        self.ended = 0

    def advanced(self, job: Job, share: float) -> None:
        self._done[job.folder] = job.cost * min(share, 1)
        done = sum(self._done.values()) / self._whole
        left = (time.monotonic() - self._began) * (1 - done) / done
        runs = f"{self.ended} of {counted(self._jobs, 'run')} done"
        self.show(f"{runs}, {done:.0%} of the work, {roughly(left)} left")

    def say_once(self, message: str) -> None:
        if message not in self._said:
            self._said.add(message)
            self.clear()
            output.say(message)


def train_all(
    jobs: Sequence[Job], crew: Crew, each: Callable[[Ended], object] = lambda _: None
) -> int:
    """Train what is missing, and return how many runs failed. `each` hears of every run."""
    missing, failed = list[Job](), 0
    for job, finished in [(job, is_finished(job)) for job in jobs]:
        if finished:
            each(Ended(job))
        else:
            missing.append(job)
    if done := len(jobs) - len(missing):
        output.say(f"{done} of {counted(len(jobs), 'run')} were already finished.")
    if not missing:
        return 0
    with (
        _Progress(missing) as progress,
        notices_to(progress.say_once),
        stop_on_signals(lambda: None) as stopping,
    ):
        endings = crew(missing, progress.advanced, stopping)
        with contextlib.closing(endings), contextlib.redirect_stdout(sys.stderr):  # Ray prints
            for ended in endings:
                progress.clear()
                if ended.error:
                    failed += 1
                    output.say(f"{folders.name_of(ended.job.folder)} failed: {ended.error}")
                each(ended)
                progress.ended += 1
                progress.advanced(ended.job, 1)
        if stopping.is_set():
            progress.say_once("Stopped and saved. The same command goes on from here.")
            raise KeyboardInterrupt
    return failed
