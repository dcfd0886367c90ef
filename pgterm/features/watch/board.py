"""What the Watch tab shows: the runs and how they group, their shared x axis, and the playhead."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from pgterm.config.variants import labels, variant_of
from pgterm.store import folders
from pgterm.store.columns import ColumnLog
from pgterm.ui.curves import AXES, METRICS, Metric, metrics_in, one_for_each_seed, source_of
from pgterm.ui.render import spelt_out
from pgterm.ui.status import fraction_done
from pgterm.ui.tui.runs import Run
from pgterm.ui.words import printable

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
        """Go to a position, and pause unless `playing`."""
        self.position, self.playing, self.following = position, playing, False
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
    """The x axis that the runs share: its unit, its zoom, and the playhead on it."""

    def __init__(self, runs: Callable[[], list[Run]], chosen: Callable[[], Run | None]) -> None:
        self._runs, self._chosen = runs, chosen
        self.axis, self.zoom = AXES[0], 1
        self.playhead = Playhead()
        self._left = 0.0

    def restart(self) -> None:
        """Zoom out, and play from the start."""
        self.zoom = 1
        self.playhead.rewind()

    def _logs(self) -> list[ColumnLog]:
        return [run.log for run in self._runs() if run.log and run.length]

    def x_of(self, log: ColumnLog, iteration: int) -> float:
        """Where one of a log's iterations lies on the axis."""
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
        """Whether the playhead has reached the end of what is logged."""
        return self.playhead.position >= self.logged

    def _ahead(self) -> list[tuple[ColumnLog, float]]:
        """Each log, and how many times longer it is expected to become."""
        return [
            (
                run.log,
                1 / max(fraction_done(run.config, run.log.iterations[-1]), 1e-12)
                if run.growing
                else 1,
            )
            for run in self._runs()
            if run.log and run.length
        ]

    @property
    def extent(self) -> float:
        """The axis's length. A growing run's end is rounded up, so that the axis stays put."""
        ends = [0.0]
        for log, times in self._ahead():
            end = self.x_of(log, -1)
            if times > 1:
                start = log.shift.get(self.axis.column, 0) - (self.axis.column == "iteration")
                end = start + (end - start) * times
                unit = 10.0 ** np.floor(np.log10(end or 1)) / 2
                end = float(np.ceil(end / unit - 1e-9) * unit)
            ends.append(end)
        return max(ends) or 1.0

    def advance(self, seconds: float) -> None:
        """Let the playhead move for this long."""
        iterations = max((log.length * times for log, times in self._ahead()), default=1)
        self.playhead.advance(seconds, self.logged, self.extent, iterations)

    def lead(self) -> ColumnLog | None:
        """The log whose iterations the playhead steps through: the chosen one, while it lasts."""
        chosen, logs = self._chosen(), self._logs()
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
            self.playhead.seek(
                self.x_of(log, int(np.abs(log.along(self.axis.column) - x).argmin()))
            )

    def leap(self, tenths: int) -> None:
        """Pause, and move by some tenths of the view."""
        before = self.playhead.position
        self.seek(before + tenths * self.extent / self.zoom / 10)
        if self.playhead.position == before:
            self.step(tenths)

    def catch_up(self) -> None:
        """Jump to the end, and follow it."""
        self.playhead.follow(self.logged)

    def next_axis(self) -> None:
        """Change to the next unit, with the playhead on the same iteration."""
        log, head, at_end, logged = self.lead(), self.playhead, self.at_end, self.logged
        before, self.axis = self.axis, AXES[(AXES.index(self.axis) + 1) % len(AXES)]
        if log:
            seen_all = head.revealed >= logged
            places = np.interp(
                [head.position, head.revealed],
                log.along(before.column),
                log.along(self.axis.column),
            )
            head.position = self.logged if at_end else float(places[0])
            head.revealed = self.logged if seen_all else float(places[1])

    def change_zoom(self, factor: float) -> None:
        """Zoom about the playhead, as far as there are iterations to show."""
        longest = max((log.length for log in self._logs()), default=0)
        if 1 <= self.zoom * factor <= max(longest / _FEWEST_IN_VIEW, 1):
            self.zoom = int(self.zoom * factor)
            self._left = self.playhead.position - self.extent / self.zoom / 2

    def view(self) -> tuple[float, float]:
        """The part of the axis on show, which slides to keep the playhead within it."""
        extent, position = self.extent, self.playhead.position
        span = extent / self.zoom
        left = min(max(self._left, position - 0.9 * span), position - 0.1 * span)
        self._left = min(max(left, 0), extent - span)
        return self._left, self._left + span


class Row(NamedTuple):
    """One line of the chart: a run, or the seeds of a variant."""

    label: str
    runs: list[Run]
    look: int

    @property
    def logs(self) -> list[ColumnLog]:
        """The logs to draw: one for each seed that has any iteration."""
        return one_for_each_seed(run.log for run in self.runs if run.log and run.length)


