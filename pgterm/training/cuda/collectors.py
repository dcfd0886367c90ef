"""Training batches of a compiled environment, played on the device and left there."""

import math
from typing import Any

import numpy as np

from pgterm.config import RunConfig
from pgterm.envs.environment import Environment
from pgterm.kernels.cuda import device, rollout
from pgterm.kernels.cuda.device import THREADS, DeviceArray, Scratch
from pgterm.kernels.cuda.envs import DeviceEnv
from pgterm.kernels.cuda.fused import ROWS
from pgterm.kernels.jit import clock
from pgterm.kernels.rollout import Lanes
from pgterm.kernels.tape import Tape, section
from pgterm.kernels.thread_pool import ThreadPool
from pgterm.store.checkpoints import Arrays
from pgterm.training.batches import Batch, BatchRequest
from pgterm.training.collectors import LaneCollector, RolloutCollector
from pgterm.training.cuda.batches import ResidentBatch
from pgterm.training.models import Model

MOST_WAVE_ROWS = 2**22
_SPARE = 1.25  # episodes played beyond the number expected to suffice


class _OnDevice(RolloutCollector):
    def __init__(self, env: Environment, config: RunConfig, pool: ThreadPool) -> None:
        super().__init__(env, config, pool)
        self._on_device, self._scratch = DeviceEnv(env.dynamics, env.planar), Scratch()
        choices, bounds = device.upload(env.spaces.choices), device.upload(self._bounds)
        self._head = rollout.Head(choices, bounds, float(config.action_noise_std))
        self._no_tape = self._new_tape(0)

    def collect(
        self, policy: Model, request: BatchRequest, upcoming: BatchRequest | None = None
    ) -> Batch:
        started = clock()
        self._scratch.rewind()
        batch = ResidentBatch(self._fill(policy, request), self._scratch, request.purpose)
        batch.seconds = clock() - started
        return batch

    def _fill(self, policy: Model, request: BatchRequest) -> Tape:
        raise NotImplementedError

    def _lent_tape(self, steps: int) -> Tape:
        take = self._scratch.take
        return Tape(*(take(steps, *each.shape[1:], dtype=each.dtype) for each in self._no_tape))

    def _launch(
        self, policy: Any, states: DeviceArray, lanes: Lanes, tape: Tape, once: bool
    ) -> None:
        blocks, play = (
            math.ceil(len(states) / ROWS),
            rollout.play_kernel(self._on_device, policy.shape),
        )
        given = states, policy.network(blocks), self._head, lanes, tape, once
        device.launch(play, blocks, THREADS, *given)


class CudaLanes(_OnDevice, LaneCollector):
    """Lanes. The host's copy of them serves only to restore a checkpoint."""

    def __init__(self, env: Environment, config: RunConfig, pool: ThreadPool) -> None:
        super().__init__(env, config, pool)
        self._there: Lanes = device.upload_all(self._lanes)
        self._rows = device.upload(np.zeros((config.lanes, self._on_device.state_size)))

    def _fill(self, policy: Model, request: BatchRequest) -> Tape:
        self._launch(policy, self._rows, self._there, tape := self._lent_tape(request.steps), False)
        return tape

    def state(self) -> Arrays:
        return {f"lane_{name}": getattr(self._there, name) for name in Lanes._fields[1:]}

    def _replay(self) -> None:
        for here, there in zip(self._lanes, self._there, strict=True):
            there.copy_to_device(here)  # type: ignore[attr-defined]
        replay = rollout.replay_kernel(self._on_device)
        device.for_each(replay, len(self._rows), self._rows, self._there)
        self._lanes.ages[:], self._lanes.returns[:] = map(device.download, self._there[2:4])


class CudaEpisodes(_OnDevice):
    """Whole episodes. They are played in waves, and the surplus of the last is dropped."""

    _typical_length = 0

    def _fill(self, policy: Model, request: BatchRequest) -> Tape:
        limit, wanted = self._env.time_limit, request.steps
        tape, episodes, steps = self._lent_tape(wanted + limit), 0, 0
        while steps < wanted:
            count = math.ceil(_SPARE * (wanted - steps) / (self._typical_length or limit))
            count = min(count, max(MOST_WAVE_ROWS // limit, 1))
            with self._scratch.briefly():
                lengths, padded = self._wave(policy, request.stream, episodes, count)
                starts = np.cumsum([steps, *lengths])
                starts = starts[: starts.searchsorted(wanted) + 1]
                placed = padded, limit, self._scratch.holding(starts), tape
                device.launch(rollout.pack, len(starts) - 1, THREADS, *placed)
            episodes, steps = episodes + count, int(starts[-1])
            self._typical_length = math.ceil(lengths.mean())
        return section(tape, 0, steps)

    def _wave(self, policy: Model, stream: int, first: int, count: int) -> tuple[np.ndarray, Tape]:
        """Each episode's length, and a tape with a time limit's rows for each."""
        take, limit = self._scratch.take, self._env.time_limit
        actions = take(count, limit, self._env.spaces.action_size, dtype=np.float32)
        lanes = Lanes(*(take(count, dtype=np.int64) for _ in range(3)), take(count), actions)  # type: ignore[call-arg]
        device.for_each(rollout.start_episodes, count, lanes, stream, first)
        padded = self._lent_tape(count * limit)
        self._launch(policy, take(count, self._on_device.state_size), lanes, padded, True)
        return device.download(lanes.ages), padded
