"""Dividing a tuning's time among its search, its finals and its test."""

import contextlib
import math
import statistics
import time
from collections.abc import Iterator

from pgterm.errors import UsageError, notice
from pgterm.jobs.search import Round
from pgterm.stats.seeds import FEWEST_FOR_INTERVAL
from pgterm.ui.words import roughly

# Past this many, an interval would be narrower than the noise of a user's own check of it.
MOST_TEST_SEEDS = 20
FINALS_SHARE, TEST_SHARE = 0.25, 0.22  # of the budget, unless less will do or more is needed

_FEWEST_FINALS, _MOST_FINALS = 2, 2000  # runs
_LEAST_OVERHEAD = 0.003  # seconds
_FEWEST_SEARCHED = 4  # whole runs' worth
_TOLERATED_OVERRUN = 30.0  # seconds, or the budget again if that is more


class Budget:
    """The time that is spent and left, and what some runs would take of it."""

    def __init__(self, seconds: float, slots: int, run_seconds: float) -> None:
        """`slots` runs train at once, and the defaults' takes about `run_seconds`."""
        self.seconds = seconds
        self.slots = slots
        self.spent_before = 0.0  # by earlier commands on the same folder
        self.for_proposing = 0.0  # what the last bracket's candidates took
        self._began = time.monotonic()
        self._guess = run_seconds
        self._run_seconds: list[float] = []  # of each trial, scaled to a whole run
        self._trials = 0  # since it began
        self._explained = 0.0  # of the slots' seconds since then, by training and proposing

    @property
    def spent(self) -> float:
        return self.spent_before + time.monotonic() - self._began

    @property
    def left(self) -> float:
        return self.seconds - self.spent

    def note(self, seconds: float, share: float, just_now: bool) -> None:
        """Learn from a trial's time in training, whether `just_now` or from the journal."""
        if seconds:
            self._run_seconds.append(seconds / share)
        if just_now:
            self._trials += 1
            self._explained += seconds

    @contextlib.contextmanager
    def proposing(self) -> Iterator[None]:
        """Time the proposing of candidates, so that it is not taken for the trials' overhead."""
        began = time.monotonic()
        yield
        self.for_proposing = time.monotonic() - began
        self._explained += self.for_proposing * self.slots

    @property
    def usual_run(self) -> float:
        """The seconds of training in a typical candidate's whole run."""
        return statistics.fmean(self._run_seconds[-50:] or [self._guess])

    @property
    def _overhead(self) -> float:
        """What a trial takes beside its training. Each slot's present run counts as half done."""
        had = (time.monotonic() - self._began) * self.slots
        unexplained = max(had - self._explained - self.slots * self.usual_run / 2, 0)
        return unexplained / max(self._trials, self.slots) + _LEAST_OVERHEAD

    def time_for(self, trials: float, run: float | None = None) -> float:
        """The seconds that some trials take. `run` is one's training, by default a usual run's."""
        return max(trials / self.slots, 1) * ((run or self.usual_run) + self._overhead)

    def finals(self, first_seed: int, entrants: int, run: float | None) -> list[Round]:
        """Up to three rounds of about equal cost, in all the time that the test can spare."""
        spare = (self.left - self.for_test(run)) / self.time_for(self.slots, run) * self.slots
        runs = int(min(max(spare, _FEWEST_FINALS), _MOST_FINALS))
        staying = min(round(1.3 * math.sqrt(runs)), entrants)
        rounds: list[Round] = []
        seed = first_seed
        for rounds_left in (3, 2, 1):
            seeds = max(round(runs / rounds_left / staying), 1)
            if rounds and runs < staying:
                break
            rounds.append(Round(staying, range(seed, seed + seeds)))
            runs -= staying * seeds
            seed += seeds
            staying = max(math.ceil(staying / 2.5), 2)
        return rounds

    def for_finals(self, run: float | None) -> float:
        """The seconds to keep for the finals."""
        least = self.time_for(_FEWEST_FINALS, run)
        most = self.time_for(_MOST_FINALS, run)
        return min(max(FINALS_SHARE * self.seconds, least), most)

    def for_test(self, run: float | None) -> float:
        """The seconds to keep for the test."""
        least = self.time_for(2 * FEWEST_FOR_INTERVAL, run)
        most = self.time_for(2 * MOST_TEST_SEEDS, run)
        return min(max(TEST_SHARE * self.seconds, least), most)

    def test_seeds(self, runs_of_a_seed: int, run: float | None) -> int:
        """As many as there is time left for, within their limits."""
        room = max(self.left, self.time_for(1, run))  # a GPU takes no longer for more
        for seeds in range(MOST_TEST_SEEDS, FEWEST_FOR_INTERVAL, -1):
            if self.time_for(seeds * runs_of_a_seed, run) <= room:
                return seeds
        return FEWEST_FOR_INTERVAL

    def require_enough(self) -> None:
        """Raise UsageError if the least that a tuning needs is far past the budget."""
        least = self.time_for(_FEWEST_SEARCHED + _FEWEST_FINALS + 2 * FEWEST_FOR_INTERVAL)
        if least <= self.seconds:
            return
        why = (
            f"a run takes {roughly(self.usual_run)}, so a search with a fair test of "
            f"{FEWEST_FOR_INTERVAL} seeds takes at least {roughly(least).removeprefix('about ')}"
        )
        if least > self.seconds + max(self.seconds, _TOLERATED_OVERRUN):
            useful = float(f"{3 * least:.1g}")
            raise UsageError(
                f"--budget is too small: {why}. Give --budget {math.ceil(useful)}, "
                "or shorten the runs with --total-steps"
            )
        notice("This will overrun its budget, as %s.", why)
