"""Which of a log's columns or tags hold the curve that is wanted."""

from collections.abc import Sequence
from typing import NamedTuple

from pgterm.errors import UsageError
from pgterm.features.compare.foreign import layouts
from pgterm.features.compare.foreign.layouts import (
    ANY,
    LENGTHS,
    Layout,
    headings_for,
    run_and_figure,
)
from pgterm.features.compare.foreign.spreadsheets import NoCurve, plain_name
from pgterm.ui.curves import AXES


class Wanted(NamedTuple):
    """Which curve to read: pgterm's axis and figure, or the columns that the user named."""

    axis: str
    metric: str
    x: str | None = None
    y: str | None = None
    decimal: str | None = None
    are_seeds: bool = False  # whether the user has called these logs the seeds of one variant


def places(header: Sequence[str], headings: Sequence[str]) -> list[int]:
    """The columns that have the first of these headings to be found. W&B has one for each run."""
    whole = [plain_name(each) for each in header]
    figures = [plain_name(run_and_figure(each)[1]) for each in header]
    for name in map(plain_name, headings):
        for names in (whole, figures):
            if found := [at for at, each in enumerate(names) if each == name]:
                return found
    return []


class Reading(NamedTuple):
    """Which columns of a table hold the curve."""

    layout: Layout
    x: int
    ys: list[int]
    adds_lengths: bool  # whether x is each episode's length, and the steps their running sum


def reading_of(header: Sequence[str], wanted: Wanted) -> Reading | None:
    """How to read a table with this header, if it has the curve."""
    layout = layouts.layout_of(header)
    xs = places(header, [wanted.x] if wanted.x else headings_for(wanted.axis, layout))
    adds_lengths = not (xs or wanted.x) and wanted.axis == "env_steps"
    if adds_lengths:
        xs = places(header, headings_for(LENGTHS, layout))
    names = [*headings_for(wanted.metric, layout), *layout.columns.get(ANY, ())]
    ys = places(header, [wanted.y] if wanted.y else names)
    # A W&B chart of one figure is taken for the curve, unless that is known to be another figure.
    charted = {figure for run, figure in map(run_and_figure, header) if run} - {"", "_step"}
    if not (ys or wanted.y) and len(charted) == 1 and not layouts.figure_in(min(charted), layout):
        ys = places(header, list(charted))
    if not (xs and ys):
        return None
    for found in (xs, ys):
        # Two runs may have one name, but two figures may not.
        figures = [header[at] for at in found if not run_and_figure(header[at])[0]]
        if len(figures) > 1:
            raise UsageError(f"two columns are called {figures[0]}: rename one")
    return Reading(layout, xs[0], ys, adds_lengths)


def unknown(header: Sequence[str], wanted: Wanted) -> NoCurve:
    """The error for a log that lacks the curve, with what it has."""
    layout = layouts.layout_of(header)
    listed = ", ".join(filter(None, map(str.strip, header)))[:600]
    others = [x.column for x in AXES if places(header, headings_for(x.column, layout))]
    instead = f" It has an --axis {others[0]}." if others and wanted.axis not in others else ""
    return NoCurve(
        f"no columns are known for both {wanted.x or wanted.axis} and {wanted.y or wanted.metric}: "
        f"choose another --metric, or --x and --y from {listed}.{instead}"
    )
