"""`pgterm sweep`, and the training of many runs, which `reproduce` and `compare` share."""

import argparse
import contextlib
import itertools
import sys
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

from pgterm.config.resolve import say_if_meant_as_minibatch
from pgterm.config.spelling import fewest_options
from pgterm.errors import UsageError, notices_to
from pgterm.features.sweep.grid import (
    MOST_RUNS,
    grid,
    is_finished,
    log_of,
    on_saved_schedules,
    options_of_plugins,
    predates_an_edit,
    read_varied,
)
from pgterm.jobs.messages import TRAINING, Done, Job, Notice
from pgterm.jobs.scheduler import LocalScheduler, Scheduler
from pgterm.jobs.signals import stop_on_signals
from pgterm.store import folders
from pgterm.ui import options, output
from pgterm.ui.options import Parser, within
from pgterm.ui.status import final_return
from pgterm.ui.words import counted, number, printable, roughly, session_command


def add_sweep_arguments(parser: Parser) -> None:
    parser.usage = "pgterm sweep [--vary OPTION=A,B,C ...] [--seeds N] [train's options]"
    parser.add_argument(
        "--vary",
        action="append",
        default=[],
        metavar="OPTION=A,B,C",
        help="as in lr=0.01,0.001, na=on,off, env-arg=size=4,8 or an option of your own estimator; "
        "repeat it for a grid",
    )
    parser.add_argument(
        "--seeds",
        type=within(1, MOST_RUNS),
        default=1,
        metavar="N",
        help="how many, counting up from --seed (default 1)",
    )
    parser.add_argument("--out", type=Path, metavar="DIR", help="the folder for all its sessions")
    add_scheduler_options(parser)
    parser.add_json("a line for each run")
    options.add_run_options(parser)
    options.add_origin_options(parser)


def run_sweep(arguments: argparse.Namespace) -> int:
    """Train a grid of settings over several seeds. Run again, it does only what is missing."""
    heard: dict[str, None] = {}  # each variant may give the same notice
    with notices_to(heard.setdefault):
        given, origin = options.options_from(arguments), options.origin_from(arguments)
        listed = [
            read_varied(x)[1] for x in arguments.vary if x.strip(" -").startswith("estimator=")
        ]
        named = [(origin.settings | given).get("estimator"), *itertools.chain(*listed)]
        varied = [read_varied(text, options_of_plugins(named)) for text in arguments.vary]
        jobs = on_saved_schedules(grid(given, varied, arguments.seeds, arguments.out, origin))
        say_if_meant_as_minibatch(jobs[0].config, given)
    scheduler = scheduler_for(arguments.ray, arguments.threads)
    for line in heard:
        output.say(line)
    folder = folders.as_typed(jobs[0].folder.parent)
    scored = "evaluation" if jobs[0].config.eval_batch_size else "training"
    output.say(
        f"{counted(len(jobs), 'run')}, in {folder}. Each row ends with its last {scored} return."
    )
    width = max(len(job.folder.name) for job in jobs)
    results = sys.stdout  # which `train_all` redirects

    def show(job: Job, error: str) -> None:
        result = _result_of(job, error)
        name = printable(job.folder.name)
        line = f"{name:<{width}}  {result['status']:<8} {number(result['score']):>8}"
        print(output.json_line(result) if arguments.json else line, file=results, flush=True)

    failed = train_all(jobs, scheduler, show)
    if failed:
        output.say(
            f"{failed} of {counted(len(jobs), 'run')} failed; the same command tries them again."
        )
    if failed < len(jobs):
        output.say(f"Compare them with: {session_command('compare', folder)}")
    return 1 if failed else 0


def add_scheduler_options(parser: Parser) -> None:
    """Add --threads and --ray, which `scheduler_for` reads."""
    parser.add_threads()
    parser.add_argument(
        "--ray",
        nargs="?",
        const="",
        metavar="ADDRESS",
        help="train on a Ray cluster; with no address, on a local one",
    )


def scheduler_for(
    ray: str | None, threads: int | None, nice: bool = False, keeps_workers: bool = False
) -> Scheduler:
    if ray is None:
        return LocalScheduler(threads, nice, keeps_workers)
    from pgterm.jobs.cluster import RayScheduler

    return RayScheduler(ray, threads)


