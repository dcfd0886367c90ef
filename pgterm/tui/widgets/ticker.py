"""A timer that sleeps when nothing moves."""

import time
from collections.abc import Callable

from textual.message_pump import MessagePump

_REST_FOR_WORK = 3
_LONGEST_TICK = 0.5  # so that a stall does not become a leap


class Ticker:
    """Calls `tick(seconds passed)` until that returns False, and again after each `wake`."""

    def __init__(self, owner: MessagePump, every: float, tick: Callable[[float], bool]) -> None:
        self._owner, self._every, self._tick = owner, every, tick
        self._last: float | None = None
        self._worked = 0.0

    def wake(self) -> None:
        if self._last is None:
            self._last, self._worked = time.monotonic(), time.thread_time()
            self._owner.set_timer(self._every, self._fire)

    def _fire(self) -> None:
        assert self._last is not None
        previous, self._last = self._last, time.monotonic()
        before, self._worked = self._worked, time.thread_time()
        if self._tick(min(self._last - previous, _LONGEST_TICK)):
            # Costly frames come less often, so that a key seldom finds one being drawn.
            rest = min(_REST_FOR_WORK * (self._worked - before), _LONGEST_TICK / 2)
            self._owner.set_timer(max(self._every, rest), self._fire)
        else:
            self._last = None
