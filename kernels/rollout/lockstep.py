"""Playing a compiled environment: many episodes advance together, inside one kernel.

Each round is one forward pass for all the slots, and one step of the physics for all. What happens
in an episode depends only on its key, and so on neither its neighbours nor the number of threads.
"""

from typing import Any, NamedTuple

import numpy as np

from pgterm.kernels.arrays import Ints, copy_row
from pgterm.kernels.compiler.atomics import fetch_add
from pgterm.kernels.compiler.jit import inline, kernel
from pgterm.kernels.envs import Dynamics, mask_slots, note_endings, step_slots
from pgterm.kernels.rollout import acting
from pgterm.kernels.rollout.acting import ACTIONS, Actor, Copies, Slots, episode_key
from pgterm.kernels.rollout.buffer import GOING, RolloutBuffer

# A quota's counters: the steps expected of its episodes, the steps played, and the episodes begun.
EXPECTED, PLAYED, CLAIMED = range(3)
_ROUNDS_BETWEEN_COUNTS = 16


@inline
def _take_step(
    env: Dynamics, states: Any, actor: Actor, slots: Slots, count: int, rollout: RolloutBuffer
) -> None:
    for slot in range(count):
        place, state = slots.places[slot], states[slots.copies[slot]]
        if place.age == 0:
            env.reset(state, acting.reset_key(place))
            env.observe(state, slots.observations[slot])
    mask_slots(env, states, slots, count)
    acting.act(actor, slots, count, rollout)
    step_slots(env, states, slots, count)
    for slot in range(count):
        env.observe(states[slots.copies[slot]], slots.observations[slot])


@kernel
def play_copies(
    env: Dynamics,
    states: Any,
    actor: Actor,
    slots: Slots,
    copies: Copies,
    rollout: RolloutBuffer,
    claimed: Ints,
) -> None:
    """Claim as many copies as there are slots, fill their shares of the buffer, and repeat."""
    total = len(copies.ages)
    width = len(slots.copies)
    length = len(rollout.rewards) // total
    while True:
        first = fetch_add(claimed, 0, width)
        if first >= total:
            return
        count = min(width, total - first)
        for slot in range(count):
            copy = first + slot
            acting.load_copy(slots, slot, copies, copy, copy * length, (copy + 1) * length)
            if copies.ages[copy]:
                env.observe(states[copy], slots.observations[slot])
        for _ in range(length):
            _take_step(env, states, actor, slots, count, rollout)
            acting.remember_actions(slots, count, copies)
            acting.record_steps(slots, count, rollout)
            note_endings(env, states, slots, count, rollout)
        for slot in range(count):
            acting.store_copy(slots, slot, copies)


@inline
def is_full(steps: Any, episodes: Any, wanted: int, group: int) -> Any:
    """Whether a batch may end after these episodes: it has enough steps, in whole groups."""
    return (steps >= wanted) & (episodes % group == 0)


class Quota(NamedTuple):
    """The batches of whole episodes that threads are to play between them, a row for each."""

    streams: Ints
    wanted: Ints  # steps
    groups: Ints  # a batch holds whole groups of this many episodes
    greedy: Ints
    # An episode in progress is EXPECTED to take this many. Too high is the cheaper mistake: it
    # leaves slots empty, where too low plays episodes that are then thrown away.
    allowance: int
    counters: Ints
    lengths: Ints  # of each episode claimed: so far, or in all


def new_quota(requests: list[tuple[int, int, int, bool]], allowance: int, threads: int) -> Quota:
    """A quota of which nothing has been played. A request is a row of its first four fields."""
    streams, wanted, groups, greedy = np.array(requests, np.int64).T.copy()
    counters = np.zeros((len(wanted), 3), np.int64)
    lengths = np.zeros((len(wanted), max(wanted + groups) + threads), np.int64)
    return Quota(streams, wanted, groups, greedy, allowance, counters, lengths)


@inline
def _claim(quota: Quota, request: int, place: acting.Place) -> bool:
    """Take up the batch's next episode, unless the groups before it are likely to be enough."""
    counters = quota.counters[request]
    wanted, group = quota.wanted[request], quota.groups[request]
    steps = max(fetch_add(counters, EXPECTED, 0), fetch_add(counters, PLAYED, 0))
    claimed = fetch_add(counters, CLAIMED, 0)
    if is_full(steps, claimed, wanted, group):
        return False
    if claimed - claimed % group >= wanted:  # every episode has at least one step
        return False
    fetch_add(counters, EXPECTED, quota.allowance)
    place.request, place.stream = request, quota.streams[request]
    place.group, place.greedy = group, quota.greedy[request]
    place.episode = fetch_add(counters, CLAIMED, 1)
    place.age, place.total = 0, 0.0
    place.key = episode_key(place.stream, place.episode, ACTIONS)
    place.stop = -1  # it is never cut short
    return True


