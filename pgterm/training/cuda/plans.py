"""A run's config, as the records that a group's kernels read."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from pgterm.config import RunConfig
from pgterm.config.schedules import SCHEDULABLE, ramps
from pgterm.kernels.cuda.layout import padded
from pgterm.kernels.cuda.state import DESCENT, LIMIT, REQUEST, ROLES, SETTINGS, Among, Scan
from pgterm.kernels.rng import Purpose, parent_key
from pgterm.kernels.rollout import buffer
from pgterm.training.batches import first_bootstrapped, samples_of
from pgterm.training.cuda.networks import New, describe_descent
from pgterm.training.noise import measured_share
from pgterm.training.trainer import Trainer
from pgterm.training.updates import Descending, Learner

_AMONG_GROUPS = {"rloo": Among.LEAVE_ONE_OUT, "grpo": Among.STANDARDISED}


class Plans(NamedTuple):
    """What an iteration is to do, with a row for each run."""

    settings: Any
    descents: Any
    training: Any
    evaluation: Any


def new_plans(runs: int, new: New) -> Plans:
    return Plans(
        settings=new(runs, dtype=SETTINGS),
        descents=new(runs, len(ROLES), dtype=DESCENT),
        training=new(runs, dtype=REQUEST),
        evaluation=new(runs, dtype=REQUEST),
    )


@dataclass(frozen=True)
class _Formula:
    """A number for each step: one of the scans, plus a multiple of the critic's values."""

    scan: Scan = Scan.NONE
    values: float = 0.0

    def __add__(self, other: "_Formula") -> "_Formula":
        assert other.scan is Scan.NONE
        return _Formula(self.scan, self.values + other.values)

    def __sub__(self, other: "_Formula") -> "_Formula":
        return self + _Formula(other.scan, -other.values)


class _Formulas:
    """Stands in for `Trajectories`, so that an estimator's own function yields its formulas."""

    values = _Formula(values=1.0)
    n_step = 1

    def whole_return(self) -> _Formula:
        return _Formula(Scan.WHOLE_RETURN)

    def reward_to_go(self) -> _Formula:
        return _Formula(Scan.REWARD_TO_GO)

    def n_step_return(self, n: int) -> _Formula:
        self.n_step = n
        return _Formula(Scan.N_STEP)

    def gae(self, trace_decay: float) -> _Formula:
        return _Formula(Scan.GAE)  # at --gae-lambda, which a schedule may move


def _write_estimator(settings: Any, config: RunConfig) -> None:
    batch = _Formulas()
    settings.among = _AMONG_GROUPS.get(config.estimator, Among.ALONE)
    if settings.among:
        advantages = batch.whole_return()
        targets = None
    else:
        advantages, targets = config.method.estimate(batch, config)
    formulas = advantages, targets or _Formula()
    settings.scans[:] = [each.scan for each in formulas]
    settings.multiples[:] = [each.values for each in formulas]
    settings.n_step = batch.n_step


def share_measured_on_gpu(config: RunConfig) -> float:
    """The share of a batch from which the gradient's noise is measured."""
    if config.method.reuses_batch:
        return measured_share(config) / 2  # as these passes leave the critic's half of the GPU idle
    return 0.5  # whole episodes take far longer to play than to learn from


def _write_settings(settings: Any, config: RunConfig) -> None:
    _write_estimator(settings, config)
    settings.discount = config.discount
    settings.has_critic = config.method.has_critic
    settings.bootstraps_from = first_bootstrapped(config)
    settings.normalize_advantages = config.normalize_advantages
    settings.normalize_observations = config.normalize_observations
    settings.normalize_rewards = config.normalize_rewards
    settings.anneal_horizon = config.anneal_horizon or 0
    settings.annealed_before = config.annealed_before
    settings.anneals_by_steps = bool(config.total_steps)
    moving = ramps(config)
    settings.ramps[:] = [moving.get(name) or [getattr(config, name)] * 3 for name in SCHEDULABLE]
    settings.measured_share = share_measured_on_gpu(config)
    settings.aimed_kl = config.target_kl or 0.0


def _write_descents(records: Any, trainer: Trainer) -> None:
    """The update rule describes its own descents, on a batch with no samples."""
    config = trainer.config
    assert isinstance(trainer.rule, Descending)
    empty = buffer.new_rollout(0, 0, 0, 0)
    samples = samples_of(empty, trainer.policy.network.stds, np.zeros(0, np.int64))
    policy = Learner(trainer.policy, samples, config.learning_rate)
    critic = None
    if trainer.critic:
        critic = Learner(trainer.critic, samples, config.baseline_learning_rate)
    for record, descent in zip(records, trainer.rule.descents(policy, critic, 0), strict=False):
        describe_descent(record, descent)
        record.key = parent_key(config.seed, Purpose.SHUFFLING)


def _write_request(
    request: Any, config: RunConfig, purpose: Purpose, steps: int, group: int
) -> None:
    request.key = parent_key(config.seed, purpose)
    request.noise = config.action_noise_std
    request.steps = steps
    request.group = group
    request.counters[LIMIT] = most_episodes(steps, group)


def most_episodes(steps: int, group: int) -> int:
    """How many episodes a batch could need, if each had one step."""
    return padded(steps, group)


def write_plans(plans: Plans, run: int, trainer: Trainer) -> None:
    """Write a run's rows, but for what changes from one iteration to the next."""
    config = trainer.config
    _write_settings(plans.settings[run], config)
    _write_descents(plans.descents[run], trainer)
    purpose = Purpose.COPIES if config.method.has_fixed_batches else Purpose.TRAINING
    _write_request(plans.training[run], config, purpose, config.batch_size, config.group)
    _write_request(plans.evaluation[run], config, Purpose.EVALUATION, config.eval_batch_size, 1)
    plans.evaluation[run].greedy = config.eval_greedy
