"""A log held as one array for each figure, for views that draw many or long runs."""

from operator import attrgetter

import numpy as np
from numpy.typing import NDArray

from pgterm.store.log import SessionLog
from pgterm.store.records import Iteration

COLUMNS = (
    "iteration",
    "env_steps",
    "wall_s",
    "train_return",
    "eval_return",
    "baseline_loss",
    "entropy",
    "kl",
    "grad_norm",
    "advantage_std",
    "explained_variance",
    "train_return_std",
    "train_episodes",
    "eval_return_std",
    "eval_episodes",
    "test_return",
    "test_return_std",
    "test_episodes",
)
_figures = attrgetter(*COLUMNS)
_NEWEST_HELD = 100
_FOLDED_AT_ONCE = 4096


class ColumnLog(SessionLog):
    """A log held as one array for each figure.

    `log[name]` is a figure at every iteration, NaN where unknown. `iterations` is the newest.
    """

    def _forget(self, identity: int | None) -> None:
        super()._forget(identity)
        self._table = np.empty((len(COLUMNS), 0))
        self._folded = 0

    def _keep(self, record: Iteration) -> None:
        self.iterations.append(record)
        if record.iteration - self._folded >= _FOLDED_AT_ONCE:
            self._fold()

    def _fold(self) -> None:
        old, new = self._folded, self.length
        if new > self._table.shape[1]:
            self._table = np.pad(self._table, ((0, 0), (0, new)))
        rows = [*map(_figures, self.iterations[old - new :])]
        self._table[:, old:new], self._folded = np.array(rows, np.float64).T, new
        del self.iterations[:-_NEWEST_HELD]

    def __getitem__(self, name: str) -> NDArray[np.float64]:
        if self._folded < self.length:
            self._fold()
        return self._table[COLUMNS.index(name), : self._folded]
