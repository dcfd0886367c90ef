"""A picture as a PNG, SVG or PDF."""

import io
import itertools
import warnings

import matplotlib
import numpy as np
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from matplotlib.ticker import EngFormatter

from pgterm.ui.charts.looks import COLOURS
from pgterm.ui.curves import Picture

_DASHES = ("-", "--", "-.", ":", (0, (6, 1.5, 1, 1.5, 1, 1.5)))  # five, against eight colours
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


def figure_bytes(shown: Picture, format: str) -> bytes:
    """A picture as the bytes of a png, svg or pdf file."""
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings():  # type: ignore[arg-type]
        warnings.filterwarnings("ignore", "Glyph")
        figure = Figure(figsize=(7.5, 3.8))
        axes, keys = figure.subplots(), []
        for each in shown.series:
            index, faint = each.look or 0, each.kind == "faint"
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
            keys += [(line, each.label)] if each.label else []
        for name in dict.fromkeys(each.band_label for each in shown.series if each.band_label):
            keys.append((Patch(color="grey", alpha=0.25, linewidth=0), name))  # type: ignore[arg-type]
        low, high = axes.get_ylim()
        if shown.level and shown.level.value < high + (high - low) / 2:
            keys.append(
                (axes.axhline(shown.level.value, color="grey", linewidth=0.8), shown.level.label)
            )

        axes.set(title=shown.title, xlabel=shown.x_label, ylabel=shown.y_label)
        axes.margins(x=0)
        if axes.get_xlim()[1] >= 10_000:
            axes.xaxis.set_major_formatter(EngFormatter(sep=""))
        # Matplotlib would drop a name that starts with _, so the names are set afterwards.
        legend = axes.legend(
            [key for key, _ in keys],
            [*itertools.repeat("-", len(keys))],
            loc="upper center",
            bbox_to_anchor=(0.5, -0.16),
            ncols=2,
            frameon=False,
        )
        for text, (_, name) in zip(legend.get_texts(), keys, strict=True):
            text.set_text(name)
        file = io.BytesIO()
        figure.savefig(file, format=format, dpi=130, bbox_inches="tight")
    return file.getvalue()
