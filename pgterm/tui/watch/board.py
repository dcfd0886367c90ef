"""The runs on the chart: how they group into rows, and which one is chosen."""

from collections.abc import Sequence
from typing import NamedTuple

from pgterm.config.variants import labels, variant_of
from pgterm.store.columns import ColumnLog
from pgterm.studies.gathering import one_for_each_seed, source_of
from pgterm.tui.runs import Run
from pgterm.tui.watch.timeline import Timeline
from pgterm.views.ascii import spelt_out
from pgterm.views.overlay import METRICS, Figure
from pgterm.views.words import printable


class Row(NamedTuple):
    """One line of the chart: a run, or the seeds of a variant."""

    label: str
    runs: list[Run]
    look: int

    @property
    def logs(self) -> list[ColumnLog]:
        return one_for_each_seed(run.log for run in self.runs if run.log and run.length)


class Board:
    def __init__(self) -> None:
        self.runs: list[Run] = []
        self.rows: list[Row] = []
        self.hidden: set[Run] = set()
        self.chosen: Run | None = None
        self.grouped = True
        self._sources: list[str] = []
        self.metric, self.smoothing = METRICS[0], 1
        self.timeline = Timeline(lambda: self.shown_runs, lambda: self.chosen)

    def add(self, runs: Sequence[Run]) -> None:
        """Returns on different environments do not compare, so those runs are hidden."""
        fresh, envs = [run for run in runs if run not in self.runs], {r.config.env for r in runs}
        self.runs += fresh
        self.hidden |= {run for run in self.runs if run.config.env not in envs}
        self.hidden -= set(runs)
        self.chosen = runs[0]
        self._regroup()
        if any(not run.length for run in fresh):
            self.timeline.restart()
        else:
            self.timeline.catch_up()

    def replace(self, runs: Sequence[Run]) -> None:
        """Runs that still need looking after stay in the list."""
        self.hidden = {run for run in self.runs if (run.child or run.held) and run not in runs}
        self.runs = [*runs, *(run for run in self.runs if run in self.hidden)]
        self.chosen, self.metric, self.smoothing, self.grouped = runs[0], METRICS[0], 1, True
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
        """Only a run's log says which version of its environment it trains on."""
        if self._sources_now() != self._sources:
            self._regroup()

    def _sources_now(self) -> list[str]:
        """A run that has yet to start stands with the latest of its environment."""
        latest = {run.config.env: source_of(run.log) for run in self.runs if run.log}
        return [source_of(x.log) if x.log else latest.get(x.config.env, "") for x in self.runs]

    def _regroup(self) -> None:
        variants: dict[tuple[bytes, str], list[Run]] = {}
        self._sources = self._sources_now()
        for run, source in zip(self.runs, self._sources, strict=True):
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
        return next((row for row in self.rows if self.chosen in row.runs), None)

    def choose(self, index: int) -> None:
        if self.rows:
            self.chosen = self.rows[min(max(index, 0), len(self.rows) - 1)].runs[0]

    def point_at(self, x: float) -> None:
        """Stop there, with the whole curve in view."""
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

    def metrics(self) -> list[Figure]:
        """Those that some run has. The return is always there."""
        newest = [run.log.iterations[-1] for run in self.shown_runs if run.log and run.length]
        had = [m for m in METRICS[1:] if any(getattr(r, m.column) is not None for r in newest)]
        return [METRICS[0], *had]

    def next_metric(self, by: int) -> None:
        metrics = self.metrics()
        at = metrics.index(self.metric) if self.metric in metrics else 0
        self.metric = metrics[(at + by) % len(metrics)]

    def next_smoothing(self) -> None:
        longest = max((run.length for run in self.shown_runs), default=0)
        wider = 5 if self.smoothing == 1 else 4 * self.smoothing
        self.smoothing = wider if wider <= max(longest / 3, 5) else 1
