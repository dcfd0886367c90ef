"""The one search: successive halving among candidates, whose trials a scheduler trains.

A search is a generator. It yields the trials that it needs next, and goes on once all have ended.
"""

import math
from collections.abc import Callable, Generator, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, TypeVar

from msgspec.structs import replace

from pgterm.errors import Progress, RunError, UsageError
from pgterm.jobs.messages import TRAINING, Done, Job, Notice

if TYPE_CHECKING:
    from pgterm.jobs.scheduler import Scheduler
    from pgterm.stats.outcomes import Outcome

T = TypeVar("T")

_POLL_SECONDS = 0.1


class Trial(NamedTuple):
    """One run of a candidate."""

    candidate: int
    seed: int
    share: float = 1.0  # of the whole run, from its start


class Round(NamedTuple):
    """So many of the best candidates stay in, and each trains these seeds."""

    staying: int
    seeds: range
    share: float = 1.0


Search = Generator[list[Trial], None, T]


def halving(
    candidates: Sequence[int], rounds: Sequence[Round], score: Callable[[int, float], float]
) -> Search[list[int]]:
    """Successive halving. Returns the last round's candidates, best first.

    `score` judges a candidate by its trials at a share of the run.
    """
    standing = list(candidates)
    for staying, seeds, share in rounds:
        standing = standing[:staying]
        yield [Trial(each, seed, share) for seed in seeds for each in standing]
        standing.sort(key=lambda each: score(each, share), reverse=True)
    return standing


def trials_in(rounds: Sequence[Round], candidates: int) -> list[int]:
    """How many trials each round has."""
    return [min(each.staying, candidates) * len(each.seeds) for each in rounds]


def shortened(job: Job, share: float) -> Job:
    """The job as a trial of the first part of its run. Its schedules keep their course."""
    config = replace(job.config, eval_batch_size=0, eval_greedy=False, target=None)
    length = math.ceil(share * config.length)
    if config.total_steps:
        config = replace(config, total_steps=length)
    else:
        config = replace(config, n_iter=length)
    return replace(job, config=config, is_trial=True)


class Searches:
    """Takes several searches forward at once, so that no core waits for the end of a round."""

    def __init__(self, scheduler: "Scheduler", job_for: Callable[[int, int], Job]) -> None:
        """`job_for` gives a candidate's whole run on a seed."""
        self._scheduler, self._job_for = scheduler, job_for
        self.outcomes: dict[Trial, Outcome] = {}  # which are not trained again
        self.errors: dict[Trial, UsageError | RunError] = {}  # of any that were refused, or crashed
        self._awaited: dict[Search[object], set[Trial]] = {}
        self._training: dict[Path, Trial] = {}

    @property
    def under_way(self) -> int:
        return len(self._awaited)

    @property
    def unfinished(self) -> list[Trial]:
        """The trials that are queued or in training."""
        return list(self._training.values())

    def start(self, search: Search[object]) -> None:
        """Take a search as far as the first round that has a trial to train."""
        self._awaited.pop(search, None)
        for trials in search:
            if missing := [each for each in trials if each not in self.outcomes]:
                self._awaited[search] = set(missing)
                for trial in missing:
                    self._submit(trial)
                return

    def _submit(self, trial: Trial) -> None:
        job = shortened(self._job_for(trial.candidate, trial.seed), trial.share)
        name = Path("trial-{}-{}-{}".format(*trial))  # no folder is made
        if name not in self._training:
            self._training[name] = trial
            self._scheduler.submit(replace(job, folder=name))

    def poll(self) -> Iterator[Trial | Notice | Progress]:
        """Wait a moment. Yields each trial that has ended, and any news but training's progress."""
        from pgterm.stats.outcomes import Outcome

        for job, message in self._scheduler.poll(_POLL_SECONDS):
            if isinstance(message, Done):
                trial = self._training.pop(job.folder)
                reason = message.error or "Its process was stopped."
                self.outcomes[trial] = message.outcome or Outcome(failure=reason)
                if not message.outcome:
                    self.errors[trial] = (UsageError if message.refused else RunError)(reason)
                yield trial
                for search, awaited in list(self._awaited.items()):
                    awaited.discard(trial)
                    if not awaited:
                        self.start(search)
            elif isinstance(message, Notice) or message.doing != TRAINING:
                yield message
