"""Playing a compiled environment: many episodes advance together, inside one kernel.

Each round is one forward pass for all the seats, and one step of the physics for all. What happens
in an episode depends only on its key, and so on neither its neighbours nor the number of threads.
"""

from typing import Any, NamedTuple

import numpy as np

from pgterm.kernels.arrays import Ints, copy_row
from pgterm.kernels.compiler.atomics import fetch_add
from pgterm.kernels.compiler.jit import inline, kernel
from pgterm.kernels.envs import Dynamics, mask_seats, note_endings, step_seats
from pgterm.kernels.rollout import acting
from pgterm.kernels.rollout.acting import ACTIONS, Actor, Lanes, Seats, episode_key
from pgterm.kernels.rollout.tape import GOING, Tape

EXPECTED, PLAYED, CLAIMED = range(3)  # steps, steps and episodes
_ROUNDS_BETWEEN_COUNTS = 16


@inline
def _take_step(
    env: Dynamics, states: Any, actor: Actor, seats: Seats, count: int, tape: Tape
) -> None:
    for seat in range(count):
        place, state = seats.places[seat], states[seats.lanes[seat]]
        if place.age == 0:
            env.reset(state, acting.reset_key(place))
            env.observe(state, seats.observations[seat])
    mask_seats(env, states, seats, count)
    acting.act(actor, seats, count, tape)
    step_seats(env, states, seats, count)
    for seat in range(count):
        env.observe(states[seats.lanes[seat]], seats.observations[seat])


@kernel
def play_lanes(
    env: Dynamics, states: Any, actor: Actor, seats: Seats, lanes: Lanes, tape: Tape, claimed: Ints
) -> None:
    """Claim lanes, a table of seats at a time, and fill each one's equal share of the tape."""
    total, width = len(lanes.ages), len(seats.lanes)
    length = len(tape.rewards) // total
    while True:
        first = fetch_add(claimed, 0, width)
        if first >= total:
            return
        count = min(width, total - first)
        for seat in range(count):
            lane = first + seat
            acting.load_lane(seats, seat, lanes, lane, lane * length, (lane + 1) * length)
            if lanes.ages[lane]:
                env.observe(states[lane], seats.observations[seat])
        for _ in range(length):
            _take_step(env, states, actor, seats, count, tape)
            acting.remember_actions(seats, count, lanes)
            acting.record_steps(seats, count, tape)
            note_endings(env, states, seats, count, tape)
        for seat in range(count):
            acting.store_lane(seats, seat, lanes)


class Quota(NamedTuple):
    """The batches of whole episodes that threads are to play between them, a row for each."""

    streams: Ints
    wanted: Ints  # steps
    groups: Ints  # a batch holds whole groups of this many episodes
    greedy: Ints
    # An episode in progress is EXPECTED to take this many. Too high is the cheaper mistake: it
    # leaves seats empty, where too low plays episodes that are then thrown away.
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
    """Seat the batch's next episode, unless the groups before it are likely to be enough."""
    counters, wanted, group = quota.counters[request], quota.wanted[request], quota.groups[request]
    steps = max(fetch_add(counters, EXPECTED, 0), fetch_add(counters, PLAYED, 0))
    claimed = fetch_add(counters, CLAIMED, 0)
    in_group = claimed % group
    if claimed - in_group >= wanted or (steps >= wanted and not in_group):
        return False
    fetch_add(counters, EXPECTED, quota.allowance)
    place.request, place.stream = request, quota.streams[request]
    place.group, place.greedy = group, quota.greedy[request]
    place.episode, place.age, place.total = fetch_add(counters, CLAIMED, 1), 0, 0.0
    place.key, place.stop = episode_key(place.stream, place.episode, ACTIONS), -1
    return True


@inline
def _count(quota: Quota, request: int, episode: int, length: int) -> None:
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
def _vacate(seats: Seats, seat: int, last: int) -> None:
    """Move the last seat's episode into this one."""
    seats.places[seat] = seats.places[last]
    seats.lanes[seat], seats.lanes[last] = seats.lanes[last], seats.lanes[seat]
    copy_row(seats.observations, last, seats.observations, seat)
    copy_row(seats.memories, last, seats.memories, seat)


@kernel
def play_episodes(
    env: Dynamics,
    states: Any,
    actor: Actor,
    seats: Seats,
    quota: Quota,
    tape: Tape,
    owners: Ints,
    row: int,
    count: int,
) -> tuple[int, int]:
    """Claim and play whole episodes until the quota is met, or this thread's tape is full.

    Steps go on the tape as they are played, and `owners` gets each one's request and episode.
    Returns the next row and the seats in use: if any are, call it again with a longer tape.
    """
    rounds = 0
    while True:
        for request in range(len(quota.wanted)):
            while count < len(seats.lanes) and _claim(quota, request, seats.places[count]):
                count += 1
        if count == 0 or row + count > len(tape.rewards):
            return row, count

        counting, ended = False, 0
        while not (ended or counting) and row + count <= len(tape.rewards):
            for seat in range(count):
                place = seats.places[seat]
                place.row, owners[row, 0], owners[row, 1] = row, place.request, place.episode
                row += 1
            _take_step(env, states, actor, seats, count, tape)
            ended, rounds = acting.record_steps(seats, count, tape), rounds + 1
            note_endings(env, states, seats, count, tape)
            counting = rounds % _ROUNDS_BETWEEN_COUNTS == 0

        for seat in range(count - 1, -1, -1):
            last = seats.places[seat].row - 1
            request, episode, over = owners[last, 0], owners[last, 1], tape.endings[last] != GOING
            if over:
                _count(quota, request, episode, tape.lengths[last])
                fetch_add(quota.counters[request], EXPECTED, tape.lengths[last] - quota.allowance)
            elif counting:
                _count(quota, request, episode, seats.places[seat].age)
                over = _is_surplus(quota, request, episode)
            if over:
                count -= 1
                _vacate(seats, seat, count)


@kernel
def sort_steps(played: Tape, owners: Ints, request: int, rows: Ints, tape: Tape) -> None:
    """Copy one request's steps into place. Episode e's next row is `rows[e]`, if it has one."""
    for source in range(len(owners)):
        episode = owners[source, 1]
        if owners[source, 0] != request or episode >= len(rows):
            continue
        row = rows[episode]
        rows[episode] += 1
        copy_row(played.observations, source, tape.observations, row)
        copy_row(played.outputs, source, tape.outputs, row)
        copy_row(played.actions, source, tape.actions, row)
        tape.log_probabilities[row] = played.log_probabilities[source]
        tape.rewards[row], tape.endings[row] = played.rewards[source], played.endings[source]
        if tape.endings[row] != GOING:
            copy_row(played.final_observations, source, tape.final_observations, row)
            tape.returns[row], tape.lengths[row] = played.returns[source], played.lengths[source]
