"""A log held as one array for each figure, for views that draw many or long runs."""

from collections.abc import Sequence
from operator import attrgetter

import numpy as np
from numpy.typing import NDArray

from pgterm.store import folders
from pgterm.store.log import SessionLog
from pgterm.store.records import Iteration, marks_success

Column = NDArray[np.float64]

INFOS = ("info", "eval_info", "wrapped", "estimator", "schedule")
FIGURES = tuple(x for x in Iteration.__struct_fields__ if x not in (*INFOS, "policy_digest"))
MOST_INFOS = 100  # columns of each, as an environment may invent a new key for each episode

SIGNAL_SHARE = "signal_share"  # a column that is worked out, and not logged
SIGNAL_WINDOW = 20  # iterations

_figures = attrgetter(*FIGURES)
_NEWEST_HELD = 100
_CONVERTED_AT_ONCE = 4096


def columns_of(records: Sequence[Iteration]) -> dict[str, Column]:
    """Each figure that any of the records has, with NaN in the others. An info's is `info/NAME`."""
    by_figure = zip(*map(_figures, records), strict=True)
    named = zip(FIGURES, by_figure, strict=False)
    known = {name: values for name, values in named if values.count(None) < len(values)}
    for field in INFOS:
        infos = [getattr(record, field) or {} for record in records]
        keys = dict.fromkeys(key for info in infos for key in info)
        for key in sorted(keys, key=lambda each: not marks_success(each))[:MOST_INFOS]:
            known[f"{field}/{key}"] = tuple(info.get(key) for info in infos)
    return {name: np.array(values, np.float64) for name, values in known.items()}


def signal_share(signal: Column, variance: Column) -> Column:
    """The share of the gradient's squared length that is signal, over the last few batches.

    One batch says little. It is NaN where the newest batch, or over half of them, had no measure.
    """
    known = ~np.isnan(signal + variance)

    def recent(values: Column) -> Column:
        return np.convolve(np.where(known, values, 0), np.ones(SIGNAL_WINDOW))[: len(known)]

    window_sizes = np.arange(1, len(known) + 1).clip(max=SIGNAL_WINDOW)
    enough = 2 * recent(np.ones(len(known))) >= window_sizes
    with np.errstate(all="ignore"):  # a gradient of 0 has no share
        shares = (recent(signal) / recent(signal + variance)).clip(0, 1)
    return np.where(known & enough, shares, np.nan)


def is_return(column: str) -> bool:
    """Whether a column is a mean return, to which a solved line and its rules of evidence apply."""
    return column in ("train_return", "eval_return", "test_return")


class ColumnLog(SessionLog):
    """A log held as one array for each figure.

    `log[name]` is a figure at every iteration, NaN where unknown. `iterations` has only the newest.
    """

    # Where its axes begin on a chart. A branch that is drawn beside its parent starts from there.
    shift: dict[str, float] = {}  # noqa: RUF012

    def _forget(self, inode: int | None) -> None:
        super()._forget(inode)
        self._columns: dict[str, Column] = {}
        self._converted = 0  # iterations
        self._capacity = 0  # of each column

    def _keep(self, record: Iteration) -> None:
        self.iterations.append(record)
        if record.iteration - self._converted >= _CONVERTED_AT_ONCE:
            self._convert()

    def _convert(self) -> None:
        """Add the records that were read since the last call to the columns."""
        start, stop = self._converted, self.length
        count = stop - start
        if not count:
            return
        columns = self._columns
        if stop > self._capacity:
            self._capacity += stop
            for name, column in columns.items():
                columns[name] = np.append(column, np.full(stop, np.nan))
        for name, values in columns_of(self.iterations[-count:]).items():
            most = len(FIGURES) + len(INFOS) * MOST_INFOS
            if marks_success(name):
                most += MOST_INFOS
            if name in columns or len(columns) < most:
                self._column(name)[start:stop] = values
        if {"gradient_signal", "gradient_variance"} <= columns.keys():
            rows = slice(max(start - SIGNAL_WINDOW, 0), stop)
            signal, variance = columns["gradient_signal"][rows], columns["gradient_variance"][rows]
            self._column(SIGNAL_SHARE)[start:stop] = signal_share(signal, variance)[-count:]
        self._converted = stop
        del self.iterations[:-_NEWEST_HELD]

    def _column(self, name: str) -> Column:
        if name not in self._columns:
            self._columns[name] = np.full(self._capacity, np.nan)
        return self._columns[name]

    @property
    def names(self) -> list[str]:
        self._convert()
        return list(self._columns)

    def __getitem__(self, name: str) -> Column:
        self._convert()
        known = self._columns.get(name)
        return np.full(self._converted, np.nan) if known is None else known[: self._converted]

    @property
    def untrained_return(self) -> float | None:
        """For a branch, the training return at which the first of its ancestors began."""
        parent = self.header.config.parent
        return parent.untrained_return if parent else None

    def along(self, axis: str) -> Column:
        """Where each iteration lies on a chart's axis."""
        return self[axis] + self.shift[axis] if axis in self.shift else self[axis]


def place_branches(logs: Sequence[ColumnLog]) -> None:
    """Start each branch's axes where its parent's stood, if that is among the logs."""
    branches = [(log, parent) for log in logs if (parent := log.header.config.parent)]
    by_name = {folders.name_of(log.folder): log for log in logs} if branches else {}
    for log, parent in sorted(branches, key=lambda each: each[1].iterations):
        above = by_name.get(parent.session)
        last = parent.updates - 1
        if not above or above is log or last >= above.length:
            log.shift = {}
        elif last < 0:
            log.shift = above.shift
        else:
            axes = "env_steps", "iteration", "wall_s"
            log.shift = {axis: float(above.along(axis)[last]) for axis in axes}
            log.shift["iteration"] += 1
