"""Collectors: a policy and a request in, a batch out.

These two run `lockstep.py`'s kernels on threads. `gym/collectors.py` has their Python versions.
"""

import math
import zlib
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol, cast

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
from pgterm.kernels.rollout import acting, lockstep
from pgterm.kernels.rollout import tape as tapes
from pgterm.kernels.rollout.acting import Actor, Seats
from pgterm.kernels.rollout.tape import Tape, section
from pgterm.store.checkpoints import Arrays, require, require_like
from pgterm.training.batches import Batch, BatchRequest, EpisodeInfo, TapeWithInfos, checked_batch
from pgterm.training.models import Model
from pgterm.training.shapes import shapes

if TYPE_CHECKING:
    from pgterm.envs.gym.environment import GymEnvironment
    from pgterm.training.gym.copies import Copies

_SPARE_ROWS = 4096  # for a batch's last episodes; the tape grows if that is too few


class Collector(Protocol):
    """Plays a policy in an environment. The batch's bits depend on no count of threads."""

    def collect(
        self, policy: Model, request: BatchRequest, upcoming: BatchRequest | None = None
    ) -> Batch:
        """Play a batch. `upcoming` is likely to be the next request, for the same weights."""

    def state(self) -> Arrays:
        """The episodes in progress between batches, for a checkpoint."""

    def restore(self, saved: Arrays, replay: bool = True) -> None:
        """Go back to what `state` gave. Without `replay`, the environments are already there."""


class RolloutCollector(Collector):
    """What the collectors here share: an environment, threads, and each thread's scratch space."""

    def __init__(self, env: Environment, config: RunConfig, pool: ThreadPool) -> None:
        self._env, self._config, self._pool = env, config, pool
        self._bounds = env.spaces.limits(config.raw_actions)
        self._known_actors: list[Actor] = []
        self._seats: dict[tuple[int, int], Seats] = {}

    def state(self) -> Arrays:
        return {}

    def restore(self, saved: Arrays, replay: bool = True) -> None:
        return

    def _actors(self, policy: Model) -> list[Actor]:
        """The policy as the rollout kernel takes it, once for each thread."""
        network, spaces = policy.network, self._env.spaces
        if not (self._known_actors and self._known_actors[0].network is network):
            self._known_actors = [
                Actor(
                    network=network,
                    choices=spaces.choices,
                    bounds=self._bounds,
                    noise=self._config.action_noise_std,
                    work=new_workspace(network, self._env.seats),
                    probabilities=aligned_zeros(spaces.outputs),
                )
                for _ in range(self._pool.size)
            ]
        return self._known_actors

    def _new_tape(self, steps: int) -> Tape:
        spaces = self._env.spaces
        tape = tapes.new_tape(steps, spaces.stored_size, spaces.outputs, spaces.action_size)
        if infos := len(self._env.info_names):  # the kernel writes them after the observation
            return tape._replace(final_observations=np.empty((steps, spaces.inputs + infos), "f4"))
        return tape

    def _batch_of(self, tape: Tape, seconds: float, purpose: str) -> Batch:
        if names := self._env.info_names:
            last, numbers = np.split(tape.final_observations, [self._env.spaces.inputs], axis=1)
            rows = numbers[(tape.endings != tapes.GOING) & (tape.endings != tapes.CUT)].tolist()
            infos = [EpisodeInfo(numbers_in(dict(zip(names, x, strict=True))), None) for x in rows]
            tape = TapeWithInfos.of(tape._replace(final_observations=last.copy()), infos)
        return checked_batch(tape, seconds, purpose)

    def _seats_for(self, rank: int, count: int) -> Seats:
        """A thread's seats. Between batches they hold nothing."""
        if (rank, count) not in self._seats:
            actor = self._known_actors[rank]
            self._seats[rank, count] = acting.new_seats(count, actor, self._env.time_limit)
        return self._seats[rank, count]


class _Share(NamedTuple):
    """The steps that one thread played, in the order that it played them."""

    tape: Tape
    owners: Ints  # each step's request and episode


