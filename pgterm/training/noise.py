"""How noisy a batch's policy gradient is, from how its independent parts disagree.

Those parts are its episodes, its groups of them, or its parallel environments. A few of them at a
time are summed, and `kernels/nn/descent.py` compares the sums.
"""

import math
from typing import NamedTuple

import numpy as np

from pgterm.config import RunConfig
from pgterm.kernels.arrays import Ints
from pgterm.kernels.nn import losses
from pgterm.kernels.nn.descent import MOST_PARTS, Schedule
from pgterm.kernels.nn.losses import Loss, Samples
from pgterm.training.batches import Batch
from pgterm.training.models import Model, StepReport

_COST = 1 / 40  # of an iteration, at most, for a pass that is made only to measure


class Noise(NamedTuple):
    """Unbiased estimates for the batch's gradient g, under the log's names. NaN if unknown."""

    gradient_variance: float  # E‖g − E g‖²
    gradient_signal: float  # ‖E g‖², whose estimate may be negative

    @classmethod
    def of(cls, report: StepReport, share: float = 1.0) -> "Noise":
        """From the gradient of a share of the batch, which varies 1 / share times as much."""
        variance = report.gradient_variance
        return cls(variance * share, report.gradient_norm**2 - variance)

    def figures(self) -> dict[str, float]:
        return {name: float(x) for name, x in self._asdict().items() if math.isfinite(x)}


def independent_stops(batch: Batch, config: RunConfig) -> Ints:
    """Where each of the batch's independent parts stops."""
    if config.copies > 1:
        each = config.batch_size // config.copies
        return np.arange(each, config.batch_size + 1, each)
    return batch.ends[config.group - 1 :: config.group] + 1


def cuts_among(stops: Ints) -> Ints:
    """The rows at which to cut the batch into a few sums, each of about as many parts."""
    count = len(stops)
    sums = min(count, MOST_PARTS)
    return stops[[count * index // sums - 1 for index in range(1, sums)]]


def measured_share(config: RunConfig) -> float:
    """The share of a batch that `noise_apart` may use. Playing and valuing cost two passes."""
    networks = 2 if config.method.has_critic else 1
    return min(_COST * (config.passes * networks + 2), 1.0)


def noise_apart(policy: Model, samples: Samples, stops: Ints, config: RunConfig) -> Noise:
    """From a pass over the first parts, for an update that takes no gradient of the whole batch."""
    if len(stops) < 2:
        return Noise(math.nan, math.nan)
    stops = stops[: max(round(measured_share(config) * len(stops)), 2)]
    loss = Loss(losses.POLICY_GRADIENT, entropy_bonus=config.entropy_bonus)
    reports = policy.descend(loss, samples, Schedule.without_a_step(stops[-1], cuts_among(stops)))
    return Noise.of(StepReport.mean_of(reports), stops[-1] / len(samples.targets))
