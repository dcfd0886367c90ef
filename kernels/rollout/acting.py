"""One step of several episodes at once: act, and record what came of it.

Each episode in play has a slot. `lockstep.py` fills the slots and steps a compiled environment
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
from pgterm.kernels.rollout.buffer import (
    BAD_ACTION,
    BAD_OBSERVATION,
    BAD_REWARD,
    CUT,
    GOING,
    TIME_LIMIT,
    RolloutBuffer,
)

MOST_SLOTS = 16  # more gain nothing in the forward pass, and play more surplus episodes

RESET, ACTIONS = range(2)  # an episode's two random streams
_FIRST_NOISE = 2**48  # in the actions' stream, beyond any of the policy's draws

# Where a slot's episode stands. `age` counts its steps, and `total` sums its rewards. `key` draws
# its actions. Its next step goes in the buffer's `row`, and reaching row `stop` cuts it short.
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


class Copies(NamedTuple):
    """Each copy of the environment's episode in progress. Its key and actions reproduce it."""

    streams: Ints
    episodes: Ints  # its index in the copy's stream
    ages: Ints  # steps taken; at 0 it has yet to be reset
    returns: Doubles
    actions: Floats  # [copies, time limit, action size], as the environment got them
    memories: Floats  # the policy's


def new_copies(count: int, time_limit: int, action_size: int, memory: int) -> Copies:
    streams, episodes, ages = np.zeros((3, count), np.int64)
    actions = np.empty((count, time_limit, action_size), np.float32)
    memories = np.zeros((count, memory), np.float32)
    return Copies(streams, episodes, ages, np.zeros(count), actions, memories)


class Slots(NamedTuple):
    """The episodes that one thread plays in lockstep, a row for each."""

    places: Any
    copies: Ints  # which copy of the environment each plays in
    observations: Floats
    memories: Floats  # the policy's, from before it sees the observation
    legal: Bytes  # the action mask, if the network's head says that there is one
    actions: Floats  # as the environment gets them
    rewards: Doubles
    endings: Ints  # a slot that is not GOING after `act` has a fault, and takes no step
    time_limit: int
    packed: int  # the words at the start of an observation that hold bytes


