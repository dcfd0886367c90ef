"""The training loop's body, and everything that it carries from one iteration to the next.

`Trainer.iterate` is the whole algorithm. A Collector plays a batch, an Estimator turns it into
advantages, and an UpdateRule changes the Models.
"""

import hashlib
import math
from collections.abc import Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np

from pgterm.config import RunConfig
from pgterm.config.schedules import settings_at
from pgterm.envs.environment import Environment
from pgterm.errors import RunError
from pgterm.estimators import Estimate
from pgterm.kernels.arrays import Doubles, Floats
from pgterm.kernels.compiler import sharing
from pgterm.kernels.compiler.jit import clock
from pgterm.kernels.compiler.thread_pool import ThreadPool
from pgterm.kernels.nn import losses
from pgterm.kernels.nn.losses import Samples
from pgterm.kernels.nn.sequences import NO_MEMORY
from pgterm.kernels.rng import Purpose, stream, substream
from pgterm.kernels.rollout.moments import divisor, rounding_of_returns, standardise, summarise
from pgterm.store.checkpoints import Arrays, require, require_like
from pgterm.store.records import Iteration
from pgterm.training.batches import (
    Batch,
    BatchRequest,
    Scans,
    bootstrapped_rows,
    episode_figures,
    samples_of,
    wrapped_figures,
)
from pgterm.training.devices import Device
from pgterm.training.estimating import Estimating
from pgterm.training.foresight import kernels_of
from pgterm.training.models import new_models
from pgterm.training.noise import Noise, cuts_among, independent_stops, noise_apart
from pgterm.training.normalisers import ObservationNormaliser, reward_normaliser
from pgterm.training.opening import open_collectors, open_device
from pgterm.training.turns import FreshEpisodes, Pausing, Snapshot, Wanted, longest_round
from pgterm.training.unrolling import CriticsMemory, Unrolled, unrolled
from pgterm.training.updates import UPDATE_RULES, Learner, UpdateReport, UpdateRule

# A checkpoint holds the episodes in progress under one of these names. The collector checks them.
SIMULATIONS = ("lane_states", "lane_actions")


class _Part(Protocol):
    """A part of the trainer that has state for a checkpoint."""

    def state(self) -> Arrays: ...

    def restore(self, saved: Arrays) -> None: ...


class StateLost(Exception):
    """The environment held state that the checkpoint does not bring back."""


class UpdateTrace(NamedTuple):
    """What `Trainer.learn` computed. Values and advantages are in `reward_scale`'s unit."""

    trajectories: Scans
    estimate: Estimate  # as the estimator gave it
    samples: Samples  # the policy's, whose targets are the advantages after any normalising
    report: UpdateReport
    reward_scale: float
    figures: dict[str, Any]  # for the log, under Iteration's names


