"""The colours and markers that tell series apart, their legend, and bars one line high."""

import math
from collections.abc import Iterable
from typing import NamedTuple

from rich.text import Text

from pgterm.ui.render import RenderContext

# Okabe and Ito's colours, which stay apart under colour blindness. The paler ones are darkened
# enough to read on white as well as on black, and the TUI's themes adjust them further.
COLOURS = ("#3d9fd8", "#d98e00", "#009e73", "#cc79a7", "#d55e00", "#7f7fe0", "#a39a12", "#8c8c8c")
BLUE, ORANGE, GREEN, PINK, RED, *_, GREY = COLOURS
GREY_LOOK = COLOURS.index(GREY)

_MARKERS, _ASCII_MARKERS = "●■▲◆○□△◇▽", "*o+x#@%&~"  # one more than colours, so pairs stay unique

Rgb = tuple[int, int, int]

_EIGHTHS = " ▏▎▍▌▋▊▉"


def mixed(under: Rgb, colour: str, share: float) -> Rgb:
    """The colour that lies this share of the way from `under` to `colour`."""
    over = bytes.fromhex(colour[1:])
    red, green, blue = (round(a + share * (b - a)) for a, b in zip(under, over, strict=True))
    return red, green, blue


def hex_of(colour: Rgb) -> str:
    return f"#{bytes(colour).hex()}"


class Look(NamedTuple):
    colour: str
    marker: str  # of its points
    swatch: str  # which stands for its line in a legend


def look(index: int, context: RenderContext) -> Look:
    markers = context.glyphs(_MARKERS, _ASCII_MARKERS)
    marker = markers[index % len(markers)]
    return Look(COLOURS[index % len(COLOURS)], marker, marker if context.is_plain else "━")


def legend(names: Iterable[tuple[int, str]], context: RenderContext) -> list[Text]:
    """Each look's swatch and name, on as many lines as they need."""
    lines = [Text()]
    for index, name in names:
        colour, _, swatch = look(index, context)
        if lines[-1] and len(lines[-1]) + len(name) + 2 > context.width:
            lines.append(Text())
        lines[-1].append(swatch, colour).append(f" {name}  ")
    return lines


def bar(share: float, width: int, style: str, context: RenderContext) -> Text:
    """A bar that fills from the left, for a share from 0 to 1."""
    length = width * min(max(share, 0.0), 1.0) if math.isfinite(share) else 0.0
    if context.ascii_only:
        filled = "#" * round(length)
    else:
        whole, part = divmod(round(8 * length), 8)
        filled = "█" * whole + _EIGHTHS[part].strip()
    empty = context.glyphs("·", ".") * (width - len(filled))
    return Text.assemble((filled, style), (empty, "dim"))


def waiting_bar(seconds: float, width: int, context: RenderContext) -> Text:
    """A bar for a wait of unknown length, with a part that goes to and fro."""
    lit = max(width // 5, 1)
    room = max(width - lit, 1)
    at = room - abs(int(seconds * 12) % (2 * room) - room)
    full, empty = tuple(context.glyphs("█·", "#."))
    return Text.assemble((empty * at, "dim"), (full * lit, BLUE), (empty * (room - at), "dim"))


def signed_bar(share: float, width: int, style: str, context: RenderContext) -> Text:
    """A bar that fills from the middle, for a share from −1 to 1."""
    half = (width - 1) // 2
    length = round(half * min(abs(share), 1.0)) if math.isfinite(share) else 0
    full, empty, middle = tuple(context.glyphs("■·│", "#.|"))
    left, right = (length, 0) if share < 0 else (0, length)
    return Text.assemble(
        (empty * (half - left), "dim"),
        (full * left, style),
        (middle, "dim"),
        (full * right, style),
        (empty * (half - right), "dim"),
        " " * (width - 2 * half - 1),
    )