class EpisodeCollector(RolloutCollector):
    """Whole episodes: a stream's episodes 0, 1, 2, ..., until there are enough steps."""

    def __init__(self, env: Environment, config: RunConfig, pool: ThreadPool) -> None:
        super().__init__(env, config, pool)
        self._copies: dict[int, Any] = {}  # of the environment, for each thread's seats
        self._typical_length = self._longest = env.time_limit  # of the last batch's episodes
        self._played_ahead: dict[BatchRequest, tuple[Tape, float]] = {}
        self._conditions_ahead: object = None
        self._threads = 1  # that played the last batch

    def collect(
        self, policy: Model, request: BatchRequest, upcoming: BatchRequest | None = None
    ) -> Batch:
        """Play `upcoming` too if that fills seats or threads, as with a few long episodes."""
        if request not in self._played_ahead or self._conditions(policy) != self._conditions_ahead:
            together = [request, upcoming] if upcoming else []
            shared = together and self._worth_together(together)
            self._played_ahead = self._play_all(policy, together if shared else [request])
            self._conditions_ahead = self._conditions(policy) if shared else None
        batch = self._batch_of(*self._played_ahead.pop(request), request.purpose)
        self._typical_length = math.ceil(len(batch.tape.rewards) / len(batch.ends))
        self._longest = int(batch.lengths.max())
        return batch

    def _conditions(self, policy: Model) -> object:
        """A batch that was played ahead is good only while this stays the same."""
        network = policy.network
        return zlib.crc32(network.weights.data), zlib.crc32(network.scaler.data)

    def _worth_together(self, requests: list[BatchRequest]) -> bool:
        return self._threads > 1 or self._episodes_in(requests) < 4 * (self._env.seats - 1)

    def _episodes_in(self, requests: list[BatchRequest]) -> int:
        return sum(x.group * math.ceil(x.steps / self._typical_length / x.group) for x in requests)

    def _play_all(
        self, policy: Model, requests: list[BatchRequest]
    ) -> dict[BatchRequest, tuple[Tape, float]]:
        """Each request's tape, and its share of the seconds."""
        started, tapes = clock(), self._play(policy, requests)
        each_step = (clock() - started) / sum(len(tape.rewards) for tape in tapes)
        return {
            request: (tape, each_step * len(tape.rewards))
            for request, tape in zip(requests, tapes, strict=False)
        }

    def _play(self, policy: Model, requests: list[BatchRequest]) -> list[Tape]:
        """A tape for the first request, and for any others that it plays as well."""
        episodes = self._episodes_in(requests)
        steps = episodes * self._typical_length
        with self._pool.threads_for("episodes", steps, episodes) as threads:
            self._threads = threads
            return self._play_on(threads, policy, requests)

    def _play_on(self, threads: int, policy: Model, requests: list[BatchRequest]) -> list[Tape]:
        env, actors, width = self._env, self._actors(policy), self._env.seats
        if threads > 1:  # or the first to start would seat every episode
            width = min(width, math.ceil(self._episodes_in(requests) / threads))
        for rank in range(len(self._copies), threads):
            self._copies[rank] = env.new_states(env.seats)
        quota = lockstep.new_quota([each[1:] for each in requests], self._longest, threads)
        room, shares = (
            int(quota.wanted.sum()) + min(width * env.time_limit, _SPARE_ROWS),
            list[_Share](),
        )

        def work(rank: int) -> None:
            player = (
                env.dynamics,
                self._copies[rank],
                actors[rank],
                self._seats_for(rank, width),
                quota,
            )
            tape, owners = self._new_tape(room), np.empty((room, 2), np.int64)
            row, seated = lockstep.play_episodes(*player, tape, owners, 0, 0)
            while seated:
                tape, owners = tapes.lengthened(tape, row), np.concatenate([owners, owners])
                row, seated = lockstep.play_episodes(*player, tape, owners, row, seated)
            shares.append(_Share(tape, owners[:row]))

        self._pool.run(threads, work)
        if width == threads == len(requests) == 1:
            return [section(shares[0].tape, 0, len(shares[0].owners))]
        return [self._in_order(shares, quota, request) for request in range(len(requests))]

    def _in_order(self, shares: list[_Share], quota: lockstep.Quota, request: int) -> Tape:
        """Lay a request's episodes end to end by index, without the surplus."""
        lengths = quota.lengths[request, : quota.counters[request, lockstep.CLAIMED]]
        stops = lengths.cumsum()
        last, group = stops.searchsorted(quota.wanted[request]), quota.groups[request]
        last += group - 1 - last % group
        tape, rows = self._new_tape(stops[last]), (stops - lengths)[: last + 1]
        for share in shares:
            lockstep.sort_steps(share.tape, share.owners, request, rows, tape)
        return tape


