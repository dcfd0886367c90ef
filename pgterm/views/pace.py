"""How far a wait has come, and how long it has left."""

import time

from pgterm.views.words import roughly

_SECONDS_TO_JUDGE_BY = 2.0


class Pace:
    def __init__(self) -> None:
        self._doing, self._first, self._since = "", 0, 0.0

    def words(self, doing: str, done: int, of: int) -> str:
        now = time.monotonic()
        if doing != self._doing or done < self._first:
            self._doing, self._first, self._since = doing, done, now
        words = f"{done:,} of {of:,}"
        if done == self._first or now - self._since < _SECONDS_TO_JUDGE_BY:
            return words
        return f"{words}, {roughly((now - self._since) * (of - done) / (done - self._first))} left"
