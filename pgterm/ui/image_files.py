"""Pictures as a PNG, SVG or PDF."""

import io
import warnings
from collections.abc import Sequence
from typing import Any

import matplotlib
import numpy as np
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.ticker import EngFormatter

from pgterm.ui.charts.looks import COLOURS
from pgterm.ui.curves import Picture

_DASHES = ("-", "--", "-.", ":", (0, (6, 1.5, 1, 1.5, 1, 1.5)))  # five, against eight colours
_MOST_ACROSS = 3
_STYLE = {
    "text.parse_math": False,  # a $ in a run's name stays one
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "grid.alpha": 0.25,
    "font.size": 10,
    "pdf.fonttype": 42,
    "svg.hashsalt": "pgterm",
}


def _draw(axes: Any, shown: Picture, looks: dict[str, int]) -> dict[str, Any]:
    """One panel. Returns what its legend needs, by name."""
    keys: dict[str, Any] = {}
    for each in shown.series:
        index, faint = each.look or 0, each.kind == "faint"
        named = next(x.label for x in shown.series if x.look == each.look and x.label)
        index = looks.get(_without_seeds(named), index)
        colour = COLOURS[index % len(COLOURS)]
        if each.band:
            axes.fill_between(each.x, *each.band, color=colour, alpha=0.16, linewidth=0)
        known = ~np.isnan(np.asarray(each.y, float))
        style = (
            {"alpha": 0.25, "linewidth": 0.8}
            if faint
            else {"linestyle": _DASHES[index % len(_DASHES)]}
        )
        (line,) = axes.plot(
            np.asarray(each.x)[known], np.asarray(each.y)[known], color=colour, **style
        )
        keys |= {each.label: line} if each.label else {}
        if each.ends_short and known.any():
            end = line.get_xydata()[-1]
            axes.plot(*end, "x", color=colour, clip_on=False)
    for name in dict.fromkeys(each.band_label for each in shown.series if each.band_label):
        keys[name] = Patch(color="grey", alpha=0.25, linewidth=0)
    if any(each.ends_short for each in shown.series):
        keys["ended short"] = Line2D([], [], color="grey", marker="x", linestyle="")
    low, high = axes.get_ylim()
    if shown.level and shown.level.value < high + (high - low) / 2:
        line = axes.axhline(shown.level.value, color="grey", linewidth=0.8)
        keys["solved" if looks else shown.level.label] = line
    axes.set(title=shown.title, xlabel=shown.x_label, ylabel=shown.y_label)
    axes.margins(x=0)
    if axes.get_xlim()[1] >= 10_000:
        axes.xaxis.set_major_formatter(EngFormatter(sep=""))
    return keys


def _without_seeds(label: str) -> str:
    return label.rpartition(" (")[0] or label


def figure_bytes(
    panels: Sequence[Picture], format: str, size: tuple[float, float] | None = None, title: str = ""
) -> bytes:
    """Pictures side by side, as the bytes of a png, svg or pdf file of this size in inches.

    Across several panels, a variant keeps its colour, and there is one legend.
    """
    across = min(len(panels), 2 if len(panels) == 4 else _MOST_ACROSS)
    down = -(-len(panels) // across)
    width, height = size or ((7.5, 4.4) if len(panels) == 1 else (4 * across, 3 * down + 0.8))
    names = dict.fromkeys(
        _without_seeds(x.label) for each in panels for x in each.series if x.label
    )
    looks = {name: index for index, name in enumerate(names)} if len(panels) > 1 else {}
    style = _STYLE | {"font.size": 10 if width / across >= 4 else 8}
    with matplotlib.rc_context(style), warnings.catch_warnings():  # type: ignore[arg-type]
        warnings.filterwarnings("ignore", "Glyph|constrained_layout")
        figure, keys = Figure(figsize=(width, height), layout="constrained"), dict[str, Any]()
        for index, shown in enumerate(panels, 1):
            keys |= _draw(figure.add_subplot(down, across, index), shown, looks)
        if title:
            figure.suptitle(title)
        longest = (max(map(len, keys), default=0) + 8) * matplotlib.rcParams["font.size"] / 125
        # Matplotlib would drop a name that starts with _, so the names are set afterwards.
        legend = figure.legend(
            [*keys.values()],
            ["-"] * len(keys),
            loc="outside lower center",
            ncols=max(min(int(width / longest), len(keys)), 1),
            frameon=False,
        )
        for text, name in zip(legend.get_texts(), keys, strict=True):
            text.set_text(name)
        file = io.BytesIO()
        figure.savefig(file, format=format, dpi=300 if size else 130)
    return file.getvalue()
