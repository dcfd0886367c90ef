"""Bars one line high."""

import math

from rich.text import Text

_EIGHTHS = " ▏▎▍▌▋▊▉"


def bar(share: float, width: int, style: str, ascii_only: bool) -> Text:
    """Filled from the left, for a share from 0 to 1."""
    length = width * min(max(share, 0.0), 1.0) if math.isfinite(share) else 0.0
    if ascii_only:
        filled = "#" * round(length)
    else:
        whole, part = divmod(round(8 * length), 8)
        filled = "█" * whole + _EIGHTHS[part].strip()
    return Text.assemble(
        (filled, style), (("." if ascii_only else "·") * (width - len(filled)), "dim")
    )


def signed_bar(share: float, width: int, style: str, ascii_only: bool) -> Text:
    """Filled from the middle, for a share from −1 to 1."""
    half = (width - 1) // 2
    length = round(half * min(abs(share), 1.0)) if math.isfinite(share) else 0
    full, empty, middle = "#.|" if ascii_only else "■·│"
    left, right = (length, 0) if share < 0 else (0, length)
    return Text.assemble(
        (empty * (half - left), "dim"),
        (full * left, style),
        (middle, "dim"),
        (full * right, style),
        (empty * (half - right), "dim"),
        " " * (width - 2 * half - 1),
    )
