"""The training loop's body, and everything that it carries from one iteration to the next.

`Trainer.iterate` is the whole algorithm. A Collector plays a batch, an Estimator turns it into
advantages, and an UpdateRule changes the Models.
"""

import hashlib
import math
from typing import Any, NamedTuple

import numpy as np

from pgterm.config import RunConfig
from pgterm.envs.environment import Environment
from pgterm.errors import RunError
from pgterm.estimators import Estimate, Trajectories
from pgterm.kernels import losses
from pgterm.kernels.arrays import Floats
from pgterm.kernels.jit import clock
from pgterm.kernels.losses import Samples
from pgterm.kernels.moments import divisor
from pgterm.kernels.rng import Purpose, stream
from pgterm.kernels.thread_pool import ThreadPool
from pgterm.store.checkpoints import Arrays, require, require_like
from pgterm.store.records import Iteration
from pgterm.training.batches import Batch, BatchRequest, episode_figures
from pgterm.training.collectors import open_collectors
from pgterm.training.devices import Snapshot, open_device
from pgterm.training.estimating import Estimating
from pgterm.training.models import new_models
from pgterm.training.normalisers import ObservationNormaliser, RewardNormaliser, reward_normaliser
from pgterm.training.updates import UPDATE_RULES, Learner, UpdateReport, UpdateRule

# Adam squares each entry of the gradient in float32, which overflows a little above this.
_LARGEST_GRADIENT = 1e18
ANY_LENGTH = ("lane_actions", "estimator_memory")  # among a state's arrays


class StateLost(Exception):
    """The environment held state that the checkpoint does not bring back."""


class UpdateTrace(NamedTuple):
    """What `Trainer.learn` computed. Values and advantages are in `reward_scale`'s unit."""

    trajectories: Trajectories
    estimate: Estimate  # as the estimator gave it
    samples: Samples  # the policy's, whose targets are the advantages after any normalising
    report: UpdateReport
    reward_scale: float
    figures: dict[str, Any]  # for the log, under Iteration's names


