"""How series are told apart: by colour, and by a marker for when there is none."""

from collections.abc import Iterable
from typing import NamedTuple

from rich.text import Text

# Okabe and Ito's colours, which stay apart under colour blindness. The paler ones are darkened
# enough to read on white as well as on black.
COLOURS = ("#3d9fd8", "#d98e00", "#009e73", "#cc79a7", "#d55e00", "#7f7fe0", "#a39a12", "#8c8c8c")
BLUE, ORANGE, GREEN, PINK, RED = COLOURS[:5]

_MARKERS, _ASCII_MARKERS = "●■▲◆○□△◇×", "*o+x#@%&~"  # one more than colours, so pairs stay unique


Rgb = tuple[int, int, int]


def mixed(under: Rgb, colour: str, share: float) -> Rgb:
    """A thin coat of a colour."""
    over = bytes.fromhex(colour[1:])
    red, green, blue = (round(a + share * (b - a)) for a, b in zip(under, over, strict=True))
    return red, green, blue


def hex_of(colour: Rgb) -> str:
    return f"#{bytes(colour).hex()}"


class Look(NamedTuple):
    colour: str
    marker: str


def look(index: int, ascii_only: bool) -> Look:
    markers = _ASCII_MARKERS if ascii_only else _MARKERS
    return Look(COLOURS[index % len(COLOURS)], markers[index % len(markers)])


def legend(names: Iterable[tuple[int, str]], width: int, ascii_only: bool) -> list[Text]:
    """Each look's marker and name, on as many lines as they need."""
    lines = [Text()]
    for index, name in names:
        colour, marker = look(index, ascii_only)
        if lines[-1] and len(lines[-1]) + len(name) + 2 > width:
            lines.append(Text())
        lines[-1].append(marker, colour).append(f" {name}  ")
    return lines
