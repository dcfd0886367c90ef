"""Pictures as a PNG, SVG or PDF."""

import io
import itertools
import math
import warnings
from collections.abc import Sequence
from typing import Any

import matplotlib
import numpy as np
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.ticker import EngFormatter

from pgterm.errors import UsageError
from pgterm.ui.charts.looks import COLOURS
from pgterm.ui.curves import Picture, under_one_band_name, without_seeds

_DASHES = ("-", "--", "-.", ":", (0, (6, 1.5, 1, 1.5, 1, 1.5)))  # five, against eight colours
_MOST_ACROSS = 3
_MOST_IN_A_LEGEND_ROW = 8
_FONT_SIZES = (10, 8, 7, 6, 5)  # in points: the largest that fits is used
_WIDEST_PANEL = 1.4  # times its height
_LEAST_FOR_CURVES = 0.3  # of the figure's height
STYLE = {
    "text.parse_math": False,  # a $ in a run's name stays one
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "grid.alpha": 0.25,
    "legend.borderpad": 0,
    "legend.columnspacing": 1.2,
    "legend.labelspacing": 0.25,
    "pdf.fonttype": 42,
    "svg.hashsalt": "pgterm",
}


def draw_panel(axes: Any, shown: Picture, looks: dict[str, int]) -> dict[str, Any]:
    """One panel. Returns what its legend needs, by name."""
    keys: dict[str, Any] = {}
    for each in shown.series:
        name = next(x.label for x in shown.series if x.look == each.look and x.label)
        index = looks.get(without_seeds(name), each.look or 0)
        colour = COLOURS[index % len(COLOURS)]
        if each.band:
            axes.fill_between(each.x, *each.band, color=colour, alpha=0.16, linewidth=0)
        known = ~np.isnan(np.asarray(each.y, float))
        x, y = np.asarray(each.x)[known], np.asarray(each.y)[known]
        if each.kind == "faint":
            (line,) = axes.plot(x, y, color=colour, alpha=0.25, linewidth=0.8)
        else:
            (line,) = axes.plot(x, y, color=colour, linestyle=_DASHES[index % len(_DASHES)])
        if each.label:
            keys[each.label] = line
        if each.ends_short and known.any():
            axes.plot(x[-1], y[-1], "x", color=colour, clip_on=False)
    for name in dict.fromkeys(each.band_label for each in shown.series if each.band_label):
        keys[name] = Patch(color="grey", alpha=0.25, linewidth=0)
    if any(each.ends_short for each in shown.series):
        keys["ended short"] = Line2D([], [], color="grey", marker="x", linestyle="")
    low, high = axes.get_ylim()
    if shown.level and shown.level.value < high + (high - low) / 2:
        line = axes.axhline(shown.level.value, color="grey", linewidth=0.8)
        keys["solved" if looks else shown.level.label] = line
    axes.set_title(shown.title)
    axes.margins(x=0)
    if axes.get_xlim()[1] >= 10_000:
        axes.xaxis.set_major_formatter(EngFormatter(sep=""))
    return keys


def figure_bytes(
    panels: Sequence[Picture], format: str, size: tuple[float, float] | None = None, title: str = ""
) -> bytes:
    """Pictures side by side, as the bytes of a png, svg or pdf file of this size in inches.

    Across several panels, a variant keeps its colour, and there is one legend.
    """
    across = _columns_for(len(panels), size)
    down = math.ceil(len(panels) / across)
    usual_size = (7.5, 4.4) if len(panels) == 1 else (4 * across, 3 * down + 0.8)
    width, height = size or usual_size
    for points in _FONT_SIZES if width / across >= 4 else _FONT_SIZES[1:]:
        style = STYLE | {"font.size": points, "lines.linewidth": 0.15 * points}
        with matplotlib.rc_context(style), warnings.catch_warnings():  # type: ignore[arg-type]
            warnings.filterwarnings("ignore", "Glyph|constrained_layout")
            figure = _laid_out(panels, across, (width, height), title)
            if not size:  # so it may grow, for a long legend
                legend_inches = figure.legends[0].get_window_extent().height / figure.dpi
                figure.set_figheight(height + max(legend_inches - 1, 0))
            if not size or _is_legible(figure, down):
                file = io.BytesIO()
                figure.savefig(file, format=format, dpi=300 if size else 130)
                return file.getvalue()
    raise UsageError(
        f"{width:g}x{height:g} inches leave too little room for the curves beside their labels: "
        "give a larger --size, fewer runs, or shorter names with NAME=PATTERN"
    )


def _columns_for(panels: int, size: tuple[float, float] | None) -> int:
    """The number of columns that makes each panel largest, short of too wide."""
    if not size:
        return min(panels, 2 if panels == 4 else _MOST_ACROSS)

    def panel_width(across: int) -> float:
        return min(size[0] / across, _WIDEST_PANEL * size[1] / math.ceil(panels / across))

    return max(range(1, panels + 1), key=panel_width)


def _laid_out(
    panels: Sequence[Picture], across: int, size: tuple[float, float], title: str
) -> Figure:
    """Only the outer panels name their axes, unless the names differ."""
    figure = Figure(figsize=size, layout="constrained")
    keys: dict[str, Any] = {}
    every = under_one_band_name([each for shown in panels for each in shown.series])
    names = dict.fromkeys(without_seeds(each.label) for each in every if each.label)
    looks = {name: index for index, name in enumerate(names)} if len(panels) > 1 else {}
    are_alike = len({(shown.x_label, shown.y_label) for shown in panels}) == 1
    for index, shown in enumerate(panels):
        axes = figure.add_subplot(math.ceil(len(panels) / across), across, index + 1)
        own, every = every[: len(shown.series)], every[len(shown.series) :]
        keys |= draw_panel(axes, shown._replace(series=own), looks)
        if index + across >= len(panels) or not are_alike:
            axes.set_xlabel(shown.x_label)
        if index % across == 0 or not are_alike:
            axes.set_ylabel(shown.y_label)
    if title:
        figure.suptitle(title)
    _add_legend(figure, keys)
    return figure


def _add_legend(figure: Figure, keys: dict[str, Any]) -> None:
    """Underneath, in as many columns as fit."""
    for columns in range(max(min(len(keys), _MOST_IN_A_LEGEND_ROW), 1), 0, -1):
        figure.legends.clear()
        # Matplotlib would drop a name that starts with _, so the names are set afterwards.
        lines, blanks = list(keys.values()), ["-"] * len(keys)
        legend = figure.legend(
            lines, blanks, loc="outside lower center", ncols=columns, frameon=False
        )
        for text, name in zip(legend.get_texts(), keys, strict=True):
            text.set_text(name)
        if legend.get_window_extent().width <= figure.bbox.width:
            return


def _is_legible(figure: Figure, down: int) -> bool:
    """Whether the curves have room, and no text lies over another or past the edge."""
    figure.draw_without_rendering()
    plots = [axes.get_window_extent() for axes in figure.axes]
    if down * plots[0].height < _LEAST_FOR_CURVES * figure.bbox.height:
        return False
    boxes = [figure.legends[0].get_window_extent()]
    boxes += [box for axes in figure.axes if (box := axes.get_tightbbox())]
    page = figure.bbox.padded(1)
    is_within = all(page.contains(*box.min) and page.contains(*box.max) for box in boxes)
    return is_within and not any(a.fully_overlaps(b) for a, b in itertools.combinations(boxes, 2))
