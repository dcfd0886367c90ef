"""A picture observation in colour: as a worker sends it, and as a terminal shows it."""

import itertools
import math
import zlib
from typing import Any

import numpy as np
from rich.text import Text

from pgterm.features.play.records import Bitmap
from pgterm.ui.layout import lines
from pgterm.ui.render import RenderContext

_LONGEST_SIDE = 100  # about what a terminal can show
_SHADES = " .:-=+*#%@"
# Okabe and Ito's, for planes that each mark one kind of thing.
_COLOURS = "56b4e9", "e69f00", "009e73", "f0e442", "0072b2", "d55e00", "cc79a7", "ffffff"
_PALETTE = np.array([list(bytes.fromhex(x)) for x in _COLOURS])


def bitmap_of(planes: Any, has_frames: bool, brightest: float) -> Bitmap:
    """An observation in colour. `planes` is [channel, row, column].

    Three channels are red, green and blue. Planes of 0 and 1 get a colour each. Of a stack of
    frames, only the last is shown.
    """
    shares = np.abs(np.moveaxis(planes, 0, -1)) / brightest
    if not 0.25 < shares.max() <= 1:  # as where a byte holds a small code
        shares = shares / (shares.max() or 1)
    channels = shares.shape[-1]
    if channels == 3 or (has_frames and channels % 3 == 0):
        colours = 255 * shares[..., -3:]
    elif channels > 1 and np.isin(shares, (0, 1)).all():
        topmost = channels - 1 - shares[..., ::-1].argmax(axis=-1)
        colours = _PALETTE[topmost % len(_PALETTE)] * shares.max(axis=-1, keepdims=True)
    else:
        colours = 255 * shares[..., [-1] * 3]
    pixels = _resized(colours.astype(np.uint8), min(_LONGEST_SIDE / max(colours.shape[:2]), 1))
    return Bitmap(len(pixels), zlib.compress(pixels.tobytes(), 1))


def _resized(pixels: Any, factor: float) -> Any:
    """Where pixels merge, the brightest wins, so that a small ball stays in sight."""
    for axis in (0, 1):
        side = max(math.floor(pixels.shape[axis] * factor + 1e-9), 1)
        pixels = np.maximum.reduceat(pixels, np.arange(side) * pixels.shape[axis] // side, axis)
    return pixels


def _hex(colour: list[int]) -> str:
    return f"#{bytes(colour).hex()}"


def draw_bitmap(bitmap: Bitmap, context: RenderContext) -> Text:
    """As large as fits, with two square pixels to a character."""
    pixels = np.frombuffer(zlib.decompress(bitmap.rgb), np.uint8).reshape(bitmap.rows, -1, 3)
    factor = min(2 * context.height / pixels.shape[0], context.width / pixels.shape[1])
    pixels = _resized(pixels, math.floor(factor) or factor)
    upper, lower = pixels[::2], np.concatenate([pixels[1:], pixels[-1:]])[::2]

    def cell(top: list[int], bottom: list[int]) -> tuple[str, str]:
        if not context.ascii_only:
            return "▀", f"{_hex(top)} on {_hex(bottom)}"
        colour = max(top, bottom, key=sum)
        return _SHADES[math.ceil(sum(colour) / (3 * 255) * (len(_SHADES) - 1))], _hex(colour)

    rows = []
    for tops, bottoms in zip(upper.tolist(), lower.tolist(), strict=True):
        row = Text(" " * ((context.width - len(tops)) // 2))
        for (character, style), run in itertools.groupby(map(cell, tops, bottoms)):
            row.append(character * len(list(run)), style)
        rows.append(row)
    return lines([*rows, *[Text()] * (context.height - len(rows))])
