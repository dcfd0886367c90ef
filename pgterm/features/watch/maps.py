"""The pane of what the policy does, and what the critic expects, over a plane of states."""

import itertools
from typing import Any

import numpy as np
from rich.text import Span, Text

from pgterm.features.watch.records import Atlas, Map, MapRequest
from pgterm.ui.charts import looks
from pgterm.ui.charts.looks import GREEN, hex_of, look, mixed
from pgterm.ui.layout import beside, lines
from pgterm.ui.render import RenderContext
from pgterm.ui.tui.answers import Answerer, LatestAnswer
from pgterm.ui.tui.drawing import Drawing
from pgterm.ui.tui.page import Page, set_titles
from pgterm.ui.words import counted, number, printable

_SHADES = 8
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
_RAMP = (" ·░▒▓█", " .:+#@")

FIGURES = {
    "policy map": "The likeliest action over two of the observation's numbers, with the others "
    "held still. A stronger colour is a surer choice. It is the chosen run's, at the playhead.",
    "value map": "The return that the critic expects from each of those states.",
}


def _resampled(field: Any, rows: int, columns: int) -> Any:
    down, along = (
        np.arange(size) * had // size
        for size, had in zip((rows, columns), field.shape, strict=True)
    )
    return field[np.ix_(down, along)]


def _painted(characters: list[str], styles: list[list[str]]) -> list[Text]:
    rows = []
    for line, row in zip(characters, styles, strict=True):
        lengths = [(style, len([*run])) for style, run in itertools.groupby(row)]
        stops = itertools.accumulate(length for _, length in lengths)
        spans = [
            Span(stop - length, stop, style)
            for (style, length), stop in zip(lengths, stops, strict=True)
        ]
        rows.append(Text(line, spans=spans))
    return rows


def _field(
    colour: Any, strength: Any, ramps: list[str], colours: list[str], context: RenderContext
) -> list[Text]:
    """Two shades to a cell where colours can be mixed, and otherwise a character from a ramp."""
    width, paper = context.width, None if context.ascii_only else context.paper
    rows = context.height * (2 if paper else 1)
    colour, strength = _resampled(colour, rows, width), _resampled(strength, rows, width)
    if not paper:
        level = np.rint(strength * (len(ramps[0]) - 1)).astype(int)
        characters = np.array([[*ramp] for ramp in ramps])[colour, level]
        return _painted([*map("".join, characters)], np.array(colours)[colour].tolist())
    shades = [
        [hex_of(mixed(paper, x, 0.05 + 0.7 * n / _SHADES)) for n in range(_SHADES + 1)]
        for x in colours
    ]
    inks = np.array(shades)[colour, np.rint(strength * _SHADES).astype(int)]
    styles = np.char.add(np.char.add(inks[::2], " on "), inks[1::2])
    return _painted(["▀" * width] * context.height, styles.tolist())


