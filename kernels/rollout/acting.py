"""One step of several episodes at once: act, and record what came of it.

Each episode in play has a seat. `lockstep.py` fills the seats and steps a compiled environment
between these calls, and `turns.py` lets Python do so for one of Gymnasium's.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from pgterm.kernels import rng
from pgterm.kernels.arrays import (
    ZERO,
    Bytes,
    Doubles,
    Floats,
    Ints,
    aligned_zeros,
    copy_row,
    record,
)
from pgterm.kernels.compiler.jit import helper, inline, kernel
from pgterm.kernels.envs import Dynamics
from pgterm.kernels.nn import gaussian, softmax
from pgterm.kernels.nn.activations import clamp
from pgterm.kernels.nn.network import Network, Workspace
from pgterm.kernels.nn.passes import forward, outputs_in, packed_words, set_input
from pgterm.kernels.nn.shape import Head
from pgterm.kernels.rollout.tape import (
    BAD_ACTION,
    BAD_OBSERVATION,
    BAD_REWARD,
    CUT,
    GOING,
    TIME_LIMIT,
    Tape,
)

MOST_SEATS = 16  # more gain nothing in the forward pass, and play more surplus episodes

RESET, ACTIONS = range(2)  # an episode's two streams
_FIRST_NOISE = 2**48  # in the actions' stream, beyond any of the policy's draws

# Where a seat's episode stands. `key` draws its actions, and the tape's row `stop` cuts it short.
# Each `group` episodes in a row share a start, and a `greedy` one takes the likeliest actions.
Place = Any
PLACE = record(
    stream=int, episode=int, key=int, age=int, row=int, stop=int, request=int, group=int,
    greedy=int, total=float,
)  # fmt: skip


class Actor(NamedTuple):
    """A policy as one thread uses it."""

    network: Network
    choices: Ints
    bounds: Floats  # [2, action size]: what the environment gets is clipped to these
    noise: float  # the standard deviation of what is added to a continuous action before that
    work: Workspace
    probabilities: Floats


class Lanes(NamedTuple):
    """Episodes in progress, one to a lane. A key and the actions so far determine each."""

    streams: Ints
    episodes: Ints  # its index in the lane's stream
    ages: Ints  # steps taken; at 0 it has yet to be reset
    returns: Doubles
    actions: Floats  # [lanes, time limit, action size], as the environment got them
    memories: Floats  # the policy's


def new_lanes(count: int, time_limit: int, action_size: int, memory: int) -> Lanes:
    """That many lanes, each before its first episode."""
    streams, episodes, ages = np.zeros((3, count), np.int64)
    actions = np.empty((count, time_limit, action_size), np.float32)
    return Lanes(streams, episodes, ages, np.zeros(count), actions, np.zeros((count, memory), "f4"))


class Seats(NamedTuple):
    """The episodes that one thread plays in lockstep, a row for each."""

    places: Any
    lanes: Ints  # whose copy of the environment each plays in
    observations: Floats
    memories: Floats  # the policy's, from before it has seen those
    legal: Bytes  # the action mask, if the network's head says that there is one
    actions: Floats  # as the environment gets them
    rewards: Doubles
    endings: Ints  # a seat that is not GOING after `act` has a fault, and takes no step
    time_limit: int
    packed: int  # the words at the start of an observation that hold bytes


def new_seats(count: int, actor: Actor, time_limit: int) -> Seats:
    """That many empty seats. They share no cache line with another thread's."""
    network = actor.network
    floats = network.scaler.shape[1] - network.byte_span[1]
    places = aligned_zeros(count, dtype=PLACE)
    places["group"] = 1
    lanes = aligned_zeros(count, dtype=np.int64)
    lanes[:] = range(count)
    return Seats(
        places=places,
        lanes=lanes,
        observations=aligned_zeros(count, packed_words(network) + floats),
        memories=aligned_zeros(count, network.memory),
        legal=np.ones((count, network.head.logits), np.uint8),
        actions=aligned_zeros(count, actor.bounds.shape[1]),
        rewards=aligned_zeros(count, dtype=np.float64),
        endings=aligned_zeros(count, dtype=np.int64),
        time_limit=time_limit,
        packed=packed_words(network),
    )


