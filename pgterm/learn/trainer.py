"""The training loop's body, and everything that it carries from one iteration to the next."""

from typing import Any, Protocol

import numpy as np

from pgterm.config import RunConfig
from pgterm.envs.environment import Environment
from pgterm.envs.episodes import Request
from pgterm.envs.players import Batch
from pgterm.kernels import tape
from pgterm.kernels.arrays import Ints
from pgterm.kernels.jit import clock
from pgterm.kernels.rng import Purpose, stream
from pgterm.kernels.team import Team
from pgterm.learn.devices import equip
from pgterm.learn.learner import Learner
from pgterm.learn.normalisers import ObservationNormaliser, RewardNormaliser
from pgterm.learn.planning import adapted_penalty, plan_for
from pgterm.learn.reporting import digest_if_sound, episode_figures, update_figures
from pgterm.store.checkpoints import Arrays, require, require_like
from pgterm.store.records import Iteration


class _Stateful(Protocol):
    def state(self) -> Arrays: ...
    def restore(self, saved: Arrays) -> None: ...


class Trainer:
    def __init__(
        self, config: RunConfig, env: Environment, team: Team, learner: Learner | None = None
    ) -> None:
        self.config = config
        self.learner, self.episodes, self._lanes = equip(config, env, team, learner)
        self.iteration = self.env_steps = self.eval_steps = 0
        self._kl_penalty = config.kl_penalty
        lanes = config.num_envs if config.method.is_ppo else 1
        self._observations = (
            ObservationNormaliser(env.spaces.inputs) if config.normalize_observations else None
        )
        self._rewards = (
            RewardNormaliser(lanes, config.discount) if config.normalize_rewards else None
        )
        self._rescale_inputs()
        self._began = clock()

    def iterate(self) -> Iteration:
        """Collect a batch, learn from it, and evaluate."""
        batch = self.collect()
        figures = self.learn(batch)
        evaluation = self._evaluate()
        self.eval_steps += len(evaluation.tape.rewards) if evaluation else 0
        return Iteration(
            iteration=self.iteration - 1,
            env_steps=self.env_steps,
            eval_steps=self.eval_steps,
            wall_s=round(clock() - self._began, 6),
            **episode_figures("train", batch),
            **episode_figures("eval", evaluation),
            **figures,
            collect_s=round(batch.seconds, 6),
            evaluate_s=round(evaluation.seconds, 6) if evaluation else 0.0,
        )

    def learn(self, batch: Batch) -> dict[str, Any]:
        """Assign credit and update the networks. Returns the update's figures for the log."""
        config, learner, began = self.config, self.learner, clock()
        scale = self._rewards.scale_after(batch.tape) if self._rewards else 1.0
        rewards = batch.tape.rewards / scale
        trajectories = learner.load(batch.tape, rewards, config.discount, self.bootstrapped(batch))
        credit = config.method.credit(trajectories, config)

        credited = clock()
        plan = plan_for(config, self.iteration, self.env_steps, self._kl_penalty)
        policy, critic = learner.update(credit, plan)
        digest = digest_if_sound(learner.parameters(), policy, critic)
        if config.target_kl and config.method.update == "kl-penalty":
            self._kl_penalty = adapted_penalty(self._kl_penalty, policy.kl, config.target_kl)
        if self._observations:
            self._observations.absorb(batch.tape.observations)
            self._rescale_inputs()
        self.iteration, self.env_steps = self.iteration + 1, self.env_steps + len(rewards)
        return update_figures(plan, policy, critic, scale) | {
            "advantage_s": round(credited - began, 6),
            "update_s": round(clock() - credited, 6),
            "policy_digest": digest,
        }

    @property
    def reward_scale(self) -> float:
        """What rewards are divided by, and so the unit of the critic's values."""
        return self._rewards.scale() if self._rewards else 1.0

    def _training_request(self, iteration: int) -> Request:
        key = stream(self.config.seed, Purpose.TRAINING, iteration)
        return Request("training", key, self.config.batch_size)

    def collect(self) -> Batch:
        if self._lanes:
            return self._lanes.collect(self.config.batch_size)
        return self.episodes.collect(self._training_request(self.iteration))

    def _evaluate(self) -> Batch | None:
        config, following = self.config, self.iteration
        if not config.eval_batch_size:
            return None
        key = stream(config.seed, Purpose.EVALUATION, following - 1)
        more = not self._lanes and config.position(following, self.env_steps) < config.length
        upcoming = self._training_request(following) if more else None
        return self.episodes.collect(Request("evaluation", key, config.eval_batch_size), upcoming)

    def bootstrapped(self, batch: Batch) -> Ints:
        """The rows after which the critic's estimate stands in for the rewards to come."""
        config = self.config
        if not config.method.bootstraps:
            return batch.ends[:0]
        endings = batch.tape.endings[batch.ends]
        # Undiscounted, a task that could go on for ever has no finite value to bootstrap from.
        if config.time_limit == "bootstrap" and config.discount < 1:
            return batch.ends.compress(endings != tape.TERMINATED)
        return batch.ends.compress(endings == tape.CUT)

    def _rescale_inputs(self) -> None:
        if self._observations:
            self.learner.set_scaler(self._observations.scaler())

    def _parts(self) -> list[_Stateful]:
        parts = self.learner, self._observations, self._rewards, self._lanes
        return [part for part in parts if part]

    def state(self) -> Arrays:
        """All that the next iteration depends on. Random streams need nothing: they are keyed."""
        state: dict[str, Any] = {
            "counts": np.array([self.iteration, self.env_steps, self.eval_steps], np.int64)
        }
        if self.config.method.update == "kl-penalty":
            state["kl_penalty"] = np.array([self._kl_penalty])
        for part in self._parts():
            state |= part.state()
        return state

    def restore(self, saved: Arrays) -> None:
        """Raises DamagedCheckpoint if `saved` is not a state of this run."""
        require_like(saved, self.state(), any_length=("lane_actions",))
        require(saved["counts"].min() >= 0, "counts")
        for part in self._parts():
            part.restore(saved)
        self.iteration, self.env_steps, self.eval_steps = saved["counts"].tolist()
        if "kl_penalty" in saved:
            self._kl_penalty = float(saved["kl_penalty"][0])
        self._rescale_inputs()

    def set_clock(self, wall_s: float) -> None:
        """Say how long the run has trained so far."""
        self._began = clock() - wall_s
