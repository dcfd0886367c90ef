"""The loop that plays a Python environment: its steps, with one compiled call between them."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from pgterm.envs.gym.environment import GymEnvironment
from pgterm.envs.gym.instance import Instance
from pgterm.envs.infos import numbers_in
from pgterm.kernels.rollout import acting, turns
from pgterm.kernels.rollout.acting import Actor, Lanes
from pgterm.kernels.rollout.tape import BAD_REWARD, CUT, GOING, Tape, lengthened, new_tape, section
from pgterm.training.batches import BatchRequest, EpisodeInfo, TapeWithInfos

_SPARE_ROWS = 1000  # for a batch's last episode; the tape grows if that is too few


class Player:
    """Plays a policy in some of an environment's copies. Use it within `dynamics.playing`."""

    def __init__(self, env: GymEnvironment) -> None:
        self._env = env
        self._seats: Any = None
        self._infos: list[EpisodeInfo] = []
        self.after_episode: Callable[[Instance], object] | None = None

    def _new_tape(self, steps: int) -> Tape:
        spaces = self._env.spaces
        return new_tape(steps, spaces.stored_size, spaces.outputs, spaces.action_size)

    def _play(self, table: turns.Table, copies: list[Instance], rounds: int | None) -> int:
        """Step the seated copies in lockstep, for that many rounds or else until an ending.

        Returns the rounds that it took.
        """
        dynamics, address, count, played = self._env.dynamics, table.address, len(copies), 0
        step, advance, any_kind = dynamics.step, turns.advance, table.any_kind
        observe = dynamics.observe_as_bytes if self._env.spaces.has_bytes else dynamics.observe
        # A memoryview sets one number in half the time that an array does.
        rewards, endings = self._seats.rewards.data, self._seats.endings.data
        masked, legal = self._env.spaces.masked, self._seats.legal
        seated = starting = [(seat, copy, *self._rows[seat]) for seat, copy in enumerate(copies)]
        while True:
            for seat, copy, observation, _ in starting:
                if (key := turns.reset_key(address, any_kind, seat)) >= 0:
                    dynamics.reset(copy, key)
                observe(copy, observation)
                if masked:
                    legal[seat] = dynamics.legal(copy)
            going = advance(address, any_kind, count, False)
            while going:
                for seat, copy, observation, action in seated:
                    if not endings[seat]:
                        rewards[seat], endings[seat] = step(copy, action)
                    observe(copy, observation)
                    if masked and not endings[seat]:
                        legal[seat] = dynamics.legal(copy)
                going, played = advance(address, any_kind, count, True), played + 1
            starting = [each for each in seated if endings[each[0]]]
            for seat, copy, *_ in starting:
                if endings[seat] != CUT:
                    wrapped = copy.wrapped_total if self._env.reshaped else None
                    self._infos.append(EpisodeInfo(numbers_in(copy.info), wrapped))
                    if self.after_episode:
                        self.after_episode(copy)
            if rounds in (None, played):
                return played

    def lanes(
        self, actor: Actor, copies: list[Instance], lanes: Lanes, steps: int
    ) -> TapeWithInfos:
        """A tape of that many steps, with an equal share from each lane."""
        tape, length, width = self._new_tape(steps), steps // len(copies), self._env.seats
        self._begin(actor, group=1, greedy=False)
        table = turns.Table(actor, self._seats, lanes, tape)
        for first in range(0, len(copies), width):
            together = copies[first : first + width]
            for seat, lane in enumerate(range(first, first + len(together))):
                turns.load_lane(
                    table.address, table.any_kind, seat, lane, lane * length, (lane + 1) * length
                )
            self._play(table, together, length)
        self._take_wrapped_rewards(tape, 0, steps)
        return TapeWithInfos.of(tape, self._infos)

    def _begin(self, actor: Actor, group: int, greedy: bool) -> None:
        if not self._seats:
            self._seats = acting.new_seats(self._env.seats, actor, self._env.time_limit)
            self._rows = [*zip(self._seats.observations, self._seats.actions, strict=True)]
        self._seats.places["group"], self._seats.places["greedy"], self._infos = group, greedy, []

    def episodes(
        self, actor: Actor, copy: Instance, request: BatchRequest, first: int = 0
    ) -> Iterator[tuple[TapeWithInfos, int]]:
        """Play a request's episodes from `first` on, until they fill it and their group is whole.

        After each, it yields the tape and how much of that is filled.
        """
        _, stream, steps, group, greedy = request
        self._begin(actor, group, greedy)
        env, row = self._env, 0
        lane = acting.new_lanes(1, env.time_limit, env.spaces.action_size, actor.network.memory)
        lane.streams[0], lane.episodes[0] = stream, first
        tape = self._new_tape(steps + min(env.time_limit, _SPARE_ROWS))
        table = turns.Table(actor, self._seats, lane, tape)
        while (start := row) < steps or lane.episodes[0] % group:
            while row == start or tape.endings[row - 1] == CUT:
                if row == len(tape.rewards):
                    tape.endings[row - 1] = GOING
                    tape = lengthened(tape, row)
                    table = turns.Table(actor, self._seats, lane, tape)
                turns.load_lane(table.address, table.any_kind, 0, 0, row, len(tape.rewards))
                row += self._play(table, [copy], None)
            self._take_wrapped_rewards(tape, start, row)
            yield TapeWithInfos.of(tape, self._infos), row

    def _take_wrapped_rewards(self, tape: Tape, start: int, stop: int) -> None:
        """Returns are the task's own, but the rewards to train on are its wrappers'."""
        wrapped = self._env.dynamics.wrapped_rewards
        if len(wrapped) == stop - start:  # fewer after a fault
            part = section(tape, start, stop)
            part.rewards[:] = wrapped
            for row in np.flatnonzero(~np.isfinite(part.rewards))[:1]:
                part.endings[row + part.endings[row:].nonzero()[0][0]] = BAD_REWARD
        wrapped.clear()
