"""What the Watch tab shows: the runs, how they group into rows, and which metric."""

import contextlib
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from pgterm.config.variants import labels, variant_of
from pgterm.errors import UsageError
from pgterm.features.compare.comparison import compare
from pgterm.features.compare.view import verdict
from pgterm.features.watch.timeline import Timeline
from pgterm.store.columns import ColumnLog, is_return, place_branches
from pgterm.ui.curves import (
    AXES,
    METRICS,
    Metric,
    Picture,
    Variant,
    metrics_in,
    one_for_each_seed,
    picture,
    source_of,
)
from pgterm.ui.render import spelt_out
from pgterm.ui.tui.runs import Run, seeds_of
from pgterm.ui.words import printable


class Row(NamedTuple):
    """One line of the chart: a run, or the seeds of a variant."""

    label: str
    runs: list[Run]
    look: int  # also its place among the rows

    @property
    def name(self) -> str:
        """Its label, without its seeds."""
        return self.label.rpartition(", ")[0]

    @property
    def logs(self) -> list[ColumnLog]:
        """The logs to draw: one for each seed that has any iteration."""
        return one_for_each_seed(run.log for run in self.runs if run.log and run.length)

    @property
    def counted(self) -> list[ColumnLog]:
        """Those that its figures are of: all but any that ended short of the others."""
        counted, short = seeds_of(self.runs)
        return counted or short


