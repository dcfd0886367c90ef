"""Pure ASCII for what Textual draws on its own: borders, scroll bars and key names."""

from rich.segment import Segment
from textual.color import Color
from textual.filter import LineFilter

from pgterm.views.ascii import pure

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
    return "".join(c if c.isascii() else _stand_in(c) for c in text.translate(_BORDERS))


def _stand_in(character: str) -> str:
    cells = Segment(character).cell_length
    if "─" <= character <= "▟":  # the other lines and blocks
        return " " * cells
    return pure(character)[:cells].ljust(cells, "?")
