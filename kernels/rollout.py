"""Playing episodes: observe, act, step, record.

An environment is anything with the three methods of `Dynamics`. For a compiled one, all of this
runs inside one kernel. For one written in Python, the same source runs interpreted, and only
`act` is compiled.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from pgterm.kernels import gaussian, rng, softmax
from pgterm.kernels.activations import clamp
from pgterm.kernels.arrays import Doubles, Floats, Ints
from pgterm.kernels.atomics import fetch_add
from pgterm.kernels.envs import Dynamics
from pgterm.kernels.jit import helper, inline, kernel
from pgterm.kernels.mlp import Activations, forward, set_input
from pgterm.kernels.network import Network
from pgterm.kernels.tape import (
    BAD_ACTION,
    BAD_OBSERVATION,
    BAD_REWARD,
    CUT,
    GOING,
    TIME_LIMIT,
    Tape,
)

_RESET, _ACTIONS = range(2)  # an episode's two streams
_FIRST_NOISE = 2**48  # in the actions' stream, beyond any of the policy's draws
STEPS_EXPECTED, EPISODES_CLAIMED = range(2)


class Actor(NamedTuple):
    """A policy as one thread uses it."""

    network: Network
    choices: Ints
    bounds: Floats  # [2, action size]: what the environment gets is clipped to these
    noise: float  # the standard deviation of what is added to a continuous action before that
    activations: Activations
    probabilities: Floats


class Lanes(NamedTuple):
    """Episodes in progress, one to a lane. A key and the actions so far determine each."""

    streams: Ints
    episodes: Ints  # its index in the lane's stream
    ages: Ints  # steps taken; at 0 it has yet to be reset
    returns: Doubles
    actions: Floats  # [lanes, time limit, action size], as the environment got them


def new_lanes(count: int, time_limit: int, action_size: int) -> Lanes:
    """That many lanes, each before its first episode."""
    streams, episodes, ages = np.zeros((3, count), np.int64)
    actions = np.empty((count, time_limit, action_size), np.float32)
    return Lanes(streams, episodes, ages, np.zeros(count), actions)


@kernel
def all_finite(values: Floats) -> bool:
    """Whether every number is finite."""
    finite = True
    for i in range(len(values)):
        finite &= math.isfinite(values[i])
    return finite


@inline
def choose(
    head: tuple[bool, Floats, Ints, Floats, float],
    outputs: Floats,
    room: Floats,
    tape: Tape,
    row: int,
    key: int,
    step: int,
    applied: Floats,
) -> int:
    """Sample and record an action from the network's outputs. Returns GOING, or a fault."""
    (continuous, stds, choices, bounds, noise), action = head, tape.actions[row]
    if not all_finite(outputs):
        return BAD_ACTION
    if continuous:
        gaussian.sample(outputs, stds, key, step, action)
        tape.log_probabilities[row] = gaussian.log_probability(outputs, stds, action)
    else:
        softmax.normalise(choices, outputs, room)
        softmax.sample(choices, room, key, step, action)
        tape.log_probabilities[row] = softmax.log_probability(choices, outputs, action)
    for j in range(len(outputs)):
        tape.outputs[row, j] = outputs[j]
    for j in range(len(action)):
        applied[j] = action[j]
        if noise:
            applied[j] += noise * rng.normal(key, _FIRST_NOISE + step * len(action) + j)
        applied[j] = clamp(applied[j], bounds[0, j], bounds[1, j])
    return GOING


@kernel
def act(actor: Actor, tape: Tape, row: int, key: int, step: int, applied: Floats) -> int:
    """Act on the observation at `row`."""
    network = actor.network
    if not all_finite(tape.observations[row]):
        return BAD_OBSERVATION
    set_input(network, tape.observations[row], actor.activations.inputs[0])
    forward(network, actor.activations, 1)
    head = network.shape.gaussian, network.stds, actor.choices, actor.bounds, actor.noise
    return choose(
        head, actor.activations.outputs[0], actor.probabilities, tape, row, key, step, applied
    )


