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
_ARROWS = {
    "left": "←<",
    "west": "←<",
    "right": "→>",
    "east": "→>",
    "up": "↑^",
    "north": "↑^",
    "down": "↓v",
    "south": "↓v",
}
_RAMP = ("·░▒▓█", ".:+#@")

FIGURES = {
    "policy map": "Coloured cells are where the chosen run's agent goes, at the playhead. Each "
    "sign is the likeliest action there, with the observation's other numbers at their medians.",
    "value map": "The return that the critic expects in the cells that the agent visits.",
}


def _cells_of(atlas: Atlas, shown: Map, room: RenderContext) -> tuple[int, int]:
    """How many rows and columns of cells there are."""
    return shown.choice.shape if atlas.is_grid else (room.height, room.width // _CELL_WIDTH or 1)


def _resampled(field: Any, cells: tuple[int, int]) -> Any:
    """Its value at the middle of each cell."""
    down, along = (
        (2 * np.arange(size) + 1) * had // (2 * size)
        for size, had in zip(cells, field.shape, strict=True)
    )
    return field[np.ix_(down, along)]


def _visits(shown: Map, cells: tuple[int, int]) -> Any:
    """How often each cell is visited, from 0 for never to 1 for the most."""
    counts, _ = np.histogramdd(shown.visited, bins=cells, range=[(0, 1), (0, 1)])
    return np.log1p(counts) / np.log1p(counts.max() or 1)


def _cells(words: list[list[str]], styles: list[list[str]], context: RenderContext) -> list[Text]:
    """A table that fills the room, with a word in each cell."""
    wide, tall = max(context.width // len(words[0]), 1), max(context.height // len(words), 1)
    return [
        Text.assemble(
            *(
                ((x if line == tall // 2 and len(x) <= wide else "").center(wide), style)
                for x, style in zip(*row, strict=True)
            )
        )
        for row in zip(words, styles, strict=True)
        for line in range(tall)
    ]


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
    (across, left, right), (up, bottom, top) = shown.across, shown.up
    left_end, right_end, *ends = (f"{each:.2g}" for each in (left, right, top, bottom))
    above.append(Text(f"{context.glyphs('↑', '^')} {up}", "dim"))
    margin = max(*map(len, ends), 5) + 1  # seldom more, so that it holds still as the run plays
    height = max(context.height - len(above) - 1, 1)
    width = max(context.width - margin, 1)
    labels = {height - 1: ends[1], 0: ends[0]}
    rows = [
        Text.assemble((labels.get(at, "").rjust(margin - 1) + " ", "dim"), row)
        for at, row in enumerate(draw(context.resized(width, height)))
    ]
    names = context.spelt(f"{across} →")
    room = max(width - len(left_end) - len(right_end), 0)
    base = Text.assemble(
        (" " * margin + left_end, "dim"), (names[:room].center(room), "dim"), (right_end, "dim")
    )
    return lines([*above, *rows, base])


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
    signs, unsure, paper = _signs(atlas, context), context.glyphs("·", "."), context.paper

    def style(visits: float) -> str:
        if not visits:
            return "dim"
        if paper:
            return f"bold on {hex_of(mixed(paper, colour, 0.3 + 0.4 * visits))}"
        return f"reverse {colour}"

    def draw(room: RenderContext) -> list[Text]:
        cells = _cells_of(atlas, shown, room)
        is_sure = _resampled(shown.certainty, cells) >= _UNSURE
        words = np.where(is_sure, np.array(signs)[_resampled(shown.choice, cells)], unsure)
        return _cells(words.tolist(), [[*map(style, row)] for row in _visits(shown, cells)], room)

    heading = Text.assemble(("  ", style(1)), " visited")
    for sign, name in zip(signs, map(printable, atlas.choices), strict=True):
        if not atlas.is_grid:
            heading.append(f"  {sign}", "bold").append(f" {name.rstrip(' +-')}")
    heading.append(f"  {unsure} unsure")
    return _with_axes(atlas, shown, heading, draw, context)


def _value(atlas: Atlas, shown: Map, values: Any, context: RenderContext) -> Text:
    """Away from where the agent goes, the critic has learnt nothing, so its scale is from there."""
    seen = values if atlas.is_grid else values[_visits(shown, values.shape) > 0]
    low, high = float(seen.min()), float(seen.max())
    ramp, paper = context.glyphs(*_RAMP), None if context.ascii_only else context.paper

    def cell(value: float, room: int) -> tuple[str, str]:
        share = min(max((value - low) / (high - low or 1), 0), 1)
        word = f"{value:.{2 if max(-low, high) < 10 else 0}f}" if atlas.is_grid else ""
        if len(word) >= room or not word:
            word = "" if paper else ramp[round(share * (len(ramp) - 1))] * min(room, _CELL_WIDTH)
        return word, f"on {hex_of(mixed(paper, GREY, 0.15 + 0.7 * share))}" if paper else ""

    def draw(room: RenderContext) -> list[Text]:
        cells = _cells_of(atlas, shown, room)
        drawn = atlas.is_grid | (_visits(shown, cells) > 0)
        table = [
            [
                cell(x, room.width // cells[1]) if on else ("", "")
                for x, on in zip(*row, strict=True)
            ]
            for row in zip(_resampled(values, cells), drawn, strict=True)
        ]
        words, styles = ([[each[part] for each in row] for row in table] for part in (0, 1))
        return _cells(words, styles, room)

    heading = Text.assemble(("value", "bold"))
    for word, end in (("from", low), ("to", high)):
        sign, shade = cell(end, _CELL_WIDTH)
        heading.append(f" {word} {number(end)} ").append(sign or "  ", shade)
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
        self._updates, self._name, self._look = 0, "", 0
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
        self._updates, self._name, self._look = updates, name, look
        if request:  # a live run's checkpoints may come faster than their maps
            self._asking.want(request, patiently=bool(same_run))
        self._heard()

    @property
    def _shown(self) -> tuple[Atlas, Map] | None:
        atlas = self._asking.answer
        if not atlas or atlas.session != self._session:
            return None
        return atlas, next(
            (x for x in reversed(atlas.maps) if x.updates <= self._updates), atlas.maps[0]
        )

    @property
    def is_grid(self) -> bool:
        """Whether a grid world is on show."""
        return bool(self.display and self._shown and self._shown[0].is_grid)

    def _heard(self) -> None:
        shown = self._shown
        after = f"after {counted(shown[1].updates, 'update')}" if shown else ""
        set_titles(self, f"Policy: {self._name}", after)
        if not shown or shown[1] is not self._drawn or self._look != self._drawn_look:
            self._drawn, self._drawn_look = shown and shown[1], self._look
            super().redraw()

    def redraw(self) -> None:
        """A map is costly to draw, so it is drawn again only when `follow` changes it."""

    def _picture(self, context: RenderContext) -> Text:
        if shown := self._shown:
            return draw_maps(*shown, look(self._look, context).colour, context)
        return (self._session and self._asking.status()) or Text(
            "No usable policy is saved yet.", "dim"
        )
