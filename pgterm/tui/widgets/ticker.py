"""A timer that sleeps when nothing moves."""

import time
from collections.abc import Callable

from textual.message_pump import MessagePump

_LONGEST_TICK = 0.5  # so that a stall does not become a leap


class Ticker:
    """Calls `tick(seconds passed)` until that returns False, and again after each `wake`."""

    def __init__(self, owner: MessagePump, every: float, tick: Callable[[float], bool]) -> None:
        self._owner, self._every, self._tick = owner, every, tick
        self._last: float | None = None

    def wake(self) -> None:
        if self._last is None:
            self._last = time.monotonic()
            self._owner.set_timer(self._every, self._fire)

    def _fire(self) -> None:
        assert self._last is not None
        previous, self._last = self._last, time.monotonic()
        if self._tick(min(self._last - previous, _LONGEST_TICK)):
            self._owner.set_timer(self._every, self._fire)
        else:
            self._last = None
