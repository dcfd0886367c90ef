"""Batches from an environment in Python. Workers play them where that pays and is safe."""

from collections import deque

from pgterm.config import RunConfig
from pgterm.envs.catalogue import STEP_CAP
from pgterm.envs.gym.environment import GymEnvironment
from pgterm.envs.gym.wrappers import time_limit_of
from pgterm.envs.infos import MOST_KEYS
from pgterm.errors import notice
from pgterm.kernels.compiler.thread_pool import ThreadPool
from pgterm.kernels.rollout import acting
from pgterm.kernels.rollout.buffer import TIME_LIMIT, RolloutBuffer, section
from pgterm.store.checkpoints import Arrays
from pgterm.training.batches import BatchRequest, RolloutWithInfos
from pgterm.training.collectors import Collectors, EpisodeCollector, FixedBatchCollector
from pgterm.training.gym.instances import SavedInstances
from pgterm.training.gym.player import Player
from pgterm.training.gym.workers import Workers
from pgterm.training.models import Model


class PythonEpisodes(EpisodeCollector):
    """Whole episodes, one after another. Evaluation has its own copy of the environment."""

    _env: GymEnvironment

    def __init__(
        self, env: GymEnvironment, config: RunConfig, pool: ThreadPool, workers: Workers
    ) -> None:
        super().__init__(env, config, pool)
        self._player, self._workers = Player(env), workers
        self._instance = None if config.method.has_fixed_batches else env.new_states(1)[0]

    def _conditions(self, policy: Model) -> object:
        return super()._conditions(policy), self._workers.shared_state()

    def _worth_together(self, requests: list[BatchRequest]) -> bool:
        return self._workers.take_episodes

    def _play(self, policy: Model, requests: list[BatchRequest]) -> list[RolloutBuffer]:
        actor = self._actors_for(policy)[0]
        rollouts = self._workers.episodes(actor, requests, self._typical_length)
        rollouts = rollouts or [self._play_here(actor, requests[0])]
        return [_with_notices(rollout, self._env) for rollout in rollouts]

    def _play_here(self, actor: acting.Actor, request: BatchRequest) -> RolloutBuffer:
        dynamics = self._env.dynamics
        own = self._instance if request.purpose == "training" else None
        with dynamics.playing(aside=not own):
            instance = own or dynamics.evaluation_state()
            played = self._player.episodes(actor, instance, request)
            rollout, filled = deque(played, maxlen=1).pop()  # the last that it yields
        return RolloutWithInfos.of(section(rollout, 0, filled), rollout.infos)


class PythonFixedBatches(FixedBatchCollector):
    """--num-envs copies, played by the workers, or else by this process's instances."""

    _env: GymEnvironment

    def __init__(
        self, env: GymEnvironment, config: RunConfig, pool: ThreadPool, workers: Workers
    ) -> None:
        super().__init__(env, config, pool)
        self._player, self._workers = Player(env), workers
        # Whether each must first replay the episodes in progress, to be where the copies stand.
        self._instances_behind = self._workers_behind = False

    def _play(self, policy: Model, steps: int) -> RolloutBuffer:
        actor = self._actors_for(policy)[0]
        if rollout := self._workers.copies(actor, self._copies, steps, self._workers_behind):
            self._instances_behind, self._workers_behind = True, False
            return _with_notices(rollout, self._env)
        if self._instances_behind:
            self._replay()
        with self._env.dynamics.playing():
            rollout = self._player.copies(actor, self._states, self._copies, steps)
        return _with_notices(rollout, self._env)

    def _replay(self) -> None:
        dynamics, copies = self._env.dynamics, self._copies
        with dynamics.playing():
            for copy, instance in enumerate(self._states):
                if copies.ages[copy] or not self._instances_behind:
                    acting.replay_copy(dynamics, instance, copies, copy)
        self._instances_behind = False

    def restore(self, saved: Arrays, replay: bool = True) -> None:
        self._instances_behind, self._workers_behind = False, True
        super().restore(saved, replay)
        # The checkpoint of a run whose workers played holds no episodes of these instances.
        self._instances_behind = not replay and any(instance.key < 0 for instance in self._states)


def python_collectors(env: GymEnvironment, config: RunConfig, pool: ThreadPool) -> Collectors:
    workers = Workers(env, pool)
    copies = None
    if config.method.has_fixed_batches:
        copies = PythonFixedBatches(env, config, pool, workers)
    episodes = PythonEpisodes(env, config, pool, workers)
    instances = SavedInstances(env.dynamics) if env.task else None
    return Collectors(copies or episodes, episodes, instances)


def _with_notices(rollout: RolloutBuffer, env: GymEnvironment) -> RolloutBuffer:
    _tell_of_lengths(rollout, env)
    if isinstance(rollout, RolloutWithInfos) and not env.dynamics.infos_told:
        keys = {key for info in rollout.infos for key in info.numbers}
        if len(keys) > MOST_KEYS:
            env.dynamics.infos_told = True
            notice(
                "%s has %d numbers in its info. The log keeps %d: any with success in its name, "
                "and then the commonest.",
                env.dynamics.config.env,
                len(keys),
                MOST_KEYS,
            )
    return rollout


def _tell_of_lengths(rollout: RolloutBuffer, env: GymEnvironment) -> None:
    """Give notice, once, of episodes that ended at an unexpected length."""
    dynamics, limit, config = env.dynamics, env.time_limit, env.dynamics.config
    lengths = rollout.lengths[rollout.endings == TIME_LIMIT]
    if dynamics.length_told or not len(lengths):
        return
    if lengths.max() == limit and not time_limit_of(dynamics.training[0].env):
        dynamics.length_told = True
        notice(
            "%s has no time limit, and an episode was cut at %s steps%s.",
            config.env,
            f"{limit:,}",
            "; --ep-len sets a limit" if limit == STEP_CAP else "",
        )
    elif config.ep_len and lengths.min() < limit:
        dynamics.length_told = True
        notice(
            "%s truncated an episode itself after %d steps, short of --ep-len %d.",
            config.env,
            lengths.min(),
            limit,
        )