@inline
def _note_length(quota: Quota, request: int, episode: int, length: int) -> None:
    more = length - quota.lengths[request, episode]
    quota.lengths[request, episode] = length
    fetch_add(quota.counters[request], PLAYED, more)


@inline
def _is_surplus(quota: Quota, request: int, episode: int) -> bool:
    """Whether the groups before this episode's already fill the batch."""
    before = fetch_add(quota.counters[request], PLAYED, 0)
    if before < quota.wanted[request]:
        return False
    first = episode - episode % quota.groups[request]
    for later in range(first, fetch_add(quota.counters[request], CLAIMED, 0)):
        before -= quota.lengths[request, later]
    return bool(before >= quota.wanted[request])


@inline
def _vacate(slots: Slots, slot: int, last: int) -> None:
    """Move the last slot's episode into this one."""
    slots.places[slot] = slots.places[last]
    slots.copies[slot], slots.copies[last] = slots.copies[last], slots.copies[slot]
    copy_row(slots.observations, last, slots.observations, slot)
    copy_row(slots.memories, last, slots.memories, slot)


@kernel
def play_episodes(
    env: Dynamics,
    states: Any,
    actor: Actor,
    slots: Slots,
    quota: Quota,
    rollout: RolloutBuffer,
    owners: Ints,
    row: int,
    count: int,
) -> tuple[int, int]:
    """Claim and play whole episodes until the quota is met, or this thread's buffer is full.

    Steps go in the buffer as they are played, and `owners` gets each one's request and episode.
    Returns the next row and the slots in use: if any are, call it again with a longer buffer.
    """
    rounds = 0
    while True:
        for request in range(len(quota.wanted)):
            while count < len(slots.copies) and _claim(quota, request, slots.places[count]):
                count += 1
        if count == 0 or row + count > len(rollout.rewards):
            return row, count

        counting = False  # whether it is time to tell the other threads how far this one is
        ended = 0
        while not (ended or counting) and row + count <= len(rollout.rewards):
            for slot in range(count):
                place = slots.places[slot]
                place.row = row
                owners[row, 0], owners[row, 1] = place.request, place.episode
                row += 1
            _take_step(env, states, actor, slots, count, rollout)
            ended = acting.record_steps(slots, count, rollout)
            note_endings(env, states, slots, count, rollout)
            rounds += 1
            counting = rounds % _ROUNDS_BETWEEN_COUNTS == 0

        for slot in range(count - 1, -1, -1):
            last = slots.places[slot].row - 1
            request, episode = owners[last, 0], owners[last, 1]
            over = rollout.endings[last] != GOING
            if over:
                length = rollout.lengths[last]
                _note_length(quota, request, episode, length)
                fetch_add(quota.counters[request], EXPECTED, length - quota.allowance)
            elif counting:
                _note_length(quota, request, episode, slots.places[slot].age)
                over = _is_surplus(quota, request, episode)
            if over:
                count -= 1
                _vacate(slots, slot, count)


@kernel
def sort_steps(
    played: RolloutBuffer, owners: Ints, request: int, rows: Ints, rollout: RolloutBuffer
) -> None:
    """Copy one request's steps into place. Episode e's next row is `rows[e]`, if it has one."""
    for source in range(len(owners)):
        episode = owners[source, 1]
        if owners[source, 0] != request or episode >= len(rows):
            continue
        row = rows[episode]
        rows[episode] += 1
        copy_row(played.observations, source, rollout.observations, row)
        copy_row(played.outputs, source, rollout.outputs, row)
        copy_row(played.actions, source, rollout.actions, row)
        rollout.log_probabilities[row] = played.log_probabilities[source]
        rollout.rewards[row], rollout.endings[row] = played.rewards[source], played.endings[source]
        if rollout.endings[row] != GOING:
            copy_row(played.final_observations, source, rollout.final_observations, row)
            rollout.returns[row] = played.returns[source]
            rollout.lengths[row] = played.lengths[source]
