"""The scores across tasks as a figure: each IQM, the best one's chances, and the profiles."""

import io
import warnings
from collections.abc import Sequence
from typing import Any

import matplotlib
from matplotlib.figure import Figure

from pgterm.features.compare.across import AcrossTasks
from pgterm.features.compare.across_view import profiles
from pgterm.features.compare.view import MOST_DRAWN
from pgterm.ui.charts.looks import COLOURS
from pgterm.ui.image_files import STYLE, draw_panel
from pgterm.ui.words import printable

_POINTS_FOR_AN_INCH = 0.85  # of type, for each inch of the figure's width
_SMALLEST_TYPE, _LARGEST_TYPE = 5, 10

Bar = tuple[float, float, float]  # a value, and its interval


def _draw_intervals(axes: Any, bars: Sequence[Bar | None], label: str) -> None:
    """A row for each variant, from the top."""
    for row, bar in enumerate(bars):
        if bar:
            value, low, high = bar
            axes.barh(row, high - low, 0.55, low, color=COLOURS[row], alpha=0.6)
            axes.vlines(value, row - 0.275, row + 0.275, color="black")
    axes.use_sticky_edges = False
    axes.set(ylim=(len(bars) - 0.5, -0.5), xlabel=label, yticks=range(len(bars)))
    axes.grid(axis="y", visible=False)


def score_figure(
    across: AcrossTasks,
    format: str,
    size: tuple[float, float] | None,
    title: str,
    x_label: str,
    y_label: str,
) -> bytes:
    """The bytes of a png, svg or pdf file. The labels are those of the profiles' axes."""
    shown = across.variants[:MOST_DRAWN]
    curves = profiles(across)
    width, height = size or (11, 3.2)
    points = min(max(width * _POINTS_FOR_AN_INCH, _SMALLEST_TYPE), _LARGEST_TYPE)
    style = STYLE | {"font.size": points, "lines.linewidth": 0.15 * points}
    with matplotlib.rc_context(style), warnings.catch_warnings():  # type: ignore[arg-type]
        warnings.filterwarnings("ignore", "Glyph|constrained_layout")
        figure = Figure(figsize=(width, height), layout="constrained")
        scores, *chances, profile = figure.subplots(1, 3 if across.pairs else 2)
        bars = [(each.score.iqm, each.score.low, each.score.high) for each in shown]
        _draw_intervals(scores, bars, "IQM of normalised scores")
        scores.set_yticklabels([printable(each.label) for each in shown])
        for axes in chances:
            against = [(x.probability, x.low, x.high) for x in across.pairs[: len(shown) - 1]]
            _draw_intervals(axes, [None, *against], "P(the first beats it)")
            axes.axvline(0.5, color="grey", linewidth=0.8)
            axes.set_yticklabels([])
        draw_panel(profile, curves._replace(title=""), {})
        profile.set(xlabel=x_label or curves.x_label, ylabel=y_label or curves.y_label)
        figure.suptitle(title or f"{curves.title}, with 95% intervals")
        file = io.BytesIO()
        figure.savefig(file, format=format, dpi=300 if size else 130)
        return file.getvalue()