class Board:
    """The runs on the chart: how they group into rows, and which one is chosen."""

    def __init__(self) -> None:
        self.runs: list[Run] = []
        self.rows: list[Row] = []
        self.hidden: set[Run] = set()
        self.chosen: Run | None = None
        self.grouped = True
        self._grouped_by: object = None
        self.metric, self.smoothing = METRICS[0], 1
        self.timeline = Timeline(lambda: self.shown_runs, lambda: self.chosen)

    def add(self, runs: Sequence[Run]) -> None:
        """Put runs on the chart. Hide any on other environments, whose returns do not compare."""
        fresh, envs = [run for run in runs if run not in self.runs], {r.config.env for r in runs}
        self.runs += fresh
        self.hidden |= {run for run in self.runs if run.config.env not in envs}
        self.hidden -= set(runs)
        self.chosen = runs[0]
        self._regroup()
        if runs[0].config.parent and not runs[0].length and self.timeline.playhead.position:
            self.timeline.playhead.seek(self.timeline.playhead.position, playing=True)
        elif any(not run.length for run in fresh):
            self.timeline.restart()
        else:
            self.timeline.catch_up()

    def replace(self, runs: Sequence[Run]) -> None:
        """Show these runs alone. Any that are training or queued stay listed, hidden."""
        self.hidden = {run for run in self.runs if (run.worker or run.held) and run not in runs}
        self.runs = [*runs, *(run for run in self.runs if run in self.hidden)]
        self.chosen, self.metric, self.smoothing, self.grouped = runs[0], METRICS[0], 1, True
        self._regroup()
        self.timeline.restart()

    def remove(self, runs: Sequence[Run]) -> None:
        """Take runs off the list."""
        self.runs = [run for run in self.runs if run not in runs]
        if self.chosen in runs:
            self.chosen = self.runs[-1] if self.runs else None
        self._regroup()

    def toggle_grouping(self) -> None:
        """Change between a row for each variant and a row for each seed."""
        self.grouped = not self.grouped
        self._regroup()

    def logs_changed(self) -> None:
        """Group again if a log now shows another version of its environment or estimator."""
        if (self._sources_now(), [run.config for run in self.runs]) != self._grouped_by:
            self._regroup()
        self._place_branches()

    def _place_branches(self) -> None:
        """Start each branch's axes where its parent's stood, if that is listed."""
        logs = [run.log for run in self.runs if run.log]
        branched = any(log.header.config.parent for log in logs)
        by_name = {folders.name_of(log.folder): log for log in logs} if branched else {}
        for log in sorted(logs, key=lambda log: log.header.created or ""):  # parents come first
            parent = log.header.config.parent
            above = by_name.get(parent.session) if parent else None
            log.shift = {}
            if parent and above and above is not log and parent.updates <= above.length:
                log.shift = (
                    {
                        x.column: float(above.along(x.column)[parent.updates - 1])
                        + (x.column == "iteration")
                        for x in AXES
                    }
                    if parent.updates
                    else above.shift
                )

    def _sources_now(self) -> list[str]:
        """A run that has yet to start stands with the latest of its environment."""
        latest = {run.config.env: source_of(run.log) for run in self.runs if run.log}
        return [source_of(x.log) if x.log else latest.get(x.config.env, "") for x in self.runs]

    def _regroup(self) -> None:
        variants: dict[tuple[bytes, str], list[Run]] = {}
        sources = self._sources_now()
        self._grouped_by = sources, [run.config for run in self.runs]
        self._place_branches()
        for run, source in zip(self.runs, sources, strict=True):
            variants.setdefault((variant_of(run.config), source), []).append(run)
        configs = [runs[0].config for runs in variants.values()]
        names = labels(configs, [source for _, source in variants])
        self.rows = []
        for name, runs in zip(map(printable, names), variants.values(), strict=True):
            for part in [runs] if self.grouped else [[run] for run in runs]:
                seeds = {run.config.seed for run in part}
                which = f"{len(seeds)} seeds" if len(seeds) > 1 else f"seed {min(seeds)}"
                self.rows.append(
                    Row(f"{spelt_out(part[0].label) or name}, {which}", part, len(self.rows))
                )

    @property
    def row(self) -> Row | None:
        """The row that holds the chosen run."""
        return next((row for row in self.rows if self.chosen in row.runs), None)

    def choose(self, index: int) -> None:
        """Choose a row by its number."""
        if self.rows:
            self.chosen = self.rows[min(max(index, 0), len(self.rows) - 1)].runs[0]

    def point_at(self, x: float) -> None:
        """Pause at x, with the whole curve in view."""
        head = self.timeline.playhead
        head.seek(x)
        head.revealed = self.timeline.logged

    def is_shown(self, row: Row) -> bool:
        """Whether any of a row's runs is not hidden."""
        return not self.hidden.issuperset(row.runs)

    @property
    def shown_rows(self) -> list[Row]:
        """The rows that are drawn."""
        return [row for row in self.rows if self.is_shown(row)]

    @property
    def shown_runs(self) -> list[Run]:
        """The runs in the rows that are drawn."""
        return [run for row in self.shown_rows for run in row.runs]

    def metrics(self) -> list[Metric]:
        """The usual metrics that some shown run has logged, and always the return."""
        return [x for x in self.every_metric() if x in METRICS or x.column.startswith("info/")]

    def every_metric(self) -> list[Metric]:
        """Those, and then every other figure of the shown runs."""
        logs = [run.log for run in self.shown_runs if run.log]
        return [METRICS[0], *(each for each in metrics_in(logs) if each != METRICS[0])]

    def next_metric(self, by: int) -> None:
        """Move along the list of metrics."""
        metrics = self.every_metric()
        at = metrics.index(self.metric) if self.metric in metrics else 0
        self.metric = metrics[(at + by) % len(metrics)]

    def next_smoothing(self) -> None:
        """Widen the moving average, or past the widest turn it off."""
        longest = max((run.length for run in self.shown_runs), default=0)
        wider = 5 if self.smoothing == 1 else 4 * self.smoothing
        self.smoothing = wider if wider <= max(longest / 3, 5) else 1
