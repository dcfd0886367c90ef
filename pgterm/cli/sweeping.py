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
from pgterm.config.spelling import fewest_options
from pgterm.errors import UsageError, notices_to
from pgterm.store import folders
from pgterm.studies.sweep.grid import Job
from pgterm.studies.sweep.local import LocalCrew
from pgterm.studies.sweep.outcomes import Crew, Ended, is_finished, log_of, predates_an_edit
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
        "options": fewest_options(job.config),
        "score": score(log) if log else None,
        "env_steps": last.env_steps if last else 0,
        "policy_digest": last.policy_digest if last else None,
    }


class _Progress(output.ProgressLine):
    def __init__(self, jobs: Sequence[Job]) -> None:
        super().__init__()
        self._jobs, self._whole = len(jobs), sum(job.cost for job in jobs)
        self._first: tuple[float, float] | None = None
        self._done: dict[object, float] = {}
        self._said: set[str] = set()
        self.ended = 0

    def advanced(self, job: Job, share: float) -> None:
        self._done[job.folder] = job.cost * min(share, 1)
        done = sum(self._done.values()) / self._whole
        # Timed from the first news, as starting and compiling say nothing of the pace.
        self._first = since, before = self._first or (time.monotonic(), done)
        line = f"{self.ended} of {counted(self._jobs, 'run')} done, {done:.0%} of the work"
        if done > before and (seconds := time.monotonic() - since) > 1:
            line += f", {roughly(seconds * (1 - done) / (done - before))} left"
        self.show(line)

    def say_once(self, message: str) -> None:
        if message not in self._said:
            self._said.add(message)
            self.clear()
            output.say(message)


def _is_refused_environment(ended: Ended) -> bool:
    return "--env" in ended.error and not ended.job.folder.exists()


def train_all(
    jobs: Sequence[Job], crew: Crew, each: Callable[[Ended], object] = lambda _: None
) -> int:
    """Train what is missing, and return how many runs failed. `each` hears of every run."""
    done, missing, failed = list[Job](), list[Job](), 0
    for job in jobs:
        (done if is_finished(job) else missing).append(job)
    for job in done:
        each(Ended(job))
    if done:
        output.say(f"Already finished: {len(done)} of {counted(len(jobs), 'run')}.")
    if stale := sum(map(predates_an_edit, done)):
        output.say(
            f"The environment has been edited since {stale} of those, so `compare` keeps them "
            "apart. Another --out trains them all afresh."
        )
    if not missing:
        return 0
    one_environment = len({(job.config.env, str(job.config.env_args)) for job in jobs}) == 1
    with (
        _Progress(missing) as progress,
        notices_to(progress.say_once),
        stop_on_signals(lambda: None) as stopping,
    ):
        endings = crew(missing, progress.advanced, stopping)
        with contextlib.closing(endings), contextlib.redirect_stdout(sys.stderr):  # Ray prints
            for ended in endings:
                progress.clear()
                if one_environment and _is_refused_environment(ended):
                    raise UsageError(ended.error)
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
