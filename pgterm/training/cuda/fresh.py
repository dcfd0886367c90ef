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

_SPARE = 1.25  # play this many times the episodes that should suffice


class Supply:
    """One policy's episodes of one random stream, played ahead and then taken in order."""

    def __init__(self, config: RunConfig, policy: HeldState, key: int, fewest: int) -> None:
        self.config = config
        self.policy = policy
        self.key = key
        self._fewest = fewest
        self.count = self._taken = 0
        self._returns = np.zeros(0)
        self._starts = [0]  # the steps before each episode, and then the steps of all
        self._fault: tuple[int, RunError] | None = None  # the first faulty episode, and its error

    def add(self, lengths: Ints, returns: Doubles, endings: Bytes) -> None:
        """Take in the stream's next episodes."""
        if endings.max() > CUT and not self._fault:
            first = int((endings > CUT).argmax())
            episode = self.count + first
            error = fault_error("evaluation", endings[first], episode + 1, lengths[first])
            self._fault = episode, error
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
        first = self._taken
        start = self._starts[self._taken]
        self._taken = bisect.bisect_left(self._starts, start + steps)
        if self._fault and self._fault[0] < self._taken:
            raise self._fault[1]
        return FreshEpisodes(self._returns[first : self._taken], self._starts[self._taken] - start)


class _Order(NamedTuple):
    supply: Supply
    blocks: int  # each plays one episode in every slot


class FreshPlayer:
    """Takes orders for more episodes, and plays them together while the host does other work.

    The orders since the last launch make one round, and rounds are numbered.
    """

    def __init__(self, buffers: Buffers) -> None:
        self._episodes = buffers.fresh.episodes
        self._slots = buffers.slots
        self._launch = buffers.playing(buffers.fresh, play.MEASURING)
        self._stream = gpu().new_stream(self, urgent=True)
        self._ordered: list[_Order] = []
        self._launched: list[_Order] = []
        self._free_blocks = len(self._episodes.requests)
        self._round = 0

    def order(self, supply: Supply, episodes: int) -> int:
        """Ask for about that many more. Returns the round that will play them."""
        if blocks := min(math.ceil(episodes / self._slots), self._free_blocks):
            self._ordered.append(_Order(supply, blocks))
            self._free_blocks -= blocks
        return self._round

    def launch(self, round: int) -> None:
        """Start to play a round, unless another run has started it already."""
        if round < self._round:
            return
        self.deliver(round - 1)
        self._launched, self._ordered = self._ordered, []
        self._free_blocks = len(self._episodes.requests)
        self._round = round + 1

        blocks = [(supply, index) for supply, count in self._launched for index in range(count)]
        requests = np.zeros(len(blocks), REQUEST)
        requests["policy"] = [supply.policy.snapshot_row for supply, _ in blocks]
        requests["key"] = [supply.key for supply, _ in blocks]
        requests["greedy"] = [supply.config.eval_greedy for supply, _ in blocks]
        requests["noise"] = [supply.config.action_noise_std for supply, _ in blocks]
        requests["first"] = [supply.count + self._slots * index for supply, index in blocks]
        requests["steps"] = np.iinfo(np.int64).max
        requests["group"] = 1
        requests["counters"][:, LIMIT] = self._slots
        self._episodes.requests.write(requests, self._stream)
        self._launch.grid = 1, len(requests), 1
        self._launch(self._stream)

    def deliver(self, round: int) -> None:
        """Wait for a round that was launched, and add its episodes to their supplies."""
        if round < self._round - 1 or not self._launched:
            return
        count = self._slots * sum(order.blocks for order in self._launched)
        lengths, returns, endings = (
            each.view((count,), each.dtype).read(self._stream)
            for each in (self._episodes.lengths, self._episodes.returns, self._episodes.endings)
        )
        start = 0
        for supply, blocks in self._launched:
            stop = start + blocks * self._slots
            supply.add(lengths[start:stop], returns[start:stop], endings[start:stop])
            start = stop
        self._launched = []
