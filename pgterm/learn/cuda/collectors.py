"""Batches of a compiled environment, played on the device."""

import math

import numpy as np

from pgterm.envs.episodes import EpisodeCollector, Request
from pgterm.envs.lanes import LaneCollector
from pgterm.envs.players import Players
from pgterm.kernels.cuda import device, rollout
from pgterm.kernels.cuda.rollout import LANES_IN_A_BLOCK, Policy
from pgterm.kernels.jit import clock
from pgterm.kernels.rollout import new_lanes
from pgterm.kernels.tape import Tape
from pgterm.learn.cuda.learner import CudaLearner
from pgterm.learn.cuda.trajectories import fetched
from pgterm.learn.initial import layer_widths

MOST_WAVE_ROWS = 2**22
_SPARE = 1.25  # episodes played beyond the number expected to suffice


def _policy(learner: CudaLearner, players: Players, threads: int) -> Policy:
    actor = learner.actor
    sizes = np.array(layer_widths(actor.shape))
    return Policy(
        actor.weights,
        device.upload(sizes),
        actor.activation,
        actor.shape.gaussian,
        actor.spread,
        actor.scaler,
        learner.choices,
        device.upload(players.actors[0].bounds),
        players.actors[0].noise,
        device.empty(2, int(sizes.max()), threads),
    )


def _new_tape(players: Players, steps: int) -> Tape:
    return Tape(
        *(device.empty(steps, *each.shape[1:], dtype=each.dtype) for each in players.new_tape(0))
    )


class CudaLanes(LaneCollector):
    """The lanes' states go there and back with each batch, so a checkpoint is as on the CPU."""

    def __init__(self, players: Players, count: int, seed: int, learner: CudaLearner) -> None:
        super().__init__(players, count, seed)
        self._policy = _policy(learner, players, count)
        self._rollouts = rollout.rollouts_for(players.env.dynamics)

    def _there_and_back(self, kernel: object, before: tuple[Policy, ...], *after: object) -> None:
        states, lanes = device.upload(self._states), device.upload_all(self._lanes)
        device.for_each(
            kernel, len(states), states, *before, lanes, *after, threads=LANES_IN_A_BLOCK
        )
        for there, here in zip([states, *lanes], [self._states, *self._lanes], strict=True):
            there.copy_to_host(here)

    def _play(self, steps: int) -> Tape:
        tape = _new_tape(self._players, steps)
        no_lengths = device.empty(0, dtype=np.int64)
        self._there_and_back(self._rollouts.play, (self._policy,), tape, no_lengths)
        return fetched(tape)

    def _retrace(self) -> None:
        self._there_and_back(self._rollouts.retrace, ())


class CudaEpisodes(EpisodeCollector):
    """Episodes are played in waves, and the surplus of the last is dropped."""

    def __init__(self, players: Players, learner: CudaLearner) -> None:
        super().__init__(players)
        self._learner = learner

    def _threads_for(self, requests: list[Request]) -> int:
        return 1

    def _play_all(self, requests: list[Request]) -> dict[Request, tuple[Tape, float]]:
        (request,), started, limit = requests, clock(), self._players.env.time_limit
        waves, episodes, steps, typical = list[Tape](), 0, 0, self._typical_length
        while steps < request.steps:
            count = min(
                math.ceil(_SPARE * (request.steps - steps) / typical),
                max(MOST_WAVE_ROWS // limit, 1),
            )
            waves.append(self._wave(request.stream, episodes, count, request.steps - steps))
            episodes, steps = episodes + count, steps + len(waves[-1].rewards)
            typical = math.ceil(steps / episodes)
        tape = waves[0] if len(waves) == 1 else Tape(*map(np.concatenate, zip(*waves, strict=True)))
        return {request: (tape, clock() - started)}

    def _wave(self, stream: int, first: int, count: int, wanted: int) -> Tape:
        players, env = self._players, self._players.env
        lanes = new_lanes(count, env.time_limit, env.spaces.action_size)
        lanes.streams[:], lanes.episodes[:] = stream, first + np.arange(count)
        padded = _new_tape(players, count * env.time_limit)
        played = device.empty(count, dtype=np.int64)
        there = (
            device.upload(env.new_states(count)),
            _policy(self._learner, players, count),
            device.upload_all(lanes),
        )
        play = rollout.rollouts_for(env.dynamics).play
        device.for_each(play, count, *there, padded, played, threads=LANES_IN_A_BLOCK)

        lengths = device.download(played)
        lengths = lengths[: lengths.cumsum().searchsorted(wanted) + 1]
        rows = np.flatnonzero(np.arange(env.time_limit) < lengths[:, np.newaxis])
        tape = _new_tape(players, len(rows))
        device.for_each(rollout.take_rows, len(rows), padded, device.upload(rows), tape)
        return fetched(tape)