@inline
def all_finite(values: Floats, first: int) -> bool:
    """Whether every number from the `first` on is finite."""
    finite = True
    for i in range(first, len(values)):
        finite &= math.isfinite(values[i])
    return finite


class Sampler(NamedTuple):
    """What turns a policy's outputs into the action that an environment gets."""

    head: Head
    stds: Floats
    choices: Ints
    bounds: Floats
    noise: float
    packed: int


@inline
def choose(
    sampler: Sampler,
    place: Place,
    observation: Floats,
    outputs: Floats,
    room: Floats,
    tape: Tape,
    applied: Floats,
) -> int:
    """Sample an action, and put it on the tape with what led to it. Returns GOING, or a fault."""
    row, key, step = place.row, place.key, place.age
    head, stds, choices, bounds, noise, packed = sampler
    for j in range(len(observation)):
        tape.observations[row, j] = observation[j]
    if not all_finite(observation, packed):
        return BAD_OBSERVATION
    if not all_finite(outputs, 0):
        return BAD_ACTION

    log_probability = ZERO
    if head.means:
        gaussian.sample(head.means, outputs, stds, key, step, applied)
        for j in range(head.means if place.greedy else 0):
            applied[j] = outputs[j]
        log_probability += gaussian.log_probability(head.means, outputs, stds, applied)
    if head.logits:
        own_key = rng.substream(key, 0) if head.means else key
        softmax.normalise(head.means, choices, outputs, room)
        softmax.sample(head.means, choices, room, own_key, step, applied)
        if place.greedy:
            softmax.likeliest(head.means, choices, room, applied)
        log_probability += softmax.log_probability(head.means, choices, outputs, applied)

    tape.log_probabilities[row] = log_probability
    for j in range(len(outputs)):
        tape.outputs[row, j] = outputs[j]
    for j in range(len(applied)):
        tape.actions[row, j] = applied[j]
    for j in range(head.means):
        if noise:
            applied[j] += noise * rng.normal(key, _FIRST_NOISE + step * head.means + j)
        applied[j] = clamp(applied[j], bounds[0, j], bounds[1, j])
    return GOING


@inline
def episode_key(stream: int, episode: int, purpose: int) -> int:
    """The key of an episode's RESET or its ACTIONS."""
    return rng.substream(rng.substream(stream, episode), purpose)


