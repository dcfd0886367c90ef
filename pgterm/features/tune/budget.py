"""Dividing a tuning's time among its search, its finals and its test."""

import math
import statistics
import time
from collections.abc import Sequence

from pgterm.errors import UsageError, notice
from pgterm.jobs.search import Round, trials_in
from pgterm.stats.seeds import FEWEST_FOR_INTERVAL
from pgterm.ui.words import roughly

# Past this many, an interval would be narrower than the noise of a user's own check of it.
MOST_TEST_SEEDS = 20
FINALS_SHARE = TEST_SHARE = 0.22  # of the budget, unless less will do or more is needed

# For each round of the finals: how many stay in, and the new seeds of each. The largest that fits.
_FINALS = (
    ((24, 4), (8, 8), (3, 20)),
    ((12, 2), (6, 4), (3, 8)),
    ((8, 2), (4, 3), (2, 5)),
    ((6, 1), (4, 2), (2, 3)),
    ((4, 1), (2, 2)),
    ((2, 1),),
)
_FEWEST_SEARCHED = 4  # whole runs' worth
_TOLERATED_OVERRUN = 30.0  # seconds, or the budget again if that is more


class Budget:
    """The time that is spent and left, and what some runs would take of it."""

    def __init__(self, seconds: float, spent: float, slots: int, run_seconds: float) -> None:
        """`slots` runs train at once, and the defaults' takes about `run_seconds`."""
        self.seconds, self.slots = seconds, slots
        self._began, self._spent_before = time.monotonic(), spent
        self._guess, self._run_seconds, self._trained = run_seconds, list[float](), 0.0

    @property
    def spent(self) -> float:
        """By this call and those before it."""
        return self._spent_before + time.monotonic() - self._began

    @property
    def left(self) -> float:
        """Negative once it is overrun."""
        return self.seconds - self.spent

    def note(self, seconds: float, share: float, just_now: bool = True) -> None:
        """Learn from a trial's time in training."""
        if seconds:
            self._run_seconds.append(seconds / share)
        self._trained += seconds * just_now

    @property
    def usual_run(self) -> float:
        """The seconds of training in a typical candidate's whole run."""
        return statistics.fmean(self._run_seconds[-50:] or [self._guess])

    def time_for(self, runs: float, each: float | None = None) -> float:
        """How long so many whole runs take, with the starting and waiting that trials have had."""
        elapsed, each = time.monotonic() - self._began, each or self.usual_run
        is_known = self._trained > 2 * self.slots * each or elapsed > self.seconds / 4
        slowing = max(elapsed * self.slots / self._trained, 1) if is_known and self._trained else 1
        return max(runs / self.slots, 1) * each * slowing

    def _time_of(self, rounds: Sequence[Round], entrants: int, each: float | None) -> float:
        return sum(self.time_for(runs, each) for runs in trials_in(rounds, entrants))

    def finals(self, first_seed: int, entrants: int, each: float | None = None) -> list[Round]:
        """The largest finals that fit in their share, and leave the test its own."""
        room = min(FINALS_SHARE * self.seconds, self.left - self.for_test(each))
        for plan in _FINALS:
            rounds, seed = [], first_seed
            for staying, seeds in plan:
                rounds.append(Round(staying, range(seed, seed + seeds)))
                seed += seeds
            if self._time_of(rounds, entrants, each) <= room:
                break
        return rounds

    def for_finals(self, each: float | None = None) -> float:
        """The seconds to keep for the finals."""
        times = [sum(self.time_for(n * seeds, each) for n, seeds in plan) for plan in _FINALS]
        return next((x for x in times if x <= FINALS_SHARE * self.seconds), times[-1])

    def for_test(self, each: float | None = None) -> float:
        """The seconds to keep for the test."""
        least = self.time_for(2 * FEWEST_FOR_INTERVAL, each)
        most = self.time_for(2 * MOST_TEST_SEEDS, each)
        return min(max(TEST_SHARE * self.seconds, least), most)

    def test_seeds(self, runs_of_a_seed: int, each: float | None) -> int:
        """As many as there is time left for, within their limits."""
        fitting = range(MOST_TEST_SEEDS, FEWEST_FOR_INTERVAL, -1)
        times = {seeds: self.time_for(seeds * runs_of_a_seed, each) for seeds in fitting}
        room = max(self.left, self.time_for(FEWEST_FOR_INTERVAL * runs_of_a_seed, each))
        return next((seeds for seeds in fitting if times[seeds] <= room), FEWEST_FOR_INTERVAL)

    def require_enough(self) -> None:
        """Raise UsageError if the least that a tuning needs is far past the budget."""
        least = self.time_for(_FEWEST_SEARCHED) + self.for_finals() + self.for_test()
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
