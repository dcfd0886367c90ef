"""The learner on a GPU. The weights, Adam's state and the batch stay there through an update."""

import numpy as np

from pgterm.config import RunConfig
from pgterm.envs.environment import Spaces
from pgterm.estimators import Credit
from pgterm.kernels.arrays import Doubles, Floats, Ints
from pgterm.kernels.cuda import device, sums
from pgterm.kernels.losses import Samples
from pgterm.kernels.moments import divisor
from pgterm.kernels.tape import Tape
from pgterm.kernels.team import Team
from pgterm.learn.cuda.model import CudaModel
from pgterm.learn.cuda.trajectories import CudaTrajectories, PerStep, on_device
from pgterm.learn.host_networks import HostNetworks
from pgterm.learn.learner import CriticReport, Plan, PolicyReport, critic_report, policy_report
from pgterm.store.checkpoints import Arrays


class CudaLearner(HostNetworks):
    """The host's copies serve the steppers that run there, and the checkpoints."""

    def __init__(self, config: RunConfig, spaces: Spaces, team: Team) -> None:
        super().__init__(config, spaces, team)
        self._twins = {role: CudaModel(model) for role, model in self._models.items()}
        self.actor, self.critic = self._twins["policy"], self._twins.get("critic")
        self.choices = device.upload(
            spaces.choices if len(spaces.choices) else np.zeros(1, np.int64)
        )

    def load(
        self, tape: Tape, rewards: Doubles, discount: float, bootstrap: Ints
    ) -> CudaTrajectories:
        self._tape, self._there = tape, on_device(tape)
        rows, there = np.arange(len(rewards)), self._there
        values, tails = (device.upload(np.zeros(len(rewards))) for _ in range(2))
        for seen, wanted, out in (
            (there.observations, rows, values),
            (there.final_observations, bootstrap, tails),
        ):
            if self.critic and len(wanted):
                places = device.upload(wanted)
                device.for_each(
                    sums.scatter_values, len(wanted), self.critic.predict(seen, places), places, out
                )
        self._values = PerStep(values)
        return CudaTrajectories(
            device.upload(rewards), there.endings, self._values, tails, discount
        )

    def update(self, credit: Credit, plan: Plan) -> tuple[PolicyReport, CriticReport | None]:
        there, before = self._there, self.samples(self._tape, np.empty(0))
        del self._tape, self._there
        mean, deviation = credit.advantages.summary()
        scale = divisor(mean, deviation, plan.unit_free)
        scaling = (mean, scale) if plan.normalize_advantages else ()
        played = there.observations, there.actions, there.outputs, there.log_probabilities
        samples = Samples(
            *played, device.upload(before.spread), self.choices, credit.advantages.singles(*scaling)
        )

        for_policy, for_critic = plan.schedules(device.upload(plan.order(len(there.rewards))))
        steps_before = self.actor.steps
        reports = self.actor.descend(plan.policy_loss, samples, for_policy)
        self.actor.to_host()
        policy = policy_report(
            reports, self.actor.steps - steps_before, self._kl_moved(before), deviation
        )
        if not self.critic:
            return policy, None

        targets, values = credit.critic_targets, self._values
        assert targets is not None
        samples = samples._replace(
            outputs=values.singles().reshape(len(there.rewards), 1), targets=targets.singles()
        )
        reports = self.critic.descend(plan.critic_loss, samples, for_critic)
        self.critic.to_host()
        spreads = targets.summary()[1], (targets - values).summary()[1]
        return policy, critic_report(reports[-plan.minibatches :], values.summary()[0], *spreads)

    def set_scaler(self, scaler: Floats) -> None:
        super().set_scaler(scaler)
        for twin in self._twins.values():
            twin.scaler.copy_to_device(scaler)

    def restore(self, saved: Arrays) -> None:
        super().restore(saved)
        for twin in self._twins.values():
            twin.from_host()
