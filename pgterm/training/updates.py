"""Update rules: how a batch's advantages become a change in the networks.

To add one, subclass UpdateRule, give it a row in `UPDATE_RULES`, and name that row in an
estimator's.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from pgterm.config import RunConfig
from pgterm.kernels import rng
from pgterm.kernels.arrays import Doubles, Floats, Ints
from pgterm.kernels.nn import losses
from pgterm.kernels.nn.descent import NO_CUTS, Schedule
from pgterm.kernels.nn.losses import Loss, Samples
from pgterm.kernels.nn.sequences import rows_in_order
from pgterm.store.checkpoints import Arrays
from pgterm.training.devices import Descent, Device
from pgterm.training.models import Model, StepReport
from pgterm.training.plugins import CompiledSurrogate, users_function


class Learner(NamedTuple):
    """One network's part in an update."""

    model: Model
    # The batch. `targets` holds the policy's advantages, or the critic's targets.
    samples: Samples
    learning_rate: float
    cuts: Ints = NO_CUTS  # between independent parts, for a rule that `measures_noise`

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
    line_search: Sequence["Trial"] = ()


class UpdateRule(ABC):
    """Changes the policy, and any critic, given one batch. Only `update` has to be written.

    It must honour --entropy-bonus and --max-grad-norm, as `policy_gradient` and `full_batch` do.
    `parameters` is how many the policy has, for a rule that keeps a vector such as a velocity.
    Under a schedule, `config` is replaced before each update.
    """

    adam_epsilon: float = 1e-8  # as in PyTorch

    def __init__(self, config: RunConfig, device: Device, parameters: int) -> None:
        self.config, self.device, self.parameters = config, device, parameters

    @abstractmethod
    def update(self, policy: Learner, critic: Learner | None, iteration: int) -> UpdateReport:
        """Move the networks. Any random draw must be keyed by the config's seed and `iteration`."""

    @property
    def measures_noise(self) -> bool:
        """Whether its report has the variance of the batch's gradient, from the policy's `cuts`.

        If not, the trainer makes a pass of its own for that.
        """
        return False

    def adapt(self, kl: float) -> None:  # noqa: B027
        """Called after each update, with the KL from the old policy to the new."""

    @property
    def value_loss(self) -> Loss:
        """The critic's squared error, under any --value-clip."""
        return Loss(losses.SQUARED_ERROR, self.config.value_clip)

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
    order = np.arange(learner.batch_size)[np.newaxis]
    max_norm = rule.config.max_grad_norm or math.inf
    schedule = Schedule(order, steps, 1, learner.learning_rate, max_norm, cuts=learner.cuts)
    return Descent(learner.model, loss, learner.samples, schedule)


def critic_descent(rule: UpdateRule, critic: Learner) -> Descent:
    """The usual way to fit a critic: --baseline-gradient-steps on its mean squared error."""
    loss = rule.value_loss
    return full_batch(rule, critic, loss, rule.config.baseline_gradient_steps)


def shuffled(rule: UpdateRule, learner: Learner, iteration: int) -> Any:
    """The order in which each epoch takes the samples. A sequence's steps stay together."""
    config, memory = rule.config, learner.samples.memory
    if config.minibatches == 1:
        return np.arange(learner.batch_size)[np.newaxis]
    key = rng.stream(config.seed, rng.Purpose.SHUFFLING, iteration)
    if not learner.model.shape.remembers:
        return rule.device.shuffled(key, config.epochs, learner.batch_size)
    sequences = int((memory.follows == 0).sum())
    return rows_in_order(memory, rule.device.shuffled(key, config.epochs, sequences))


def in_epochs(
    rule: UpdateRule, learner: Learner, loss: Loss, order: Any, max_kl: float = math.inf
) -> Descent:
    """A descent of --epochs passes over the batch, each in --minibatches Adam steps."""
    config = rule.config
    rate, max_norm = learner.learning_rate, config.max_grad_norm or math.inf
    schedule = Schedule(order, config.epochs, config.minibatches, rate, max_norm, max_kl)
    return Descent(learner.model, loss, learner.samples, schedule)


class Descending(UpdateRule):
    """A rule that is nothing but Adam's steps, which a group of runs on a GPU can take."""

    @abstractmethod
    def descents(self, policy: Learner, critic: Learner | None, iteration: int) -> list[Descent]:
        """The policy's descent, and then any critic's."""


class GradientStep(Descending):
    """One Adam step along the policy gradient, the mean of Â ∇log π(a|s)."""

    @property
    def measures_noise(self) -> bool:
        return self.device.takes_cuts

    def descents(self, policy: Learner, critic: Learner | None, iteration: int) -> list[Descent]:
        loss = Loss(losses.POLICY_GRADIENT, entropy_bonus=self.config.entropy_bonus)
        descents = [full_batch(self, policy, loss, steps=1)]
        if critic:
            descents.append(critic_descent(self, critic))
        return descents

    def update(self, policy: Learner, critic: Learner | None, iteration: int) -> UpdateReport:
        reports = self.device.descend(self.descents(policy, critic, iteration))
        return UpdateReport(
            StepReport.mean_of(reports[0]), StepReport.mean_of(reports[1][-1:]) if critic else None
        )