def _result_of(job: Job, error: str) -> dict[str, Any]:
    log = None
    with contextlib.suppress(UsageError):
        log = log_of(job)
    last = log.last if log else None
    return {
        "name": folders.name_of(job.folder),
        "path": str(job.folder),
        "status": "failed" if error or not log else log.status(),
        "error": error or None,
        "seed": job.config.seed,
        "options": fewest_options(job.config),
        "score": final_return(log) if log else None,
        "env_steps": last.env_steps if last else 0,
        "policy_digest": last.policy_digest if last else None,
    }


class _Progress(output.ProgressLine):
    def __init__(self, jobs: Sequence[Job]) -> None:
        super().__init__()
        self._runs = len(jobs)
        self._cost = sum(job.cost for job in jobs)
        self._first: tuple[float, float] | None = None  # the time of the first news, and its share
        self._done: dict[Path, float] = {}  # of each job's cost
        self._done_in_all = 0.0
        self._said: set[str] = set()
        self.ended = 0

    def advanced(self, job: Job, share: float) -> None:
        cost = job.cost * min(share, 1)
        self._done_in_all += cost - self._done.get(job.folder, 0)
        self._done[job.folder] = cost
        done = self._done_in_all / self._cost
        # Timed from the first news, as starting and compiling say nothing of the pace.
        self._first = self._first or (time.monotonic(), done)
        since, before = self._first
        line = f"{self.ended} of {counted(self._runs, 'run')} done, {done:.0%} of the work"
        if before < done < 1 and (seconds := time.monotonic() - since) > 1:
            line += f", {roughly(seconds * (1 - done) / (done - before))} left"
        self.show(line)

    def say_once(self, message: str) -> None:
        if message not in self._said:
            self._said.add(message)
            self.clear()
            output.say(message)


def _endings(
    jobs: Sequence[Job], scheduler: Scheduler, progress: _Progress, stopping: threading.Event
) -> Iterator[tuple[Job, str]]:
    """Each job as it ends, with the reason if it failed."""
    for job in jobs:
        scheduler.submit(job)
    while progress.ended < len(jobs) and not stopping.is_set():
        for job, message in scheduler.poll(0.1):
            if isinstance(message, Done):
                progress.clear()
                yield job, message.error or ("Its process was stopped." if message.stopped else "")
                progress.ended += 1
                progress.advanced(job, 1)
            elif isinstance(message, Notice):
                progress.say_once(message.text)
            elif message.doing == TRAINING:
                progress.advanced(job, message.done / message.of)
            elif not message.of:
                progress.say_once(f"{message.doing}.")


def train_all(
    jobs: Sequence[Job], scheduler: Scheduler, each: Callable[[Job, str], object] = lambda *_: None
) -> int:
    """Train what is missing, and return how many runs failed.

    `each` is told of every job as it ends, or at once if it had, with the reason if it failed.
    """
    done, missing = [], []
    for job in jobs:
        if is_finished(job):
            done.append(job)
        else:
            missing.append(job)
    for job in done:
        each(job, "")
    if done:
        output.say(f"Already finished: {len(done)} of {counted(len(jobs), 'run')}.")
    if stale := sum(map(predates_an_edit, done)):
        output.say(
            f"The environment has been edited since {stale} of those, so `compare` keeps them "
            "apart. Another --out trains them all afresh."
        )
    if not missing:
        return 0
    failed = 0
    one_environment = len({(job.config.env, str(job.config.env_args)) for job in jobs}) == 1
    with _Progress(missing) as progress, stop_on_signals() as stopping:
        with contextlib.redirect_stdout(sys.stderr), contextlib.closing(scheduler):  # Ray prints
            for job, error in _endings(missing, scheduler, progress, stopping):
                of_all = (one_environment and "--env" in error) or error.startswith("--device")
                if of_all and not job.folder.exists():
                    raise UsageError(error)  # every other run would be refused too
                if error:
                    failed += 1
                    output.say(f"{folders.name_of(job.folder)} failed: {error}")
                each(job, error)
        if stopping.is_set():
            progress.say_once("Stopped and saved. The same command goes on from here.")
            raise KeyboardInterrupt
    return failed
