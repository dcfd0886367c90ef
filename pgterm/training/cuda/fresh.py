"""Fresh episodes for tests and rankings, played for all the runs that want some at once."""

import math

import numpy as np

from pgterm.config import RunConfig
from pgterm.kernels.cuda import play
from pgterm.kernels.cuda.driver import gpu
from pgterm.kernels.tape import CUT
from pgterm.training.batches import fault_error
from pgterm.training.cuda.arena import Arena
from pgterm.training.cuda.states import HeldState
from pgterm.training.turns import FreshEpisodes

_FEWEST_EPISODES = 64  # these take no longer than one does, and settle most tests
_SPARE = 1.25  # times as many as should suffice


class Supply:
    """One policy's episodes of one stream, in order. Those that nobody takes count for nothing."""

    def __init__(self, config: RunConfig, policy: HeldState, key: int) -> None:
        self.config, self.policy, self.key = config, policy, key
        self.lengths, self.returns, self.endings = np.zeros(0, int), np.zeros(0), np.zeros(0, int)
        self._taken = 0

    def lacks(self, steps: int, usual_length: float) -> int:
        """About how many more episodes to play, before that many steps can be taken."""
        missing = steps - self.lengths[self._taken :].sum()
        if missing <= 0:
            return 0
        length = self.lengths.mean() if len(self.lengths) else usual_length
        return max(math.ceil(_SPARE * missing / length), len(self.lengths), _FEWEST_EPISODES)

    def take(self, steps: int) -> FreshEpisodes:
        """The fewest of the next episodes that hold that many steps."""
        totals = self.lengths[self._taken :].cumsum()
        count = int(totals.searchsorted(steps)) + 1
        taken = slice(self._taken, self._taken + count)
        self._taken += count
        if self.endings[taken].max() > CUT:
            first = int((self.endings > CUT).argmax())
            raise fault_error("evaluation", self.endings[first], first + 1, self.lengths[first])
        return FreshEpisodes(self.returns[taken], int(totals[count - 1]))


class FreshPlayer:
    """Takes orders for more episodes, and fills them together."""

    def __init__(self, arena: Arena) -> None:
        self._episodes, self._seats = arena.fresh.episodes, arena.seats
        self._launch = arena.playing(arena.fresh, play.MEASURING)
        self._stream = gpu().new_stream(self, urgent=True)
        self._orders: list[tuple[Supply, int]] = []

    def order(self, supply: Supply, episodes: int) -> None:
        """Ask for at least that many more."""
        self._orders.append((supply, math.ceil(episodes / self._seats)))

    def fill_orders(self) -> None:
        """Play all that has been asked for, with a block for each tableful of episodes."""
        orders, self._orders = self._orders, []
        if not orders:
            return
        blocks = [count for _, count in orders]
        requests = np.zeros(sum(blocks), play.REQUEST)
        requests["policy"] = np.repeat([supply.policy.slot for supply, _ in orders], blocks)
        requests["key"] = np.repeat([supply.key for supply, _ in orders], blocks)
        requests["greedy"] = np.repeat([supply.config.eval_greedy for supply, _ in orders], blocks)
        requests["noise"] = np.repeat([x.config.action_noise_std for x, _ in orders], blocks)
        requests["first"] = [len(x.lengths) + self._seats * i for x, n in orders for i in range(n)]
        requests["steps"], requests["group"] = np.iinfo(np.int64).max, 1
        requests["counters"][:, play.LIMIT] = self._seats

        room = len(self._episodes.requests)
        played = [self._play(requests[at : at + room]) for at in range(0, len(requests), room)]
        lengths, returns, endings = map(np.concatenate, zip(*played, strict=True))
        stop = 0
        for supply, count in orders:
            own = slice(stop, stop := stop + count * self._seats)
            supply.lengths = np.concatenate([supply.lengths, lengths[own]])
            supply.returns = np.concatenate([supply.returns, returns[own]])
            supply.endings = np.concatenate([supply.endings, endings[own]])

    def _play(self, requests: np.ndarray) -> list[np.ndarray]:
        episodes, stream = self._episodes, self._stream
        episodes.requests.write(requests, stream)
        self._launch.grid = 1, len(requests), 1
        self._launch(stream)
        arrays = episodes.lengths, episodes.returns, episodes.endings
        return [x.view((len(requests) * self._seats,), x.dtype).read(stream) for x in arrays]
