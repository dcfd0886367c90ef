"""One update as the trainer made it, and each step's part in it."""

import functools
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np

from pgterm.config import RunConfig
from pgterm.envs.environment import Environment, Spaces
from pgterm.envs.names import names_for
from pgterm.features.inspector.records import Episode, Epoch, Layer, OpenedStep, Outcome, Step
from pgterm.kernels import rng
from pgterm.kernels.arrays import Doubles, Floats, Ints
from pgterm.kernels.nn import losses
from pgterm.kernels.nn.losses import Loss, Samples
from pgterm.kernels.nn.sequences import Memory
from pgterm.kernels.nn.shape import affines, by_affine
from pgterm.kernels.nn.softmax import ILLEGAL
from pgterm.kernels.rollout import buffer
from pgterm.training.batches import Batch, bootstrapped_rows
from pgterm.training.models import Model
from pgterm.training.shapes import in_words
from pgterm.training.trainer import Trainer, UpdateTrace

R = TypeVar("R")
_ENDINGS: dict[int, Any] = {
    buffer.TERMINATED: "terminated",
    buffer.TIME_LIMIT: "time limit",
    buffer.CUT: "cut",
}
_LAYER_NAMES = {
    "dense": "hidden {}",
    "conv": "conv {}",
    "gates": "gru {} input",
    "recurrence": "gru {} state",
    "output": "output",
}
_TRIAL_TIME_LIMITS = 2  # a trial has this many times the steps of the longest episode
_MOST_TRIAL_STEPS = 5000


def outputs_of(model: Model, spaces: Spaces, samples: Samples) -> Doubles:
    """Any Gaussian's means, and then any log-probabilities, in each sample's state."""
    rows = np.arange(len(samples.observations))
    outputs = model.forward(samples.observations, rows, samples.memory).astype(np.float64)
    if spaces.masked:
        outputs[samples.outputs <= ILLEGAL] = ILLEGAL
    spaces.normalise(outputs)
    return outputs


def _taken(spaces: Spaces, actions: Floats, per_output: Doubles) -> Doubles:
    """The sum, over an action's discrete parts, of the entries for the alternatives taken."""
    columns = spaces.logit_indices(actions)
    total: Doubles = np.take_along_axis(per_output, columns, axis=1).sum(axis=1)
    return total


def log_probabilities(model: Model, spaces: Spaces, samples: Samples) -> Doubles:
    """log π(a|s) of each sample's action, under this policy."""
    outputs = outputs_of(model, spaces, samples)
    log_std, std = model.network.stds.astype(float)
    z = (samples.actions[:, : spaces.means] - outputs[:, : spaces.means]) / std
    continuous: Doubles = -(z * z / 2 + log_std + math.log(2 * math.pi) / 2).sum(axis=1)
    return continuous + _taken(spaces, samples.actions, outputs)


def directional_derivatives(
    policy: Model, spaces: Spaces, samples: Samples, direction: Floats
) -> Doubles:
    """∇log π(a_t|s_t) · direction for every step, at the policy that collected them.

    One Jacobian-vector product gives them all, in place of a backward pass for each step.
    """
    change = policy.jvp(samples, direction)
    means = spaces.means
    std = samples.stds[1]
    log_std_change = by_affine(policy.shape, direction)[-1]
    z = (samples.actions[:, :means] - samples.outputs[:, :means]).astype(np.float64) / std
    continuous: Doubles = (z * change[:, :means] / std + (z * z - 1) * log_std_change).sum(axis=1)
    expected: Doubles = (np.exp(samples.outputs[:, means:]) * change[:, means:]).sum(axis=1)
    return continuous + _taken(spaces, samples.actions, change) - expected


def angle_between(one: Floats, other: Floats) -> float | None:
    """The angle between two vectors, in degrees, or None if either is zero."""
    a, b = one.astype(np.float64), other.astype(np.float64)
    lengths = float(np.linalg.norm(a) * np.linalg.norm(b))
    return math.degrees(math.acos(np.clip(a @ b / lengths, -1, 1))) if lengths else None


def trial_return(trainer: Trainer, env: Environment) -> float:
    """The mean return of the trainer's policy, always from the same starts and the same draws."""
    steps = min(_TRIAL_TIME_LIMITS * env.time_limit, _MOST_TRIAL_STEPS)
    key = rng.substream(rng.stream(trainer.config.seed, rng.Purpose.EVALUATION), -1)
    env.renew_evaluation()
    return float(trainer.play(key, steps).returns.mean())


@dataclass(frozen=True)
class TracedUpdate:
    """What the trainer computed in one update, with the policy from before it and after it."""

    trace: UpdateTrace
    before: Model
    after: Model
    gradient: Floats  # of the return, at `before`
    step: Floats  # from `before` to `after`
    outcome: Outcome


