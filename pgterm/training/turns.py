"""What a run asks of whatever trains it, and the pauses that let a group's runs ask together."""

from collections.abc import Callable, Generator, Sequence
from typing import Any, NamedTuple, Protocol, TypeVar

import numpy as np

from pgterm.config import RunConfig
from pgterm.kernels.arrays import Doubles
from pgterm.store.checkpoints import Arrays
from pgterm.store.records import Iteration

T = TypeVar("T")


class Pause:
    """A run yields this before work that a GPU does for a whole group. Alone, it just goes on."""


PAUSE = Pause()
Pausing = Generator[Pause, None, T]
Snapshot = Callable[[], Arrays]  # gives a trainer's state as it was


class Wanted(NamedTuple):
    """A request for fresh episodes of that many steps, from one `part` of a random stream."""

    policy: Snapshot | None  # or the newest
    key: int
    part: int
    steps: int


class FreshEpisodes(NamedTuple):
    """The returns of some episodes, and their steps in all."""

    returns: Doubles
    steps: int
    wrapped: Doubles = np.empty(0)  # the returns as wrappers reshaped them, if any did


def longest_round(config: RunConfig) -> int:
    """The most steps to play at once: what the run is known to have memory for, or a few."""
    return max(config.batch_size, config.eval_batch_size, 4096)


class Trains(Protocol):
    """A `Trainer`, or a run's place in a group on a GPU."""

    iteration: int
    wall_s: float

    def ready(self) -> Pausing[None]:
        """Let the other runs of a group come as far, before an iteration."""

    def iterate(self) -> Iteration:
        """Collect a batch, learn from it, and evaluate."""

    def retire(self) -> Pausing[None]:
        """Train no more, and wait for a group's runs of this length that have fallen behind."""

    def fresh_episodes(self, wanted: Sequence[Wanted]) -> Pausing[list[FreshEpisodes]]:
        """Play each. Only one that has retired may name a policy."""

    def snapshot(self) -> Snapshot:
        """What the next iteration depends on, set aside."""

    def environment_state(self) -> Arrays:
        """The rest of the state, for a user's environment."""


def to_the_end(work: Generator[Any, None, T]) -> T:
    """What a generator returns, for a caller who has no use for its progress."""
    try:
        while True:
            next(work)
    except StopIteration as stopped:
        return stopped.value  # type: ignore[no-any-return]
