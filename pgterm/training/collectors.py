"""Collectors: a policy and a request in, a batch out.

These two run `lockstep.py`'s kernels on threads. `gym/collectors.py` has their Python versions.
"""

import math
import zlib
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

import numpy as np

from pgterm.config import RunConfig
from pgterm.envs.environment import Environment
from pgterm.envs.infos import numbers_in
from pgterm.errors import notice
from pgterm.kernels import rng
from pgterm.kernels.arrays import Ints, aligned_zeros
from pgterm.kernels.compiler.jit import clock
from pgterm.kernels.compiler.thread_pool import ThreadPool
from pgterm.kernels.nn.building import memory_size
from pgterm.kernels.nn.network import new_workspace
from pgterm.kernels.rollout import acting, buffer, lockstep
from pgterm.kernels.rollout.acting import Actor, Slots
from pgterm.kernels.rollout.buffer import RolloutBuffer, section
from pgterm.store.checkpoints import Arrays, require, require_like
from pgterm.training.batches import (
    Batch,
    BatchRequest,
    EpisodeInfo,
    RolloutWithInfos,
    checked_batch,
)
from pgterm.training.models import Model
from pgterm.training.shapes import shapes

if TYPE_CHECKING:
    from pgterm.training.gym.instances import SavedInstances

_SPARE_ROWS = 4096  # for a batch's last episodes; the rollout buffer grows if that is too few


def rollout_for(env: Environment, steps: int) -> RolloutBuffer:
    """An empty buffer. A compiled environment writes its infos after each final observation."""
    spaces = env.spaces
    rollout = buffer.new_rollout(steps, spaces.stored_size, spaces.outputs, spaces.action_size)
    if not env.info_names:
        return rollout
    with_infos = np.empty((steps, spaces.inputs + len(env.info_names)), np.float32)
    return rollout._replace(final_observations=with_infos)


class Collector(Protocol):
    """Plays a policy in an environment. The batch's bits depend on no count of threads."""

    def collect(
        self, policy: Model, request: BatchRequest, upcoming: BatchRequest | None = None
    ) -> Batch:
        """Play a batch. `upcoming` is likely to be the next request, for the same weights."""

    def state(self) -> Arrays:
        """The episodes in progress between batches, for a checkpoint."""
        return {}

    def restore(self, saved: Arrays, replay: bool = True) -> None:
        """Go back to what `state` gave. Without `replay`, the environments are already there."""
        return


class RolloutCollector(Collector):
    """What the collectors here share: an environment, threads, and each thread's scratch space."""

    def __init__(self, env: Environment, config: RunConfig, pool: ThreadPool) -> None:
        self._env, self._config, self._pool = env, config, pool
        self._bounds = env.spaces.limits(config.raw_actions)
        self._actors: list[Actor] = []
        self._slots: dict[tuple[int, int], Slots] = {}

    def _actors_for(self, policy: Model) -> list[Actor]:
        """The policy as the rollout kernel takes it, once for each thread."""
        network, spaces = policy.network, self._env.spaces
        if not (self._actors and self._actors[0].network is network):
            self._actors = [
                Actor(
                    network=network,
                    choices=spaces.choices,
                    bounds=self._bounds,
                    noise=self._config.action_noise_std,
                    work=new_workspace(network, self._env.slots),
                    probabilities=aligned_zeros(spaces.outputs),
                )
                for _ in range(self._pool.size)
            ]
        return self._actors

    def _batch_of(self, rollout: RolloutBuffer, seconds: float, purpose: str) -> Batch:
        if names := self._env.info_names:
            last, numbers = np.split(rollout.final_observations, [self._env.spaces.inputs], axis=1)
            finished = (rollout.endings != buffer.GOING) & (rollout.endings != buffer.CUT)
            infos = [
                EpisodeInfo(numbers_in(dict(zip(names, row, strict=True))), None)
                for row in numbers[finished].tolist()
            ]
            rollout = RolloutWithInfos.of(rollout._replace(final_observations=last.copy()), infos)
        return checked_batch(rollout, seconds, purpose)

    def _slots_for(self, rank: int, count: int) -> Slots:
        """A thread's slots. Between batches they hold nothing."""
        if (rank, count) not in self._slots:
            actor = self._actors[rank]
            self._slots[rank, count] = acting.new_slots(count, actor, self._env.time_limit)
        return self._slots[rank, count]


class _Share(NamedTuple):
    """The steps that one thread played, in the order that it played them."""

    rollout: RolloutBuffer
    owners: Ints  # each step's request and episode


