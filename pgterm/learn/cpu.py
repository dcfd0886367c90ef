"""The learner on the CPU."""

import math
from typing import NamedTuple

import numpy as np

from pgterm.config import RunConfig
from pgterm.envs.environment import Spaces
from pgterm.estimators import Credit
from pgterm.kernels import descent, losses, rng
from pgterm.kernels.arrays import Doubles, Floats, Ints
from pgterm.kernels.descent import Schedule
from pgterm.kernels.losses import Loss, Samples
from pgterm.kernels.moments import standardise, summarise
from pgterm.kernels.network import Network
from pgterm.kernels.tape import Tape
from pgterm.kernels.team import Team
from pgterm.learn.cpu_model import CpuModel
from pgterm.learn.cpu_trajectories import CpuTrajectories
from pgterm.learn.initial import first_parameters, shapes
from pgterm.learn.learner import CriticReport, Plan, PolicyReport
from pgterm.store.checkpoints import Arrays

# The KL moved is a mean over states, so evenly spaced ones estimate it for a fraction of a pass.
KL_STATES = 256


class Job(NamedTuple):
    """One network's share of an update."""

    model: CpuModel
    loss: Loss
    samples: Samples
    schedule: Schedule


class CpuLearner:
    def __init__(self, config: RunConfig, spaces: Spaces, team: Team) -> None:
        epsilon = 1e-5 if config.method.is_ppo else 1e-8  # as in CleanRL, and in PyTorch
        self._models = {}
        for role, shape in shapes(config, spaces).items():
            self._models[role] = CpuModel(shape, team, epsilon)
            self._models[role].set_parameters(first_parameters(config, role, shape))
        self._actor, self._critic = self._models["policy"], self._models.get("critic")
        self._choices, self._team = spaces.choices, team

    @property
    def policy(self) -> Network:
        return self._actor.network

    def load(
        self, tape: Tape, rewards: Doubles, discount: float, bootstrap: Ints
    ) -> CpuTrajectories:
        self._tape, self._rows = tape, np.arange(len(rewards))
        self._values, tails = np.zeros((2, len(rewards)))
        if self._critic:
            self._values[:] = self._critic.predict(tape.observations, self._rows)[:, 0]
            tails[bootstrap] = self._critic.predict(tape.final_observations, bootstrap)[:, 0]
        return CpuTrajectories(rewards, tape.endings, self._values, tails, discount)

    def update(self, credit: Credit, plan: Plan) -> tuple[PolicyReport, CriticReport | None]:
        tape, advantages = self._tape, credit.advantages
        del self._tape  # so that its memory is free while the next batch is collected
        mean, deviation, _, _ = summarise(advantages)
        if plan.normalize_advantages:
            advantages = np.empty_like(advantages)
            standardise(credit.advantages, mean, deviation, advantages)
        samples = self.samples(tape, advantages)

        order, batches, max_norm = self._order(plan), plan.minibatches, plan.max_norm
        steps = Schedule(
            order, plan.policy_epochs, batches, plan.policy_rate, max_norm, plan.max_kl
        )
        jobs = [Job(self._actor, plan.policy_loss, samples, steps)]
        if self._critic:
            steps = Schedule(order, plan.critic_epochs, batches, plan.critic_rate, max_norm)
            assert credit.critic_targets is not None
            values = self._values.astype(np.float32).reshape(-1, 1)
            targets = samples._replace(outputs=values, targets=credit.critic_targets)
            jobs.append(Job(self._critic, plan.critic_loss, targets, steps))
        steps_before = self._actor.steps
        reports = self._descend_together(jobs)

        outcome = self._actor.steps - steps_before, self._kl_moved(samples), deviation
        policy = PolicyReport._make([*_means(reports[0]), *outcome])
        return policy, self._critic_report(credit, reports[1][-batches:]) if self._critic else None

    def samples(self, tape: Tape, advantages: Doubles) -> Samples:
        played = tape.observations, tape.actions, tape.outputs, tape.log_probabilities
        return Samples(*played, self.policy.spread.copy(), self._choices, advantages)

    def _order(self, plan: Plan) -> Ints:
        if plan.minibatches == 1:
            return self._rows[np.newaxis]
        order = np.empty((plan.policy_epochs, len(self._rows)), np.int64)
        rng.fill_permutations(plan.shuffle_key, order)
        return order

    def _descend_together(self, jobs: list[Job]) -> list[Doubles]:
        """The networks are independent, so threads start on different ones, then help out."""
        shared = [model.prepare(schedule) for model, _, _, schedule in jobs]

        def work(rank: int) -> None:
            for turn in range(rank, rank + len(jobs)):
                model, loss, samples, schedule = jobs[turn % len(jobs)]
                model.descend(rank, loss, samples, schedule, shared[turn % len(jobs)])

        passes = 3 * len(self._rows) * sum(schedule.epochs for *_, schedule in jobs)
        chunks = sum(len(each.gradients) for each in shared)
        self._team.run(self._team.worth(self._actor.seconds_for(passes), chunks), work)
        return [descent.reports_made(each) for each in shared]

    def _kl_moved(self, samples: Samples) -> float:
        rows = np.arange(0, len(self._rows), math.ceil(len(self._rows) / KL_STATES))
        outputs = self._actor.predict(samples.observations, rows)
        scratch = np.empty(outputs.shape[1], np.float32)
        kl = losses.mean_divergence(self.policy, samples, rows, outputs, scratch)
        return 0.0 if kl < 0 else kl  # rounding can take a tiny one below zero

    def _critic_report(self, credit: Credit, last_epoch: Doubles) -> CriticReport:
        assert credit.critic_targets is not None
        spread = summarise(credit.critic_targets)[1]
        missed = summarise(credit.critic_targets - self._values)[1]
        means = _means(last_epoch)
        return CriticReport(
            loss=means[losses.LOSS],
            gradient_norm=means[descent.GRADIENT_NORM],
            value_mean=summarise(self._values)[0],
            explained_variance=1 - (missed / spread) * (missed / spread) if spread else None,
        )

    def set_scaler(self, scaler: Floats) -> None:
        for model in self._models.values():
            model.network.scaler[:] = scaler

    def parameters(self) -> dict[str, Floats]:
        return {role: model.parameters() for role, model in self._models.items()}

    def state(self) -> Arrays:
        states = [model.state(role) for role, model in self._models.items()]
        return {name: array for state in states for name, array in state.items()}

    def restore(self, saved: Arrays) -> None:
        for role, model in self._models.items():
            model.restore(role, saved)


def _means(reports: Doubles) -> list[float]:
    return [total / len(reports) for total in reports.sum(axis=0).tolist()]
