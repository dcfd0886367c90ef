"""Update rules: how a batch's advantages become a change in the networks. Each runs on any device.

To add one, subclass UpdateRule, give it a row in `UPDATE_RULES`, and name that row in an
estimator's.
"""

import math
from abc import ABC, abstractmethod
from typing import Any, NamedTuple

import numpy as np

from pgterm.config import RunConfig
from pgterm.kernels import losses, rng
from pgterm.kernels.arrays import Floats
from pgterm.kernels.descent import Schedule
from pgterm.kernels.losses import Loss, Samples
from pgterm.store.checkpoints import Arrays
from pgterm.training.devices import Descent, Device
from pgterm.training.models import Model, StepReport


class Learner(NamedTuple):
    """One network's part in an update."""

    model: Model
    # The batch, on the device. `targets` holds the policy's advantages, or the critic's targets.
    samples: Samples
    learning_rate: float  # after any annealing

    @property
    def batch_size(self) -> int:
        """The number of samples."""
        return len(self.samples.observations)


class UpdateReport(NamedTuple):
    """What an update rule measured, for the log and the inspector."""

    policy: StepReport  # the mean over its steps
    critic: StepReport | None  # the mean over its last epoch, if there is a critic
    # More for the log. Each needs a field of that name in `Iteration`, in store/records.py.
    figures: dict[str, Any] = {}  # noqa: RUF012
    epochs: Descent | None = None  # the policy's descent, if it passed over the batch many times


class UpdateRule(ABC):
    """Changes the policy, and any critic, given one batch. Only `update` has to be written.

    It must honour --entropy-bonus and --max-grad-norm, as `policy_gradient` and `full_batch` do.
    `parameters` is how many the policy has, for a rule that keeps a vector such as a velocity.
    """

    adam_epsilon: float = 1e-8  # as in PyTorch

    def __init__(self, config: RunConfig, device: Device, parameters: int) -> None:
        self.config, self.device, self.parameters = config, device, parameters

    @abstractmethod
    def update(self, policy: Learner, critic: Learner | None, iteration: int) -> UpdateReport:
        """Move the networks. Any random draw must be keyed by the config's seed and `iteration`."""

    def adapt(self, kl: float) -> None:  # noqa: B027
        """Hear how far the last update moved the policy."""

    def state(self) -> Arrays:
        """Whatever the rule carries from one update to the next, for a checkpoint."""
        return {}

    def restore(self, saved: Arrays) -> None:  # noqa: B027
        """Go back to what `state` gave."""


def policy_gradient(rule: UpdateRule, policy: Learner) -> tuple[Floats, StepReport]:
    """The gradient of the policy's loss, with any entropy bonus and clipping. It moves nothing."""
    loss = Loss(losses.POLICY_GRADIENT, entropy_bonus=rule.config.entropy_bonus)
    gradient, report = policy.model.gradient(loss, policy.samples)
    if 0 < rule.config.max_grad_norm < report.gradient_norm:
        gradient *= rule.config.max_grad_norm / report.gradient_norm
    return gradient, report


def full_batch(rule: UpdateRule, learner: Learner, loss: Loss, steps: int) -> Descent:
    """A descent of some Adam steps, each on the whole batch."""
    order = rule.device.upload(np.arange(learner.batch_size)[np.newaxis])
    max_norm = rule.config.max_grad_norm or math.inf
    schedule = Schedule(order, steps, 1, learner.learning_rate, max_norm)
    return Descent(learner.model, loss, learner.samples, schedule)


def critic_descent(rule: UpdateRule, critic: Learner) -> Descent:
    """The usual way to fit a critic: --baseline-gradient-steps on its mean squared error."""
    loss = Loss(losses.SQUARED_ERROR, rule.config.value_clip)
    return full_batch(rule, critic, loss, rule.config.baseline_gradient_steps)