class ClippedEpochs(Descending):
    """PPO: shuffled passes over the batch, on the clipped surrogate (Schulman et al., 2017)."""

    adam_epsilon = 1e-5  # as in CleanRL

    def surrogate(self) -> Loss:
        """The policy's loss."""
        return Loss(losses.CLIPPED, self.config.clip, entropy_bonus=self.config.entropy_bonus)

    def max_kl(self) -> float:
        """The approximate KL past which the policy's epochs end early."""
        return self.config.target_kl or math.inf

    def descents(self, policy: Learner, critic: Learner | None, iteration: int) -> list[Descent]:
        order = shuffled(self, policy, iteration)
        descents = [in_epochs(self, policy, self.surrogate(), order, self.max_kl())]
        if critic:
            descents.append(in_epochs(self, critic, self.value_loss, order))
        return descents

    def update(self, policy: Learner, critic: Learner | None, iteration: int) -> UpdateReport:
        config, descents = self.config, self.descents(policy, critic, iteration)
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
        assert self.config.target_kl
        self._penalty = losses.next_penalty(self._penalty, kl, self.config.target_kl)

    def state(self) -> Arrays:
        return {"kl_penalty": np.array([self._penalty])}

    def restore(self, saved: Arrays) -> None:
        self._penalty = float(saved["kl_penalty"][0])


class UsersSurrogate(ClippedEpochs):
    """PPO's epochs, on a user's function of the ratio and the advantage."""

    def __init__(self, config: RunConfig, device: Device, parameters: int) -> None:
        super().__init__(config, device, parameters)
        compiled = users_function(config)
        assert isinstance(compiled, CompiledSurrogate)
        self._compiled = compiled

    def surrogate(self) -> Loss:
        self._compiled.set_scheduled(self.config.estimator_args)
        return super().surrogate()._replace(kind=losses.CALLED, function=self._compiled.address)


class Trial(NamedTuple):
    """One step that a line search tried."""

    fraction: float  # of the full step
    gain: float  # in the surrogate
    kl: float
    accepted: bool


def conjugate_gradients(
    times: Callable[[Doubles], Doubles], target: Doubles, steps: int
) -> Doubles:
    """Roughly the x with A x = target, for a positive definite A that is known by its products."""
    solution, residual, direction = np.zeros_like(target), target, target
    error = first_error = _dot(residual, residual)
    for _ in range(steps):
        product = times(direction)
        if not (curvature := _dot(direction, product)) > 0:
            break
        solution = solution + error / curvature * direction
        residual = residual - error / curvature * product
        error, last_error = _dot(residual, residual), error
        if error < 1e-12 * first_error:  # the rest is float32's rounding
            break
        direction = residual + error / last_error * direction
    return solution


def _dot(one: Doubles, other: Doubles) -> float:
    return float((one * other).sum())  # BLAS's order of summing would depend on its threads


class TrustRegion(UpdateRule):
    """TRPO: the longest step along the natural gradient that a KL of δ allows.

    With F for the Fisher matrix, a step x moves the policy by a KL of about xᵀF x / 2. The
    surrogate then gains most along F⁻¹g (Schulman et al., 2015).
    """

    adam_epsilon = 1e-5  # the critic's, as in Stable-Baselines3
    SHRINK, MOST_TRIALS = 0.8, 10

    @property
    def measures_noise(self) -> bool:
        return True

    def update(self, policy: Learner, critic: Learner | None, iteration: int) -> UpdateReport:
        config, (model, samples, _, cuts) = self.config, policy
        assert critic and config.target_kl
        descent, before = model.gradient(self._loss(), samples, cuts)
        gradient, fisher = -descent.astype(np.float64), model.fisher(samples)

        def damped(vector: Doubles) -> Doubles:
            return fisher(vector) + config.cg_damping * vector

        natural = conjugate_gradients(damped, gradient, config.cg_iterations)
        trials = []
        if (curvature := _dot(natural, gradient)) > 0:  # which is xᵀ(F + damping) x
            full_step = math.sqrt(2 * config.target_kl / curvature) * natural
            trials = self._line_search(policy, full_step, before)
        taken = trials[-1] if trials and trials[-1].accepted else Trial(0.0, 0.0, 0.0, False)

        order = shuffled(self, critic, iteration)
        (reports,) = self.device.descend([in_epochs(self, critic, self.value_loss, order)])
        figures = {
            "kl": taken.kl,
            "surrogate": before.surrogate + taken.gain,
            "step_fraction": taken.fraction,
            "learning_rate": None,
        }
        last_epoch = StepReport.mean_of(reports[-config.minibatches :])
        return UpdateReport(before, last_epoch, figures, line_search=trials)

    def _loss(self, kl_penalty: float = 0.0) -> Loss:
        return Loss(losses.KL_PENALTY, 0.0, kl_penalty, self.config.entropy_bonus)

    def _line_search(self, policy: Learner, full_step: Doubles, before: StepReport) -> list[Trial]:
        """Shrink the step until the surrogate rises and the true KL is within δ, or take none."""
        model, start, trials = policy.model, policy.model.parameters(), list[Trial]()
        for fraction in (self.SHRINK**count for count in range(self.MOST_TRIALS)):
            model.set_parameters((start + fraction * full_step).astype(np.float32))
            _, after = model.gradient(self._loss(kl_penalty=1.0), policy.samples)
            objective = after.surrogate + self.config.entropy_bonus * after.entropy
            gain, kl = objective + before.loss, max(after.loss + objective, 0.0)
            trials.append(
                Trial(fraction, gain, kl, gain > 0 and kl <= (self.config.target_kl or 0))
            )
            if trials[-1].accepted:
                return trials
        model.set_parameters(start)
        return trials


# By the names that estimators give as their `update_rule`.
UPDATE_RULES: dict[str, type[UpdateRule]] = {
    "gradient-step": GradientStep,
    "clipped-epochs": ClippedEpochs,
    "penalised-epochs": PenalisedEpochs,
    "users-surrogate": UsersSurrogate,
    "trust-region": TrustRegion,
}