class Trainer:
    """A run's networks, normalisers and collectors. It writes nothing: `Run` does that."""

    def __init__(self, config: RunConfig, env: Environment, pool: ThreadPool) -> None:
        self.config, self._env = config, env
        self.device = open_device(config, pool)
        rule = UPDATE_RULES[config.method.update_rule]
        on_host = new_models(config, env.spaces, pool, rule.adam_epsilon)
        self._rule = rule(config, self.device, len(on_host["policy"].parameters()))
        self.models = {role: self.device.model(each) for role, each in on_host.items()}
        self.policy, self.critic = self.models["policy"], self.models.get("critic")
        self._collectors = open_collectors(env, config, pool)
        self.estimating = Estimating(config, env, self.device)
        self.iteration = self.env_steps = self.eval_steps = 0
        self._observation_normaliser = None
        if config.normalize_observations:
            self._observation_normaliser = ObservationNormaliser(
                env.spaces.inputs, env.origin, self.device
            )
            if env.sample is not None:
                self._observation_normaliser.absorb(env.sample)
        self._reward_normaliser = reward_normaliser(config, env.unit_free, self.device)
        self._rescale_inputs()
        self._began = clock()

    def iterate(self) -> Iteration:
        """Collect a batch, learn from it, and evaluate. Returns the log's record of that."""
        batch = self.collect()
        figures = self.learn(batch).figures
        evaluation = self._evaluate()
        self.eval_steps += len(evaluation.tape.rewards) if evaluation else 0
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
        config, device, began = config or self.config, self.device, clock()
        if self._reward_normaliser:
            self._reward_normaliser.absorb_batch(batch.tape)
        trajectories, played = self.load(batch, config)
        estimate = self.estimating.estimate(config, trajectories, batch.tape, self._stream_index)
        estimated = clock()

        (mean, std), critic_figures = self._statistics_of(estimate, trajectories)
        normalising = mean, divisor(mean, std, self._env.unit_free)
        advantages = device.as_targets(
            estimate.advantages, *(normalising if config.normalize_advantages else ())
        )
        annealing = config.annealing(self.iteration, self.env_steps)
        samples = played._replace(targets=advantages)
        policy, critic = Learner(self.policy, samples, annealing * config.learning_rate), None
        if self.critic and estimate.value_targets is not None:
            valued = played._replace(
                outputs=device.as_outputs(trajectories.values),
                targets=device.as_targets(estimate.value_targets),
            )
            critic = Learner(self.critic, valued, annealing * config.baseline_learning_rate)

        rule, stds_before = self._rule_for(config), self.policy.host.network.stds.copy()
        report = rule.update(policy, critic, self._stream_index)
        self._require_finite(report, config)
        kl = report.figures["kl"] if "kl" in report.figures else self._kl_since(batch, stds_before)
        rule.adapt(kl)

        # The log has values and advantages in units of return, whatever they were learnt in.
        scale = self.reward_scale
        figures = {
            "learning_rate": policy.learning_rate,
            "policy_loss": report.policy.loss,
            "entropy": report.policy.entropy,
            "grad_norm": report.policy.gradient_norm,
            "kl": kl,
            "advantage_std": std * scale,
            "policy_digest": digest(self.policy.host.parameters()),
            **report.figures,
        }
        if report.critic:
            figures["baseline_loss"] = report.critic.loss * scale * scale
            figures |= critic_figures

        if self._observation_normaliser:
            self._observation_normaliser.absorb(batch.tape.observations)
            self._rescale_inputs()
        self.iteration += 1
        self.env_steps += len(batch.tape.rewards)
        figures["advantage_s"] = round(estimated - began, 6)
        figures["update_s"] = round(clock() - estimated, 6)
        return UpdateTrace(trajectories, estimate, samples, report, scale, figures)

    def load(self, batch: Batch, config: RunConfig) -> tuple[Trajectories, Samples]:
        """The batch on the device: for this config's estimator, and as samples with no targets yet.

        It changes nothing.
        """
        trajectories = self.device.trajectories(batch, self.reward_scale, config, self.critic)
        return trajectories, self.device.samples(batch.tape, self.policy, self._env.spaces.choices)

    def _rule_for(self, config: RunConfig) -> UpdateRule:
        if config is self.config:
            return self._rule
        other = UPDATE_RULES[config.method.update_rule](config, self.device, self._rule.parameters)
        other.restore(other.state() | _copied(self._rule.state()))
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
        for role, step, flag in (
            ("policy", report.policy, "-lr"),
            ("critic", report.critic, "-blr"),
        ):
            if step and not (
                step.gradient_norm < _LARGEST_GRADIENT and self.models[role].is_finite()
            ):
                raise RunError(
                    f"the {role}'s gradient or weights are no longer finite in float32; "
                    f"try a lower {flag}, --normalize-rewards or --normalize-observations"
                )

    def _kl_since(self, batch: Batch, stds: Floats) -> float:
        """The mean KL from the policy that played the batch, with these stds, to this one."""
        policy, (observations, played) = self.policy.host, batch.spaced_steps()
        rows, unused = np.arange(len(played)), np.empty(played.shape[1], np.float32)
        before = Samples(
            observations, played, played, unused, stds, self._env.spaces.choices, np.empty(0)
        )
        kl = losses.mean_divergence(
            policy.network, before, rows, policy.forward(observations, rows), unused
        )
        return 0.0 if kl < 0 else kl  # rounding can take a tiny one below zero

    def _statistics_of(
        self, estimate: Estimate, trajectories: Trajectories
    ) -> tuple[tuple[float, float], dict[str, Any]]:
        """The advantages' mean and deviation, and the log's figures for the critic as it stands."""
        (advantages, targets), values = estimate, trajectories.values
        if not self.critic or targets is None:
            return self.device.moments(advantages)[0], {}
        found = self.device.moments(advantages, values, targets, targets - values)
        (value_mean, _), (_, total), (_, missed) = found[1:]
        return found[0], {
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

    def _parts(self) -> list[UpdateRule | Estimating | ObservationNormaliser | RewardNormaliser]:
        parts = self._rule, self.estimating, self._observation_normaliser, self._reward_normaliser
        return [part for part in parts if part]

    def state(self) -> Arrays:
        """What the next iteration depends on. Random streams need nothing: they are keyed."""
        return self.snapshot()()

    def snapshot(self) -> Snapshot:
        """`state`, set aside. A GPU keeps it in its own memory until it is asked for."""
        state = {"counts": np.array([self.iteration, self.env_steps, self.eval_steps], np.int64)}
        for role, model in self.models.items():
            state |= model.state(role)
        for part in self._parts():
            state |= _copied(part.state())
        return self.device.snapshot(state | self._collectors.training.state())

    def environment_state(self) -> Arrays:
        """The rest of the state, for a user's environment. It takes longer to find than `state`."""
        return self._collectors.copies.state() if self._collectors.copies else {}

    def restore(self, saved: Arrays, exactly: bool = False) -> None:
        """Go back to a state. Raises DamagedCheckpoint if `saved` is not one of this run's.

        With `exactly`, it raises StateLost unless a user's environment is then as it was.
        """
        self.restore_networks(saved)
        copies = self._collectors.copies
        in_place = bool(copies and "copy_keys" in saved and copies.restore(saved))
        if exactly and copies and not in_place:
            raise StateLost
        self._collectors.training.restore(saved, replay=not in_place)

    def restore_networks(self, saved: Arrays) -> None:
        """Restore all but the environments: enough to play, or to learn from a batch in hand."""
        require_like(saved, self.state(), any_length=ANY_LENGTH)
        require(saved["counts"].min() >= 0, "counts")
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
    return {name: x.copy() if isinstance(x, np.ndarray) else x for name, x in arrays.items()}


def digest(parameters: Floats) -> str:
    """The sixteen hex digits by which the log names a policy."""
    return hashlib.sha256(parameters.tobytes()).hexdigest()[:16]
