"""The x axis that the runs on the chart share, and the playhead on it."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from pgterm.store.columns import ColumnLog
from pgterm.ui.curves import AXES
from pgterm.ui.status import fraction_done
from pgterm.ui.tui.runs import Run

SECONDS_TO_UNFOLD = 8
_SLOWEST_PACE = 5  # iterations a second, at normal speed
_FEWEST_IN_VIEW = 8  # iterations, at the closest zoom


@dataclass
class Playhead:
    """Where on the x axis the viewer is. A run can end in a tenth of a second, so it is paced."""

    position: float = 0.0
    revealed: float = 0.0  # what has been seen stays drawn, so going back reads it like a cursor
    playing: bool = True
    following: bool = False  # it keeps to the end, however fast that moves
    speed: float = 1.0

    def advance(self, seconds: float, logged: float, extent: float, iterations: float) -> None:
        """Move on, but never past what is logged. `extent` is the axis, in `iterations` steps."""
        if self.playing and self.following:
            self.follow(logged)
        elif self.playing:
            pace = extent / min(SECONDS_TO_UNFOLD, max(iterations, 1) / _SLOWEST_PACE)
            self.seek(min(self.position + self.speed * pace * seconds, logged), playing=True)

    def seek(self, position: float, playing: bool = False) -> None:
        self.position = position
        self.playing = playing
        self.following = False
        self.revealed = max(self.revealed, position)

    def follow(self, logged: float) -> None:
        """Go to the end of what is logged, and keep to it."""
        self.seek(logged, playing=True)
        self.following = True

    def rewind(self) -> None:
        """Play from the start, with the curve hidden again."""
        self.revealed = 0.0
        self.seek(0.0, playing=True)


class Timeline:
    def __init__(self, runs: Callable[[], list[Run]], chosen: Callable[[], Run | None]) -> None:
        self._runs, self._chosen = runs, chosen
        self.axis = AXES[0]
        self.zoom = 1
        self.playhead = Playhead()
        self._left = 0.0

    def restart(self) -> None:
        self.zoom = 1
        self.playhead.rewind()

    def _logs(self) -> list[ColumnLog]:
        return [run.log for run in self._runs() if run.log and run.length]

    def x_of(self, log: ColumnLog, iteration: int) -> float:
        return float(log.along(self.axis.column)[iteration])

    def iteration_in(self, log: ColumnLog) -> int:
        """The log's iteration that is under the playhead, or −1 before its first."""
        return int(log.along(self.axis.column).searchsorted(self.playhead.position, "right")) - 1

    @property
    def logged(self) -> float:
        """How far the longest log reaches."""
        return max((self.x_of(log, -1) for log in self._logs()), default=0.0)

    @property
    def at_end(self) -> bool:
        return self.playhead.position >= self.logged

    def _ahead(self) -> list[tuple[ColumnLog, float]]:
        """Each log, and how many times longer it is expected to become."""
        ahead = []
        for run in self._runs():
            if run.log and run.length:
                done = fraction_done(run.config, run.log.iterations[-1]) if run.growing else 1
                ahead.append((run.log, 1 / max(done, 1e-12)))
        return ahead

    @property
    def extent(self) -> float:
        """The axis's length. A growing run's end is rounded up, so that the axis stays put."""
        ends = [0.0]
        for log, times in self._ahead():
            end = self.x_of(log, -1)
            if times > 1:
                start = log.shift.get(self.axis.column, 0)
                if self.axis.column == "iteration":  # which counts from 0
                    start -= 1
                end = start + (end - start) * times
                unit = 10.0 ** np.floor(np.log10(end or 1)) / 2
                end = float(np.ceil(end / unit - 1e-9) * unit)
            ends.append(end)
        return max(ends) or 1.0

    def advance(self, seconds: float) -> None:
        iterations = max((log.length * times for log, times in self._ahead()), default=1)
        self.playhead.advance(seconds, self.logged, self.extent, iterations)

    def lead(self) -> ColumnLog | None:
        """The log whose iterations the playhead steps through: the chosen one, while it lasts."""
        chosen = self._chosen()
        logs = self._logs()
        if chosen and chosen.log in logs and self.playhead.position <= self.x_of(chosen.log, -1):
            return chosen.log
        return max(logs, key=lambda log: self.x_of(log, -1), default=None)

    def step(self, iterations: int) -> None:
        """Pause, and move by some iterations."""
        if log := self.lead():
            wanted = self.iteration_in(log) + iterations
            if wanted >= log.length:  # on along the longest run
                self.playhead.position = float(np.nextafter(self.x_of(log, -1), np.inf))
                log = self.lead() or log
                wanted = self.iteration_in(log) + 1
            self.playhead.seek(self.x_of(log, min(max(wanted, 0), log.length - 1)))

    def seek(self, x: float) -> None:
        """Go to the nearest iteration."""
        self.playhead.position = min(max(x, 0), self.logged)
        if log := self.lead():
            nearest = int(np.abs(log.along(self.axis.column) - x).argmin())
            self.playhead.seek(self.x_of(log, nearest))

    def leap(self, tenths: int) -> None:
        """Pause, and move by some tenths of the view."""
        before = self.playhead.position
        self.seek(before + tenths * self.extent / self.zoom / 10)
        if self.playhead.position == before:
            self.step(tenths)

    def catch_up(self) -> None:
        self.playhead.follow(self.logged)

    def next_axis(self) -> None:
        """Change to the next unit, with the playhead on the same iteration."""
        log = self.lead()
        old_axis, old_end = self.axis, self.logged
        self.axis = AXES[(AXES.index(self.axis) + 1) % len(AXES)]
        if not log:
            return

        def converted(x: float) -> float:
            if x >= old_end:
                return self.logged
            return float(np.interp(x, log.along(old_axis.column), log.along(self.axis.column)))

        self.playhead.position = converted(self.playhead.position)
        self.playhead.revealed = converted(self.playhead.revealed)

    def change_zoom(self, factor: float) -> None:
        """Zoom about the playhead, as far as there are iterations to show."""
        longest = max((log.length for log in self._logs()), default=0)
        if 1 <= self.zoom * factor <= max(longest / _FEWEST_IN_VIEW, 1):
            self.zoom = int(self.zoom * factor)
            self._left = self.playhead.position - self.extent / self.zoom / 2

    def view(self) -> tuple[float, float]:
        """The part of the axis on show, which slides to keep the playhead within it."""
        extent = self.extent
        position = self.playhead.position
        span = extent / self.zoom
        left = min(max(self._left, position - 0.9 * span), position - 0.1 * span)
        self._left = min(max(left, 0), extent - span)
        return self._left, self._left + span