def _cells(words: list[list[str]], styles: list[list[str]], context: RenderContext) -> list[Text]:
    """A grid world, with a word in each state."""
    wide, tall = max(context.width // len(words[0]), 1), max(context.height // len(words), 1)
    return [
        Text.assemble(
            *(
                ((x * (line == tall // 2 and len(x) < max(wide, 2))).center(wide), style)
                for x, style in zip(*row, strict=True)
            )
        )
        for row in zip(words, styles, strict=True)
        for line in range(tall)
    ]


def _with_axes(atlas: Atlas, heading: list[Text], draw: Any, context: RenderContext) -> Text:
    if atlas.is_grid:
        return lines(
            [*heading, *draw(context.resized(height=max(context.height - len(heading), 1)))]
        )
    (across, left, right), (up, bottom, top) = atlas.across, atlas.up
    left_end, right_end, *ends = (f"{each:.2g}" for each in (left, right, top, bottom))
    heading = [*heading, Text(f"{context.glyphs('↑', '^')} {up}", "dim")]
    margin, height = max(map(len, ends)) + 1, max(context.height - len(heading) - 1, 1)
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
    return lines([*heading, *rows, base])


def _policy(atlas: Atlas, shown: Map, context: RenderContext) -> Text:
    names = [*map(printable, atlas.choices)]
    inks = [look(index, context) for index in range(len(names))]

    def draw(room: RenderContext) -> list[Text]:
        if not atlas.is_grid:
            ramps = [f" {context.glyphs('·', '.')}{each.marker}{each.marker}" for each in inks]
            return _field(
                shown.choice, shown.certainty, ramps, [each.colour for each in inks], room
            )
        signs = [context.glyphs(*_ARROWS[x]) if x in _ARROWS else x[:4] for x in names]
        styles = [
            [
                f"{'bold' if sure > 0.5 else 'dim'} {inks[at].colour}"
                for at, sure in zip(*row, strict=True)
            ]
            for row in zip(shown.choice, shown.certainty, strict=True)
        ]
        return _cells([[signs[at] for at in row] for row in shown.choice], styles, room)

    heading = (
        [Text("the likeliest action", "bold")]
        if atlas.is_grid
        else looks.legend(enumerate(names), context)[:2]
    )
    return _with_axes(atlas, heading, draw, context)


def _value(atlas: Atlas, values: Any, context: RenderContext) -> Text:
    low, high = float(values.min()), float(values.max())
    span = max(high - low, abs(high) / 10) or 1  # so that a nearly flat critic looks flat
    share, paper = 0.5 + (values - (low + high) / 2) / span, context.paper
    share = share.clip(0, 1)

    def draw(room: RenderContext) -> list[Text]:
        if not atlas.is_grid:
            return _field(
                np.zeros(share.shape, int), share, [context.glyphs(*_RAMP)], [GREEN], room
            )
        styles = [
            [f"on {hex_of(mixed(paper, GREEN, 0.6 * x))}" if paper else "" for x in row]
            for row in share
        ]
        digits, ramp = 2 if abs(values).max() < 10 else 0, context.glyphs(*_RAMP)
        words = [[f"{round(float(x), digits) + 0.0:.{digits}f}" for x in row] for row in values]
        if max(len(x) for row in words for x in row) >= room.width // len(words[0]):
            words = [[ramp[round(x * (len(ramp) - 1))] for x in row] for row in share]
        return _cells(
            words,
            styles,
            room,
        )

    full = context.glyphs(*_RAMP)[-1]
    heading = Text.assemble(
        ("value", "bold"), f" from {number(low)} to ", (full, GREEN), f" {number(high)}"
    )
    return _with_axes(atlas, [heading], draw, context)


def draw_maps(atlas: Atlas, shown: Map, context: RenderContext) -> Text:
    """The policy's map, and beside it or under it the value's, if there is a critic."""
    if shown.value is None:
        return _policy(atlas, shown, context)
    stacked_is_cut = atlas.is_grid and context.height < 2 * (len(shown.value) + 1)
    if context.width > 5 * context.height or stacked_is_cut:
        half = context.resized((context.width - 2) // 2)
        return beside(
            (_policy(atlas, shown, half), half.width + 2),
            (_value(atlas, shown.value, half), half.width),
        )
    top = _policy(atlas, shown, context.resized(height=(context.height + 1) // 2))
    return lines(
        [top, _value(atlas, shown.value, context.resized(height=context.height - len(top.split())))]
    )


class MapPane(Drawing):
    """One run's maps, of which it shows the last before the playhead. It has its own worker."""

    def __init__(self, page: Page) -> None:
        super().__init__(self._picture, id="map")
        self._answerer, self._updates, self._name = Answerer(), 0, ""
        self._session: str | None = None
        self._asking = LatestAnswer(page, Atlas, self._heard, self._answerer)
        self._drawn: object = None

    def on_unmount(self) -> None:
        self._answerer.close()

    def follow(self, request: MapRequest | None, updates: int, name: str) -> None:
        """Show the run that the request is for, as it was after this many updates."""
        same_run = request and request.session == self._session
        self._session, self._updates, self._name = (
            request.session if request else None,
            updates,
            name,
        )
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
        if not shown or shown[1] is not self._drawn:
            self._drawn = shown and shown[1]
            super().redraw()

    def redraw(self) -> None:
        """A map is costly to draw, so it is drawn again only when `follow` changes it."""

    def _picture(self, context: RenderContext) -> Text:
        if shown := self._shown:
            return draw_maps(*shown, context)
        return (self._session and self._asking.status()) or Text(
            "No usable policy is saved yet.", "dim"
        )
