"""The compiled environments on the device. A block plays ROWS lanes or episodes in lockstep.

All its threads make the policy's forward pass, and then one for each lane acts and steps. The
physics, the policy heads and the random streams are the CPU's own source.
"""

import functools
from typing import Any, NamedTuple

from numba import cuda, int64

from pgterm.kernels import rollout
from pgterm.kernels.cuda import fused
from pgterm.kernels.cuda.device import THREADS, DeviceArray, inline, kernel
from pgterm.kernels.cuda.envs import DeviceEnv
from pgterm.kernels.cuda.fused import ROWS, Network
from pgterm.kernels.cuda.mlp import scaled
from pgterm.kernels.cuda.twins import twin
from pgterm.kernels.network import Shape
from pgterm.kernels.rollout import ACTIONS, RESET, Lanes
from pgterm.kernels.tape import BAD_OBSERVATION, CUT, GOING, Tape

_all_finite, _choose = twin(rollout.all_finite), twin(rollout.choose)
_episode_key, _ending_of = twin(rollout.episode_key), twin(rollout.ending_of)


class Head(NamedTuple):
    """What turns a policy's outputs into the action that an environment gets."""

    choices: DeviceArray
    bounds: DeviceArray
    noise: float


@inline
def _record(lanes: Lanes, lane: int, tape: Tape, row: int, reward: float, ending: int) -> None:
    """A step with an ending already has its final observation on the tape."""
    age, total = lanes.ages[lane] + 1, lanes.returns[lane] + reward
    tape.rewards[row], tape.endings[row] = reward, ending
    if ending != GOING:
        tape.returns[row], tape.lengths[row] = total, age
        if ending <= CUT and not _all_finite(tape.final_observations[row]):
            tape.endings[row] = BAD_OBSERVATION
        if ending != CUT:
            age, total = 0, 0.0
            lanes.episodes[lane] += 1
    lanes.ages[lane], lanes.returns[lane] = age, total


@functools.cache
def play_kernel(on_device: DeviceEnv, shape: Shape) -> Any:
    """Each environment and shape of policy gets its own, with their constants compiled in."""
    env, passes, layout = on_device.functions, fused.passes_for(shape), fused.layout_of(shape)
    inputs, outputs, gaussian, at = shape.inputs, shape.outputs, shape.gaussian, layout.outputs

    def play(
        states: DeviceArray, network: Network, head: Head, lanes: Lanes, tape: Tape, once: bool
    ) -> None:
        """Fill each lane's equal share of the tape, or with `once` play one episode in it.

        That episode's length is then left as the lane's age.
        """
        busy_at = cuda.shared.array(1, int64)
        (weights, values), seat = passes.hold(network), cuda.threadIdx.x
        lane, share = cuda.blockIdx.x * ROWS + seat, len(tape.rewards) // len(lanes.ages)
        playing = seat < ROWS and lane < len(lanes.ages)
        for step in range(share):
            row = lane * share + step
            if playing:
                if lanes.ages[lane] == 0:
                    key = _episode_key(lanes.streams[lane], lanes.episodes[lane], RESET)
                    env.reset(states[lane], key)
                env.observe(states[lane], tape.observations[row])
                for j in range(inputs):
                    values[j, seat] = scaled(tape.observations[row, j], network.scaler, j)
                busy_at[0] = step
            cuda.syncthreads()
            if busy_at[0] != step:
                return
            passes.forward(weights, values)
            if not playing:
                continue

            age, reward, ending = lanes.ages[lane], 0.0, BAD_OBSERVATION
            if _all_finite(tape.observations[row]):
                own, action = values[at : at + 2 * outputs, seat], lanes.actions[lane, age]
                key = _episode_key(lanes.streams[lane], lanes.episodes[lane], ACTIONS)
                how = gaussian, network.stds, head.choices, head.bounds, head.noise
                ending = _choose(
                    how, False, own[:outputs], own[outputs:], tape, row, key, age, action
                )
                if ending == GOING:
                    reward, ending = env.step(states[lane], action)
            at_limit = age + 1 == lanes.actions.shape[1]
            ending = _ending_of(ending, lanes.returns[lane] + reward, at_limit, step + 1 == share)
            if ending != GOING:
                env.observe(states[lane], tape.final_observations[row])
            _record(lanes, lane, tape, row, reward, ending)
            if once and ending != GOING:
                playing, lanes.ages[lane] = False, age + 1

    return kernel(play, (on_device.identity, shape), (THREADS, 1))


@functools.cache
def replay_kernel(on_device: DeviceEnv) -> Any:
    """The kernel that brings each lane back to where a checkpoint says it was."""
    env, replay_lane = on_device.functions, twin(rollout.replay_lane)

    def replay(states: DeviceArray, lanes: Lanes) -> None:
        lane = cuda.grid(1)
        if lane < len(lanes.ages):
            replay_lane(env, states[lane], lanes, lane)

    return kernel(replay, on_device.identity, (THREADS, 1))


@kernel
def start_episodes(lanes: Lanes, stream: int, first: int) -> None:
    """Give the lanes a stream's episodes, from `first` on."""
    lane = cuda.grid(1)
    if lane < len(lanes.ages):
        lanes.streams[lane], lanes.episodes[lane] = stream, first + lane
        lanes.ages[lane], lanes.returns[lane] = 0, 0.0


@kernel
def pack(source: Tape, share: int, starts: DeviceArray, target: Tape) -> None:
    """A block for each episode moves it from its share of one tape to its start on another."""
    episode = cuda.blockIdx.x
    for step in range(cuda.threadIdx.x, starts[episode + 1] - starts[episode], THREADS):
        row, i = episode * share + step, starts[episode] + step
        for j in range(source.observations.shape[1]):
            target.observations[i, j] = source.observations[row, j]
        for j in range(source.outputs.shape[1]):
            target.outputs[i, j] = source.outputs[row, j]
        for j in range(source.actions.shape[1]):
            target.actions[i, j] = source.actions[row, j]
        target.log_probabilities[i] = source.log_probabilities[row]
        target.rewards[i], target.endings[i] = source.rewards[row], source.endings[row]
        if source.endings[row]:
            target.returns[i], target.lengths[i] = source.returns[row], source.lengths[row]
            for j in range(source.observations.shape[1]):
                target.final_observations[i, j] = source.final_observations[row, j]