class GradientStep(UpdateRule):
    """One Adam step along the policy gradient, the mean of Â ∇log π(a|s)."""

    def update(self, policy: Learner, critic: Learner | None, iteration: int) -> UpdateReport:
        loss = Loss(losses.POLICY_GRADIENT, entropy_bonus=self.config.entropy_bonus)
        descents = [full_batch(self, policy, loss, steps=1)]
        if critic:
            descents.append(critic_descent(self, critic))
        reports = self.device.descend(descents)
        return UpdateReport(
            StepReport.mean_of(reports[0]), StepReport.mean_of(reports[1][-1:]) if critic else None
        )


class ClippedEpochs(UpdateRule):
    """PPO: shuffled passes over the batch, on the clipped surrogate (Schulman et al., 2017)."""

    adam_epsilon = 1e-5  # as in CleanRL

    def surrogate(self) -> Loss:
        """The policy's loss."""
        return Loss(losses.CLIPPED, self.config.clip, entropy_bonus=self.config.entropy_bonus)

    def max_kl(self) -> float:
        """The approximate KL past which the policy's epochs end early."""
        return self.config.target_kl or math.inf

    def update(self, policy: Learner, critic: Learner | None, iteration: int) -> UpdateReport:
        config = self.config
        order = np.arange(policy.batch_size)[np.newaxis]
        if config.minibatches > 1:
            order = np.empty((config.epochs, policy.batch_size), np.int64)
            rng.fill_permutations(rng.stream(config.seed, rng.Purpose.SHUFFLING, iteration), order)
        order = self.device.upload(order)

        def epochs(learner: Learner, loss: Loss, max_kl: float = math.inf) -> Descent:
            rate, max_norm = learner.learning_rate, config.max_grad_norm or math.inf
            schedule = Schedule(order, config.epochs, config.minibatches, rate, max_norm, max_kl)
            return Descent(learner.model, loss, learner.samples, schedule)

        descents = [epochs(policy, self.surrogate(), self.max_kl())]
        if critic:
            descents.append(epochs(critic, Loss(losses.SQUARED_ERROR, config.value_clip)))
        steps_before = policy.model.steps
        reports = self.device.descend(descents)
        mean = StepReport.mean_of(reports[0])
        figures = {
            "approx_kl": mean.approx_kl,
            "clip_fraction": mean.clip_fraction,
            "surrogate": mean.surrogate,
            "clipped_surrogate": mean.clipped_surrogate,
            "policy_steps": policy.model.steps - steps_before,
        }
        last_epoch = StepReport.mean_of(reports[1][-config.minibatches :]) if critic else None
        return UpdateReport(mean, last_epoch, figures, epochs=descents[0])


class PenalisedEpochs(ClippedEpochs):
    """PPO with a KL penalty, whose weight β doubles or halves when a step misses --target-kl."""

    def __init__(self, config: RunConfig, device: Device, parameters: int) -> None:
        super().__init__(config, device, parameters)
        self._penalty = config.kl_penalty

    def surrogate(self) -> Loss:
        return Loss(losses.KL_PENALTY, self.config.clip, self._penalty, self.config.entropy_bonus)

    def max_kl(self) -> float:
        return math.inf

    def update(self, policy: Learner, critic: Learner | None, iteration: int) -> UpdateReport:
        report = super().update(policy, critic, iteration)
        return report._replace(figures=report.figures | {"kl_penalty": self._penalty})

    def adapt(self, kl: float) -> None:
        target = self.config.target_kl
        assert target
        factor = 2.0 if kl > 1.5 * target else 0.5 if kl < target / 1.5 else 1.0
        self._penalty = min(max(self._penalty * factor, 1e-6), 1e6)

    def state(self) -> Arrays:
        return {"kl_penalty": np.array([self._penalty])}

    def restore(self, saved: Arrays) -> None:
        self._penalty = float(saved["kl_penalty"][0])


# By the names that estimators give as their `update_rule`.
UPDATE_RULES: dict[str, type[UpdateRule]] = {
    "gradient-step": GradientStep,
    "clipped-epochs": ClippedEpochs,
    "penalised-epochs": PenalisedEpochs,
}
