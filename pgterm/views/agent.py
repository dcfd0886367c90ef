"""One step of a playing policy: its world, and what it made of it."""

from rich.text import Text

from pgterm.charts import looks
from pgterm.charts.bars import bar, signed_bar
from pgterm.charts.scenes import draw_scene
from pgterm.reports.play import Frame, Player
from pgterm.views.layout import beside, fitted, lines
from pgterm.views.words import number, printable

_READOUT_WIDTH = 34
_SIDE_BY_SIDE = 110


def draw_step(player: Player, frame: Frame, width: int, height: int, ascii_only: bool) -> Text:
    if width >= _SIDE_BY_SIDE or (width >= 70 and len(player.outputs) > 4):
        world_width = width - _READOUT_WIDTH - 2
        world = _world(frame, world_width, height, ascii_only)
        readout = _readout(player, frame, _READOUT_WIDTH, height, ascii_only)
        return beside((world, world_width + 2), (lines(readout), _READOUT_WIDTH))
    readout = _readout(player, frame, min(width, 60), max(height * 2 // 5, 4), ascii_only)
    return lines([_world(frame, width, max(height - len(readout), 1), ascii_only), *readout])


def _world(frame: Frame, width: int, height: int, ascii_only: bool) -> Text:
    if frame.scene:
        return draw_scene(frame.scene, width, height, ascii_only)
    seen, room = list(enumerate(frame.observation)), max(height - 1, 1)
    if len(seen) > room and set(frame.observation) <= {0, 1}:
        seen = [each for each in seen if each[1]]  # one-hot: only the state that it is in
    scale = max(1.0, *map(abs, frame.observation))
    rows = [
        Text(f"input {index:<3} {number(value):>8} ").append(
            signed_bar(value / scale, max(min(width, 60) - 19, 3), looks.BLUE, ascii_only)
        )
        for index, value in seen[:room]
    ]
    heading = Text("observation", "dim")
    return lines([heading, *rows, *[Text()] * (room - len(rows))][:height])


def _readout(player: Player, frame: Frame, width: int, height: int, ascii_only: bool) -> list[Text]:
    names = [printable(name) for name in player.outputs]
    name_width = min(max(map(len, names)), 13)
    shown = list(range(len(names)))
    if len(shown) > height - 2 and not player.bounds:  # the likeliest, and always the one taken
        shown.sort(key=lambda index: (index not in frame.chosen, -frame.outputs[index]))
    shown = sorted(shown[: max(height - 2, 1)])

    heading = "mean action, within its bounds" if player.bounds else "probability; > was taken"
    more = f" (+{len(names) - len(shown)})" * (len(shown) < len(names))
    rows, length = [Text(heading + more, "dim")], max(width - name_width - 10, 3)
    for index in shown:
        value, taken = frame.outputs[index], not player.bounds and index in frame.chosen
        if player.bounds:
            low, high = player.bounds[index]
            bounded = 0 < high - low < 1e29
            centre = (low + high) / 2 if bounded else min(max(0, low), high)
            share = (value - centre) / (high - centre if bounded else 3)
            drawn = signed_bar(share, length, looks.ORANGE, ascii_only)
        else:
            drawn = bar(value, length, looks.ORANGE if taken else looks.BLUE, ascii_only)
        name = Text(f"{'>' if taken else ' '}{fitted(names[index], name_width)} ")
        rows.append(name.append(drawn).append(f" {value:6.2f}"))
    value_text = "no critic" if frame.value is None else number(frame.value)
    figures = ("value ", "dim"), f"{value_text:<11}", ("reward ", "dim"), number(frame.reward)
    return [*rows, Text.assemble(*figures)]
