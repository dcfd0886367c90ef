"""The pane of where the agent goes, what its policy does there, and what its critic expects."""

from collections.abc import Callable
from typing import Any

import numpy as np
from rich.text import Text

from pgterm.features.watch.records import Atlas, Map, MapRequest
from pgterm.ui.charts.looks import GREY, hex_of, look, mixed
from pgterm.ui.layout import beside, lines, wrapped
from pgterm.ui.render import RenderContext
from pgterm.ui.tui.answerer import Answerer
from pgterm.ui.tui.answers import LatestAnswer
from pgterm.ui.tui.drawing import Drawing
from pgterm.ui.tui.page import Page, set_titles
from pgterm.ui.words import counted, number, printable

_CELL_WIDTH = 2  # which is about square
_UNSURE = 0.1  # a certainty, under which no action is named
# In Unicode, and in ASCII.
_ARROWS = {"left": "←<", "right": "→>", "up": "↑^", "down": "↓v"}
_ARROWS |= {"west": "←<", "east": "→>", "north": "↑^", "south": "↓v"}
_RAMP = ("·░▒▓█", ".:+#@")

FIGURES = {
    "policy map": "Coloured cells are where the chosen run's agent goes, at the playhead. Each "
    "sign is the likeliest action there, with the observation's other numbers at their medians.",
    "value map": "The return that the critic expects in the cells that the agent visits.",
}


