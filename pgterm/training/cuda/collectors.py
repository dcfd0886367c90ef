"""Batches of a compiled environment, played on the device."""

import math

import numpy as np

from pgterm.kernels.cuda import device, rollout
from pgterm.kernels.cuda.rollout import LANES_IN_A_BLOCK, Policy
from pgterm.kernels.rollout import Actor, new_lanes
from pgterm.kernels.tape import Tape, joined
from pgterm.training.batches import BatchRequest
from pgterm.training.collectors import EpisodeCollector, LaneCollector
from pgterm.training.cuda.device import fetched, upload_array
from pgterm.training.cuda.model import CudaModel
from pgterm.training.models import Model, layer_widths

MOST_WAVE_ROWS = 2**22
_SPARE = 1.25  # episodes played beyond the number expected to suffice


def _on_device(policy: Model, actor: Actor, threads: int) -> Policy:
    """The policy as the device's rollout kernel takes it, with scratch space for each thread."""
    assert isinstance(policy, CudaModel)
    sizes = np.array(layer_widths(policy.shape))
    return Policy(
        weights=policy.weights,
        sizes=device.upload(sizes),
        activation=policy.activation,
        gaussian=policy.shape.gaussian,
        stds=policy.stds,
        scaler=policy.scaler,
        choices=upload_array(actor.choices),
        bounds=device.upload(actor.bounds),
        noise=actor.noise,
        scratch=device.empty(2, int(sizes.max()), threads),
    )


def _device_tape(like: Tape, steps: int) -> Tape:
    return Tape(*(device.empty(steps, *each.shape[1:], dtype=each.dtype) for each in like))


class CudaLanes(LaneCollector):
    """Lanes. Their states go there and back with each batch, so a checkpoint is as on the CPU."""

    _policy: Policy | None = None

    def _there_and_back(self, kernel: object, before: tuple[Policy, ...], *after: object) -> None:
        states, lanes = device.upload(self._states), device.upload_all(self._lanes)
        device.for_each(
            kernel, len(states), states, *before, lanes, *after, threads=LANES_IN_A_BLOCK
        )
        for there, here in zip([states, *lanes], [self._states, *self._lanes], strict=True):
            there.copy_to_host(here)

    def _play(self, policy: Model, steps: int) -> Tape:
        if not (self._policy and self._policy.weights is getattr(policy, "weights", None)):
            self._policy = _on_device(policy, self._actors(policy)[0], len(self._states))
        tape, no_lengths = _device_tape(self._new_tape(0), steps), device.empty(0, dtype=np.int64)
        play = rollout.rollouts_for(self._env.dynamics).play
        self._there_and_back(play, (self._policy,), tape, no_lengths)
        return fetched(tape)

    def _retrace(self) -> None:
        self._there_and_back(rollout.rollouts_for(self._env.dynamics).retrace, ())


class CudaEpisodes(EpisodeCollector):
    """Whole episodes. They are played in waves, and the surplus of the last is dropped."""

    def _play(self, policy: Model, requests: list[BatchRequest]) -> list[Tape]:
        return [self._play_whole(policy, request) for request in requests]

    def _play_whole(self, policy: Model, request: BatchRequest) -> Tape:
        limit = self._env.time_limit
        waves, episodes, steps, typical = list[Tape](), 0, 0, self._typical_length
        while steps < request.steps:
            count = min(
                math.ceil(_SPARE * (request.steps - steps) / typical),
                max(MOST_WAVE_ROWS // limit, 1),
            )
            waves.append(self._wave(policy, request.stream, episodes, count, request.steps - steps))
            episodes, steps = episodes + count, steps + len(waves[-1].rewards)
            typical = math.ceil(steps / episodes)
        return waves[0] if len(waves) == 1 else joined(waves)

    def _wave(self, policy: Model, stream: int, first: int, count: int, wanted: int) -> Tape:
        env = self._env
        lanes = new_lanes(count, env.time_limit, env.spaces.action_size)
        lanes.streams[:], lanes.episodes[:] = stream, first + np.arange(count)
        padded = _device_tape(self._new_tape(0), count * env.time_limit)
        played = device.empty(count, dtype=np.int64)
        there = (
            device.upload(env.new_states(count)),
            _on_device(policy, self._actors(policy)[0], count),
            device.upload_all(lanes),
        )
        play = rollout.rollouts_for(env.dynamics).play
        device.for_each(play, count, *there, padded, played, threads=LANES_IN_A_BLOCK)

        lengths = device.download(played)
        lengths = lengths[: lengths.cumsum().searchsorted(wanted) + 1]
        rows = np.flatnonzero(np.arange(env.time_limit) < lengths[:, np.newaxis])
        tape = _device_tape(self._new_tape(0), len(rows))
        device.for_each(rollout.take_rows, len(rows), padded, device.upload(rows), tape)
        return fetched(tape)