class LaneCollector(RolloutCollector):
    """--num-envs lanes of equal length, whose episodes carry on from one batch to the next.

    Each lane has a random stream of its own for the whole run, so a request's is not used.
    """

    def __init__(self, env: Environment, config: RunConfig, pool: ThreadPool) -> None:
        super().__init__(env, config, pool)
        count, seed = config.lanes, config.seed
        self._states = env.new_states(count)
        memory = memory_size(shapes(config, env.spaces)["policy"])
        self._lanes = acting.new_lanes(count, env.time_limit, env.spaces.action_size, memory)
        self._lanes.streams[:] = [rng.stream(seed, rng.Purpose.LANES, i) for i in range(count)]

    def collect(
        self, policy: Model, request: BatchRequest, upcoming: BatchRequest | None = None
    ) -> Batch:
        started, memories = clock(), self._lanes.memories.copy()
        tape = self._play(policy, request.steps)
        batch = self._batch_of(tape, clock() - started, request.purpose)
        batch.memories = memories
        return batch

    def _play(self, policy: Model, steps: int) -> Tape:
        env, actors, count = self._env, self._actors(policy), len(self._states)
        tape, claimed = self._new_tape(steps), np.zeros(1, np.int64)

        def work(rank: int) -> None:
            player = env.dynamics, self._states, actors[rank], self._seats_for(rank, width)
            lockstep.play_lanes(*player, self._lanes, tape, claimed)

        with self._pool.threads_for("lanes", steps, count) as threads:
            width = math.ceil(count / threads / math.ceil(count / threads / env.seats))
            self._pool.run(threads, work)
        return tape

    def _replay(self) -> None:
        acting.replay(self._env.dynamics, self._states, self._lanes)

    def state(self) -> Arrays:
        """A simulation that is not plain numbers is brought back by its key and its actions."""
        lanes, numbers_of = self._lanes, self._env.numbers_of
        state: Arrays = {
            "lane_episodes": lanes.episodes.copy(),
            "lane_ages": lanes.ages.copy(),
            "lane_returns": lanes.returns.copy(),
        }
        if lanes.memories.size:
            state["lane_memories"] = lanes.memories.copy()
        if numbers_of:
            return state | {"lane_states": numbers_of(self._states).copy()}
        taken = [own[:age] for own, age in zip(lanes.actions, lanes.ages, strict=True)]
        return state | {"lane_actions": np.concatenate(taken)}

    def restore(self, saved: Arrays, replay: bool = True) -> None:
        lanes, env, ages = self._lanes, self._env, saved["lane_ages"]
        # The kernels index by these without checking.
        require(ages.min() >= 0 and ages.max() < env.time_limit, "lane_ages")
        lanes.episodes[:], lanes.ages[:] = saved["lane_episodes"], ages
        lanes.returns[:] = saved["lane_returns"]
        if lanes.memories.size:
            lanes.memories[:] = saved["lane_memories"]
        if env.numbers_of and "lane_states" in saved:
            numbers = env.numbers_of(self._states)
            if env.task and saved["lane_states"].shape[1:] != numbers.shape[1:]:
                notice("The environment's state has another size now, so its episodes start anew.")
                lanes.ages[:] = lanes.returns[:] = 0
                return
            require_like(saved, {"lane_states": numbers})
            require(env.are_states(saved["lane_states"]), "lane_states")
            numbers[:] = saved["lane_states"]
            return

        none = np.empty((ages.sum(), env.spaces.action_size), np.float32)
        require_like(saved, {"lane_actions": none})
        for lane, taken in enumerate(np.split(saved["lane_actions"], ages.cumsum()[:-1])):
            lanes.actions[lane, : len(taken)] = taken
        if replay:
            self._replay()
        are_alike = np.allclose(lanes.returns, saved["lane_returns"], rtol=1e-9, atol=0)
        if (lanes.ages != ages).any() or not are_alike:
            notice(
                "The episodes in progress came out differently when replayed, so this run will "
                "differ from an unbroken one: the environment depends on more than its seed, or "
                "the device or a library changed."
            )


class Collectors(NamedTuple):
    """A run's collectors. They may be one and the same."""

    training: Collector
    evaluation: Collector  # whose episodes never change those of training
    copies: "Copies | None" = None  # a checkpoint's record of a user's environment


def open_collectors(env: Environment, config: RunConfig, pool: ThreadPool) -> Collectors:
    """The fastest collectors for this stepper, on an environment that starts afresh."""
    env.start_afresh()
    if env.stepper == "gymnasium":
        from pgterm.training.gym.collectors import python_collectors

        return python_collectors(cast("GymEnvironment", env), config, pool)
    episodes = EpisodeCollector(env, config, pool)
    lanes = LaneCollector(env, config, pool) if config.method.uses_lanes else None
    return Collectors(lanes or episodes, episodes)