def new_slots(count: int, actor: Actor, time_limit: int) -> Slots:
    """That many empty slots. They share no cache line with another thread's."""
    network = actor.network
    floats = network.scaler.shape[1] - network.byte_span[1]
    places = aligned_zeros(count, dtype=PLACE)
    places["group"] = 1
    copies = aligned_zeros(count, dtype=np.int64)
    copies[:] = range(count)
    return Slots(
        places=places,
        copies=copies,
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
    probabilities: Floats,
    rollout: RolloutBuffer,
    applied: Floats,
) -> int:
    """Sample an action, and put it in the buffer with what led to it. Returns GOING, or a fault."""
    row, key, step = place.row, place.key, place.age
    head, stds, choices, bounds, noise, packed = sampler
    for j in range(len(observation)):
        rollout.observations[row, j] = observation[j]
    if not all_finite(observation, packed):
        return BAD_OBSERVATION
    if not all_finite(outputs, 0):
        return BAD_ACTION

    log_probability = ZERO
    if head.means:
        gaussian.sample(head.means, outputs, stds, key, step, applied)
        if place.greedy:
            for j in range(head.means):
                applied[j] = outputs[j]
        log_probability += gaussian.log_probability(head.means, outputs, stds, applied)
    if head.logits:
        own_key = rng.substream(key, 0) if head.means else key
        softmax.normalise(head.means, choices, outputs, probabilities)
        softmax.sample(head.means, choices, probabilities, own_key, step, applied)
        if place.greedy:
            softmax.likeliest(head.means, choices, probabilities, applied)
        log_probability += softmax.log_probability(head.means, choices, outputs, applied)

    rollout.log_probabilities[row] = log_probability
    for j in range(len(outputs)):
        rollout.outputs[row, j] = outputs[j]
    for j in range(len(applied)):
        rollout.actions[row, j] = applied[j]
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
    """The key that a slot's episode starts from, which its whole group shares."""
    return episode_key(place.stream, place.episode // place.group, RESET)


@inline
def load_copy(slots: Slots, slot: int, copies: Copies, copy: int, row: int, stop: int) -> None:
    """Put a copy in a slot, to play in the rollout buffer from `row` to `stop`."""
    slots.copies[slot] = copy
    place = slots.places[slot]
    place.stream, place.episode = copies.streams[copy], copies.episodes[copy]
    place.age, place.total = copies.ages[copy], copies.returns[copy]
    place.row, place.stop = row, stop
    place.key = episode_key(place.stream, place.episode, ACTIONS)
    copy_row(copies.memories, copy, slots.memories, slot)


@inline
def store_copy(slots: Slots, slot: int, copies: Copies) -> None:
    place, copy = slots.places[slot], slots.copies[slot]
    copies.episodes[copy], copies.ages[copy] = place.episode, place.age
    copies.returns[copy] = place.total
    copy_row(slots.memories, slot, copies.memories, copy)


@inline
def act(actor: Actor, slots: Slots, count: int, rollout: RolloutBuffer) -> None:
    """Choose the actions of the first `count` slots, with one forward pass."""
    network, work = actor.network, actor.work
    for slot in range(count):
        set_input(network, slots.observations[slot], work, slot)
        is_new = slots.places[slot].age == 0
        for j in range(network.memory):
            work.states[slot, j] = ZERO if is_new else slots.memories[slot, j]
    forward(network, work, count)
    outputs, _ = outputs_in(network, work, count)
    head = network.head
    sampler = Sampler(head, network.stds, actor.choices, actor.bounds, actor.noise, slots.packed)
    for slot in range(count):
        place, seen, applied = slots.places[slot], slots.observations[slot], slots.actions[slot]
        copy_row(work.states, slot, slots.memories, slot)
        if head.masked:
            softmax.mask(head.means, slots.legal[slot], outputs[slot])
        slots.rewards[slot] = 0.0
        slots.endings[slot] = choose(
            sampler, place, seen, outputs[slot], actor.probabilities, rollout, applied
        )


@inline
def ending_of(ending: int, total: float, at_time_limit: bool, at_stop: bool) -> int:
    """How a step ends its episode, given what the environment said and the return so far."""
    if not math.isfinite(total):
        return BAD_REWARD
    if ending != GOING:
        return ending
    if at_time_limit:
        return TIME_LIMIT
    return CUT if at_stop else GOING


@inline
def remember_actions(slots: Slots, count: int, copies: Copies) -> None:
    """Keep the slots' actions in their copies, from which a checkpoint replays them."""
    for slot in range(count):
        copy_row(slots.actions, slot, copies.actions[slots.copies[slot]], slots.places[slot].age)


@inline
def record_step(
    place: Place,
    reward: float,
    ending: int,
    observation: Floats,
    packed: int,
    time_limit: int,
    rollout: RolloutBuffer,
) -> int:
    """Put a step's outcome in the buffer, given what the environment said. Returns its ending.

    If the episode is over, the place moves on to the next of its stream, which is yet to be reset.
    """
    row = place.row
    place.row += 1
    place.age += 1
    place.total += reward
    ending = ending_of(ending, place.total, place.age == time_limit, place.row == place.stop)
    rollout.rewards[row], rollout.endings[row] = reward, ending
    if ending == GOING:
        return ending
    for j in range(len(observation)):
        rollout.final_observations[row, j] = observation[j]
    if ending <= CUT and not all_finite(observation, packed):
        rollout.endings[row] = BAD_OBSERVATION
    rollout.returns[row], rollout.lengths[row] = place.total, place.age
    if ending != CUT:
        place.episode += 1
        place.age, place.total = 0, 0.0
        place.key = episode_key(place.stream, place.episode, ACTIONS)
    return ending


@inline
def record_steps(slots: Slots, count: int, rollout: RolloutBuffer) -> int:
    """Put the slots' steps in the rollout buffer. Returns how many have an ending."""
    ended = 0
    for slot in range(count):
        place, reward, seen = slots.places[slot], slots.rewards[slot], slots.observations[slot]
        ending = record_step(
            place, reward, slots.endings[slot], seen, slots.packed, slots.time_limit, rollout
        )
        slots.endings[slot] = ending
        if ending != GOING:
            ended += 1
    return ended


@helper
def replay_copy(env: Dynamics, state: Any, copies: Copies, copy: int) -> None:
    """Bring an environment back to where `copies` says it is, by repeating its actions.

    The return so far is recomputed. If the episode now ends sooner, its copy starts the next.
    """
    env.reset(state, episode_key(copies.streams[copy], copies.episodes[copy], RESET))
    copies.returns[copy] = 0.0
    for age in range(copies.ages[copy]):
        reward, ending = env.step(state, copies.actions[copy, age])
        copies.returns[copy] += reward
        if ending != GOING:
            copies.ages[copy], copies.returns[copy] = 0, 0.0
            copies.episodes[copy] += 1
            break


@kernel
def replay(env: Dynamics, states: Any, copies: Copies) -> None:
    for copy in range(len(copies.ages)):
        replay_copy(env, states[copy], copies, copy)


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