class Trainer:
    """A run's networks, normalisers and collectors. It writes nothing: `Run` does that."""

    def __init__(
        self, config: RunConfig, env: Environment, pool: ThreadPool, device: Device | None = None
    ) -> None:
        self.config, self._env = config, env
        if config.device == "cpu":  # other cores compile the kernels meanwhile
            sharing.expect(lambda: kernels_of(config, env), pool.size)
        self.device = device or open_device(config, env.spaces, pool)
        rule = UPDATE_RULES[config.method.update_rule]
        self.models = new_models(config, env.spaces, pool, rule.adam_epsilon)
        self.policy, self.critic = self.models["policy"], self.models.get("critic")
        self.rule = rule(config, self.device, len(self.policy.parameters()))
        self._collectors = open_collectors(env, config, pool)
        self.estimating = Estimating(config, env)
        self.iteration = self.env_steps = self.eval_steps = 0

        self._observation_normaliser = None
        if config.normalize_observations:
            self._observation_normaliser = ObservationNormaliser(env.spaces, env.origin)
            if env.sample is not None:
                self._observation_normaliser.absorb(env.sample)
        self._rescale_inputs()
        self._reward_normaliser = reward_normaliser(config, env.conventions)
        copies = config.copies if config.method.has_fixed_batches and self.critic else 0
        self._critics_memory = CriticsMemory(copies, self.policy.network.memory)
        self._began = clock()

    def iterate(self) -> Iteration:
        """Collect a batch, learn from it, and evaluate. Returns the log's record of that."""
        batch = self.collect()
        trace = self.learn(batch)
        evaluation = self._evaluate()
        return Iteration(
            iteration=self.iteration - 1,
            env_steps=self.env_steps,
            eval_steps=self.eval_steps,
            wall_s=self.wall_s,
            **episode_figures("train", batch),
            **episode_figures("eval", evaluation),
            **trace.figures,
            info=batch.info,
            eval_info=evaluation.info if evaluation else None,
            wrapped=wrapped_figures(batch, evaluation) if self._env.reshaped else None,
            collect_s=round(batch.seconds, 6),
            evaluate_s=round(evaluation.seconds, 6) if evaluation else 0.0,
        )

    def collect(self) -> Batch:
        """Play this iteration's batch with the current policy."""
        return self._collectors.training.collect(self.policy, self._training_request())

    def learn(self, batch: Batch, config: RunConfig | None = None) -> UpdateTrace:
        """Estimate the advantages, and update the networks.

        Another `config` tries its estimator, update rule and step sizes on the same networks.
        """
        began = clock()
        config = config or self.config
        rule = self._rule_for(config)
        rule.config = config = settings_at(config, self.iteration, self.env_steps)

        # 1. The critic values each state, and the estimator gives each action its advantage.
        if self._reward_normaliser:
            self._reward_normaliser.absorb_batch(batch.rollout)
        values = self._critics_values(batch)
        trajectories = self._trajectories(batch, config, values)
        samples = self._samples(batch)
        estimate = self.estimating.estimate(config, trajectories, batch.rollout, self._stream_index)
        estimated = clock()

        # 2. Under --normalize-advantages, Â becomes (Â − mean) / std.
        advantages = estimate.advantages
        mean, std, _, _ = summarise(advantages)
        if std <= trajectories.rounding:
            std = 0.0
        if config.normalize_advantages:
            advantages = np.empty_like(advantages)
            unit = divisor(mean, std, self._env.conventions.floors)
            standardise(estimate.advantages, mean, unit, advantages)

        # 3. The policy follows the advantages, and the critic is fitted to its targets.
        samples = samples._replace(targets=advantages)
        policy = Learner(self.policy, samples, config.learning_rate)
        critic = None
        if self.critic and values and estimate.value_targets is not None:
            critics_samples = samples._replace(
                outputs=values.outputs, targets=estimate.value_targets, memory=values.memory
            )
            critic = Learner(self.critic, critics_samples, config.baseline_learning_rate)
        report, noise = self._update(rule, policy, critic, batch)
        kl = report.figures["kl"] if "kl" in report.figures else self._kl_since(samples)
        rule.adapt(kl)

        # 4. The log has values and advantages in units of return, whatever they were learnt in.
        scale = self.reward_scale
        figures = {
            "learning_rate": config.learning_rate,
            "policy_loss": report.policy.loss,
            "entropy": report.policy.entropy,
            "grad_norm": report.policy.gradient_norm,
            **noise.figures(),
            "kl": kl,
            "advantage_std": std * scale,
            "policy_digest": digest(self.policy.parameters()),
            "estimator": self.estimating.figures,
            **report.figures,
        }
        if report.critic:
            figures["baseline_loss"] = report.critic.loss * scale * scale
            figures |= _critic_figures(trajectories.values, estimate.value_targets, scale)

        # 5. Inputs are rescaled only now, so that the batch was learnt from as it was played.
        if self._observation_normaliser:
            self._observation_normaliser.absorb_stored(batch.rollout.observations)
            self._rescale_inputs()
        if values:
            self._critics_memory.move_on(values)
        self.iteration += 1
        self.env_steps += len(batch.rollout.rewards)
        figures["advantage_s"] = round(estimated - began, 6)
        figures["update_s"] = round(clock() - estimated, 6)
        return UpdateTrace(trajectories, estimate, samples, report, scale, figures)

    def load(self, batch: Batch, config: RunConfig) -> tuple[Scans, Samples]:
        """The batch as `learn` gives it to this config's estimator, and as samples."""
        return self._trajectories(batch, config, self._critics_values(batch)), self._samples(batch)

    def _critics_values(self, batch: Batch) -> Unrolled | None:
        return unrolled(self.critic, batch, self._critics_memory.carried) if self.critic else None

    def _trajectories(self, batch: Batch, config: RunConfig, predicted: Unrolled | None) -> Scans:
        rollout = batch.rollout
        rewards = rollout.rewards / self.reward_scale
        values, bootstrap_values = np.zeros((2, len(rewards)))
        if self.critic and predicted:
            values[:] = predicted.outputs[:, 0]
            rows = bootstrapped_rows(batch, config)
            bootstrap_values[rows] = predicted.at_next_step(self.critic, batch, rows)[:, 0]
        rounding = 0.0
        if self._env.task:  # a built-in task's rewards never cancel
            rounding = rounding_of_returns(rollout.rewards, rollout.endings) / self.reward_scale
        return Scans(rewards, rollout.endings, values, bootstrap_values, config.discount, rounding)

    def _samples(self, batch: Batch) -> Samples:
        memory = NO_MEMORY
        if self.policy.network.memory:
            memory = unrolled(self.policy, batch, batch.memories).memory
        stds = self.policy.network.stds.copy()
        return samples_of(batch.rollout, stds, self._env.spaces.choices, memory)

    def _update(
        self, rule: UpdateRule, policy: Learner, critic: Learner | None, batch: Batch
    ) -> tuple[UpdateReport, Noise]:
        """Apply the rule, and measure how noisy the batch's policy gradient was."""
        config = rule.config
        stops = independent_stops(batch, self.config)
        if rule.measures_noise:
            policy = policy._replace(cuts=cuts_among(stops))
            report = rule.update(policy, critic, self._stream_index)
            noise = Noise.of(report.policy)
        else:
            noise = noise_apart(self.policy, policy.samples, stops, config)
            report = rule.update(policy, critic, self._stream_index)

        has_users_surrogate = config.plugin and config.plugin.kind == "surrogate"
        if has_users_surrogate and not math.isfinite(report.policy.loss):
            raise RunError(
                f"{config.estimator} gave NaN or infinity, or raised: it must give a number at "
                "any ratio above 0 and any advantage"
            )
        for role, step in (("policy", report.policy), ("critic", report.critic)):
            if step is None:
                continue
            if not (step.gradient_norm < losses.LARGEST_GRADIENT and self.models[role].is_finite()):
                raise divergence_error(role)
        return report, noise

    def _rule_for(self, config: RunConfig) -> UpdateRule:
        """The run's own rule, or another config's with whatever state the two have in common."""
        if config is self.config:
            return self.rule
        other = UPDATE_RULES[config.method.update_rule](config, self.device, self.rule.parameters)
        other.restore(other.state() | _copied(self.rule.state()))
        return other

    def _kl_since(self, samples: Samples) -> float:
        """The mean KL from the policy that played these samples to this one."""
        policy = self.policy
        steps = len(samples.observations)
        # With memory, a step's outputs need all the steps before it.
        spacing = 1 if policy.network.memory else math.ceil(steps / losses.KL_STATES)
        rows = np.arange(0, steps, spacing)
        outputs = policy.forward(samples.observations, rows, samples.memory)
        scratch = np.empty(policy.shape.outputs, np.float32)
        kl = losses.mean_divergence(policy.network, samples, rows, outputs, scratch)
        return max(kl, 0.0)  # rounding can take a tiny one below zero

    @property
    def reward_scale(self) -> float:
        """What rewards are divided by, and so the unit of the critic's values."""
        return self._reward_normaliser.scale() if self._reward_normaliser else 1.0

    def _rescale_inputs(self) -> None:
        if self._observation_normaliser:
            scaler = self._observation_normaliser.scaler()
            for model in self.models.values():
                model.set_scaler(scaler)

    @property
    def _stream_index(self) -> int:
        """The iteration as random streams count it: a branch draws what its parent would have."""
        return self.iteration + (self.config.parent.iterations if self.config.parent else 0)

    def _training_request(self) -> BatchRequest:
        key = stream(self.config.seed, Purpose.TRAINING, self._stream_index)
        return BatchRequest("training", key, self.config.batch_size, self.config.group)

    def _evaluate(self) -> Batch | None:
        config, collectors = self.config, self._collectors
        if not config.eval_batch_size:
            return None
        key = stream(config.seed, Purpose.EVALUATION, self._stream_index - 1)
        request = BatchRequest("evaluation", key, config.eval_batch_size, greedy=config.eval_greedy)
        # The next training batch has the same policy, so one collector can play both at once.
        upcoming = None
        is_last = config.position(self.iteration, self.env_steps) >= config.length
        if collectors.evaluation is collectors.training and not is_last:
            upcoming = self._training_request()
        evaluation = collectors.evaluation.collect(self.policy, request, upcoming)
        self.eval_steps += len(evaluation.rollout.rewards)
        return evaluation

    def play(self, key: int, steps: int, as_in_training: bool = False) -> Batch:
        """Whole episodes of the current policy, from the stream `key`. Training never notices."""
        if as_in_training:
            request = BatchRequest("evaluation", key, steps, group=self.config.group)
        else:
            request = BatchRequest("evaluation", key, steps, greedy=self.config.eval_greedy)
        return self._collectors.evaluation.collect(self.policy, request)

    def ready(self) -> Pausing[None]:
        """Unlike a member of a GPU's group, a trainer has no other run to wait for."""
        yield from ()

    retire = ready

    def fresh_episodes(self, wanted: Sequence[Wanted]) -> Pausing[list[FreshEpisodes]]:
        """Play each. One that names a policy overwrites the weights with that."""
        yield from ()
        most = longest_round(self.config)
        played = []
        for policy, key, first_part, steps in wanted:
            if policy:
                self._set_networks(policy())
            parts = []
            for part, steps_left in enumerate(range(steps, 0, -most), first_part):
                batch = self.play(substream(key, part), min(steps_left, most))
                parts.append((batch.returns, batch.lengths, batch.wrapped))
            returns, lengths, wrapped = map(np.concatenate, zip(*parts, strict=True))
            played.append(FreshEpisodes(returns, int(lengths.sum()), wrapped))
        return played

    def _parts(self) -> list[_Part]:
        normalisers = self._observation_normaliser, self._reward_normaliser
        parts = self.rule, self.estimating, *normalisers, self._critics_memory
        return [part for part in parts if part]

    def state(self) -> Arrays:
        """What the next iteration depends on. Random streams need nothing: they are keyed."""
        state = {"counts": np.array([self.iteration, self.env_steps, self.eval_steps], np.int64)}
        for role, model in self.models.items():
            state |= model.state(role)
        for part in self._parts():
            state |= _copied(part.state())
        return state | self._collectors.training.state()

    def snapshot(self) -> Snapshot:
        return self.state().copy

    def environment_state(self) -> Arrays:
        """The rest of the state, for a user's environment. It takes longer to find than `state`."""
        return self._collectors.instances.state() if self._collectors.instances else {}

    def restore(self, saved: Arrays, exactly: bool = False) -> None:
        """Go back to a state. Raises DamagedCheckpoint if `saved` is not one of this run's.

        With `exactly`, it raises StateLost unless a user's environment is then as it was.
        """
        self.restore_networks(saved)
        instances = self._collectors.instances
        in_place = bool(instances and "copy_keys" in saved and instances.restore(saved))
        if exactly and instances and not in_place:
            raise StateLost
        self._collectors.training.restore(saved, replay=not in_place)

    def take_over(self, saved: Arrays) -> None:
        """Go back to a state, in copies of the environment that are already there."""
        self.restore_networks(saved)
        self._collectors.training.restore(saved, replay=False)

    def environment_remembers(self) -> bool:
        """Whether a user's environment now holds state that outlives `reset`."""
        return bool(self._collectors.instances and self._collectors.instances.remember())

    def restore_networks(self, saved: Arrays) -> None:
        """Restore all but the environments: enough to play, or to learn from a batch in hand."""
        require_state_like(saved, self.state())
        require(saved["counts"].min() >= 0, "counts")
        self._set_networks(saved)

    def _set_networks(self, saved: Arrays) -> None:
        self.iteration, self.env_steps, self.eval_steps = saved["counts"].tolist()
        for role, model in self.models.items():
            model.restore(role, saved)
        for part in self._parts():
            part.restore(_copied({name: saved[name] for name in part.state()}))
        self._rescale_inputs()

    @property
    def wall_s(self) -> float:
        """How long the run has trained so far."""
        return round(clock() - self._began, 6)

    @wall_s.setter
    def wall_s(self, seconds: float) -> None:
        self._began = clock() - seconds


