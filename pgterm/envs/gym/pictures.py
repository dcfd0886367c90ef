"""Finding the picture in an observation space, and which of its axes are rows and columns."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from gymnasium import Space, spaces

from pgterm.kernels.nn.shape import Picture

_LEAST_SIDE = 7  # in a smaller grid, a filter has too few places to be worth sharing
_FEW_CHANNELS = 4


def leaves(space: Space[Any], path: str = "") -> Iterator[tuple[str, Any]]:
    """The parts that are no Tuple or Dict, with their paths, in the order of flattening."""
    if isinstance(space, spaces.Tuple | spaces.Dict):
        for key, part in space.items() if isinstance(space, spaces.Dict) else enumerate(space):
            yield from leaves(part, f"{path}.{key}")
    else:
        yield path, space


def _row_axis(shape: tuple[int, ...]) -> int:
    """Channels are last, unless they are a few at the front, or a square follows them."""
    if len(shape) == 2:
        return 0
    first, middle, last = shape[-3:]
    channels_first = first != middle and (middle == last or first <= _FEW_CHANNELS < last)
    return len(shape) - (2 if channels_first else 3)


def _picture(space: spaces.Box | spaces.MultiBinary, start: int) -> Picture:
    if isinstance(space, spaces.MultiBinary):
        return Picture(start, space.shape, _row_axis(space.shape), is_bytes=True)
    brightest = float(np.abs([space.low, space.high]).max())
    is_bytes = space.dtype in (np.uint8, np.bool_)
    brightest = brightest if 0 < brightest < 1e6 else 1.0
    return Picture(start, space.shape, _row_axis(space.shape), brightest, is_bytes)


def picture_in(observations: Space[Any], is_wanted: bool) -> Picture | None:
    """The largest part that is plainly a picture. If one `is_wanted`, any grid will do."""
    grids = []
    start = 0
    for _, part in leaves(observations):
        is_array = isinstance(part, spaces.Box | spaces.MultiBinary)
        if is_array and 2 <= len(part.shape) <= 4 and all(part.shape):
            grids.append(_picture(part, start))
        start += spaces.flatdim(part)
    pictures = list(filter(_is_plainly_a_picture, grids))
    if is_wanted and not pictures:
        pictures = grids
    return max(pictures, key=lambda each: each.size, default=None)


def _is_plainly_a_picture(grid: Picture) -> bool:
    """A table of floats is more often a stack of vectors."""
    return min(grid.sides[1:]) >= _LEAST_SIDE and (grid.is_bytes or len(grid.shape) > 2)
