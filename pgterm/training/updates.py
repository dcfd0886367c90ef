"""Update rules: how a batch's advantages become a change in the networks.

To add one, subclass UpdateRule, give it a row in `UPDATE_RULES`, and name that row in an
estimator's.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, cast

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
    samples: Samples  # whose `targets` are the policy's advantages, or the critic's value targets
    learning_rate: float
    cuts: Ints = NO_CUTS  # between the batch's independent parts, for a rule that `measures_noise`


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

    It must honour --entropy-bonus and --max-grad-norm, as the helpers here do. `parameters` is how
    many the policy has, for a rule that keeps a vector such as a velocity. Under a schedule,
    `config` is replaced before each update.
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

    def state(self) -> Arrays:
        """Whatever the rule carries from one update to the next, for a checkpoint."""
        return {}

    def restore(self, saved: Arrays) -> None:  # noqa: B027
        """Go back to what `state` gave."""

    def policy_loss(self) -> Loss:
        """−Â log π(a|s), less the entropy bonus. Its gradient is minus the policy gradient."""
        return Loss(losses.POLICY_GRADIENT, entropy_bonus=self.config.entropy_bonus)

    def value_loss(self) -> Loss:
        """The critic's squared error, under any --value-clip."""
        return Loss(losses.SQUARED_ERROR, self.config.value_clip)

    def policy_gradient(self, policy: Learner) -> tuple[Floats, StepReport]:
        """The clipped gradient of `policy_loss`, for a rule that takes its own steps."""
        gradient, report = policy.model.gradient(self.policy_loss(), policy.samples)
        if 0 < self.config.max_grad_norm < report.gradient_norm:
            gradient *= self.config.max_grad_norm / report.gradient_norm
        return gradient, report

    def full_batch(self, learner: Learner, loss: Loss, steps: int) -> Descent:
        """A descent of some Adam steps, each on the whole batch."""
        order = np.arange(len(learner.samples.observations))[np.newaxis]
        max_norm = self.config.max_grad_norm or math.inf
        schedule = Schedule(order, steps, 1, learner.learning_rate, max_norm, cuts=learner.cuts)
        return Descent(learner.model, loss, learner.samples, schedule)

    def in_epochs(
        self, learner: Learner, loss: Loss, order: Any, max_kl: float = math.inf
    ) -> Descent:
        """A descent of --epochs passes over the batch, each in --minibatches Adam steps."""
        epochs, minibatches = self.config.epochs, self.config.minibatches
        max_norm = self.config.max_grad_norm or math.inf
        schedule = Schedule(order, epochs, minibatches, learner.learning_rate, max_norm, max_kl)
        return Descent(learner.model, loss, learner.samples, schedule)

    def shuffled(self, learner: Learner, iteration: int) -> Any:
        """The order in which each epoch takes the samples. A sequence's steps stay together."""
        config, samples = self.config, learner.samples
        if config.minibatches == 1:
            return np.arange(len(samples.observations))[np.newaxis]
        key = rng.stream(config.seed, rng.Purpose.SHUFFLING, iteration)
        if not learner.model.shape.remembers:
            return self.device.shuffled(key, config.epochs, len(samples.observations))
        sequences = int((samples.memory.follows == 0).sum())
        return rows_in_order(samples.memory, self.device.shuffled(key, config.epochs, sequences))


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
        descents = [self.full_batch(policy, self.policy_loss(), steps=1)]
        if critic:
            steps = self.config.baseline_gradient_steps
            descents.append(self.full_batch(critic, self.value_loss(), steps))
        return descents

    def update(self, policy: Learner, critic: Learner | None, iteration: int) -> UpdateReport:
        reports = self.device.descend(self.descents(policy, critic, iteration))
        critics_last_step = StepReport.mean_of(reports[1][-1:]) if critic else None
        return UpdateReport(StepReport.mean_of(reports[0]), critics_last_step)


