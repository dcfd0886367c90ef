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
from pgterm.learn.normalisers import ObservationNormaliser, reward_normaliser
from pgterm.learn.planning import adapted_penalty, plan_for
from pgterm.learn.reporting import digest_if_sound, episode_figures, update_figures
from pgterm.store.checkpoints import Arrays, require, require_like
from pgterm.store.records import Iteration


class _Stateful(Protocol):
    def state(self) -> Arrays: ...
    def restore(self, saved: Arrays) -> None: ...


class StateLost(Exception):
    """The environment held state that the checkpoint does not bring back."""


class Trainer:
    def __init__(
        self, config: RunConfig, env: Environment, team: Team, learner: Learner | None = None
    ) -> None:
        self.config, self._unit_free = config, env.unit_free
        equipment = equip(config, env, team, learner)
        self.learner, self._episodes, self._evaluation, self._lanes, self._copies = equipment
        self.iteration = self.env_steps = self.eval_steps = 0
        self._kl_penalty = config.kl_penalty
        self._observations = None
        if config.normalize_observations:
            self._observations = ObservationNormaliser(env.spaces.inputs, env.origin)
            if env.sample is not None:
                self._observations.absorb(env.sample)
        self._rewards = reward_normaliser(config, env.unit_free)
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
            wall_s=self.wall_s,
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
        plan = plan_for(config, self.iteration, self.env_steps, self._kl_penalty, self._unit_free)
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
        return self._episodes.collect(self._training_request(self.iteration))

    def _evaluate(self) -> Batch | None:
        config, following = self.config, self.iteration
        if not config.eval_batch_size:
            return None
        key = stream(config.seed, Purpose.EVALUATION, following - 1)
        more = not self._lanes and config.position(following, self.env_steps) < config.length
        upcoming = self._training_request(following) if more else None
        request = Request("evaluation", key, config.eval_batch_size)
        return self._evaluation.collect(request, upcoming)

    def play(self, key: int, steps: int) -> Batch:
        """Whole episodes of the policy as it stands. They change nothing in training."""
        return self._evaluation.collect(Request("evaluation", key, steps))

    def bootstrapped(self, batch: Batch) -> Ints:
        """The rows after which the critic's estimate stands in for the rewards to come."""
        config = self.config
        if not config.method.bootstraps:
            return batch.ends[:0]
        endings = batch.tape.endings[batch.ends]
        if config.bootstraps_at_time_limit:
            return batch.ends.compress(endings != tape.TERMINATED)
        return batch.ends.compress(endings == tape.CUT)

    def _rescale_inputs(self) -> None:
        if self._observations:
            self.learner.set_scaler(self._observations.scaler())

    def _parts(self) -> list[_Stateful]:
        return [part for part in (self.learner, self._observations, self._rewards) if part]

    def state(self) -> Arrays:
        """What the next iteration depends on. Random streams need nothing: they are keyed."""
        state: dict[str, Any] = {
            "counts": np.array([self.iteration, self.env_steps, self.eval_steps], np.int64)
        }
        if self.config.method.update == "kl-penalty":
            state["kl_penalty"] = np.array([self._kl_penalty])
        for part in self._parts():
            state |= part.state()
        return state | (self._lanes.state() if self._lanes else {})

    def environment_state(self) -> Arrays:
        """The rest, for a user's environment. It takes longer to find than `state`."""
        return self._copies.state() if self._copies else {}

    def restore(self, saved: Arrays, exactly: bool = False) -> None:
        """Raises DamagedCheckpoint if `saved` is not a state of this run.

        With `exactly`, it raises StateLost unless a user's environment is then as it was.
        """
        self.restore_networks(saved)
        copies = self._copies if "copy_keys" in saved else None
        in_place = bool(copies and copies.restore(saved))
        if exactly and self._copies and not in_place:
            raise StateLost
        if self._lanes:
            self._lanes.restore(saved, retrace=not in_place)

    def restore_networks(self, saved: Arrays) -> None:
        """All but the environments: enough to play, or to learn from a batch in hand."""
        require_like(saved, self.state(), any_length=("lane_actions",))
        require(saved["counts"].min() >= 0, "counts")
        for part in self._parts():
            part.restore(saved)
        self.iteration, self.env_steps, self.eval_steps = saved["counts"].tolist()
        if "kl_penalty" in saved:
            self._kl_penalty = float(saved["kl_penalty"][0])
        self._rescale_inputs()

    @property
    def wall_s(self) -> float:
        """How long the run has trained so far."""
        return round(clock() - self._began, 6)

    @wall_s.setter
    def wall_s(self, seconds: float) -> None:
        self._began = clock() - seconds
