"""The board's charts: one metric, or every metric at once."""

import math
import time
from collections.abc import Sequence

from rich.text import Text
from textual.containers import Vertical

from pgterm.features.watch.board import Board, Row
from pgterm.features.watch.panels import NOTE_SIGNS, before_any_record, note_style, noted
from pgterm.store.columns import is_return
from pgterm.ui.charts.lines import SMALLEST, Chart, Mark, Series, line_chart
from pgterm.ui.curves import METRICS, SIGNAL, Metric, seeds_series, solved_level
from pgterm.ui.layout import beside, lines
from pgterm.ui.render import RenderContext
from pgterm.ui.tui.drawing import Drawing
from pgterm.ui.tui.runs import curves_of

_GAP = 2
_MOST_SMALL_ROWS = 4
_LAG_SECONDS, _LAG_SECONDS_WHILE_MOVING = 0.05, 0.3
_MOST_WITH_RAW = 3  # with more runs than this, only the chosen one shows its raw curve
_SMALL_WIDTH, _SMALL_HEIGHT = 32, 10  # that a small chart should have


class Charts(Vertical):
    """A large chart, and small ones under it.

    The small ones cost more to draw than all the rest of the screen. So they follow the large
    one a row at a time, and less often while the curve moves, and no key waits for them all.
    """

    def __init__(self, board: Board) -> None:
        self._main = _Grid(board, id="charts")
        self._small = [_Grid(board, classes="small-charts") for _ in range(_MOST_SMALL_ROWS)]
        super().__init__(self._main, *self._small, id="plots")
        self._board = board
        self._across = 1
        self._stale: dict[_Grid, list[Metric]] = {}  # in the order that they will be drawn
        self.all_metrics: bool | None = None  # until asked, as the room allows

    @property
    def showing_all(self) -> bool:
        """Whether every metric is drawn: as asked, or else if there is room and no race."""
        is_usual = self.size.height >= 40 and not self._board.is_race
        return is_usual if self.all_metrics is None else self.all_metrics

    def on_resize(self) -> None:
        self.show(moving=False)

    def show(self, moving: bool) -> None:
        """Share the room out among the metrics, and draw them."""
        board = self._board
        width, height = self.size
        others = [metric for metric in board.metrics() if metric != board.metric]
        across = min(max(width // _SMALL_WIDTH, 3), 4, max(width // (SMALLEST[0] + _GAP), 1))
        if not board.drawn_rows:
            others = []
        elif not self.showing_all:  # a race shows each estimator's signal under its return
            with_signal = board.is_race and is_return(board.metric.column) and SIGNAL in others
            others = [SIGNAL] if with_signal else []
            across = 1
        down = math.ceil(len(others) / across)
        under = down <= _MOST_SMALL_ROWS and height >= (down + 1.5) * _SMALL_HEIGHT
        under |= across == 1 and height >= 2 * SMALLEST[1] + 3
        if under or not others:
            self._main.show([board.metric], 1)
        elif across == 1:
            self._main.show([board.metric, *others], 2)
        else:
            rest = [x for x in others if x != METRICS[1]]  # it nearly repeats the return
            self._main.show([board.metric, *rest][: across * max(height // SMALLEST[1], 1)], across)
        was_idle = not self._stale
        self._across = across
        self._lag = _LAG_SECONDS_WHILE_MOVING if moving else _LAG_SECONDS
        row_height = 2 * height // 5 if across == 1 else max(height // (down + 2), _SMALL_HEIGHT)
        for index, row in enumerate(self._small):
            row.display = under and index < down
            if row.display:
                row.styles.height = row_height
                self._stale[row] = others[index * across : (index + 1) * across]
        if was_idle and self._stale:
            self.set_timer(self._lag, self._show_a_small_row)

    def _show_a_small_row(self) -> None:
        row = next(iter(self._stale))
        row.show(self._stale.pop(row), self._across)
        if self._stale:
            self.set_timer(self._lag, self._show_a_small_row)


class _Grid(Drawing):
    def __init__(self, board: Board, id: str | None = None, classes: str | None = None) -> None:
        super().__init__(self._picture, self._seek, id, classes)
        self._board = board
        self._since = 0.0  # when the wait for a first record began
        self._metrics: Sequence[Metric] = ()
        self._across = 1
        self._placed: list[tuple[int, int, Chart]] = []
        self._series: dict[tuple[int, Metric], tuple[object, list[Series]]] = {}

    def show(self, metrics: Sequence[Metric], across: int) -> None:
        self._metrics, self._across = metrics, across
        super().redraw()

    def redraw(self) -> None:
        """Do nothing: `Charts` decides when each grid is drawn."""

    def _picture(self, context: RenderContext) -> Text:
        board = self._board
        self._placed = []
        if self._metrics and board.drawn_rows:
            self._since = 0.0
            return self._grid(context)
        self._since = self._since or time.monotonic()
        if not board.chosen or board.chosen.length or board.chosen.status == "failed":
            return Text()
        furthest = next((run for run in board.shown_runs if run.worker), board.chosen)
        return before_any_record(furthest, time.monotonic() - self._since, context)

    def _grid(self, context: RenderContext) -> Text:
        metrics, across = self._metrics, self._across
        down = math.ceil(len(metrics) / across)
        wide, high = (context.width + _GAP) // across, context.height // down
        room = context.resized(wide - _GAP, high)
        rows = []
        for row in range(down):
            charts = [self._chart(x, room) for x in metrics[row * across : (row + 1) * across]]
            self._placed += [(i * wide, row * high, chart) for i, chart in enumerate(charts)]
            rows.append(beside(*((c.text, wide) for c in charts)) if across > 1 else charts[0].text)
        return lines(rows)

    def _chart(self, metric: Metric, context: RenderContext) -> Chart:
        board = self._board
        view = board.timeline.view()
        head = board.timeline.playhead
        main = self._across == 1 and metric == board.metric
        # The chosen row is drawn last, so that it lies on top, and it alone has its band.
        rows = sorted(board.shown_rows, key=lambda row: board.chosen in row.runs)
        series = []
        for row in (each for each in rows if each.logs):
            own = self._series_of(row, metric, view)
            if row is not rows[-1]:  # bands that overlap, and many raw curves, would make mud
                raw_too = len(rows) <= _MOST_WITH_RAW
                own = [x for x in own if x.kind != "faint" or x.ends_short or raw_too]
                own = [each._replace(band=None, band_label="") for each in own]
            series += own
        # Ten seeds' notes would crowd the axis, and say little about their variant.
        with_notes = main and board.row and (len(board.row.runs) == 1 or not head.playing)
        marks = [
            Mark(x, context.glyphs(*NOTE_SIGNS[note.kind]), note_style(note))
            for x, _, note in (noted(board) if with_notes else ())
            if x <= head.revealed
        ]
        smoothing = f", mean of {board.smoothing}" if board.smoothing > 1 and main else ""
        return line_chart(
            series if main else [each._replace(band_label="") for each in series],
            context,
            x_label=board.timeline.axis.label if main else "",
            y_label=metric.label + smoothing,
            x_range=view,
            y_range=(0, 1) if metric == SIGNAL else None,
            drawn_to=head.revealed,
            level=solved_level([log for row in rows for log in row.logs], metric),
            cursor=head.position if not head.playing or head.position < head.revealed else None,
            marks=marks,
        )

    def _series_of(self, row: Row, metric: Metric, view: tuple[float, float]) -> list[Series]:
        """Kept between frames: a band takes longer to compute than to draw."""
        board = self._board
        made_from = (
            [(log, log.length, log.end, log.shift) for log in row.logs],
            [run.ended_short for run in row.runs],
            board.timeline.axis,
            board.smoothing,
            view,
        )
        kept_from, series = self._series.get((row.look, metric), (None, []))
        if kept_from != made_from:
            curves = curves_of(row.runs, board.timeline.axis.column, metric.column)
            series = seeds_series(curves, row.look, board.smoothing, view)
            self._series[row.look, metric] = made_from, series
        return series

    def _seek(self, column: int, line: int) -> None:
        for left, top, chart in reversed(self._placed):
            if column >= left and line >= top and (x := chart.x_at(column - left)) is not None:
                self._board.timeline.seek(x)
                self.screen.redraw()  # type: ignore[attr-defined]
                return

    async def on_mouse_scroll_up(self) -> None:
        await self.screen.run_action("zoom(2)")

    async def on_mouse_scroll_down(self) -> None:
        await self.screen.run_action("zoom(0.5)")
