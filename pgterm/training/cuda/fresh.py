"""Fresh episodes for tests and rankings, played for all the runs that want some at once."""

import bisect
import math
from typing import NamedTuple

import numpy as np

from pgterm.config import RunConfig
from pgterm.errors import RunError
from pgterm.kernels.arrays import Bytes, Doubles, Ints
from pgterm.kernels.cuda import play
from pgterm.kernels.cuda.driver import gpu
from pgterm.kernels.cuda.state import LIMIT, REQUEST
from pgterm.kernels.rollout.buffer import CUT
from pgterm.training.batches import fault_error
from pgterm.training.cuda.buffers import Buffers
from pgterm.training.cuda.states import HeldState
from pgterm.training.turns import FreshEpisodes

_SPARE = 1.25  # times as many as should suffice


class Supply:
    """One policy's episodes of one stream, in order. Those that nobody takes count for nothing."""

    def __init__(self, config: RunConfig, policy: HeldState, key: int, fewest: int) -> None:
        self.config, self.policy, self.key, self._fewest = config, policy, key, fewest
        self.count = self._taken = 0
        self._returns, self._starts = np.zeros(0), [0]  # the steps before each episode, and in all
        self._fault: tuple[int, RunError] | None = None  # the first, and its episode

    def add(self, lengths: Ints, returns: Doubles, endings: Bytes) -> None:
        """Take in the stream's next episodes."""
        if endings.max() > CUT and not self._fault:
            first = int((endings > CUT).argmax())
            error = fault_error(
                "evaluation", endings[first], self.count + first + 1, lengths[first]
            )
            self._fault = self.count + first, error
        self._returns = np.concatenate([self._returns, returns])
        self._starts += (self._starts[-1] + lengths.cumsum()).tolist()
        self.count += len(returns)

    def lacks(self, steps: int, usual_length: float) -> int:
        """About how many more episodes to play, before that many steps can be taken."""
        missing = self._starts[self._taken] + steps - self._starts[-1]
        if missing <= 0:
            return 0
        length = self._starts[-1] / self.count if self.count else usual_length
        return max(math.ceil(_SPARE * missing / length), self.count, self._fewest)

    def take(self, steps: int) -> FreshEpisodes:
        """The fewest of the next episodes that hold that many steps."""
        first, start = self._taken, self._starts[self._taken]
        self._taken = bisect.bisect_left(self._starts, start + steps)
        if self._fault and self._fault[0] < self._taken:
            raise self._fault[1]
        return FreshEpisodes(self._returns[first : self._taken], self._starts[self._taken] - start)


class FreshPlayer:
    """Takes orders for more episodes, and plays them together while the host does other work.

    The orders since the last launch make one round, and rounds are numbered.
    """

    def __init__(self, buffers: Buffers) -> None:
        self._episodes, self._slots = buffers.fresh.episodes, buffers.slots
        self._launch = buffers.playing(buffers.fresh, play.MEASURING)
        self._stream = gpu().new_stream(self, urgent=True)
        self._ordered, self._launched = list[_Order](), list[_Order]()
        self._room, self._round = len(self._episodes.requests), 0

    def order(self, supply: Supply, episodes: int) -> int:
        """Ask for about that many more. Returns the round that will play them."""
        if blocks := min(math.ceil(episodes / self._slots), self._room):
            self._ordered.append(_Order(supply, blocks))
            self._room -= blocks
        return self._round

    def launch(self, round: int) -> None:
        """Start to play a round, unless that is done."""
        if round < self._round:
            return
        self.deliver(round - 1)
        self._launched, self._ordered = self._ordered, []
        self._room, self._round = len(self._episodes.requests), round + 1
        supplies = [supply for supply, blocks in self._launched for _ in range(blocks)]
        requests = np.zeros(len(supplies), REQUEST)
        requests["policy"] = [supply.policy.snapshot_row for supply in supplies]
        requests["key"] = [supply.key for supply in supplies]
        requests["greedy"] = [supply.config.eval_greedy for supply in supplies]
        requests["noise"] = [supply.config.action_noise_std for supply in supplies]
        requests["first"] = [
            supply.count + self._slots * block
            for supply, blocks in self._launched
            for block in range(blocks)
        ]
        requests["steps"], requests["group"] = np.iinfo(np.int64).max, 1
        requests["counters"][:, LIMIT] = self._slots
        self._episodes.requests.write(requests, self._stream)
        self._launch.grid = 1, len(requests), 1
        self._launch(self._stream)

    def deliver(self, round: int) -> None:
        """Wait for a round that was launched, and add its episodes to their supplies."""
        if round < self._round - 1 or not self._launched:
            return
        episodes, count = self._episodes, self._slots * sum(x.blocks for x in self._launched)
        lengths, returns, endings = (
            each.view((count,), each.dtype).read(self._stream)
            for each in (episodes.lengths, episodes.returns, episodes.endings)
        )
        stop = 0
        for supply, blocks in self._launched:
            own = slice(stop, stop := stop + blocks * self._slots)
            supply.add(lengths[own], returns[own], endings[own])
        self._launched = []


class _Order(NamedTuple):
    supply: Supply
    blocks: int
