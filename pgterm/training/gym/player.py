"""The loop that plays a Python environment: its steps, with one compiled call between them."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from pgterm.envs.gym.environment import GymEnvironment
from pgterm.envs.gym.instance import Instance
from pgterm.envs.infos import numbers_in
from pgterm.kernels.rollout import acting, turns
from pgterm.kernels.rollout.acting import Actor, Copies
from pgterm.kernels.rollout.buffer import BAD_REWARD, CUT, GOING, RolloutBuffer, lengthened, section
from pgterm.training.batches import BatchRequest, EpisodeInfo, RolloutWithInfos
from pgterm.training.collectors import rollout_for

_SPARE_ROWS = 1000  # for a batch's last episode; the rollout buffer grows if that is too few


class Player:
    """Plays a policy in some of an environment's instances. Use it within `dynamics.playing`."""

    def __init__(self, env: GymEnvironment) -> None:
        self._env = env
        self._slots: Any = None
        self._infos: list[EpisodeInfo] = []
        self.after_episode: Callable[[Instance], object] | None = None

    def _play(self, table: turns.Table, instances: list[Instance], rounds: int | None) -> int:
        """Step the playing instances in lockstep, for that many rounds or else until an ending.

        Returns the rounds that it took.
        """
        # Whatever the inner loop uses is looked up once, here.
        dynamics = self._env.dynamics
        address, any_kind = table.address, table.any_kind
        step, advance = dynamics.step, turns.advance
        count = len(instances)
        observe = dynamics.observe_as_bytes if self._env.spaces.has_bytes else dynamics.observe
        # A memoryview sets one number in half the time that an array does.
        rewards, endings = self._slots.rewards.data, self._slots.endings.data
        masked, legal = self._env.spaces.masked, self._slots.legal
        playing = starting = [
            (slot, instance, *self._rows[slot]) for slot, instance in enumerate(instances)
        ]
        played = 0
        while True:
            for slot, instance, observation, _ in starting:
                if (key := turns.reset_key(address, any_kind, slot)) >= 0:
                    dynamics.reset(instance, key)
                observe(instance, observation)
                if masked:
                    legal[slot] = dynamics.legal(instance)
            going = advance(address, any_kind, count, False)
            while going:
                for slot, instance, observation, action in playing:
                    if not endings[slot]:
                        rewards[slot], endings[slot] = step(instance, action)
                    observe(instance, observation)
                    if masked and not endings[slot]:
                        legal[slot] = dynamics.legal(instance)
                going = advance(address, any_kind, count, True)
                played += 1
            starting = [each for each in playing if endings[each[0]]]
            for slot, instance, *_ in starting:
                if endings[slot] != CUT:
                    wrapped = instance.wrapped_total if self._env.reshaped else None
                    self._infos.append(EpisodeInfo(numbers_in(instance.info), wrapped))
                    if self.after_episode:
                        self.after_episode(instance)
            if rounds is None or played == rounds:
                return played

    def copies(
        self, actor: Actor, instances: list[Instance], copies: Copies, steps: int
    ) -> RolloutWithInfos:
        """A rollout buffer of that many steps, with an equal share from each copy."""
        rollout = rollout_for(self._env, steps)
        length = steps // len(instances)
        width = self._env.slots
        self._begin(actor, group=1, greedy=False)
        table = turns.Table(actor, self._slots, copies, rollout)
        for first in range(0, len(instances), width):
            together = instances[first : first + width]
            for slot, copy in enumerate(range(first, first + len(together))):
                row = copy * length
                turns.load_copy(table.address, table.any_kind, slot, copy, row, row + length)
            self._play(table, together, length)
        self._take_wrapped_rewards(rollout, 0, steps)
        return RolloutWithInfos.of(rollout, self._infos)

    def _begin(self, actor: Actor, group: int, greedy: bool) -> None:
        if not self._slots:
            self._slots = acting.new_slots(self._env.slots, actor, self._env.time_limit)
            self._rows = list(zip(self._slots.observations, self._slots.actions, strict=True))
        self._slots.places["group"], self._slots.places["greedy"] = group, greedy
        self._infos = []

    def episodes(
        self, actor: Actor, instance: Instance, request: BatchRequest, first: int = 0
    ) -> Iterator[tuple[RolloutWithInfos, int]]:
        """Play a request's episodes from `first` on, until they fill it and their group is whole.

        After each, it yields the rollout buffer and how much of that is filled.
        """
        self._begin(actor, request.group, request.greedy)
        env = self._env
        copy = acting.new_copies(1, env.time_limit, env.spaces.action_size, actor.network.memory)
        copy.streams[0], copy.episodes[0] = request.stream, first
        rollout = rollout_for(env, request.steps + min(env.time_limit, _SPARE_ROWS))
        table = turns.Table(actor, self._slots, copy, rollout)
        row = 0
        while not request.is_met_by(row, int(copy.episodes[0])):
            start = row
            while row == start or rollout.endings[row - 1] == CUT:
                if row == len(rollout.rewards):  # the buffer is full, and cut the episode short
                    rollout.endings[row - 1] = GOING
                    rollout = lengthened(rollout, row)
                    table = turns.Table(actor, self._slots, copy, rollout)
                turns.load_copy(table.address, table.any_kind, 0, 0, row, len(rollout.rewards))
                row += self._play(table, [instance], None)
            self._take_wrapped_rewards(rollout, start, row)
            yield RolloutWithInfos.of(rollout, self._infos), row

    def _take_wrapped_rewards(self, rollout: RolloutBuffer, start: int, stop: int) -> None:
        """Returns are the task's own, but the rewards to train on are its wrappers'."""
        wrapped = self._env.dynamics.wrapped_rewards
        if len(wrapped) == stop - start:  # fewer after a fault
            part = section(rollout, start, stop)
            part.rewards[:] = wrapped
            faults = np.flatnonzero(~np.isfinite(part.rewards))
            if len(faults):
                from_there = part.endings[faults[0] :]
                from_there[from_there.nonzero()[0][0]] = BAD_REWARD  # at that episode's end
        wrapped.clear()
