"""Threads for kernels that share out their own work."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

# Waking a thread and moving data to its core costs about 0.1 ms, so a share must be well above it.
_LEAST_SHARE_SECONDS = 5e-4

# Roughly what one weight costs in a forward pass over one sample.
SECONDS_PER_WEIGHT = 3e-11


class ThreadPool:
    """The calling thread, and up to `size - 1` helpers."""

    def __init__(self, size: int) -> None:
        self.size = size
        self._helpers = ThreadPoolExecutor(max(size - 1, 1), "pgterm")

    def worth(self, seconds: float, pieces: int) -> int:
        """How many threads pay, for work that takes one this long and has this many pieces."""
        return max(1, min(self.size, pieces, int(seconds / _LEAST_SHARE_SECONDS)))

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
        """End the helper threads."""
        self._helpers.shutdown()