@inline
def reset_key(place: Place) -> int:
    """The key that a seated episode starts from, which its whole group shares."""
    return episode_key(place.stream, place.episode // place.group, RESET)


@inline
def load_lane(seats: Seats, seat: int, lanes: Lanes, lane: int, row: int, stop: int) -> None:
    """Seat a lane, to play on the tape from `row` to `stop`."""
    place, seats.lanes[seat] = seats.places[seat], lane
    place.stream, place.episode = lanes.streams[lane], lanes.episodes[lane]
    place.age, place.total, place.row, place.stop = lanes.ages[lane], lanes.returns[lane], row, stop
    place.key = episode_key(place.stream, place.episode, ACTIONS)
    copy_row(lanes.memories, lane, seats.memories, seat)


@inline
def store_lane(seats: Seats, seat: int, lanes: Lanes) -> None:
    """Store a seat's episode number, step count, return and memory in its lane."""
    place, lane = seats.places[seat], seats.lanes[seat]
    lanes.episodes[lane], lanes.ages[lane] = place.episode, place.age
    lanes.returns[lane] = place.total
    copy_row(seats.memories, seat, lanes.memories, lane)


@inline
def act(actor: Actor, seats: Seats, count: int, tape: Tape) -> None:
    """Choose the actions of the first `count` seats, with one forward pass."""
    network, work = actor.network, actor.work
    for seat in range(count):
        set_input(network, seats.observations[seat], work, seat)
        is_new = seats.places[seat].age == 0
        for j in range(network.memory):
            work.states[seat, j] = ZERO if is_new else seats.memories[seat, j]
    forward(network, work, count)
    head, (outputs, _) = network.head, outputs_in(network, work, count)
    sampler = Sampler(head, network.stds, actor.choices, actor.bounds, actor.noise, seats.packed)
    for seat in range(count):
        place, seen, applied = seats.places[seat], seats.observations[seat], seats.actions[seat]
        copy_row(work.states, seat, seats.memories, seat)
        if head.masked:
            softmax.mask(head.means, seats.legal[seat], outputs[seat])
        seats.rewards[seat] = 0.0
        seats.endings[seat] = choose(
            sampler, place, seen, outputs[seat], actor.probabilities, tape, applied
        )


@inline
def ending_of(ending: int, total: float, at_time_limit: bool, at_stop: bool) -> int:
    """How a step ends its episode, given what the environment said and the return so far."""
    if not math.isfinite(total):
        return BAD_REWARD
    if ending != GOING:
        return ending
    return TIME_LIMIT if at_time_limit else CUT if at_stop else GOING


@inline
def remember_actions(seats: Seats, count: int, lanes: Lanes) -> None:
    """Keep the seats' actions in their lanes, from which a checkpoint replays them."""
    for seat in range(count):
        copy_row(seats.actions, seat, lanes.actions[seats.lanes[seat]], seats.places[seat].age)


@inline
def record_step(
    place: Place,
    reward: float,
    ending: int,
    observation: Floats,
    packed: int,
    time_limit: int,
    tape: Tape,
) -> int:
    """Put a step's outcome on the tape, given what the environment said. Returns its ending.

    If the episode is over, the place moves on to the next of its stream, which is yet to be reset.
    """
    row = place.row
    place.row, place.age = row + 1, place.age + 1
    place.total += reward
    ending = ending_of(ending, place.total, place.age == time_limit, place.row == place.stop)
    tape.rewards[row], tape.endings[row] = reward, ending
    if ending == GOING:
        return ending
    for j in range(len(observation)):
        tape.final_observations[row, j] = observation[j]
    if ending <= CUT and not all_finite(observation, packed):
        tape.endings[row] = BAD_OBSERVATION
    tape.returns[row], tape.lengths[row] = place.total, place.age
    if ending != CUT:
        place.episode, place.age, place.total = place.episode + 1, 0, 0.0
        place.key = episode_key(place.stream, place.episode, ACTIONS)
    return ending


@inline
def record_steps(seats: Seats, count: int, tape: Tape) -> int:
    """Put the seats' steps on the tape. Returns how many have an ending."""
    ended = 0
    for seat in range(count):
        place, reward, seen = seats.places[seat], seats.rewards[seat], seats.observations[seat]
        ending = record_step(
            place, reward, seats.endings[seat], seen, seats.packed, seats.time_limit, tape
        )
        seats.endings[seat] = ending
        ended += ending != GOING
    return ended


@helper
def replay_lane(env: Dynamics, state: Any, lanes: Lanes, lane: int) -> None:
    """Bring an environment back to where `lanes` says it is, by repeating its actions.

    The return so far is recomputed. If the episode now ends sooner, its lane starts the next.
    """
    env.reset(state, episode_key(lanes.streams[lane], lanes.episodes[lane], RESET))
    lanes.returns[lane] = 0.0
    for age in range(lanes.ages[lane]):
        reward, ending = env.step(state, lanes.actions[lane, age])
        lanes.returns[lane] += reward
        if ending != GOING:
            lanes.ages[lane], lanes.returns[lane] = 0, 0.0
            lanes.episodes[lane] += 1
            break


@kernel
def replay(env: Dynamics, states: Any, lanes: Lanes) -> None:
    """Bring each lane's environment to where it was, by its episode's key and actions."""
    for lane in range(len(lanes.ages)):
        replay_lane(env, states[lane], lanes, lane)


@kernel
def step_alone(
    env: Dynamics, states: Any, key: int, action: Floats, observation: Floats
) -> tuple[float, int]:
    """For Python: reset the first state by a key, or with −1 step it. Then observe it."""
    reward, ending = 0.0, GOING
    if key >= 0:
        env.reset(states[0], key)
    else:
        reward, ending = env.step(states[0], action)
    env.observe(states[0], observation)
    return reward, ending
