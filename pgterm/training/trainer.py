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
from pgterm.kernels.arrays import Floats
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

SIMULATIONS = ("lane_states", "lane_actions")  # a state has either, and its collector checks it


class _Part(Protocol):
    """Whatever else a checkpoint holds the state of."""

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
        if config.device == "cpu":
            sharing.expect(lambda: kernels_of(config, env), pool.size)
        self.device = device or open_device(config, env.spaces, pool)
        rule = UPDATE_RULES[config.method.update_rule]
        self.models = new_models(config, env.spaces, pool, rule.adam_epsilon)
        self.rule = rule(config, self.device, len(self.models["policy"].parameters()))
        self.policy, self.critic = self.models["policy"], self.models.get("critic")
        self._collectors = open_collectors(env, config, pool)
        self.estimating = Estimating(config, env)
        self.iteration = self.env_steps = self.eval_steps = 0
        self._observation_normaliser = None
        if config.normalize_observations:
            self._observation_normaliser = ObservationNormaliser(env.spaces, env.origin)
            if env.sample is not None:
                self._observation_normaliser.absorb(env.sample)
        self._reward_normaliser = reward_normaliser(config, env.conventions)
        copies = config.copies if config.method.has_fixed_batches and self.critic else 0
        self._critics_memory = CriticsMemory(copies, self.policy.network.memory)
        self._rescale_inputs()
        self._began = clock()

    def iterate(self) -> Iteration:
        """Collect a batch, learn from it, and evaluate. Returns the log's record of that."""
        batch = self.collect()
        figures = self.learn(batch).figures
        evaluation = self._evaluate()
        self.eval_steps += len(evaluation.rollout.rewards) if evaluation else 0
        return Iteration(
            iteration=self.iteration - 1,
            env_steps=self.env_steps,
            eval_steps=self.eval_steps,
            wall_s=self.wall_s,
            **episode_figures("train", batch),
            **episode_figures("eval", evaluation),
            **figures,
            info=batch.info,
            eval_info=evaluation.info if evaluation else None,
            wrapped=wrapped_figures(batch, evaluation) if self._env.reshaped else None,
            collect_s=round(batch.seconds, 6),
            evaluate_s=round(evaluation.seconds, 6) if evaluation else 0.0,
        )

    @property
    def _stream_index(self) -> int:
        """The iteration as random streams count it: a branch draws what its parent would have."""
        return self.iteration + (self.config.parent.iterations if self.config.parent else 0)

    def collect(self) -> Batch:
        """Play this iteration's batch with the current policy."""
        return self._collectors.training.collect(self.policy, self._training_request())

    def learn(self, batch: Batch, config: RunConfig | None = None) -> UpdateTrace:
        """Estimate the advantages, and update the networks.

        Another `config` tries its estimator, update rule and step sizes on the same networks.
        """
        began, rule = clock(), self._rule_for(config or self.config)
        rule.config = config = settings_at(config or self.config, self.iteration, self.env_steps)
        if self._reward_normaliser:
            self._reward_normaliser.absorb_batch(batch.rollout)
        valued = self._valued(batch)
        trajectories, played = self._scans(batch, config, valued), self._samples(batch)
        estimate = self.estimating.estimate(config, trajectories, batch.rollout, self._stream_index)
        estimated = clock()

        (mean, std), critic_figures = self._statistics_of(estimate, trajectories)
        if std <= trajectories.rounding:
            std = 0.0
        advantages = estimate.advantages
        if config.normalize_advantages:
            advantages = np.empty_like(advantages)
            unit = divisor(mean, std, self._env.conventions.floors)
            standardise(estimate.advantages, mean, unit, advantages)
        samples = played._replace(targets=advantages)
        policy, critic = Learner(self.policy, samples, config.learning_rate), None
        if self.critic and valued and estimate.value_targets is not None:
            targets = estimate.value_targets
            own = played._replace(outputs=valued.outputs, targets=targets, memory=valued.memory)
            critic = Learner(self.critic, own, config.baseline_learning_rate)

        stops = independent_stops(batch, self.config)
        if rule.measures_noise:
            report = rule.update(
                policy._replace(cuts=cuts_among(stops)), critic, self._stream_index
            )
            noise = Noise.of(report.policy)
        else:
            noise = noise_apart(self.policy, samples, stops, config)
            report = rule.update(policy, critic, self._stream_index)
        self._require_finite(report, config)
        kl = report.figures["kl"] if "kl" in report.figures else self._kl_since(played)
        rule.adapt(kl)

        # The log has values and advantages in units of return, whatever they were learnt in.
        scale = self.reward_scale
        figures = {
            "learning_rate": policy.learning_rate,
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
            figures |= critic_figures

        if self._observation_normaliser:
            self._observation_normaliser.absorb_stored(batch.rollout.observations)
            self._rescale_inputs()
        if valued:
            self._critics_memory.move_on(valued)
        self.iteration += 1
        self.env_steps += len(batch.rollout.rewards)
        figures["advantage_s"] = round(estimated - began, 6)
        figures["update_s"] = round(clock() - estimated, 6)
        return UpdateTrace(trajectories, estimate, samples, report, scale, figures)

    def load(self, batch: Batch, config: RunConfig) -> tuple[Scans, Samples]:
        """The batch for this config's estimator, and as samples with no targets yet.

        It changes nothing.
        """
        return self._scans(batch, config, self._valued(batch)), self._samples(batch)

    def _valued(self, batch: Batch) -> Unrolled | None:
        return unrolled(self.critic, batch, self._critics_memory.carried) if self.critic else None

    def _samples(self, batch: Batch) -> Samples:
        policy, memory = self.policy, NO_MEMORY
        if policy.network.memory:
            memory = unrolled(policy, batch, batch.memories).memory
        return samples_of(
            batch.rollout, policy.network.stds.copy(), self._env.spaces.choices, memory
        )

    def _scans(self, batch: Batch, config: RunConfig, valued: Unrolled | None) -> Scans:
        rollout, rewards = batch.rollout, batch.rollout.rewards / self.reward_scale
        values, bootstrap_values = np.zeros((2, len(rewards)))
        if self.critic and valued:
            values[:] = valued.outputs[:, 0]
            rows = bootstrapped_rows(batch, config)
            bootstrap_values[rows] = valued.at_next_step(self.critic, batch, rows)[:, 0]
        rounding = 0.0
        if self._env.task:  # a built-in task's rewards never cancel
            rounding = rounding_of_returns(rollout.rewards, rollout.endings) / self.reward_scale
        return Scans(rewards, rollout.endings, values, bootstrap_values, config.discount, rounding)

    def _rule_for(self, config: RunConfig) -> UpdateRule:
        if config is self.config:
            return self.rule
        other = UPDATE_RULES[config.method.update_rule](config, self.device, self.rule.parameters)
        other.restore(other.state() | _copied(self.rule.state()))
        return other

    def _require_finite(self, report: UpdateReport, config: RunConfig) -> None:
        if (
            config.plugin
            and config.plugin.kind == "surrogate"
            and not math.isfinite(report.policy.loss)
        ):
            raise RunError(
                f"{config.estimator} gave NaN or infinity, or raised: it must give a number at "
                "any ratio above 0 and any advantage"
            )
        for role, step in (("policy", report.policy), ("critic", report.critic)):
            if step and not (
                step.gradient_norm < losses.LARGEST_GRADIENT and self.models[role].is_finite()
            ):
                raise divergence_error(role)

    def _kl_since(self, played: Samples) -> float:
        """The mean KL from the policy that played these samples to this one."""
        policy, steps = self.policy, len(played.observations)
        # With memory, a step's outputs need all the steps before it.
        spacing = 1 if policy.network.memory else math.ceil(steps / losses.KL_STATES)
        rows, room = np.arange(0, steps, spacing), np.empty(policy.shape.outputs, np.float32)
        outputs = policy.forward(played.observations, rows, played.memory)
        kl = losses.mean_divergence(policy.network, played, rows, outputs, room)
        return 0.0 if kl < 0 else kl  # rounding can take a tiny one below zero

    def _statistics_of(
        self, estimate: Estimate, trajectories: Scans
    ) -> tuple[tuple[float, float], dict[str, Any]]:
        """The advantages' mean and deviation, and the log's figures for the critic as it stands."""
        (advantages, targets), values = estimate, trajectories.values
        if not self.critic or targets is None:
            return summarise(advantages)[:2], {}
        value_mean = summarise(values)[0]
        total, missed = summarise(targets)[1], summarise(targets - values)[1]
        return summarise(advantages)[:2], {
            "value_mean": value_mean * self.reward_scale,
            "explained_variance": 1 - (missed / total) * (missed / total) if total else None,
        }

    @property
    def reward_scale(self) -> float:
        """What rewards are divided by, and so the unit of the critic's values."""
        return self._reward_normaliser.scale() if self._reward_normaliser else 1.0

    def _rescale_inputs(self) -> None:
        if self._observation_normaliser:
            scaler = self._observation_normaliser.scaler()
            for model in self.models.values():
                model.set_scaler(scaler)

    def _training_request(self) -> BatchRequest:
        key = stream(self.config.seed, Purpose.TRAINING, self._stream_index)
        return BatchRequest("training", key, self.config.batch_size, self.config.group)

    def _evaluate(self) -> Batch | None:
        config, collectors = self.config, self._collectors
        if not config.eval_batch_size:
            return None
        key = stream(config.seed, Purpose.EVALUATION, self._stream_index - 1)
        request = BatchRequest("evaluation", key, config.eval_batch_size, greedy=config.eval_greedy)
        more = config.position(self.iteration, self.env_steps) < config.length
        shared = more and collectors.evaluation is collectors.training
        upcoming = self._training_request() if shared else None
        return collectors.evaluation.collect(self.policy, request, upcoming)

    def play(self, key: int, steps: int, as_in_training: bool = False) -> Batch:
        """Whole episodes of the current policy, from the stream `key`. Training never notices."""
        how = (self.config.group, False) if as_in_training else (1, self.config.eval_greedy)
        request = BatchRequest("evaluation", key, steps, *how)
        return self._collectors.evaluation.collect(self.policy, request)

    def ready(self) -> Pausing[None]:
        """It waits for no other run."""
        yield from ()

    retire = ready

    def fresh_episodes(self, wanted: Sequence[Wanted]) -> Pausing[list[FreshEpisodes]]:
        """Play each. One that names a policy overwrites the weights with that."""
        yield from ()
        played, most = [], longest_round(self.config)
        for policy, key, first_part, steps in wanted:
            if policy:
                self._set_networks(policy())
            parts = enumerate(range(steps, 0, -most), first_part)
            batches = (self.play(substream(key, part), min(left, most)) for part, left in parts)
            figures = [(each.returns, each.lengths, each.wrapped) for each in batches]
            returns, lengths, wrapped = map(np.concatenate, zip(*figures, strict=True))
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
        """`state`, set aside."""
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
        """Go back to a state, in instances of the environment that were handed down there."""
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


def _copied(arrays: Arrays) -> Arrays:
    """A saved state must not change when its owner later works in place."""
    return {name: array.copy() for name, array in arrays.items()}


def require_state_like(saved: Arrays, own: Arrays) -> None:
    """Raise DamagedCheckpoint unless it is like a trainer's own state, but for the simulations."""
    expected = {name: array for name, array in own.items() if name not in SIMULATIONS}
    require_like(saved, expected, any_length=("estimator_memory",))


def divergence_error(role: str) -> RunError:
    """The error for a network whose update overflowed."""
    return RunError(
        f"the {role}'s gradient or weights are no longer finite in float32; try a lower "
        f"{'-lr' if role == 'policy' else '-blr'}, --normalize-rewards or --normalize-observations"
    )


def digest(parameters: Floats) -> str:
    """The sixteen hex digits by which the log names a policy."""
    return hashlib.sha256(parameters.data).hexdigest()[:16]