@helper
def play(
    env: Dynamics,
    state: Any,
    actor: Actor,
    lanes: Lanes,
    lane: int,
    tape: Tape,
    row: int,
    stop: int,
) -> int:
    """Play a lane's episode onto the tape until it ends or reaches `stop`. Returns the next row."""
    episode = rng.substream(lanes.streams[lane], lanes.episodes[lane])
    key, actions = rng.substream(episode, _ACTIONS), lanes.actions[lane]
    age, total = lanes.ages[lane], lanes.returns[lane]
    if age == 0:
        env.reset(state, rng.substream(episode, _RESET))

    while True:
        env.observe(state, tape.observations[row])
        reward, ending = 0.0, act(actor, tape, row, key, age, actions[age])
        if ending == GOING:
            reward, ending = env.step(state, actions[age])
        age += 1
        total += reward
        if not math.isfinite(total):
            ending = BAD_REWARD
        elif ending == GOING and age == len(actions):
            ending = TIME_LIMIT
        elif ending == GOING and row + 1 == stop:
            ending = CUT
        tape.rewards[row], tape.endings[row] = reward, ending
        if ending != GOING:
            break
        row += 1

    env.observe(state, tape.final_observations[row])
    if ending <= CUT and not all_finite(tape.final_observations[row]):
        tape.endings[row] = BAD_OBSERVATION
    tape.returns[row], tape.lengths[row] = total, age
    if ending == CUT:
        lanes.ages[lane], lanes.returns[lane] = age, total
    else:
        lanes.ages[lane], lanes.returns[lane] = 0, 0.0
        lanes.episodes[lane] += 1
    return row + 1


@kernel
def play_episodes(
    env: Dynamics,
    state: Any,
    actor: Actor,
    lane: Lanes,
    tape: Tape,
    counters: Ints,
    wanted: int,
    typical: int,
    played: Ints,
) -> int:
    """Claim and play whole episodes until those of all threads hold `wanted` steps.

    An episode in progress counts as `typical` steps, so few are started that prove surplus.
    Each row of `played` gets an episode's index and where it stops on this thread's tape.
    Returns how many there are.
    """
    row = count = 0
    while fetch_add(counters, STEPS_EXPECTED, 0) < wanted:
        fetch_add(counters, STEPS_EXPECTED, typical)
        lane.episodes[0] = played[count, 0] = fetch_add(counters, EPISODES_CLAIMED, 1)
        stop = played[count, 1] = play(env, state, actor, lane, 0, tape, row, len(tape.rewards))
        fetch_add(counters, STEPS_EXPECTED, stop - row - typical)
        row, count = stop, count + 1
    return count


@kernel
def play_lanes(
    env: Dynamics, states: Any, actor: Actor, lanes: Lanes, tape: Tape, claimed: Ints
) -> None:
    """Claim lanes and fill each one's equal share of the tape, until none is left."""
    length = len(tape.rewards) // len(lanes.ages)
    while True:
        lane = fetch_add(claimed, 0, 1)
        if lane >= len(lanes.ages):
            return
        row, stop = lane * length, (lane + 1) * length
        while row < stop:
            row = play(env, states[lane], actor, lanes, lane, tape, row, stop)


@helper
def retrace_lane(env: Dynamics, state: Any, lanes: Lanes, lane: int) -> None:
    """Bring an environment back to where `lanes` says it is, by repeating its actions.

    The return so far is recomputed. If the episode now ends sooner, its lane starts the next.
    """
    episode = rng.substream(lanes.streams[lane], lanes.episodes[lane])
    env.reset(state, rng.substream(episode, _RESET))
    lanes.returns[lane] = 0.0
    for age in range(lanes.ages[lane]):
        reward, ending = env.step(state, lanes.actions[lane, age])
        lanes.returns[lane] += reward
        if ending != GOING:
            lanes.ages[lane], lanes.returns[lane] = 0, 0.0
            lanes.episodes[lane] += 1
            break


@kernel
def retrace(env: Dynamics, states: Any, lanes: Lanes) -> None:
    """Bring each lane's environment to where it was, by its episode's key and actions."""
    for lane in range(len(lanes.ages)):
        retrace_lane(env, states[lane], lanes, lane)
