"""Formulas spelt out, for terminals and projectors that show only ASCII."""

import itertools

from rich.text import Span, Text

_LETTERS = {
    "α": "alpha",
    "β": "beta",
    "γ": "gamma",
    "δ": "delta",
    "ε": "epsilon",
    "θ": "theta",
    "λ": "lambda",
    "π": "pi",
    "σ": "sigma",
    "Σ": "sum",
    "∇": "grad",
    "√": "sqrt",
}
_SIGNS = {
    **dict(zip("−–×·Â…", "--**A.", strict=True)),
    **{"ⁿ": "^n", "ᵗ": "^t", "²": "^2", "≥": ">=", "≤": "<=", "≈": "~", "±": "+-", "°": " deg"},
    **{"→": "->", "←": "<-", "‖": "||"},
}


def _pieces(text: str) -> list[str]:
    """What each character becomes. A Greek letter is a word, so it needs room around it."""
    pieces = []
    for before, character, after in zip(f" {text}", text, f"{text} "[1:], strict=False):
        if character in _LETTERS:
            lead = " " if before.isascii() and before.isalnum() else ""
            joined = (after.isalnum() or after in _LETTERS) and after not in _SIGNS
            pieces.append(lead + _LETTERS[character] + (" " if joined else ""))
        else:
            pieces.append(_SIGNS.get(character, character))
    return pieces


def spelt_out(text: str) -> str:
    return text if text.isascii() else "".join(_pieces(text))


def spelt_out_styled(text: Text) -> Text:
    if text.plain.isascii():
        return text
    pieces = _pieces(text.plain)
    starts = [0, *itertools.accumulate(map(len, pieces))]
    spelt = text.blank_copy("".join(pieces))
    spelt.spans = [Span(starts[start], starts[stop], style) for start, stop, style in text.spans]
    return spelt