def _critic_figures(values: Doubles, targets: Doubles | None, scale: float) -> dict[str, Any]:
    """How well the critic predicted its targets, before it was fitted to them."""
    if targets is None:
        return {}
    mean_value = summarise(values)[0]
    target_std = summarise(targets)[1]
    error_std = summarise(targets - values)[1]
    explained = None
    if target_std:
        unexplained = error_std / target_std
        explained = 1 - unexplained * unexplained
    return {"value_mean": mean_value * scale, "explained_variance": explained}


def _copied(arrays: Arrays) -> Arrays:
    """A saved state must not change when its owner later works in place."""
    return {name: array.copy() for name, array in arrays.items()}


def require_state_like(saved: Arrays, own: Arrays) -> None:
    """Raise DamagedCheckpoint unless `saved` has the arrays and shapes of a trainer's own state."""
    expected = {name: array for name, array in own.items() if name not in SIMULATIONS}
    require_like(saved, expected, any_length=("estimator_memory",))


def divergence_error(role: str) -> RunError:
    return RunError(
        f"the {role}'s gradient or weights are no longer finite in float32; try a lower "
        f"{'-lr' if role == 'policy' else '-blr'}, --normalize-rewards or --normalize-observations"
    )


def digest(parameters: Floats) -> str:
    """The sixteen hex digits by which the log names a policy."""
    return hashlib.sha256(parameters.data).hexdigest()[:16]