class Board:
    def __init__(self) -> None:
        self.runs: list[Run] = []
        self.rows: list[Row] = []
        self.hidden: set[Run] = set()
        self.chosen: Run | None = None
        self.grouped = True
        self._grouped_by: object = None
        self._verdict: tuple[object, str] = None, ""  # what was last judged, and the result
        self.metric = METRICS[0]
        self.smoothing = 1
        self.timeline = Timeline(lambda: self.shown_runs, lambda: self.chosen)

    def add(self, runs: Sequence[Run]) -> None:
        """Put runs on the chart. Hide any on other environments, whose returns do not compare."""
        fresh = [run for run in runs if run not in self.runs]
        envs = {run.config.env for run in runs}
        self.runs += fresh
        self.hidden |= {run for run in self.runs if run.config.env not in envs}
        self.hidden -= set(runs)
        self.chosen = runs[0]
        self._regroup()
        head = self.timeline.playhead
        if runs[0].config.parent and not runs[0].length and head.position:  # a new branch
            head.seek(head.position, playing=True)
        elif any(not run.length for run in fresh):
            self.timeline.restart()
        else:
            self.timeline.catch_up()

    def replace(self, runs: Sequence[Run]) -> None:
        """Show these runs alone. Any that are training or queued stay listed, hidden."""
        busy = [run for run in self.runs if (run.worker or run.is_queued) and run not in runs]
        self.runs = [*runs, *busy]
        self.hidden = set(busy)
        self.chosen = runs[0]
        self.metric = METRICS[0]
        self.smoothing = 1
        self.grouped = True
        self._regroup()
        self.timeline.restart()

    def remove(self, runs: Sequence[Run]) -> None:
        self.runs = [run for run in self.runs if run not in runs]
        if self.chosen in runs:
            self.chosen = self.runs[-1] if self.runs else None
        self._regroup()

    def toggle_grouping(self) -> None:
        self.grouped = not self.grouped
        self._regroup()

    def logs_changed(self) -> None:
        """Group again if a run has a new name, or its log shows another version of its code."""
        if self._grouping() != self._grouped_by:
            self._regroup()
        place_branches(self._logs)

    @property
    def _logs(self) -> list[ColumnLog]:
        return [run.log for run in self.runs if run.log]

    def _grouping(self) -> object:
        return self._sources_now(), [(run.config, run.label) for run in self.runs]

    def _sources_now(self) -> list[str]:
        """A run that has yet to start stands with the latest of its environment."""
        latest = {run.config.env: source_of(run.log) for run in self.runs if run.log}
        return [source_of(x.log) if x.log else latest.get(x.config.env, "") for x in self.runs]

    def _regroup(self) -> None:
        variants: dict[tuple[bytes, str], list[Run]] = {}
        self._grouped_by = self._grouping()
        place_branches(self._logs)
        for run, source in zip(self.runs, self._sources_now(), strict=True):
            variants.setdefault((variant_of(run.config), source), []).append(run)
        configs = [runs[0].config for runs in variants.values()]
        names = labels(configs, [source for _, source in variants])
        self.rows = []
        for name, runs in zip(map(printable, names), variants.values(), strict=True):
            for part in [runs] if self.grouped else [[run] for run in runs]:
                seeds = {(x.config.seed, x.config.parent and x.config.parent.digest) for x in part}
                which = f"{len(seeds)} seeds" if len(seeds) > 1 else f"seed {part[0].config.seed}"
                label = f"{spelt_out(part[0].label) or name}, {which}"
                self.rows.append(Row(label, part, len(self.rows)))

    @property
    def row(self) -> Row | None:
        return next((row for row in self.rows if self.chosen in row.runs), None)

    def choose(self, index: int) -> None:
        if self.rows:
            self.chosen = self.rows[min(max(index, 0), len(self.rows) - 1)].runs[0]

    def point_at(self, x: float) -> None:
        """Pause at x, with the whole curve in view."""
        head = self.timeline.playhead
        head.seek(x)
        head.revealed = self.timeline.logged

    def is_shown(self, row: Row) -> bool:
        return not self.hidden.issuperset(row.runs)

    @property
    def shown_rows(self) -> list[Row]:
        return [row for row in self.rows if self.is_shown(row)]

    @property
    def shown_runs(self) -> list[Run]:
        return [run for row in self.shown_rows for run in row.runs]

    @property
    def drawn_rows(self) -> list[Row]:
        """The shown rows that have logged something."""
        return [row for row in self.shown_rows if row.logs]

    @property
    def is_growing(self) -> bool:
        return any(run.growing for run in self.shown_runs)

    @property
    def title(self) -> str:
        return ", ".join(dict.fromkeys(run.config.env for run in self.shown_runs))

    @property
    def is_race(self) -> bool:
        """Whether several variants are on show, with several seeds each."""
        return self.grouped and sum(len(row.runs) > 1 for row in self.shown_rows) > 1

    def verdict(self) -> str:
        """What `compare` makes of the rows on show, once they have trained."""
        rows = self.drawn_rows
        runs = [run for row in rows for run in row.runs]
        has_rivals = sum(len(row.logs) > 1 for row in rows) > 1
        if self.is_growing or not has_rivals or len({run.config.env for run in runs}) > 1:
            return ""
        metric = self.metric if is_return(self.metric.column) else METRICS[0]
        judged_on = [(x, x.length, x.status) for x in runs], [row.name for row in rows], metric
        if self._verdict[0] != judged_on:
            variants = [Variant(row.name, row.logs) for row in rows]
            self._verdict = judged_on, ""
            # A stranger's log may hold any number.
            with np.errstate(all="ignore"), contextlib.suppress(UsageError):
                found = compare(variants, [], AXES[0].column, metric.column, None)
                self._verdict = judged_on, verdict(found)
        return self._verdict[1]

    def picture(self) -> Picture:
        rows = self.drawn_rows
        variants = [Variant(row.name if self.grouped else row.label, row.logs) for row in rows]
        looks = [row.look for row in rows]
        axis = self.timeline.axis
        return picture(self.title, variants, [], axis, self.metric, self.smoothing, looks)

    def metrics(self) -> list[Metric]:
        """The usual metrics that some shown run has logged, and always the return."""
        return [x for x in self.every_metric() if x in METRICS or x.column.startswith("info/")]

    def every_metric(self) -> list[Metric]:
        logs = [run.log for run in self.shown_runs if run.log]
        return [METRICS[0], *(each for each in metrics_in(logs) if each != METRICS[0])]

    def next_metric(self, by: int) -> None:
        metrics = self.every_metric()
        at = metrics.index(self.metric) if self.metric in metrics else 0
        self.metric = metrics[(at + by) % len(metrics)]

    def next_smoothing(self) -> None:
        """Widen the moving average, or past the widest turn it off."""
        longest = max((run.length for run in self.shown_runs), default=0)
        wider = 5 if self.smoothing == 1 else 4 * self.smoothing
        self.smoothing = wider if wider <= max(longest / 3, 5) else 1
