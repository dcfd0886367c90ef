"""The narrow protocol between the training loop and the device that holds the networks."""

from typing import NamedTuple, Protocol

import numpy as np

from pgterm.estimators import Credit, Trajectories
from pgterm.kernels import rng
from pgterm.kernels.arrays import Doubles, Floats, Ints
from pgterm.kernels.descent import GRADIENT_NORM, Schedule
from pgterm.kernels.losses import LOSS, Loss
from pgterm.kernels.network import Network
from pgterm.kernels.tape import Tape
from pgterm.store.checkpoints import Arrays


class Plan(NamedTuple):
    """How one batch becomes an update."""

    policy_loss: Loss
    critic_loss: Loss
    normalize_advantages: bool
    policy_epochs: int
    critic_epochs: int
    minibatches: int
    shuffle_key: int
    policy_rate: float
    critic_rate: float
    max_norm: float
    max_kl: float
    unit_free: bool = False  # see `moments.divisor`

    def order(self, count: int) -> Ints:
        """The order of the samples in each epoch."""
        if self.minibatches == 1:
            return np.arange(count)[np.newaxis]
        order = np.empty((self.policy_epochs, count), np.int64)
        rng.fill_permutations(self.shuffle_key, order)
        return order

    def schedules(self, order: Ints) -> tuple[Schedule, Schedule]:
        """The policy's and the critic's."""
        batches, max_norm = self.minibatches, self.max_norm
        return (
            Schedule(order, self.policy_epochs, batches, self.policy_rate, max_norm, self.max_kl),
            Schedule(order, self.critic_epochs, batches, self.critic_rate, max_norm),
        )


class PolicyReport(NamedTuple):
    """Means over the policy's steps, each measured before its step, and what they led to."""

    loss: float
    entropy: float
    approx_kl: float
    clip_fraction: float
    surrogate: float
    clipped_surrogate: float
    gradient_norm: float
    steps: int
    kl: float  # from the policy that collected the batch to the updated one
    advantage_std: float  # before normalising


class CriticReport(NamedTuple):
    loss: float  # over the last epoch
    gradient_norm: float
    value_mean: float  # these two are from before the update
    explained_variance: float | None


def _means(reports: Doubles) -> list[float]:
    return [total / len(reports) for total in reports.sum(axis=0).tolist()]


def policy_report(steps: Doubles, taken: int, kl: float, advantage_std: float) -> PolicyReport:
    """From each step's report of a descent."""
    return PolicyReport._make([*_means(steps), taken, kl, advantage_std])


def critic_report(
    last_epoch: Doubles, value_mean: float, spread: float, missed: float
) -> CriticReport:
    """`spread` is that of the targets, and `missed` that of their errors before the update."""
    means = _means(last_epoch)
    explained = 1 - (missed / spread) * (missed / spread) if spread else None
    return CriticReport(means[LOSS], means[GRADIENT_NORM], value_mean, explained)


class Learner(Protocol):
    @property
    def policy(self) -> Network:
        """The current policy in host memory, for steppers to act with."""

    def load(self, tape: Tape, rewards: Doubles, discount: float, bootstrap: Ints) -> Trajectories:
        """Take a batch, valuing the final observations at the rows in `bootstrap`."""

    def update(self, credit: Credit, plan: Plan) -> tuple[PolicyReport, CriticReport | None]:
        """Train both networks on the batch last loaded."""

    def set_scaler(self, scaler: Floats) -> None:
        """Change how both networks scale their inputs."""

    def parameters(self) -> dict[str, Floats]:
        """The policy's and any critic's, in the order of `network.positions`."""

    def state(self) -> Arrays:
        """The weights and the optimisers, in a form that every device shares."""

    def restore(self, saved: Arrays) -> None: ...
