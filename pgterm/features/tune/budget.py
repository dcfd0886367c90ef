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

_FINALS_RUNS = 2, 2000  # the fewest and the most
_LEAST_OVERHEAD = 0.003  # seconds
_FEWEST_SEARCHED = 4  # whole runs' worth
_TOLERATED_OVERRUN = 30.0  # seconds, or the budget again if that is more


class Budget:
    """The time that is spent and left, and what some runs would take of it."""

    def __init__(self, seconds: float, slots: int, run_seconds: float) -> None:
        """`slots` runs train at once, and the defaults' takes about `run_seconds`."""
        self.seconds, self.slots = seconds, slots
        self._began, self.spent_before = time.monotonic(), 0.0
        self._guess, self._run_seconds = run_seconds, list[float]()
        self.for_proposing = 0.0  # what the last bracket's candidates took
        self._trials, self._explained = 0, 0.0  # since it began; the second, in seconds of a slot

    @property
    def spent(self) -> float:
        """By this call and those before it."""
        return self.spent_before + time.monotonic() - self._began

    @property
    def left(self) -> float:
        """Negative once it is overrun."""
        return self.seconds - self.spent

    def note(self, seconds: float, share: float, just_now: bool = True) -> None:
        """Learn from a trial's time in training."""
        if seconds:
            self._run_seconds.append(seconds / share)
        if just_now:
            self._trials += 1
            self._explained += seconds

    @contextlib.contextmanager
    def proposing(self) -> Iterator[None]:
        """Time in the block is no trial's overhead."""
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
        """What a trial takes beside its training, as for a new process. Some are under way."""
        had = (time.monotonic() - self._began) * self.slots
        unexplained = max(had - self._explained - self.slots * self.usual_run / 2, 0)
        return unexplained / max(self._trials, self.slots) + _LEAST_OVERHEAD

    def time_for(self, trials: float, each: float | None = None) -> float:
        """How long so many trials take, if `each` trains for so long, or else is a usual run."""
        return max(trials / self.slots, 1) * ((each or self.usual_run) + self._overhead)

    def finals(self, first_seed: int, entrants: int, each: float | None) -> list[Round]:
        """Up to three rounds of about equal cost, in all the time that the test can spare."""
        fewest, most = _FINALS_RUNS
        spare = (self.left - self.for_test(each)) / self.time_for(self.slots, each) * self.slots
        runs = int(min(max(spare, fewest), most))
        staying = min(round(1.3 * math.sqrt(runs)), entrants)
        rounds, seed = list[Round](), first_seed
        for rounds_left in (3, 2, 1):
            seeds = max(round(runs / rounds_left / staying), 1)
            if rounds and runs < staying:
                break
            rounds.append(Round(staying, range(seed, seed + seeds)))
            runs, seed = runs - staying * seeds, seed + seeds
            staying = max(math.ceil(staying / 2.5), 2)
        return rounds

    def for_finals(self, each: float | None = None) -> float:
        """The seconds to keep for the finals."""
        least, most = (self.time_for(runs, each) for runs in _FINALS_RUNS)
        return min(max(FINALS_SHARE * self.seconds, least), most)

    def for_test(self, each: float | None = None) -> float:
        """The seconds to keep for the test."""
        least = self.time_for(2 * FEWEST_FOR_INTERVAL, each)
        most = self.time_for(2 * MOST_TEST_SEEDS, each)
        return min(max(TEST_SHARE * self.seconds, least), most)

    def test_seeds(self, runs_of_a_seed: int, each: float | None) -> int:
        """As many as there is time left for, within their limits."""
        fitting = range(MOST_TEST_SEEDS, FEWEST_FOR_INTERVAL, -1)
        times = {seeds: self.time_for(seeds * runs_of_a_seed, each) for seeds in fitting}
        room = max(self.left, self.time_for(1, each))  # a GPU takes no longer for more
        return next((seeds for seeds in fitting if times[seeds] <= room), FEWEST_FOR_INTERVAL)

    def require_enough(self) -> None:
        """Raise UsageError if the least that a tuning needs is far past the budget."""
        least = self.time_for(_FEWEST_SEARCHED + _FINALS_RUNS[0] + 2 * FEWEST_FOR_INTERVAL)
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
