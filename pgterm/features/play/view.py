"""One step of a playing policy: its world, and what it made of it."""

import itertools
import math

import numpy as np
from rich.text import Text

from pgterm.features.play.bitmaps import draw_bitmap
from pgterm.features.play.records import Frame, Player, Point, Scene
from pgterm.ui.charts import looks
from pgterm.ui.charts.canvas import Canvas, Dots
from pgterm.ui.charts.looks import bar, signed_bar
from pgterm.ui.layout import beside, fitted, lines
from pgterm.ui.render import RenderContext
from pgterm.ui.words import number, printable

_READOUT_WIDTH = 34
_SIDE_BY_SIDE = 110

_STYLES = {"ground": "dim", "goal": looks.GREEN, "body": looks.BLUE, "limb": looks.ORANGE}
_SLOPES = "-/|\\"


def draw_step(player: Player, frame: Frame, context: RenderContext) -> Text:
    """One step: the environment, and the policy's outputs and value there."""
    if context.width >= _SIDE_BY_SIDE or (context.width >= 70 and len(player.outputs) > 4):
        world_width = context.width - _READOUT_WIDTH - 2
        world = _world(frame, context.resized(width=world_width))
        readout = _readout(player, frame, context.resized(width=_READOUT_WIDTH))
        return beside((world, world_width + 2), (lines(readout), _READOUT_WIDTH))
    room = context.resized(min(context.width, 60), max(context.height * 2 // 5, 4))
    readout = _readout(player, frame, room)
    world = _world(frame, context.resized(height=max(context.height - len(readout), 1)))
    return lines([world, *readout])


def _world(frame: Frame, context: RenderContext) -> Text:
    if frame.picture:
        return draw_bitmap(frame.picture, context)
    if frame.scene:
        return draw_scene(frame.scene, context)
    seen = list(enumerate(frame.observation))
    room = max(context.height - 1, 1)
    if len(seen) > room and set(frame.observation) <= {0, 1}:
        seen = [each for each in seen if each[1]]  # one-hot: only the state that it is in
    scale = max(1.0, *map(abs, frame.observation))
    length = max(min(context.width, 60) - 19, 3)
    rows = []
    for index, value in seen[:room]:
        drawn = signed_bar(value / scale, length, looks.BLUE, context)
        rows.append(Text.assemble(f"input {index:<3} {number(value):>8} ", drawn))
    heading = Text("observation", "dim")
    return lines([heading, *rows, *[Text()] * (room - len(rows))][: context.height])


def _readout(player: Player, frame: Frame, context: RenderContext) -> list[Text]:
    names = [printable(name) for name in player.outputs]
    name_width = min(max(map(len, names)), 13)
    shown = list(range(len(names)))
    means = len(player.bounds or ())
    taken_ones = frame.chosen[means:]
    if len(shown) > context.height - 2:  # the likeliest, and always those taken
        shown[means:] = sorted(
            shown[means:], key=lambda x: (x not in taken_ones, -frame.outputs[x])
        )
    shown = sorted(shown[: max(context.height - 2, 1)])

    heading = "mean action, within its bounds" if player.bounds else "probability; > was taken"
    if 0 < means < len(names):
        heading = "mean, or probability; > was taken"
    if len(shown) < len(names):
        heading += f" (+{len(names) - len(shown)})"
    rows = [Text(heading, "dim")]
    length = max(context.width - name_width - 10, 3)
    for index in shown:
        value = frame.outputs[index]
        taken = index in taken_ones
        if player.bounds and index < means:
            low, high = player.bounds[index]
            bounded = 0 < high - low < 1e29
            centre = (low + high) / 2 if bounded else min(max(0, low), high)
            share = (value - centre) / (high - centre if bounded else 3)
            drawn = signed_bar(share, length, looks.ORANGE, context)
        else:
            drawn = bar(value, length, looks.ORANGE if taken else looks.BLUE, context)
        name = Text(f"{'>' if taken else ' '}{fitted(names[index], name_width)} ")
        rows.append(name.append(drawn).append(f" {value:6.2f}"))
    return [*rows, _reward_and_value(frame, context.width)]


def _reward_and_value(frame: Frame, width: int) -> Text:
    """With little room the label is shortened, so that no number is ever cut off."""
    reward = number(frame.reward)
    if frame.value is None:
        return Text.assemble(("reward ", "dim"), reward)
    value = number(frame.value)
    # The choice goes by the width alone, so that the line does not flicker.
    label = "critic's value " if width >= 40 else "value "
    return Text.assemble(("reward ", "dim"), f"{reward:<7} ", (label, "dim"), value)


def draw_scene(scene: Scene, context: RenderContext) -> Text:
    """A scene's strokes, drawn to scale in text."""
    canvas = Canvas(context)
    rows, columns = context.height * canvas.dots_up, context.width * canvas.dots_across
    # A cell is twice as tall as it is wide, which makes braille's dots square.
    dot_width = max(scene.width / columns, scene.height / (2 * context.height * canvas.dots_across))
    dot_height = dot_width * 2 * canvas.dots_across / canvas.dots_up
    if scene.stretched:  # to whole cells, so that the grid is even
        across = min(max(2 * context.width // int(scene.width), 1), 12)
        up = min(max(context.height // int(scene.height), 1), 4)
        dot_width, dot_height = 2 / across / canvas.dots_across, 1 / up / canvas.dots_up
    x = scene.x + (np.arange(columns) - (columns - 1) / 2) * dot_width
    y = scene.y + (np.arange(rows) - (rows - 1) / 2) * dot_height

    for stroke in (each for each in scene.strokes if len(each.points) > 1):
        dots = np.zeros((rows, columns), bool)
        style = _STYLES.get(stroke.role, looks.RED)
        reach = max(stroke.radius, 0.55 * dot_width), max(stroke.radius, 0.55 * dot_height)
        for start, stop in itertools.pairwise(stroke.points):
            _add_segment(dots, x, y, start, stop, reach)
            if context.ascii_only:  # each segment has a character that leans its way
                thick = stroke.radius > dot_width or start == stop
                lean = round(4 * math.atan2(stop[1] - start[1], stop[0] - start[0]) / math.pi)
                canvas.paint(dots, ord("#" if thick else _SLOPES[lean % 4]), style)
                dots[:] = False
        canvas.paint_dots(dots, ord("#"), style, behind=stroke.role == "ground")
    for stroke in (each for each in scene.strokes if each.label):
        words = context.spelt(stroke.label)
        across_at, up_at = stroke.points[0]
        column = context.width / 2 + (across_at - scene.x) / dot_width / canvas.dots_across
        row = context.height / 2 + (up_at - scene.y) / dot_height / canvas.dots_up
        style = "dim" if stroke.role == "ground" else f"bold {_STYLES.get(stroke.role, looks.RED)}"
        left = math.floor(column - len(words) / 2 + 0.501)
        canvas.write(math.floor(row - 1e-3), left, words, style)
    return canvas.text()


def _add_segment(
    dots: Dots, x: np.ndarray, y: np.ndarray, start: Point, stop: Point, reach: Point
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
