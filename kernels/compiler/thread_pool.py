"""Threads for kernels that share out their own work, and how many of them each job should have.

No result depends on that number. What it gains depends on the machine and on what else is running,
so it is found by timing the jobs themselves.
"""

import collections
import contextlib
import math
import statistics
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor

from pgterm.kernels.compiler.jit import clock

# Threads also slow what follows them, as its data lies in other cores' caches. So they must save
# this share of a job's time, and these seconds.
_LEAST_GAIN, _LEAST_GAIN_SECONDS = 0.05, 5e-5
_LEAST_SHARE_SECONDS = 3.5e-4  # of work for each thread, as waking one takes a good part of this
_FIRST_SHARE = 4096  # steps or samples for each thread, until a job has been timed
_TRIALS_SHARE = 0.005  # of a job's time may be lost on trying worse counts
_BRIEF_SECONDS = 0.02  # a job that is quicker than this tries each new count at once
_RECENT = 3


class ThreadCount:
    """How many threads to give one job.

    Its first times give a guess. After that, it now and then tries half or twice as many.
    """

    def __init__(self, first: int, most: int) -> None:
        self.next = first
        self._most = most
        self._usual = 0
        self._is_cold = True
        self._recent = collections.deque[float](maxlen=_RECENT)  # the usual count's times
        self._allowance = 0.0  # the seconds that trials may lose
        self._losses: dict[int, float] = {}  # of each count's last trial
        self._wins = 0

    def note(self, seconds: float) -> None:
        """Take in how long the job took on `next` threads, and choose the next count."""
        if self.next == self._usual == 1 and seconds < 2 * _LEAST_SHARE_SECONDS:
            return  # even thinking about it would cost such a job a few percent
        if self._is_cold and seconds < _BRIEF_SECONDS:
            self._is_cold = False  # the first time is mostly that of touching new memory
        elif not self._usual:
            self._is_cold = False
            self._usual = self.next = self._most_for(seconds * self.next)
        elif self.next != self._usual:
            self._judge_trial(seconds)
        else:
            self._recent.append(seconds)
            self._allowance += _TRIALS_SHARE * seconds
            if len(self._recent) == _RECENT:
                self._consider_a_trial()

    def _most_for(self, work_seconds: float) -> int:
        """The most threads that this much work keeps busy: all, or else a power of two."""
        shares = max(int(work_seconds / _LEAST_SHARE_SECONDS), 1)
        return self._most if shares >= self._most else _power_of_two(shares + 1) // 2

    def _consider_a_trial(self) -> None:
        usual = statistics.median(self._recent)
        fewer = (self._usual + 1) // 2
        more = min(2 * self._usual, self._most_for(usual * self._usual))
        if_untried = -math.inf if usual < _BRIEF_SECONDS else usual
        losses = {x: self._losses.get(x, if_untried) for x in (fewer, more) if x != self._usual}
        if losses and min(losses.values()) <= self._allowance:
            self.next = min(losses, key=losses.__getitem__)

    def _judge_trial(self, seconds: float) -> None:
        usual = statistics.median(self._recent)
        margin = _LEAST_GAIN * usual + _LEAST_GAIN_SECONDS
        loss = seconds - usual + (margin if self.next > self._usual else -margin)
        self._wins = self._wins + 1 if loss < 0 else 0
        if self._wins == 2:  # as one could be luck
            self._losses = {self._usual: max(-loss, margin)}
            self._usual = self.next
            self._wins = 0
            self._recent.clear()
        elif not self._wins:
            self._losses[self.next] = max(loss, margin)
            self._allowance -= self._losses[self.next]
            self.next = self._usual


class ThreadPool:
    """The calling thread, and up to `size - 1` helpers."""

    def __init__(self, size: int) -> None:
        self.size = size
        self._helpers = ThreadPoolExecutor(max(size - 1, 1), "pgterm")
        self._counts: dict[object, ThreadCount] = {}

    @contextlib.contextmanager
    def threads_for(self, job: str, amount: int, pieces: int) -> Iterator[int]:
        """How many threads to use within this block, which is timed.

        A job is told from others by its name, and by its `amount` of steps or samples to within a
        factor of two. Each thread needs at least one of its `pieces`.
        """
        if min(self.size, pieces) <= 1:
            yield 1
            return
        nominal, most = _power_of_two(amount), min(_power_of_two(pieces), self.size)
        key = job, nominal, most
        if key not in self._counts:
            first = max(amount // _FIRST_SHARE, 1)
            self._counts[key] = ThreadCount(min(first, most), most)
        count = self._counts[key]
        started = clock()
        yield min(count.next, pieces)
        count.note((clock() - started) * 0.75 * nominal / amount)  # scaled to the middle amount

    def run(self, threads: int, work: Callable[[int], object]) -> None:
        """Call `work(rank)` on each thread. Any one call must finish whatever the rest leave."""
        helping = [self._helpers.submit(work, rank) for rank in range(1, threads)]
        try:
            work(0)
        finally:
            for helper in helping:
                if not helper.cancel():
                    helper.result()

    def close(self) -> None:
        self._helpers.shutdown()


def _power_of_two(number: int) -> int:
    """Round up to a power of two."""
    return 1 << (number - 1).bit_length()
