"""The compiled environments on the device, with a thread for each lane or episode.

The physics, the policy heads and the random streams are the CPU's own source. Only the loop and the
network's forward pass are written here.
"""

import functools
from typing import Any, NamedTuple

from numba import cuda

from pgterm.kernels import rollout
from pgterm.kernels.arrays import ZERO
from pgterm.kernels.cuda.device import DeviceArray, inline, kernel
from pgterm.kernels.cuda.mlp import activated, scaled
from pgterm.kernels.cuda.twins import twin, with_methods
from pgterm.kernels.rollout import ACTIONS, RESET, Lanes
from pgterm.kernels.tape import BAD_OBSERVATION, CUT, GOING, Tape

LANES_IN_A_BLOCK = 64  # few, so that a few thousand lanes still spread over every multiprocessor


class Policy(NamedTuple):
    """A policy as the rollout kernel takes it, with each thread's scratch space."""

    weights: DeviceArray  # in a checkpoint's order
    sizes: DeviceArray  # the inputs, then each layer's outputs
    activation: int
    gaussian: bool
    stds: DeviceArray
    scaler: DeviceArray
    choices: DeviceArray
    bounds: DeviceArray
    noise: float
    scratch: DeviceArray  # [2, the widest layer, threads], so that threads' reads lie together


@inline
def _outputs(
    policy: Policy, observation: DeviceArray, thread: int
) -> tuple[DeviceArray, DeviceArray]:
    """The network's outputs, and as much room beside them."""
    scratch, sizes, weights = policy.scratch, policy.sizes, policy.weights
    for j in range(sizes[0]):
        scratch[0, j, thread] = scaled(observation[j], policy.scaler, j)
    layers, first = len(sizes) - 1, 0
    for layer in range(layers):
        inputs, outputs = sizes[layer], sizes[layer + 1]
        for j in range(outputs):
            total = ZERO
            for i in range(inputs):
                total += weights[first + j * inputs + i] * scratch[layer % 2, i, thread]
            total += weights[first + outputs * inputs + j]
            scratch[1 - layer % 2, j, thread] = (
                activated(total, policy.activation) if layer + 1 < layers else total
            )
        first += outputs * (inputs + 1)
    last, outputs = layers % 2, sizes[layers]
    return scratch[last, :outputs, thread], scratch[1 - last, :outputs, thread]


_all_finite, _choose = twin(rollout.all_finite), twin(rollout.choose)


@inline
def _act(policy: Policy, tape: Tape, row: int, key: int, step: int, applied: DeviceArray) -> int:
    if not _all_finite(tape.observations[row]):
        return BAD_OBSERVATION
    outputs, room = _outputs(policy, tape.observations[row], cuda.grid(1))
    head = policy.gaussian, policy.stds, policy.choices, policy.bounds, policy.noise
    return _choose(head, False, outputs, room, tape, row, key, step, applied)


_episode_key, _ending_of = twin(rollout.episode_key), twin(rollout.ending_of)
_retrace_lane = twin(rollout.retrace_lane)


@inline
def _play(
    env: Any, state: Any, policy: Policy, lanes: Lanes, lane: int, tape: Tape, row: int, stop: int
) -> int:
    """Play a lane's episode onto the tape until it ends or reaches `stop`. Returns the next row."""
    stream, episode, actions = lanes.streams[lane], lanes.episodes[lane], lanes.actions[lane]
    key, age, total = _episode_key(stream, episode, ACTIONS), lanes.ages[lane], lanes.returns[lane]
    if age == 0:
        env.reset(state, _episode_key(stream, episode, RESET))

    while True:
        env.observe(state, tape.observations[row])
        reward, ending = 0.0, _act(policy, tape, row, key, age, actions[age])
        if ending == GOING:
            reward, ending = env.step(state, actions[age])
        age += 1
        total += reward
        ending = _ending_of(ending, total, age == len(actions), row + 1 == stop)
        tape.rewards[row], tape.endings[row] = reward, ending
        if ending != GOING:
            break
        row += 1

    env.observe(state, tape.final_observations[row])
    if ending <= CUT and not _all_finite(tape.final_observations[row]):
        tape.endings[row] = BAD_OBSERVATION
    tape.returns[row], tape.lengths[row] = total, age
    if ending == CUT:
        lanes.ages[lane], lanes.returns[lane] = age, total
    else:
        lanes.ages[lane], lanes.returns[lane] = 0, 0.0
        lanes.episodes[lane] += 1
    return row + 1


class Rollouts(NamedTuple):
    """The kernels that are compiled for one environment."""

    play: Any
    retrace: Any


def rollouts_for(env: Any) -> Rollouts:
    """Each environment gets its own kernels, with its constants compiled in."""
    return _rollouts(type(env), *env)  # type: ignore[arg-type]


@functools.cache
def _rollouts(kind: Any, *constants: Any) -> Rollouts:
    env = with_methods(kind(*constants), "reset", "observe", "step")

    @kernel
    def play(
        states: DeviceArray, policy: Policy, lanes: Lanes, tape: Tape, lengths: DeviceArray
    ) -> None:
        """Fill each lane's equal share of the tape, or with `lengths` play one episode in it."""
        lane, share = cuda.grid(1), len(tape.rewards) // len(lanes.ages)
        if lane < len(lanes.ages):
            row, stop = lane * share, (lane + 1) * share
            while row < stop:
                row = _play(env, states[lane], policy, lanes, lane, tape, row, stop)
                if len(lengths):
                    lengths[lane] = row - lane * share
                    break

    @kernel
    def retrace(states: DeviceArray, lanes: Lanes) -> None:
        lane = cuda.grid(1)
        if lane < len(lanes.ages):
            _retrace_lane(env, states[lane], lanes, lane)

    return Rollouts(play, retrace)


@kernel
def take_rows(source: Tape, rows: DeviceArray, target: Tape) -> None:
    """Copy some rows of one tape to the top of another."""
    i = cuda.grid(1)
    if i < len(rows):
        row = rows[i]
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
