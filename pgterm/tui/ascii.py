"""Pure ASCII, for terminals and projectors that show nothing else."""

from rich.segment import Segment
from textual.color import Color
from textual.filter import LineFilter

_SPELT = str.maketrans(
    {"Σ": "sum", "γ": "gamma ", "λ": "lambda", "δ": "delta", "ⁿ": "^n", "≥": ">=", "−": "-"}
)


def spelt_out(formula: str) -> str:
    return formula.translate(_SPELT).replace("  ", " ").replace(" ^", "^")


class AsciiFilter(LineFilter):
    """Catches what Textual draws on its own, such as scroll bars, keeping each cell's place."""

    def apply(self, segments: list[Segment], background: Color) -> list[Segment]:
        return [
            each if each.text.isascii() else each._replace(text=_blanked(each.text))
            for each in segments
        ]


def _blanked(text: str) -> str:
    return "".join(
        c if c.isascii() else ("?" if c.isalnum() else " ") * Segment(c).cell_length for c in text
    )