def _cells_of(atlas: Atlas, shown: Map, room: RenderContext) -> tuple[int, int]:
    return shown.choice.shape if atlas.is_grid else (room.height, room.width // _CELL_WIDTH or 1)


def _resampled(field: Any, cells: tuple[int, int]) -> Any:
    """A field's value at the middle of each cell."""
    rows, columns = cells
    down = (2 * np.arange(rows) + 1) * field.shape[0] // (2 * rows)
    along = (2 * np.arange(columns) + 1) * field.shape[1] // (2 * columns)
    return field[np.ix_(down, along)]


def _visits(shown: Map, cells: tuple[int, int]) -> Any:
    """How often each cell is visited, from 0 for never to 1 for the most."""
    counts, _ = np.histogramdd(shown.visited, bins=cells, range=[(0, 1), (0, 1)])
    return np.log1p(counts) / np.log1p(counts.max() or 1)


def _table(cells: list[list[tuple[str, str]]], context: RenderContext) -> list[Text]:
    """Cells of a word and its style, stretched to fill the room."""
    wide = max(context.width // len(cells[0]), 1)
    tall = max(context.height // len(cells), 1)
    rows = []
    for row in cells:
        for line in range(tall):
            room = wide if line == tall // 2 else 0
            parts = [((x if len(x) <= room else "").center(wide), style) for x, style in row]
            rows.append(Text.assemble(*parts))
    return rows


def _with_axes(
    atlas: Atlas,
    shown: Map,
    heading: Text,
    draw: Callable[[RenderContext], list[Text]],
    context: RenderContext,
) -> Text:
    above = wrapped(heading, context.width)[:2]
    if atlas.is_grid:
        return lines([*above, *draw(context.resized(height=max(context.height - len(above), 1)))])
    left, right = f"{shown.across.low:.2g}", f"{shown.across.high:.2g}"
    bottom, top = f"{shown.up.low:.2g}", f"{shown.up.high:.2g}"
    above.append(Text(f"{context.glyphs('↑', '^')} {shown.up.name}", "dim"))
    margin = max(len(top), len(bottom), 5) + 1  # seldom more, so it holds still as the run plays
    height = max(context.height - len(above) - 1, 1)
    width = max(context.width - margin, 1)
    labels = {height - 1: bottom, 0: top}
    rows = [
        Text.assemble((labels.get(at, "").rjust(margin - 1) + " ", "dim"), row)
        for at, row in enumerate(draw(context.resized(width, height)))
    ]
    room = max(width - len(left) - len(right), 0)
    name = context.spelt(f"{shown.across.name} →")[:room].center(room)
    return lines([*above, *rows, Text(" " * margin + left + name + right, "dim")])


def _signs(atlas: Atlas, context: RenderContext) -> list[str]:
    """What stands for each action: an arrow, a sign, or else its name's start or its number."""
    signs = []
    for index, name in enumerate(map(printable, atlas.choices)):
        sign = name.rpartition(" ")[2][:1]
        if name in _ARROWS:
            signs.append(context.glyphs(*_ARROWS[name]))
        elif sign in ("+", "-"):
            signs.append(sign)
        else:
            signs.append(name[:4] if atlas.is_grid else str(index))
    return signs


def _policy(atlas: Atlas, shown: Map, colour: str, context: RenderContext) -> Text:
    signs = _signs(atlas, context)
    unsure = context.glyphs("·", ".")

    def style(visits: float) -> str:
        if not visits:
            return "dim"
        if context.paper:
            return f"bold on {hex_of(mixed(context.paper, colour, 0.3 + 0.4 * visits))}"
        return f"reverse {colour}"

    def draw(room: RenderContext) -> list[Text]:
        cells = _cells_of(atlas, shown, room)
        is_sure = _resampled(shown.certainty, cells) >= _UNSURE
        words = np.where(is_sure, np.array(signs)[_resampled(shown.choice, cells)], unsure)
        rows = zip(words.tolist(), _visits(shown, cells), strict=True)
        return _table([list(zip(x, map(style, visits), strict=True)) for x, visits in rows], room)

    heading = Text.assemble(("  ", style(1)), " visited")
    for sign, name in zip(signs, map(printable, atlas.choices), strict=True):
        if not atlas.is_grid:
            heading.append(f"  {sign}", "bold").append(f" {name.rstrip(' +-')}")
    heading.append(f"  {unsure} unsure")
    return _with_axes(atlas, shown, heading, draw, context)


def _value(atlas: Atlas, shown: Map, values: Any, context: RenderContext) -> Text:
    """The critic's map. It is scaled to the visited states, as it has learnt no others."""
    seen = values if atlas.is_grid else values[_visits(shown, values.shape) > 0]
    low, high = float(seen.min()), float(seen.max())
    decimals = 2 if max(-low, high) < 10 else 0
    ramp = context.glyphs(*_RAMP)
    paper = None if context.ascii_only else context.paper

    def cell(value: float, room: int) -> tuple[str, str]:
        share = min(max((value - low) / (high - low or 1), 0), 1)
        word = f"{value:.{decimals}f}" if atlas.is_grid else ""
        if len(word) >= room or not word:
            word = "" if paper else ramp[round(share * (len(ramp) - 1))] * min(room, _CELL_WIDTH)
        return word, f"on {hex_of(mixed(paper, GREY, 0.15 + 0.7 * share))}" if paper else ""

    def draw(room: RenderContext) -> list[Text]:
        cells = _cells_of(atlas, shown, room)
        drawn = atlas.is_grid | (_visits(shown, cells) > 0)
        width = room.width // cells[1]
        table = [
            [cell(x, width) if is_drawn else ("", "") for x, is_drawn in zip(*row, strict=True)]
            for row in zip(_resampled(values, cells), drawn, strict=True)
        ]
        return _table(table, room)

    heading = Text.assemble(("value", "bold"))
    for gap, end in ((" ", low), (" to ", high)):
        sign, shade = cell(end, _CELL_WIDTH)
        heading.append(f"{gap}{number(end)} ").append(sign or "  ", shade)
    return _with_axes(atlas, shown, heading, draw, context)


def draw_maps(atlas: Atlas, shown: Map, colour: str, context: RenderContext) -> Text:
    """The policy's map in a run's colour, and beside it or under it any critic's."""
    if shown.value is None:
        return _policy(atlas, shown, colour, context)
    stacked_is_cut = atlas.is_grid and context.height < 2 * (len(shown.value) + 1)
    if context.width > 5 * context.height or stacked_is_cut:
        half = context.resized((context.width - 2) // 2)
        return beside(
            (_policy(atlas, shown, colour, half), half.width + 2),
            (_value(atlas, shown, shown.value, half), half.width),
        )
    top = _policy(atlas, shown, colour, context.resized(height=(context.height + 1) // 2))
    rest = context.resized(height=context.height - len(top.split()))
    return lines([top, _value(atlas, shown, shown.value, rest)])


class MapPane(Drawing):
    """One run's maps, of which it shows the last before the playhead. It has its own worker."""

    def __init__(self, page: Page) -> None:
        super().__init__(self._picture, id="map")
        self._answerer = Answerer()
        self._updates = 0
        self._name = ""
        self._look = 0
        self._session: str | None = None
        self._asking = LatestAnswer(page, Atlas, self._heard, self._answerer)
        self._drawn: object = None
        self._drawn_look = 0

    def on_unmount(self) -> None:
        self._answerer.close()

    def follow(self, request: MapRequest | None, updates: int, name: str, look: int) -> None:
        """Show the run that the request is for, as it was after this many updates."""
        same_run = request and request.session == self._session
        self._session = request.session if request else None
        self._updates = updates
        self._name = name
        self._look = look
        if request:  # a live run's checkpoints may come faster than their maps
            self._asking.want(request, patiently=bool(same_run))
        self._heard()

    @property
    def _shown(self) -> tuple[Atlas, Map] | None:
        atlas = self._asking.answer
        if not atlas or atlas.session != self._session:
            return None
        passed = [each for each in atlas.maps if each.updates <= self._updates]
        return atlas, passed[-1] if passed else atlas.maps[0]

    @property
    def is_grid(self) -> bool:
        return bool(self.display and self._shown and self._shown[0].is_grid)

    def _heard(self) -> None:
        shown = self._shown
        after = f"after {counted(shown[1].updates, 'update')}" if shown else ""
        set_titles(self, f"Policy: {self._name}", after)
        if not shown or shown[1] is not self._drawn or self._look != self._drawn_look:
            self._drawn = shown and shown[1]
            self._drawn_look = self._look
            super().redraw()

    def redraw(self) -> None:
        """A map is costly to draw, so it is drawn again only when `follow` changes it."""

    def _picture(self, context: RenderContext) -> Text:
        if shown := self._shown:
            return draw_maps(*shown, look(self._look, context).colour, context)
        status = self._asking.status() if self._session else None
        return status or Text("No usable policy is saved yet.", "dim")
