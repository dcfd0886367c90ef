"""The learner on the CPU."""

from typing import NamedTuple

import numpy as np

from pgterm.estimators import Credit
from pgterm.kernels import descent
from pgterm.kernels.arrays import Doubles, Ints
from pgterm.kernels.descent import Schedule
from pgterm.kernels.losses import Loss, Samples
from pgterm.kernels.moments import divisor, standardise, summarise
from pgterm.kernels.tape import Tape
from pgterm.learn.cpu_model import CpuModel
from pgterm.learn.cpu_trajectories import CpuTrajectories
from pgterm.learn.host_networks import HostNetworks
from pgterm.learn.learner import CriticReport, Plan, PolicyReport, critic_report, policy_report


class Job(NamedTuple):
    """One network's share of an update."""

    model: CpuModel
    loss: Loss
    samples: Samples
    schedule: Schedule


class CpuLearner(HostNetworks):
    def load(
        self, tape: Tape, rewards: Doubles, discount: float, bootstrap: Ints
    ) -> CpuTrajectories:
        self._tape = tape
        self._values, tails = np.zeros((2, len(rewards)))
        if self._critic:
            self._values[:] = self._critic.predict(tape.observations, np.arange(len(rewards)))[:, 0]
            tails[bootstrap] = self._critic.predict(tape.final_observations, bootstrap)[:, 0]
        return CpuTrajectories(rewards, tape.endings, self._values, tails, discount)

    def update(self, credit: Credit, plan: Plan) -> tuple[PolicyReport, CriticReport | None]:
        tape, values, (advantages, targets) = self._tape, self._values, credit
        del self._tape  # so that its memory is free while the next batch is collected
        mean, deviation, _, _ = summarise(advantages)
        if plan.normalize_advantages:
            advantages = np.empty_like(advantages)
            scale = divisor(mean, deviation, plan.unit_free)
            standardise(credit.advantages, mean, scale, advantages)
        samples = self.samples(tape, advantages)

        for_policy, for_critic = plan.schedules(plan.order(len(values)))
        jobs = [Job(self._actor, plan.policy_loss, samples, for_policy)]
        if self._critic and targets is not None:
            valued = samples._replace(
                outputs=values.astype(np.float32).reshape(-1, 1), targets=targets
            )
            jobs.append(Job(self._critic, plan.critic_loss, valued, for_critic))
        steps_before = self._actor.steps
        reports = self._descend_together(jobs)

        steps = self._actor.steps - steps_before
        policy = policy_report(reports[0], steps, self._kl_moved(samples), deviation)
        if targets is None:
            return policy, None
        spreads = summarise(targets)[1], summarise(targets - values)[1]
        return policy, critic_report(
            reports[1][-plan.minibatches :], summarise(values)[0], *spreads
        )

    def _descend_together(self, jobs: list[Job]) -> list[Doubles]:
        """The networks are independent, so threads start on different ones, then help out."""
        shared = [model.prepare(schedule) for model, _, _, schedule in jobs]

        def work(rank: int) -> None:
            for turn in range(rank, rank + len(jobs)):
                model, loss, samples, schedule = jobs[turn % len(jobs)]
                model.descend(rank, loss, samples, schedule, shared[turn % len(jobs)])

        passes = 3 * len(self._values) * sum(schedule.epochs for *_, schedule in jobs)
        chunks = sum(len(each.gradients) for each in shared)
        self._team.run(self._team.worth(self._actor.seconds_for(passes), chunks), work)
        return [descent.reports_made(each) for each in shared]
