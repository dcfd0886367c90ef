"""Formulas spelt out, for terminals and projectors that show only ASCII."""

import itertools
import unicodedata

from rich.text import Span, Text

_GREEK = (
    "alpha beta gamma delta epsilon zeta eta theta iota kappa lambda mu nu xi omicron pi rho sigma "
    "tau upsilon phi chi psi omega"
)
_LETTERS = dict(zip("αβγδεζηθικλμνξοπρστυφχψω", _GREEK.split(), strict=True))
_LETTERS |= {letter.upper(): name.title() for letter, name in _LETTERS.items()}
_LETTERS |= {"Σ": "sum", "∑": "sum", "∇": "grad", "√": "sqrt"}
_SIGNS = {
    **dict(zip("−–—×·Â‘’“”⁄", "---**A''\"\"/", strict=True)),
    **{"…": "...", "∞": "inf", "∈": "in", "≠": "!=", "ₜ": "_t"},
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


def pure(text: str) -> str:
    """Spelt out and without accents, and with ? for whatever is left."""
    split = unicodedata.normalize("NFKD", spelt_out(text))
    bare = "".join(each for each in split if not unicodedata.combining(each))
    return spelt_out(bare).encode("ascii", "replace").decode()


def spelt_out_styled(text: Text) -> Text:
    if text.plain.isascii():
        return text
    pieces = _pieces(text.plain)
    starts = [0, *itertools.accumulate(map(len, pieces))]
    spelt = text.blank_copy("".join(pieces))
    spelt.spans = [Span(starts[start], starts[stop], style) for start, stop, style in text.spans]
    return spelt
