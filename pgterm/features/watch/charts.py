"""The board's charts: one metric, or every metric at once."""

from collections.abc import Sequence

from rich.text import Text
from textual import events

from pgterm.features.watch.board import Board, Row
from pgterm.features.watch.panels import NOTE_SIGNS, noted
from pgterm.ui.charts import looks
from pgterm.ui.charts.lines import SMALLEST, Chart, Mark, Series, line_chart
from pgterm.ui.curves import METRICS, Metric, solved_level, under_one_band_name, variant_series
from pgterm.ui.layout import beside, lines
from pgterm.ui.render import RenderContext
from pgterm.ui.tui.drawing import Drawing

_GAP = 2
_MOST_WITH_RAW = 3  # with more runs than this, only the chosen one shows its raw curve
_ROOMY = (48, 10)  # for a small chart


class Charts(Drawing):
    """The board's charts: one metric, or every metric at once."""

    def __init__(self, board: Board) -> None:
        super().__init__(self._picture, self._seek, id="charts")
        self._board = board
        self.all_metrics: bool | None = None  # until asked, as the room allows
        self._placed: list[tuple[int, int, Chart]] = []
        self._series: dict[tuple[int, Metric], tuple[object, list[Series]]] = {}

    @property
    def showing_all(self) -> bool:
        """Whether every metric is drawn: as asked, or else if there is room."""
        return self.size.height >= 40 if self.all_metrics is None else self.all_metrics

    def _picture(self, context: RenderContext) -> Text:
        board, self._placed = self._board, []
        if not any(row.logs for row in board.shown_rows):
            return Text()
        others = [metric for metric in board.metrics() if metric != board.metric]
        if not (self.showing_all and others):
            return self._grid([board.metric], 1, 0, context)
        across = min(
            max(context.width // _ROOMY[0], 3), max(context.width // (SMALLEST[0] + _GAP), 1)
        )
        down = -(-len(others) // across)
        if context.height >= (down + 1.5) * _ROOMY[1]:
            main = context.height - down * max(context.height // (down + 2), _ROOMY[1])
            top = self._grid([board.metric], 1, 0, context.resized(height=main))
            return lines(
                [
                    top,
                    self._grid(others, across, main, context.resized(height=context.height - main)),
                ]
            )
        rest = [metric for metric in others if metric != METRICS[1]]  # it nearly repeats the return
        room = across * max(context.height // SMALLEST[1], 1)
        return self._grid([board.metric, *rest][:room], across, 0, context)

    def _grid(
        self, metrics: Sequence[Metric], across: int, top: int, context: RenderContext
    ) -> Text:
        down = -(-len(metrics) // across)
        wide, high = (context.width + _GAP) // across, context.height // down
        rows = []
        for row in range(down):
            charts = [
                self._chart(metric, context.resized(wide - _GAP, high), main=across == 1)
                for metric in metrics[row * across : (row + 1) * across]
            ]
            self._placed += [(i * wide, top + row * high, chart) for i, chart in enumerate(charts)]
            rows.append(beside(*((c.text, wide) for c in charts)) if across > 1 else charts[0].text)
        return lines(rows)

    def _chart(self, metric: Metric, context: RenderContext, main: bool) -> Chart:
        board, timeline = self._board, self._board.timeline
        rows, view, head = board.shown_rows, timeline.view(), timeline.playhead
        # The chosen row is drawn last, so that it lies on top.
        rows.sort(key=lambda row: board.chosen in row.runs)
        series = [
            each
            for row in rows
            if row.logs
            for each in self._series_of(row, metric, view)
            if each.kind != "faint" or len(rows) <= _MOST_WITH_RAW or board.chosen in row.runs
        ]
        marks = [
            Mark(x, context.glyphs(*NOTE_SIGNS[note.kind]), f"bold {_mark_colour(note.kind)}")
            for x, _, note in (noted(board) if main else ())
            if x <= head.revealed
        ]
        smoothing = f", mean of {board.smoothing}" if board.smoothing > 1 and main else ""
        return line_chart(
            under_one_band_name(series)
            if main
            else [each._replace(band_label="") for each in series],
            context,
            x_label=timeline.axis.label * main,
            y_label=metric.label + smoothing,
            x_range=view,
            drawn_to=head.revealed,
            level=solved_level([log for row in rows for log in row.logs], metric),
            cursor=head.position if not head.playing or head.position < head.revealed else None,
            marks=marks,
        )

    def _series_of(self, row: Row, metric: Metric, view: tuple[float, float]) -> list[Series]:
        """Kept between frames: a band takes longer to compute than to draw."""
        board, logs = self._board, row.logs
        made_from = (
            [(log, log.length, log.end, log.shift) for log in logs],
            board.timeline.axis,
            board.smoothing,
            view,
        )
        kept_from, series = self._series.get((row.look, metric), (None, []))
        if kept_from != made_from:
            series = variant_series(
                logs, row.look, board.timeline.axis, metric, board.smoothing, view
            )
            self._series[row.look, metric] = made_from, series
        return series

    def _seek(self, column: int, line: int) -> None:
        for left, top, chart in reversed(self._placed):
            if column >= left and line >= top and (x := chart.x_at(column - left)) is not None:
                self._board.timeline.seek(x)
                self.screen.redraw()  # type: ignore[attr-defined]
                return

    async def on_mouse_scroll_up(self, _: events.MouseScrollUp) -> None:
        await self.screen.run_action("zoom(2)")

    async def on_mouse_scroll_down(self, _: events.MouseScrollDown) -> None:
        await self.screen.run_action("zoom(0.5)")


def _mark_colour(kind: str) -> str:
    return {"solved": looks.GREEN, "best": looks.GREEN, "collapse": looks.RED}.get(
        kind, looks.ORANGE
    )
