"""Finding the picture in an observation space, and which of its axes are rows and columns."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from gymnasium import Space, spaces

from pgterm.kernels.nn.shape import Picture

_LEAST_SIDE = 7  # in a smaller grid, a filter has too few places to be worth sharing


def leaves(space: Space[Any]) -> Iterator[Space[Any]]:
    """A space's parts that are no Tuple or Dict, in the order that Gymnasium flattens them."""
    if isinstance(space, spaces.Tuple | spaces.Dict):
        for part in space.values() if isinstance(space, spaces.Dict) else space:
            yield from leaves(part)
    else:
        yield space


def _row_axis(shape: tuple[int, ...]) -> int:
    """Channels are first or last: whichever leaves a square, or else is fewer. Frames are first."""
    if len(shape) == 2:
        return 0
    first, middle, last = shape[-3:]
    channels_last = first == middle or (middle != last and last <= first)
    return len(shape) - (3 if channels_last else 2)


def _picture(space: spaces.Box, start: int) -> Picture:
    brightest = float(np.abs([space.low, space.high]).max())
    is_bytes = space.dtype in (np.uint8, np.bool_)
    brightest = brightest if 0 < brightest < 1e6 else 1.0
    return Picture(start, space.shape, _row_axis(space.shape), brightest, is_bytes)


def picture_in(observations: Space[Any], is_wanted: bool) -> Picture | None:
    """The largest part that is plainly a picture. If one `is_wanted`, any grid will do."""
    grids, start = [], 0
    for part in leaves(observations):
        if isinstance(part, spaces.Box) and 2 <= len(part.shape) <= 4 and part.low.size:
            grids.append(_picture(part, start))
        start += spaces.flatdim(part)
    # A table of floats is more often a stack of vectors than a picture.
    plain = [
        each
        for each in grids
        if min(each.sides[1:]) >= _LEAST_SIDE and (each.is_bytes or len(each.shape) > 2)
    ]
    return max(plain or (grids if is_wanted else []), key=lambda each: each.size, default=None)
