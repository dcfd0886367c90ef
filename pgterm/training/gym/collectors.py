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
from pgterm.kernels.rollout.tape import TIME_LIMIT, Tape, section
from pgterm.store.checkpoints import Arrays
from pgterm.training.batches import BatchRequest, TapeWithInfos
from pgterm.training.collectors import Collectors, EpisodeCollector, LaneCollector
from pgterm.training.gym.copies import Copies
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
        self._copy = None if config.method.uses_lanes else env.new_states(1)[0]

    def _conditions(self, policy: Model) -> object:
        return super()._conditions(policy), self._workers.shared_state()

    def _worth_together(self, requests: list[BatchRequest]) -> bool:
        return self._workers.take_episodes

    def _play(self, policy: Model, requests: list[BatchRequest]) -> list[Tape]:
        actor = self._actors(policy)[0]
        tapes = self._workers.episodes(actor, requests, self._typical_length)
        tapes = tapes or [self._play_here(actor, requests[0])]
        return [_with_notices(tape, self._env) for tape in tapes]

    def _play_here(self, actor: acting.Actor, request: BatchRequest) -> Tape:
        dynamics, own = self._env.dynamics, self._copy if request.purpose == "training" else None
        with dynamics.playing(aside=not own):
            copy = own or dynamics.evaluation_state()
            played = self._player.episodes(actor, copy, request)
            ((tape, filled),) = deque(played, maxlen=1)
        return TapeWithInfos.of(section(tape, 0, filled), tape.infos)


class PythonLanes(LaneCollector):
    """Lanes, each in its own copy of the environment."""

    _env: GymEnvironment

    def __init__(
        self, env: GymEnvironment, config: RunConfig, pool: ThreadPool, workers: Workers
    ) -> None:
        super().__init__(env, config, pool)
        self._player, self._workers = Player(env), workers
        self._copies_behind = self._workers_behind = False  # of where the lanes stand

    def _play(self, policy: Model, steps: int) -> Tape:
        actor = self._actors(policy)[0]
        if tape := self._workers.lanes(actor, self._lanes, steps, self._workers_behind):
            self._copies_behind, self._workers_behind = True, False
            return _with_notices(tape, self._env)
        if self._copies_behind:
            self._replay()
        with self._env.dynamics.playing():
            tape = self._player.lanes(actor, self._states, self._lanes, steps)
        return _with_notices(tape, self._env)

    def _replay(self) -> None:
        dynamics, lanes = self._env.dynamics, self._lanes
        with dynamics.playing():
            for lane, copy in enumerate(self._states):
                if lanes.ages[lane] or not self._copies_behind:
                    acting.replay_lane(dynamics, copy, lanes, lane)
        self._copies_behind = False

    def restore(self, saved: Arrays, replay: bool = True) -> None:
        self._copies_behind, self._workers_behind = False, True
        super().restore(saved, replay)
        # The checkpoint of a run whose workers played holds no episodes of these copies.
        self._copies_behind = not replay and any(copy.key < 0 for copy in self._states)


def python_collectors(env: GymEnvironment, config: RunConfig, pool: ThreadPool) -> Collectors:
    """A run's collectors on the Gymnasium stepper."""
    workers = Workers(env, pool)
    lanes = PythonLanes(env, config, pool, workers) if config.method.uses_lanes else None
    episodes = PythonEpisodes(env, config, pool, workers)
    return Collectors(lanes or episodes, episodes, Copies(env.dynamics) if env.task else None)


def _with_notices(tape: Tape, env: GymEnvironment) -> Tape:
    _tell_of_lengths(tape, env)
    if isinstance(tape, TapeWithInfos) and not env.dynamics.infos_told:
        keys = {key for info in tape.infos for key in info.numbers}
        if len(keys) > MOST_KEYS:
            env.dynamics.infos_told = True
            notice(
                "%s has %d numbers in its info. The log keeps %d: any with success in its name, "
                "and then the commonest.",
                env.dynamics.config.env,
                len(keys),
                MOST_KEYS,
            )
    return tape


def _tell_of_lengths(tape: Tape, env: GymEnvironment) -> None:
    """Give notice, once, of episodes that ended at an unexpected length."""
    dynamics, limit, config = env.dynamics, env.time_limit, env.dynamics.config
    lengths = tape.lengths[tape.endings == TIME_LIMIT]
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
