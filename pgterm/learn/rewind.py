"""A saved run, brought back to the moment before any of its updates."""

from collections.abc import Generator
from typing import NamedTuple

from msgspec.structs import replace

from pgterm.config import RunConfig
from pgterm.envs.environment import Spaces
from pgterm.estimators import Credit
from pgterm.kernels.arrays import Doubles, Ints
from pgterm.kernels.tape import Tape
from pgterm.kernels.team import Team
from pgterm.learn.cpu import CpuLearner, Job
from pgterm.learn.cpu_model import CpuModel
from pgterm.learn.cpu_trajectories import CpuTrajectories
from pgterm.learn.learner import CriticReport, Plan, PolicyReport
from pgterm.learn.run import checked_environment, team_of
from pgterm.learn.saved import newest_usable, permitted_config, require_same_spaces
from pgterm.learn.trainer import StateLost, Trainer
from pgterm.reports.messages import Progress
from pgterm.store.checkpoints import Arrays, saved_in
from pgterm.store.log import SessionLog

_MOST_KEPT_BYTES = 2**28


class Witness(CpuLearner):
    """The trainer's own learner, which also keeps what went into its last update."""

    trajectories: CpuTrajectories
    credit: Credit
    job: Job  # the policy's, with a copy of the model from before it
    policy_after: CpuModel

    def __init__(self, config: RunConfig, spaces: Spaces, team: Team) -> None:
        super().__init__(config, spaces, team)
        self.watching = False

    def load(
        self, tape: Tape, rewards: Doubles, discount: float, bootstrap: Ints
    ) -> CpuTrajectories:
        self.trajectories = super().load(tape, rewards, discount, bootstrap)
        return self.trajectories

    def update(self, credit: Credit, plan: Plan) -> tuple[PolicyReport, CriticReport | None]:
        self.credit = credit
        return super().update(credit, plan)

    def policy_copy(self) -> CpuModel:
        return self._actor.copy()

    def _descend_together(self, jobs: list[Job]) -> list[Doubles]:
        if not self.watching:
            return super()._descend_together(jobs)
        self.job = jobs[0]._replace(model=self.policy_copy())
        reports = super()._descend_together(jobs)
        self.policy_after = self.policy_copy()  # now, before its inputs are rescaled
        return reports


class Standing(NamedTuple):
    state: Arrays
    recomputed_from: int
    first_difference: int | None  # the first update on the way that did not match the log


class Rewinder:
    """It keeps the states that it passes, so that neighbouring updates open at once."""

    def __init__(self, log: SessionLog, env: str | None) -> None:
        self.log, self.header = log, log.header
        self.config = replace(permitted_config(log, env), device="cpu")
        self.team, self.env = team_of(None), checked_environment(self.config, log.header)
        require_same_spaces(log, self.env.spaces)
        self._kept: dict[int, Standing] = {}
        self._repeats = True  # until training it again from the start has come out differently
        self._from_the_start()

    def _from_the_start(self) -> Standing:
        self.witness = Witness(self.config, self.env.spaces, self.team)
        self.trainer = Trainer(self.config, self.env, self.team, self.witness)
        return Standing(self.trainer.state(), 0, None)

    def close(self) -> None:
        self.team.close()
        self.env.start_afresh()
        self.env.close()

    def go_to(self, update: int) -> Generator[Progress, None, Standing]:
        """Leave the trainer as it was after that many updates."""
        try:
            return (yield from self._forward(self._nearest(update), update))
        except StateLost:
            standing = yield from self._forward(self._from_the_start(), update, stop_astray=True)
        if standing.first_difference is None:
            return standing
        self._repeats = False
        self._kept.clear()
        return (yield from self.go_to(update))

    def _forward(
        self, standing: Standing, update: int, stop_astray: bool = False
    ) -> Generator[Progress, None, Standing]:
        trainer, first = self.trainer, self.trainer.iteration
        while trainer.iteration < update:
            yield Progress(
                f"Recomputing from iteration {first}", trainer.iteration - first, update - first
            )
            # Evaluation is skipped: it has its own random streams, and changes nothing.
            standing = self.after(standing, trainer.learn(trainer.collect())["policy_digest"])
            if stop_astray and standing.first_difference is not None:
                break
        return standing

    def after(self, before: Standing, digest: str) -> Standing:
        """Note the state that the trainer has just reached by an update as the run made it."""
        update, differs = self.trainer.iteration - 1, before.first_difference
        if differs is None and digest != self.log.iterations[update].policy_digest:
            differs = update
        standing = self._kept[update + 1] = Standing(
            self.trainer.state() | self.trainer.environment_state(), before.recomputed_from, differs
        )
        size = sum(array.nbytes for array in standing.state.values())
        while len(self._kept) * size > _MOST_KEPT_BYTES:
            del self._kept[next(iter(self._kept))]
        return standing

    def _nearest(self, update: int) -> Standing:
        kept = max((each for each in self._kept if each <= update), default=0)
        saved = max((each for each in saved_in(self.log.folder) if each <= update), default=0)
        if saved and (
            saved > kept or (saved == kept and self._kept[kept].first_difference is not None)
        ):
            found = newest_usable(self.log, self._restored, update)
            if found and found.recomputed_from >= kept:
                return found
        if not kept:
            return self._from_the_start()
        self.trainer.restore(self._kept[kept].state, exactly=self._repeats)
        return self._kept[kept]

    def _restored(self, saved: Arrays) -> Standing | None:
        if self.env.task and self._repeats and "copy_keys" not in saved:
            return None
        self.trainer.restore(saved, exactly=self._repeats)
        return Standing(saved, self.trainer.iteration, None)
