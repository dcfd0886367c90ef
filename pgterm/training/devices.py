"""Where a trainer's gradient steps are taken: on the CPU, or on the GPU of `cuda/device.py`."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from pgterm.kernels import rng
from pgterm.kernels.arrays import Doubles
from pgterm.kernels.compiler.thread_pool import ThreadPool
from pgterm.kernels.nn.descent import Schedule
from pgterm.kernels.nn.losses import Loss, Samples
from pgterm.training.models import Model, descend_together


class Descent(NamedTuple):
    """Some Adam steps on one network: on what loss and samples, and in what order."""

    model: Model
    loss: Loss
    samples: Samples
    schedule: Schedule


class Device:
    """The CPU, on a pool of threads whose number changes no bit of any result.

    One that `follows_gpu` takes the samples in the order that a GPU does.
    """

    takes_cuts = True  # whether its descents find their variance from a Schedule's `cuts`

    def __init__(self, pool: ThreadPool, follows_gpu: bool = False) -> None:
        self._pool = pool
        self._fill_order = rng.fill_shuffled if follows_gpu else rng.fill_permutation

    def shuffled(self, key: int, epochs: int, samples: int) -> Any:
        """The `order` of a Schedule, with a new random permutation for each epoch."""
        order = np.empty((epochs, samples), np.int64)
        unclaimed = iter(range(epochs))

        def work(_: int) -> None:
            for epoch in unclaimed:
                self._fill_order(rng.substream(key, epoch), order[epoch])

        with self._pool.threads_for("shuffling", order.size, epochs) as threads:
            self._pool.run(threads, work)
        return order

    def descend(self, descents: Sequence[Descent]) -> list[Doubles]:
        return descend_together(descents, self._pool)