class EpisodeCollector(RolloutCollector):
    """Whole episodes: a stream's episodes 0, 1, 2, ..., until there are enough steps."""

    def __init__(self, env: Environment, config: RunConfig, pool: ThreadPool) -> None:
        super().__init__(env, config, pool)
        self._states: dict[int, Any] = {}  # of the environment, for each thread's slots
        self._typical_length = self._longest = env.time_limit  # of the last batch's episodes
        self._played_ahead: dict[BatchRequest, tuple[RolloutBuffer, float]] = {}
        self._conditions_ahead: object = None
        self._threads = 1  # that played the last batch

    def collect(
        self, policy: Model, request: BatchRequest, upcoming: BatchRequest | None = None
    ) -> Batch:
        """Play `upcoming` too if that fills slots or threads, as with a few long episodes."""
        if request not in self._played_ahead or self._conditions(policy) != self._conditions_ahead:
            requests = [request]
            if upcoming and self._worth_together([request, upcoming]):
                requests.append(upcoming)
            self._played_ahead = self._play_all(policy, requests)
            self._conditions_ahead = self._conditions(policy) if len(requests) > 1 else None
        rollout, seconds = self._played_ahead.pop(request)
        batch = self._batch_of(rollout, seconds, request.purpose)
        self._typical_length = math.ceil(len(batch.rollout.rewards) / len(batch.ends))
        self._longest = int(batch.lengths.max())
        return batch

    def _conditions(self, policy: Model) -> object:
        """A batch that was played ahead is good only while this stays the same."""
        network = policy.network
        return zlib.crc32(network.weights.data), zlib.crc32(network.scaler.data)

    def _worth_together(self, requests: list[BatchRequest]) -> bool:
        return self._threads > 1 or self._episodes_in(requests) < 4 * (self._env.slots - 1)

    def _episodes_in(self, requests: list[BatchRequest]) -> int:
        return sum(
            each.group * math.ceil(each.steps / self._typical_length / each.group)
            for each in requests
        )

    def _play_all(
        self, policy: Model, requests: list[BatchRequest]
    ) -> dict[BatchRequest, tuple[RolloutBuffer, float]]:
        """Each request's rollout buffer, and its share of the seconds."""
        started = clock()
        rollouts = self._play(policy, requests)
        each_step = (clock() - started) / sum(len(rollout.rewards) for rollout in rollouts)
        return {
            request: (rollout, each_step * len(rollout.rewards))
            for request, rollout in zip(requests, rollouts, strict=False)
        }

    def _play(self, policy: Model, requests: list[BatchRequest]) -> list[RolloutBuffer]:
        """A rollout buffer for the first request, and for any others that it plays as well."""
        env = self._env
        actors = self._actors_for(policy)
        episodes = self._episodes_in(requests)
        shares: list[_Share] = []

        def work(rank: int) -> None:
            states, actor, slots = self._states[rank], actors[rank], self._slots_for(rank, width)
            room = int(quota.wanted.sum()) + min(width * env.time_limit, _SPARE_ROWS)
            rollout = rollout_for(env, room)
            owners = np.empty((room, 2), np.int64)
            row = playing = 0
            while True:
                row, playing = lockstep.play_episodes(
                    env.dynamics, states, actor, slots, quota, rollout, owners, row, playing
                )
                if not playing:
                    break
                rollout = buffer.lengthened(rollout, row)
                owners = np.concatenate([owners, owners])
            shares.append(_Share(rollout, owners[:row]))

        steps = episodes * self._typical_length
        with self._pool.threads_for("episodes", steps, episodes) as threads:
            self._threads = threads
            width = env.slots
            if threads > 1:  # or the first to start would take every episode
                width = min(width, math.ceil(episodes / threads))
            for rank in range(len(self._states), threads):
                self._states[rank] = env.new_states(env.slots)
            quota = lockstep.new_quota([each[1:] for each in requests], self._longest, threads)
            self._pool.run(threads, work)
            if width == threads == len(requests) == 1:  # they were played in order
                return [section(shares[0].rollout, 0, len(shares[0].owners))]
            return [self._in_order(shares, quota, *each) for each in enumerate(requests)]

    def _in_order(
        self, shares: list[_Share], quota: lockstep.Quota, index: int, request: BatchRequest
    ) -> RolloutBuffer:
        """Lay a request's episodes end to end by their numbers, without the surplus."""
        lengths = quota.lengths[index, : quota.counters[index, lockstep.CLAIMED]]
        stops = lengths.cumsum()
        last = request.is_met_by(stops, np.arange(1, len(stops) + 1)).argmax()
        starts = (stops - lengths)[: last + 1]
        rollout = rollout_for(self._env, stops[last])
        for share in shares:
            lockstep.sort_steps(share.rollout, share.owners, index, starts, rollout)
        return rollout


