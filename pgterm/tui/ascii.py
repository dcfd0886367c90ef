"""Pure ASCII for what Textual draws on its own: borders, scroll bars and key names."""

from rich.segment import Segment
from textual.color import Color
from textual.filter import LineFilter

_LOOK_ALIKES = {
    "╭╮╰╯┌┐└┘├┤┬┴┼": "+",
    "─━▔": "-",
    "│┃▏▕": "|",
    "▁": "_",
    "…": ".",
    "←": "<",
    "→": ">",
}
_BORDERS = str.maketrans({each: plain for group, plain in _LOOK_ALIKES.items() for each in group})


class AsciiFilter(LineFilter):
    """Each cell keeps its place."""

    def apply(self, segments: list[Segment], background: Color) -> list[Segment]:
        return [
            each if each.text.isascii() else each._replace(text=_blanked(each.text))
            for each in segments
        ]


def _blanked(text: str) -> str:
    return "".join(
        c if c.isascii() else ("?" if c.isalnum() else " ") * Segment(c).cell_length
        for c in text.translate(_BORDERS)
    )
