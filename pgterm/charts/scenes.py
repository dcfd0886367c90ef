"""A scene of strokes, drawn to scale in text."""

import itertools
import math

import numpy as np
from rich.text import Text

from pgterm.charts import looks
from pgterm.charts.canvas import Canvas
from pgterm.charts.raster import Dots
from pgterm.reports.play import Scene

_STYLES = {"ground": "dim", "goal": looks.GREEN, "body": looks.BLUE, "limb": looks.ORANGE}
_SLOPES = "-/|\\"


def draw_scene(scene: Scene, width: int, height: int, ascii_only: bool) -> Text:
    canvas = Canvas(width, height, ascii_only)
    rows, columns = height * canvas.dots_up, width * canvas.dots_across
    # A cell is twice as tall as it is wide, which makes braille's dots square.
    dot_width = max(scene.width / columns, scene.height / (2 * height * canvas.dots_across))
    dot_height = dot_width * 2 * canvas.dots_across / canvas.dots_up
    x = scene.x + (np.arange(columns) - (columns - 1) / 2) * dot_width
    y = scene.y + (np.arange(rows) - (rows - 1) / 2) * dot_height

    for stroke in scene.strokes:
        dots, style = np.zeros((rows, columns), bool), _STYLES.get(stroke.role, looks.RED)
        reach = max(stroke.radius, 0.55 * dot_width), max(stroke.radius, 0.55 * dot_height)
        for start, stop in itertools.pairwise(stroke.points):
            _add_segment(dots, x, y, start, stop, reach)
            if ascii_only:  # each segment has a character that leans its way
                thick = stroke.radius > dot_width or start == stop
                lean = round(4 * math.atan2(stop[1] - start[1], stop[0] - start[0]) / math.pi)
                canvas.paint(dots, ord("#" if thick else _SLOPES[lean % 4]), style)
                dots[:] = False
        canvas.paint_dots(dots, ord("#"), style, behind=stroke.role == "ground")
    return canvas.text()


def _add_segment(
    dots: Dots,
    x: np.ndarray,
    y: np.ndarray,
    start: tuple[float, float],
    stop: tuple[float, float],
    reach: tuple[float, float],
) -> None:
    """Set the dots within `reach`, along x and along y, of the segment."""
    columns, rows = (
        slice(*axis.searchsorted([min(ends) - margin, max(ends) + margin]))
        for axis, ends, margin in zip((x, y), zip(start, stop, strict=True), reach, strict=True)
    )
    u, v = (x[columns] - start[0]) / reach[0], (y[rows, np.newaxis] - start[1]) / reach[1]
    du, dv = (stop[0] - start[0]) / reach[0], (stop[1] - start[1]) / reach[1]
    along = ((u * du + v * dv) / (du * du + dv * dv or 1)).clip(0, 1)
    dots[rows, columns] |= (u - along * du) ** 2 + (v - along * dv) ** 2 <= 1
