"""Whole-episode batches: the shortest run of episodes 0, 1, 2, ... that holds enough steps."""

import math
from typing import Any, NamedTuple

import numpy as np

from pgterm.envs.players import Batch, Players, sound_batch
from pgterm.kernels import rollout
from pgterm.kernels.arrays import Ints
from pgterm.kernels.jit import clock
from pgterm.kernels.tape import Tape, section


class Request(NamedTuple):
    purpose: str
    stream: int
    steps: int


class _Share(NamedTuple):
    """The episodes that one thread played, in order."""

    tape: Tape
    indices: Ints
    stops: Ints


class EpisodeCollector:
    def __init__(self, players: Players) -> None:
        self._players = players
        self._seats: list[tuple[Any, rollout.Lanes]] = []
        self._typical_length = players.env.time_limit
        self._played_ahead: dict[Request, tuple[Tape, float]] = {}

    def collect(self, request: Request, upcoming: Request | None = None) -> Batch:
        """Play the episodes of a stream.

        `upcoming` is a promise to ask for that next, with the policy unchanged. Playing both at
        once keeps threads busy when each holds only a few long episodes.
        """
        if request not in self._played_ahead:
            together = [request, upcoming] if upcoming else [request]
            self._played_ahead |= self._play_all(
                together if self._threads_for(together) > 1 else [request]
            )
        batch = sound_batch(*self._played_ahead.pop(request), request.purpose)
        self._typical_length = math.ceil(len(batch.tape.rewards) / len(batch.ends))
        return batch

    def _threads_for(self, requests: list[Request]) -> int:
        episodes = sum(math.ceil(request.steps / self._typical_length) for request in requests)
        return self._players.threads_for(episodes * self._typical_length, episodes)

    def _play_all(self, requests: list[Request]) -> dict[Request, tuple[Tape, float]]:
        players, env, started = self._players, self._players.env, clock()
        threads = self._threads_for(requests)
        while len(self._seats) < threads:
            lane = rollout.new_lanes(1, env.time_limit, env.spaces.action_size)
            self._seats.append((env.new_states(1)[0], lane))
        jobs: list[tuple[Request, Ints, list[_Share]]] = [
            (request, np.zeros(2, np.int64), []) for request in requests
        ]

        def work(rank: int) -> None:
            (state, lane), actor = self._seats[rank], players.actors[rank]
            for (_, stream, steps), counters, shares in jobs:
                lane.streams[0] = stream
                tape = players.new_tape(steps + env.time_limit)
                played = np.empty((steps, 2), np.int64)
                typical = self._typical_length
                count = rollout.play_episodes(
                    env.dynamics, state, actor, lane, tape, counters, steps, typical, played
                )
                if count:
                    shares.append(_Share(tape, played[:count, 0], played[:count, 1]))

        players.team.run(threads, work)
        tapes = [self._in_order(shares, request.steps) for request, _, shares in jobs]
        each_step = (clock() - started) / sum(len(tape.rewards) for tape in tapes)
        return {
            request: (tape, each_step * len(tape.rewards))
            for request, tape in zip(requests, tapes, strict=True)
        }

    def _in_order(self, shares: list[_Share], wanted: int) -> Tape:
        """Lay the threads' episodes end to end by index, without the surplus."""
        if len(shares) == 1:
            return section(shares[0].tape, 0, shares[0].stops[-1])
        lengths = np.empty(sum(len(share.indices) for share in shares), np.int64)
        for share in shares:
            lengths[share.indices] = share.tape.lengths[share.stops - 1]
        stops = lengths.cumsum()
        last = stops.searchsorted(wanted)
        whole = self._players.new_tape(stops[last])
        for share in shares:
            kept = share.indices[share.indices <= last]
            shifts = np.repeat(stops[kept] - share.stops[: len(kept)], lengths[kept])
            rows = shifts + np.arange(len(shifts))
            for source, target in zip(share.tape, whole, strict=True):
                _by_row(target)[rows] = _by_row(source)[: len(rows)]
        return whole


def _by_row(column: Any) -> Any:
    """A view with each row as one opaque item, which NumPy copies several times faster."""
    return column.reshape(-1).view(f"V{column.strides[0]}")
