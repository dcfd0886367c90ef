"""Running statistics that put observations and rewards on a scale the networks like."""

import math

import numpy as np

from pgterm.config import RunConfig
from pgterm.envs.environment import Spaces
from pgterm.kernels.arrays import Doubles, Floats
from pgterm.kernels.rollout import moments, scans
from pgterm.kernels.rollout.buffer import CUT, RolloutBuffer
from pgterm.store.checkpoints import Arrays, require
from pgterm.store.records import Conventions

OBSERVATION_LIMIT = 10.0  # in standard deviations
_NUMBERS_AT_ONCE = 2**17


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
    """Running means and variances that standardise the networks' inputs.

    It changes only between iterations, so a batch is trained on as it was acted on.

    With an `origin`, which the simulator takes off each observation, the variance has no floor
    either, and so works the same in any units.
    """

    def __init__(self, spaces: Spaces, origin: Doubles | None = None) -> None:
        super().__init__("observation_moments", spaces.inputs)
        self._spaces, self._origin = spaces, origin

    def absorb_stored(self, observations: Floats) -> None:
        """Take in a batch's observations, unpacking a few at a time."""
        at_once = _NUMBERS_AT_ONCE // self._spaces.inputs + 1
        for start in range(0, len(observations), at_once):
            self.absorb(self._spaces.unpacked(observations[start : start + at_once]))

    def _shared_by_channel(self) -> tuple[Doubles, Doubles]:
        """A filter must mean the same everywhere, so a channel's pixels are pooled."""
        mean, variance = map(np.copy, self.mean_and_variance())
        if self._spaces.picture:
            for pixels in self._spaces.picture.places():
                variance[pixels] = variance[pixels].mean() + mean[pixels].var()
                mean[pixels] = mean[pixels].mean()
        return mean, variance

    def scaler(self) -> Floats:
        """Each input's mean, gain and limit, as `Network.scaler` holds them."""
        inputs, picture = self._spaces.inputs, self._spaces.picture
        scaler = np.empty((3, inputs), np.float32)
        mean, variance = self._shared_by_channel() if self.count else (0.0, np.ones(inputs))
        if picture and not self.count:
            variance[picture.places()] = picture.brightest**2
        if self._origin is None:
            gain = 1 / np.sqrt(variance + moments.VARIANCE_FLOOR)
        else:  # an input that has never varied has no unit yet, and is left out
            gain = np.where(variance > 0, 1 / np.sqrt(variance.clip(min=1e-76)), 0)
        scaler[0], scaler[1], scaler[2] = mean, gain, OBSERVATION_LIMIT
        return scaler

    def state(self) -> Arrays:
        origin = {} if self._origin is None else {"observation_origin": self._origin.copy()}
        return super().state() | origin

    def restore(self, saved: Arrays) -> None:
        super().restore(saved)
        if self._origin is not None:
            self._origin[:] = saved["observation_origin"]


class RewardNormaliser(_RunningMoments):
    """Divides rewards by the standard deviation of the discounted return, and never clips.

    One that is `fixed` keeps the scale of the first batch that has any reward.
    """

    def __init__(self, copies: int, discount: float, fixed: bool = False) -> None:
        super().__init__("return_moments", 1)
        self._carried = np.zeros(copies)
        self._discount, self._fixed = discount, fixed

    def absorb_batch(self, rollout: RolloutBuffer) -> None:
        if self._fixed and (self.count or not rollout.rewards.any()):
            return
        returns = np.empty_like(rollout.rewards)
        scans.return_so_far(
            rollout.rewards, rollout.endings, CUT, self._discount, self._carried, returns
        )
        self.absorb(returns.reshape(-1, 1))

    def scale(self) -> float:
        """What to divide rewards by."""
        if not self.count:
            return 1.0
        mean, variance = self.mean_and_variance()
        return moments.reward_unit(float(mean[0]), math.sqrt(variance[0]))

    def state(self) -> Arrays:
        return super().state() | {"lane_discounted_returns": self._carried}

    def restore(self, saved: Arrays) -> None:
        super().restore(saved)
        self._carried = np.array(saved["lane_discounted_returns"], np.float64)


def reward_normaliser(config: RunConfig, conventions: Conventions) -> RewardNormaliser | None:
    """A run's reward normaliser, if it has one.

    Under -na, a critic's first guesses would swamp small rewards, so those get a unit too.
    """
    if config.normalize_rewards:
        return RewardNormaliser(config.copies, config.discount)
    if not conventions.floors and config.normalize_advantages and config.method.has_critic:
        return RewardNormaliser(config.copies, config.discount, fixed=True)
    return None
