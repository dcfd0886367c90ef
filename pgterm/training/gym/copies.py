"""Batches from an environment in Python, and what a checkpoint holds of its copies."""

import itertools

import numpy as np

from pgterm.config import RunConfig
from pgterm.envs.catalogue import STEP_CAP
from pgterm.envs.gym.environment import GymEnvironment
from pgterm.envs.gym.fingerprints import fingerprint
from pgterm.envs.gym.stepper import GymnasiumDynamics, Instance
from pgterm.envs.gym.wrappers import time_limit_of
from pgterm.errors import notice
from pgterm.kernels import rollout
from pgterm.kernels.jit import clock, interpreted
from pgterm.kernels.tape import BAD_REWARD, CUT, GOING, TIME_LIMIT, Tape, section
from pgterm.kernels.thread_pool import ThreadPool
from pgterm.store.checkpoints import Arrays, require, require_like
from pgterm.training.collectors import (
    BatchRequest,
    Collectors,
    EpisodeCollector,
    LaneCollector,
)
from pgterm.training.models import Model

_SPARE_ROWS = 1000  # for a batch's last episode; the tape grows if that is too few


class PythonEpisodes(EpisodeCollector):
    """Whole episodes. With `aside`, they are in evaluation's own copy of the environment."""

    _env: GymEnvironment

    def __init__(
        self, env: GymEnvironment, config: RunConfig, pool: ThreadPool, aside: bool
    ) -> None:
        super().__init__(env, config, pool)
        self._aside, self._state = aside, None if aside else env.new_states(1)[0]

    def _threads_for(self, policy: Model, requests: list[BatchRequest]) -> int:
        return 1

    def _play_all(
        self, policy: Model, requests: list[BatchRequest]
    ) -> dict[BatchRequest, tuple[Tape, float]]:
        (request,), dynamics, started = requests, self._env.dynamics, clock()
        with dynamics.playing(self._aside):
            state = self._state or dynamics.evaluation_state()
            tape = _finished(self._play_whole(policy, state, request), self._env, state)
        return {request: (tape, clock() - started)}

    def _play_whole(self, policy: Model, state: Instance, request: BatchRequest) -> Tape:
        env, actor = self._env, self._actors(policy)[0]
        lane = rollout.new_lanes(1, env.time_limit, env.spaces.action_size)
        lane.streams[0], row = request.stream, 0
        tape = self._new_tape(request.steps + min(env.time_limit, _SPARE_ROWS))
        while row < request.steps or lane.ages[0]:
            row = rollout.play(env.dynamics, state, actor, lane, 0, tape, row, len(tape.rewards))
            if tape.endings[row - 1] == CUT:
                tape.endings[row - 1], shorter, tape = GOING, tape, self._new_tape(2 * row)
                for source, target in zip(shorter, tape, strict=True):
                    target[:row] = source  # type: ignore[index]
        return section(tape, 0, row)


class PythonLanes(LaneCollector):
    """Lanes, played by the rollout kernel's own source as plain Python."""

    _env: GymEnvironment

    def _play(self, policy: Model, steps: int) -> Tape:
        dynamics, tape, claimed = self._env.dynamics, self._new_tape(steps), np.zeros(1, np.int64)
        with dynamics.playing():
            play = interpreted(rollout.play_lanes)
            play(dynamics, self._states, self._actors(policy)[0], self._lanes, tape, claimed)
            return _finished(tape, self._env, self._states[0])

    def _retrace(self) -> None:
        with self._env.dynamics.playing():
            interpreted(rollout.retrace)(self._env.dynamics, self._states, self._lanes)


def python_collectors(env: GymEnvironment, config: RunConfig, pool: ThreadPool) -> Collectors:
    """A run's collectors on the Gymnasium stepper."""
    return Collectors(
        training=PythonLanes(env, config, pool)
        if config.method.uses_lanes
        else PythonEpisodes(env, config, pool, aside=False),
        evaluation=PythonEpisodes(env, config, pool, aside=True),
        copies=Copies(env.dynamics) if env.task else None,
    )


