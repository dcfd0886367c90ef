"""Training some jobs of one shape on a GPU, in as few groups as fit."""

import contextlib
import gc
import time
from collections.abc import Callable, Generator, Iterator, Sequence
from typing import TYPE_CHECKING

from msgspec.structs import replace

from pgterm.config import RunConfig
from pgterm.config.permits import Permit
from pgterm.errors import Progress, RunError, UsageError
from pgterm.jobs.messages import TRAINING, Done, Event, Job, failed_with
from pgterm.store import folders
from pgterm.store.records import Iteration, Record

if TYPE_CHECKING:
    from pgterm.envs.environment import Environment
    from pgterm.runs.run import Run
    from pgterm.runs.trials import TrialRun
    from pgterm.training.cuda.group import Group
    from pgterm.training.turns import Pause

PROGRESS_SECONDS = 0.25
_MOST_PROGRESS = 500  # messages a second, from a whole group

ShouldStop = Callable[[Job], bool]


def open_run(job: Job, group: "Group | None" = None) -> "Run | TrialRun":
    """The job's run, resumed if its folder has a log, and otherwise started."""
    from pgterm.runs.resume import resume
    from pgterm.runs.start import start
    from pgterm.runs.trials import TrialRun

    if job.script:
        job.script.restore()
    config = job.config
    if job.is_trial:
        return TrialRun(config, job.threads, job.parent, group)
    if not (job.folder / folders.LOG).exists():
        return start(config, job.folder, job.threads, job.parent, group)
    return resume(
        job.folder,
        config.n_iter,
        config.total_steps,
        Permit.of(config),
        job.threads,
        past_target=False,
        group=group,
    )


def done_with(run: "Run | TrialRun") -> Done:
    from pgterm.runs.trials import TrialRun

    if isinstance(run, TrialRun):
        return Done(outcome=run.outcome, left_no_trace=run.left_no_trace)
    return Done()


def progress_after(record: Iteration, config: RunConfig) -> Progress:
    position = config.position(record.iteration + 1, record.env_steps)
    return Progress(TRAINING, position, config.length)


def train_together(jobs: Sequence[Job], should_stop: ShouldStop) -> Iterator[Event]:
    """Each job's progress, and then its Done. One that fails or stops leaves the others be."""
    from pgterm.runs.run import checked_environment

    unfinished = {job.folder: job for job in jobs}
    try:
        # Action noise and epochs may differ within a group, so each run checks its own later.
        env = checked_environment(replace(jobs[0].config, action_noise_std=0.0, epochs=1))
        with contextlib.closing(env), _seldom_collecting():
            for event in _in_groups(list(jobs), env, should_stop):
                if isinstance(event.message, Done):
                    del unfinished[event.job.folder]
                yield event
    except (UsageError, RunError, MemoryError) as error:
        done = Done(f"{error}: try again") if isinstance(error, MemoryError) else failed_with(error)
        yield from (Event(job, done) for job in unfinished.values())


def train_alone(job: Job) -> Iterator[Event]:
    return _in_step([job], None, lambda _: False)


def _in_groups(jobs: list[Job], env: "Environment", should_stop: ShouldStop) -> Iterator[Event]:
    from pgterm.training.cuda.group import Group
    from pgterm.training.cuda.readiness import group_size

    while jobs:
        gc.collect()  # the last group's runs refer to each other, and hold the GPU's memory
        configs = [job.config for job in jobs]
        size = group_size(configs, env) if env.runs_on_gpu else 1  # its arguments may rule that out
        if size == 1:  # which makes its own checks, and its own group
            yield from _in_step(jobs[:1], None, should_stop)
        else:
            with contextlib.closing(Group(configs[:size], env)) as group:
                yield from _in_step(jobs[:size], group, should_stop)
            del group
        del jobs[:size]


@contextlib.contextmanager
def _seldom_collecting() -> Iterator[None]:
    """Spare each iteration the garbage collector's walk through all that Numba has loaded."""
    thresholds = gc.get_threshold()
    gc.set_threshold(1_000_000)
    try:
        yield
    finally:
        gc.set_threshold(*thresholds)


def _turns(
    job: Job, group: "Group | None", should_stop: ShouldStop
) -> Generator["Record | Pause", None, Done]:
    if should_stop(job):
        return Done()
    try:
        run = open_run(job, group)
        yield from run.turns(lambda: should_stop(job))
    except (UsageError, RunError) as error:
        return failed_with(error)
    return done_with(run)


def _in_step(
    jobs: Sequence[Job], group: "Group | None", should_stop: ShouldStop
) -> Iterator[Event]:
    """Take each run as far as its next pause, in turn, until all have ended."""
    from pgterm.training.turns import Pause

    going = {index: _turns(job, group, should_stop) for index, job in enumerate(jobs)}
    between_progress = max(PROGRESS_SECONDS, len(jobs) / _MOST_PROGRESS)
    told = time.monotonic()
    try:
        while going:
            telling = time.monotonic() - told > between_progress
            if telling:
                told = time.monotonic()
            for index in list(going):
                job = jobs[index]
                try:
                    while not isinstance(turn := next(going[index]), Pause):
                        if telling and isinstance(turn, Iteration):
                            yield Event(job, progress_after(turn, job.config))
                except StopIteration as ended:
                    del going[index]
                    yield Event(job, replace(ended.value, stopped=should_stop(job)))
    finally:
        for turns in going.values():
            turns.close()