class ClippedEpochs(Descending):
    """PPO: shuffled passes over the batch, on the clipped surrogate (Schulman et al., 2017)."""

    adam_epsilon = 1e-5  # as in CleanRL

    def policy_loss(self) -> Loss:
        """−min(r Â, clip(r, 1 − ε, 1 + ε) Â), for the ratio r = π(a|s) / π_old(a|s)."""
        return Loss(losses.CLIPPED, self.config.clip, entropy_bonus=self.config.entropy_bonus)

    def max_kl(self) -> float:
        """The approximate KL past which the policy's epochs end early."""
        return self.config.target_kl or math.inf

    def descents(self, policy: Learner, critic: Learner | None, iteration: int) -> list[Descent]:
        order = self.shuffled(policy, iteration)
        descents = [self.in_epochs(policy, self.policy_loss(), order, self.max_kl())]
        if critic:
            descents.append(self.in_epochs(critic, self.value_loss(), order))
        return descents

    def update(self, policy: Learner, critic: Learner | None, iteration: int) -> UpdateReport:
        descents = self.descents(policy, critic, iteration)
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
        last_epoch = StepReport.mean_of(reports[1][-self.config.minibatches :]) if critic else None
        return UpdateReport(mean, last_epoch, figures, epochs=descents[0])


class PenalisedEpochs(ClippedEpochs):
    """PPO with a KL penalty, whose weight β doubles or halves when a step misses --target-kl."""

    def __init__(self, config: RunConfig, device: Device, parameters: int) -> None:
        super().__init__(config, device, parameters)
        self._penalty = config.kl_penalty

    def policy_loss(self) -> Loss:
        """−r Â + β KL(π_old ‖ π)."""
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
        self._compiled = cast(CompiledSurrogate, users_function(config))

    def policy_loss(self) -> Loss:
        self._compiled.set_scheduled(self.config.estimator_args)
        return super().policy_loss()._replace(kind=losses.CALLED, function=self._compiled.address)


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
    solution = np.zeros_like(target)
    residual = direction = target
    error = first_error = _dot(residual, residual)
    for _ in range(steps):
        product = times(direction)
        curvature = _dot(direction, product)
        if not curvature > 0:
            break
        step_size = error / curvature
        solution = solution + step_size * direction
        residual = residual - step_size * product
        last_error = error
        error = _dot(residual, residual)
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
    SHRINK = 0.8
    MOST_TRIALS = 10

    @property
    def measures_noise(self) -> bool:
        return True

    def update(self, policy: Learner, critic: Learner | None, iteration: int) -> UpdateReport:
        config = self.config
        assert critic and config.target_kl
        loss_gradient, before = policy.model.gradient(self._loss(), policy.samples, policy.cuts)
        gradient = -loss_gradient.astype(np.float64)
        fisher = policy.model.fisher(policy.samples)

        def damped_fisher(vector: Doubles) -> Doubles:
            return fisher(vector) + config.cg_damping * vector

        natural = conjugate_gradients(damped_fisher, gradient, config.cg_iterations)
        curvature = _dot(natural, gradient)  # which is xᵀ(F + damping) x
        trials = []
        if curvature > 0:
            full_step = math.sqrt(2 * config.target_kl / curvature) * natural
            trials = self._line_search(policy, full_step, before, config.target_kl)
        taken = trials[-1] if trials and trials[-1].accepted else Trial(0.0, 0.0, 0.0, False)

        order = self.shuffled(critic, iteration)
        (reports,) = self.device.descend([self.in_epochs(critic, self.value_loss(), order)])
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

    def _line_search(
        self, policy: Learner, full_step: Doubles, before: StepReport, max_kl: float
    ) -> list[Trial]:
        """Shrink the step until the surrogate rises and the true KL is within δ, or take none."""
        model = policy.model
        start = model.parameters()
        trials = []
        for shrinks in range(self.MOST_TRIALS):
            fraction = self.SHRINK**shrinks
            model.set_parameters((start + fraction * full_step).astype(np.float32))
            # The loss is β KL − objective. β was 0 before the step, and is 1 here.
            _, after = model.gradient(self._loss(kl_penalty=1.0), policy.samples)
            objective = after.surrogate + self.config.entropy_bonus * after.entropy
            gain = objective + before.loss
            kl = max(after.loss + objective, 0.0)
            accepted = gain > 0 and kl <= max_kl
            trials.append(Trial(fraction, gain, kl, accepted))
            if accepted:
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