def _finished(tape: Tape, env: GymEnvironment, state: Instance) -> Tape:
    """The tape with the rewards to train on, and a word about episodes that ended unexpectedly."""
    dynamics, limit = env.dynamics, env.time_limit
    if len(dynamics.wrapped_rewards) == len(tape.rewards):  # fewer after a fault
        tape.rewards[:] = dynamics.wrapped_rewards
        for row in np.flatnonzero(~np.isfinite(tape.rewards))[:1]:
            tape.endings[row + tape.endings[row:].nonzero()[0][0]] = BAD_REWARD

    config, lengths = dynamics.config, tape.lengths[tape.endings == TIME_LIMIT]
    if dynamics.length_told or not len(lengths):
        return tape
    if lengths.max() == limit and not time_limit_of(state.env):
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
    return tape


class Copies:
    """Tells whether a checkpoint brings back every copy of a user's environment.

    An environment cannot be saved. So a checkpoint holds each copy's latest episode, as a key and
    actions, and a fingerprint of where that left it. If the same episode leaves a new copy with
    another fingerprint, the environment has state that outlives `reset`.
    """

    def __init__(self, dynamics: GymnasiumDynamics) -> None:
        assert dynamics.modules
        self._dynamics, self._modules = dynamics, dynamics.modules
        self._action_size = dynamics.translator.spaces.action_size

    def _all(self) -> list[Instance]:
        return self._dynamics.training + self._dynamics.evaluating

    def _fingerprints(self, instances: list[Instance]) -> list[int]:
        """The last is of the modules' variables."""
        parts = [
            [sorted(each.fingerprints().items()), each.observation, each.total]
            if each.key >= 0
            else []
            for each in instances
        ]
        shared = sorted(self._modules.fingerprints().items())
        return [int(fingerprint(part), 16) for part in (*parts, shared)]

    def state(self) -> Arrays:
        """Each copy's latest episode and its fingerprint, for a checkpoint."""
        copies = self._all()
        actions = b"".join(itertools.chain.from_iterable(each.actions for each in copies))
        return {
            "copy_keys": np.array([each.key for each in copies], np.int64),
            "copy_steps": np.array([len(each.actions) for each in copies], np.int64),
            "copy_actions": np.frombuffer(actions, np.float32).reshape(-1, self._action_size),
            "copy_fingerprints": np.array(self._fingerprints(copies), np.uint64),
        }

    def restore(self, saved: Arrays) -> bool:
        """Replay the saved episodes. Returns whether everything is then as it was."""
        dynamics, model = self._dynamics, self.state()
        require_like(saved, model, any_length=tuple(model))
        keys, steps, actions, expected = (saved[name] for name in model)
        evaluating = len(keys) - len(dynamics.training)
        require(evaluating in (0, 1) and len(keys) == len(steps) == len(expected) - 1, "copy_keys")
        require(steps.min() >= 0 and steps.sum() == len(actions), "copy_steps")

        episodes = [*zip(keys.tolist(), np.split(actions, steps.cumsum()[:-1]), strict=True)]
        in_place = model["copy_fingerprints"][-1] == expected[-1]  # as in the run's own process
        with dynamics.playing(aside=in_place):
            for copy, episode in zip(dynamics.training, episodes, strict=False):
                self._replay(copy, *episode)
        if evaluating:
            with dynamics.playing(aside=True):
                self._replay(dynamics.evaluation_state(), *episodes[-1])
        return self._fingerprints(self._all()[: len(keys)]) == [*map(int, expected)]

    def _replay(self, copy: Instance, key: int, actions: np.ndarray) -> None:
        if key < 0:
            return
        self._dynamics.reset(copy, key)
        for action in actions:
            if self._dynamics.step(copy, action)[1] != GOING:
                return
