"""Running statistics that put observations and rewards on a scale the networks like."""

import math

import numpy as np

from pgterm.kernels import moments, scans
from pgterm.kernels.arrays import Doubles, Floats
from pgterm.kernels.tape import CUT, Tape
from pgterm.store.checkpoints import Arrays, require

OBSERVATION_LIMIT = 10.0  # in standard deviations


class _RunningMoments:
    def __init__(self, name: str, size: int) -> None:
        self._name = name
        self._table = np.zeros((3, size))  # each column's count, mean and summed squared deviation

    @property
    def count(self) -> int:
        return int(self._table[0, 0])

    def absorb(self, rows: Floats | Doubles) -> None:
        moments.absorb(rows, self.count, self._table[1], self._table[2])
        self._table[0] += len(rows)

    def mean_and_variance(self) -> tuple[Doubles, Doubles]:
        return self._table[1], self._table[2] / self.count

    def state(self) -> Arrays:
        return {self._name: self._table.copy()}

    def restore(self, saved: Arrays) -> None:
        table = saved[self._name]
        require(table[[0, 2]].min() >= 0 and table[0].max() < 2**62, self._name)
        self._table[:] = table


class ObservationNormaliser(_RunningMoments):
    """It changes only between iterations, so a batch is trained on as it was acted on."""

    def __init__(self, inputs: int) -> None:
        super().__init__("observation_moments", inputs)
        self._inputs = inputs

    def scaler(self) -> Floats:
        scaler = np.empty((3, self._inputs), np.float32)
        mean, variance = self.mean_and_variance() if self.count else (0.0, 1.0)
        scaler[0], scaler[1], scaler[2] = mean, 1 / np.sqrt(variance + 1e-8), OBSERVATION_LIMIT
        return scaler


class RewardNormaliser(_RunningMoments):
    """Rewards are divided by the spread of the discounted return so far, and never clipped."""

    def __init__(self, lanes: int, discount: float) -> None:
        super().__init__("return_moments", 1)
        self._carried, self._discount = np.zeros(lanes), discount

    def scale_after(self, tape: Tape) -> float:
        """Take in a batch, and return what to divide its rewards by."""
        returns = np.empty_like(tape.rewards)
        scans.return_so_far(tape.rewards, tape.endings, CUT, self._discount, self._carried, returns)
        self.absorb(returns.reshape(-1, 1))
        return self.scale()

    def scale(self) -> float:
        if not self.count:
            return 1.0
        mean, variance = self.mean_and_variance()
        # Returns that never vary would otherwise be scaled up without limit.
        return max(math.sqrt(variance[0]), abs(float(mean[0])) / 10) or 1.0

    def state(self) -> Arrays:
        return super().state() | {"lane_discounted_returns": self._carried.copy()}

    def restore(self, saved: Arrays) -> None:
        super().restore(saved)
        self._carried[:] = saved["lane_discounted_returns"]