class FixedBatchCollector(RolloutCollector):
    """--num-envs copies of equal length, whose episodes carry on from one batch to the next.

    Each copy has a random stream of its own for the whole run, so a request's is not used.
    """

    def __init__(self, env: Environment, config: RunConfig, pool: ThreadPool) -> None:
        super().__init__(env, config, pool)
        count, seed = config.copies, config.seed
        self._states = env.new_states(count)
        memory = memory_size(shapes(config, env.spaces)["policy"])
        self._copies = acting.new_copies(count, env.time_limit, env.spaces.action_size, memory)
        self._copies.streams[:] = [rng.stream(seed, rng.Purpose.COPIES, i) for i in range(count)]

    def collect(
        self, policy: Model, request: BatchRequest, upcoming: BatchRequest | None = None
    ) -> Batch:
        started = clock()
        memories = self._copies.memories.copy()
        rollout = self._play(policy, request.steps)
        batch = self._batch_of(rollout, clock() - started, request.purpose)
        batch.memories = memories
        return batch

    def _play(self, policy: Model, steps: int) -> RolloutBuffer:
        env, states, copies = self._env, self._states, self._copies
        actors = self._actors_for(policy)
        rollout = rollout_for(env, steps)
        claimed = np.zeros(1, np.int64)

        def work(rank: int) -> None:
            actor, slots = actors[rank], self._slots_for(rank, width)
            lockstep.play_copies(env.dynamics, states, actor, slots, copies, rollout, claimed)

        with self._pool.threads_for("copies", steps, len(states)) as threads:
            # Each thread plays its copies in as few turns as it can, all of one width.
            for_each_thread = len(states) / threads
            width = math.ceil(for_each_thread / math.ceil(for_each_thread / env.slots))
            self._pool.run(threads, work)
        return rollout

    def _replay(self) -> None:
        acting.replay(self._env.dynamics, self._states, self._copies)

    def state(self) -> Arrays:
        """A simulation that is not plain numbers is brought back by its key and its actions."""
        copies, numbers_of = self._copies, self._env.numbers_of
        state: Arrays = {
            "lane_episodes": copies.episodes.copy(),
            "lane_ages": copies.ages.copy(),
            "lane_returns": copies.returns.copy(),
        }
        if copies.memories.size:
            state["lane_memories"] = copies.memories.copy()
        if numbers_of:
            return state | {"lane_states": numbers_of(self._states).copy()}
        taken = [own[:age] for own, age in zip(copies.actions, copies.ages, strict=True)]
        return state | {"lane_actions": np.concatenate(taken)}

    def restore(self, saved: Arrays, replay: bool = True) -> None:
        copies, env, ages = self._copies, self._env, saved["lane_ages"]
        # The kernels index by these without checking.
        require(ages.min() >= 0 and ages.max() < env.time_limit, "lane_ages")
        copies.episodes[:], copies.ages[:] = saved["lane_episodes"], ages
        copies.returns[:] = saved["lane_returns"]
        if copies.memories.size:
            copies.memories[:] = saved["lane_memories"]
        if env.numbers_of and "lane_states" in saved:
            numbers = env.numbers_of(self._states)
            if env.task and saved["lane_states"].shape[1:] != numbers.shape[1:]:
                notice("The environment's state has another size now, so its episodes start anew.")
                copies.ages[:] = copies.returns[:] = 0
                return
            require_like(saved, {"lane_states": numbers})
            require(env.are_states(saved["lane_states"]), "lane_states")
            numbers[:] = saved["lane_states"]
            return

        expected = np.empty((ages.sum(), env.spaces.action_size), np.float32)
        require_like(saved, {"lane_actions": expected})
        for copy, taken in enumerate(np.split(saved["lane_actions"], ages.cumsum()[:-1])):
            copies.actions[copy, : len(taken)] = taken
        if replay:
            self._replay()
        are_alike = np.allclose(copies.returns, saved["lane_returns"], rtol=1e-9, atol=0)
        if (copies.ages != ages).any() or not are_alike:
            notice(
                "The episodes in progress came out differently when replayed, so this run will "
                "differ from an unbroken one: the environment depends on more than its seed, or "
                "the device or a library changed."
            )


class Collectors(NamedTuple):
    """A run's collectors. They may be one and the same."""

    training: Collector
    evaluation: Collector  # whose episodes never change those of training
    instances: "SavedInstances | None" = None  # a checkpoint's record of a user's environment