def make_update(
    trainer: Trainer, env: Environment, batch: Batch, config: RunConfig
) -> TracedUpdate:
    """Have the trainer learn from the batch under this config, and keep what it did."""
    policy = trainer.policy
    before = policy.copy()
    trace = trainer.learn(batch, config)
    after = before.copy()  # which scales its inputs as they were when the batch was played
    after.set_parameters(policy.parameters())
    # At the policy that played the batch every ratio is 1, so PPO's gradient is this one too.
    gradient = -before.gradient(Loss(losses.POLICY_GRADIENT), trace.samples)[0]
    step = after.parameters() - before.parameters()
    outcome = Outcome(
        estimator=config.estimator,
        learning_rate=trace.figures["learning_rate"],
        grad_norm=float(np.linalg.norm(gradient.astype(np.float64))),
        step_norm=float(np.linalg.norm(step.astype(np.float64))),
        step_angle=angle_between(step, gradient),
        kl=trace.figures["kl"],
        return_after=trial_return(trainer, env),
    )
    return TracedUpdate(trace, before, after, gradient, step, outcome)


class Dissection:
    """An update's parts: by layer, by epoch, by episode and by step. It changes nothing."""

    def __init__(
        self, update: TracedUpdate, batch: Batch, env: Environment, config: RunConfig
    ) -> None:
        self.update = update
        self.batch = batch
        self._samples = update.trace.samples
        self._spaces, self._config = env.spaces, config
        pixels = env.spaces.picture.places() if env.spaces.picture else np.empty(0, int)
        self._shown = np.delete(np.arange(env.spaces.inputs), pixels)  # pixels are not listed
        self._origin = 0 if env.origin is None else env.origin[self._shown]

    @functools.cached_property
    def gradient_shares(self) -> Doubles:
        """Each step's share of the gradient, measured along the gradient. They add up to 1."""
        update = self.update
        samples = self._samples
        norm = self.update.outcome.grad_norm
        if not norm:
            return np.zeros(len(samples.targets))
        direction = update.gradient / norm
        along = directional_derivatives(update.before, self._spaces, samples, direction)
        return samples.targets * along / (len(along) * norm)

    def layers(self) -> list[Layer]:
        shape = self.update.after.shape
        names = [_LAYER_NAMES[each.kind].format(each.layer + 1) for each in affines(shape)]
        gradients = by_affine(shape, self.update.gradient.astype(np.float64))
        steps = by_affine(shape, self.update.step.astype(np.float64))
        return [
            Layer(name, float(np.linalg.norm(gradient)), float(np.linalg.norm(step)))
            for name, gradient, step in zip([*names, "log std"], gradients, steps, strict=True)
            if len(gradient)
        ]

    @functools.cached_property
    def _outputs_after(self) -> Doubles:
        return outputs_of(self.update.after, self._spaces, self._samples)

    @functools.cached_property
    def _logs_after(self) -> Doubles:
        return log_probabilities(self.update.after, self._spaces, self._samples)

    def gaussian_figures(self) -> dict[str, Any]:
        """How a Gaussian policy moved, under Inspection's names."""
        samples, after = self._samples, self.update.after
        if not (count := self._spaces.means):
            return dict.fromkeys(("std_before", "std_after", "mean_shift"))
        shifts = (self._outputs_after - samples.outputs)[:, :count] / samples.stds[1]
        return {
            "std_before": (samples.stds[1] * self._spaces.units).tolist(),
            "std_after": (after.network.stds[1] * self._spaces.units).tolist(),
            "mean_shift": math.sqrt(np.mean(shifts**2)),
        }

    @functools.cached_property
    def epochs(self) -> list[Epoch]:
        """The probability ratios after each epoch, found by repeating the update on a copy."""
        if not (descent := self.update.trace.report.epochs):
            return []
        loss, samples, schedule = descent.loss, descent.samples, descent.schedule
        model = self.update.before.copy()
        epochs: list[Epoch] = []
        for index in range(schedule.epochs):
            order = schedule.order[[index % len(schedule.order)]]
            steps_before = model.steps
            model.descend(loss, samples, schedule._replace(order=order, epochs=1))
            logs = log_probabilities(model, self._spaces, samples) - samples.log_probabilities
            ratios = np.exp(logs.clip(max=50))
            outside = abs(ratios - 1) > loss.clip
            clipped = outside & ((ratios - 1) * samples.targets > 0) & (loss.kind == losses.CLIPPED)
            epoch = Epoch(
                steps=model.steps - steps_before,
                ratios=np.quantile(ratios, [0, 0.05, 0.5, 0.95, 1]).tolist(),
                outside_clip=float(outside.mean()),
                clipped=float(clipped.mean()),
                kl=float(np.mean(ratios - 1 - logs)),
            )
            epochs.append(epoch)
            if epoch.steps < schedule.minibatches:  # --target-kl ended it
                break
        return epochs

    @functools.cached_property
    def episodes(self) -> list[Episode]:
        """Each episode of the batch, or the part of it that lies there."""
        recorded, ends = self.batch.rollout, self.batch.ends
        starts, lengths = np.append(0, ends[:-1] + 1), np.diff(ends, prepend=-1)
        return _records(
            Episode,
            episode=np.arange(len(ends)),
            length=lengths,
            episode_return=recorded.returns[ends],
            ending=np.array([_ENDINGS[each] for each in recorded.endings[ends].tolist()]),
            mean_advantage=np.add.reduceat(self._samples.targets, starts) / lengths,
            gradient_share=np.add.reduceat(self.gradient_shares, starts),
        )

    def rows_of(self, episode: int) -> Ints:
        ends = self.batch.ends
        return np.arange(ends[episode - 1] + 1 if episode else 0, ends[episode] + 1)

    def _leading_to(self, row: int) -> Samples:
        """The step at this row, after the earlier ones that a recurrent policy remembers there."""
        samples = self._samples
        first = row
        while samples.memory.follows[first : first + 1].any():
            first -= 1
        rows = slice(first, row + 1)
        per_step = ("observations", "actions", "outputs", "log_probabilities", "targets")
        memory = Memory(samples.memory.states[rows], samples.memory.follows[rows])
        return samples._replace(**{x: getattr(samples, x)[rows] for x in per_step}, memory=memory)

    def opened(self, row: int) -> OpenedStep:
        """The step at this row of the batch, from its observation to its gradient."""
        update = self.update
        spaces = self._spaces
        names = names_for(self._config.env)
        history = self._leading_to(row)
        count = len(self._samples.targets)
        means = spaces.means
        rows = np.arange(len(history.targets))
        drawn = history.actions[-1]
        outputs = update.before.forward(history.observations, rows, history.memory)[-1]
        logs = outputs_of(update.before, spaces, history)[-1]
        after = self._outputs_after[row]
        stds = history.stds[1].astype(np.float64)
        probabilities = np.exp(logs[means:])
        action = np.append(drawn[:means], np.zeros(spaces.logits))
        action[spaces.logit_indices(drawn)] = 1
        gradient = np.append((action - logs)[:means] / stds**2, action[means:] - probabilities)
        # The loss is a mean over the steps, of which only the last is to count.
        alone = history._replace(targets=np.where(rows == rows[-1], float(len(rows)), 0.0))
        score = -update.before.gradient(Loss(losses.POLICY_GRADIENT), alone)[0].astype(np.float64)
        own = float(history.targets[-1] * (score @ score) / count)
        return OpenedStep(
            step=self.steps(np.array([row]))[0],
            inputs=np.array(names.of_inputs(spaces.inputs))[self._shown].tolist(),
            names=names.of_outputs(spaces),
            outputs=outputs.tolist(),
            distribution=[*stds.tolist(), *probabilities.tolist()],
            action=action.tolist(),
            means=means,
            log_probability=float(history.log_probabilities[-1]),
            gradient=gradient.tolist(),
            after=[*after[:means].tolist(), *np.exp(after[means:]).tolist()],
            own_effect=own,
            others_effect=float(score @ update.gradient) - own,
            batch_steps=count,
            weights=len(score),
            picture=in_words(spaces.picture.sides) if spaces.picture else "",
            remembers=update.before.shape.remembers,
        )

    def steps(self, rows: Ints) -> list[Step]:
        """The steps at these rows of the batch."""
        recorded = self.batch.rollout
        ends = self.batch.ends
        samples = self._samples
        trace = self.update.trace
        episodes = ends.searchsorted(rows)
        flat = (self._spaces.unpacked(samples.observations[row]) for row in rows)
        observations = np.array([each[self._shown] for each in flat])

        def in_return_units(numbers: Doubles, known: bool = True) -> Any:
            return numbers[rows] * trace.reward_scale if known else np.full(len(rows), None)

        return _records(
            Step,
            episode=episodes,
            t=recorded.lengths[ends[episodes]] - 1 - (ends[episodes] - rows),
            observation=observations + self._origin,
            action=self._spaces.in_env_units(samples.actions[rows]),
            probability=np.exp(samples.log_probabilities[rows].clip(max=700), dtype=np.float64),
            probability_after=np.exp(self._logs_after[rows].clip(max=700)),
            reward=recorded.rewards[rows],
            reward_to_go=in_return_units(trace.trajectories.reward_to_go()),
            value=in_return_units(trace.trajectories.values, self._config.method.has_critic),
            td_error=in_return_units(trace.trajectories.gae(0.0), self._config.method.has_critic),
            advantage=in_return_units(trace.estimate.advantages),
            normalised_advantage=samples.targets[rows],
            gradient_share=self.gradient_shares[rows],
            bootstrapped=np.isin(ends[episodes], bootstrapped_rows(self.batch, self._config)),
        )


def _records(kind: Callable[..., R], **columns: Any) -> list[R]:
    """A record for each row of these arrays, which are named as its fields are."""
    rows = zip(*(column.tolist() for column in columns.values()), strict=True)
    return [kind(**dict(zip(columns, row, strict=True))) for row in rows]
