"""A page of a lesson, and one person's way through it: asked first, and then shown."""

import math
import re
import string

import msgspec

from pgterm.errors import UsageError
from pgterm.exhibits import EXHIBITS
from pgterm.exhibits.exhibit import Exhibit
from pgterm.lab.dials import read_number

_LETTERS = string.ascii_lowercase


class Page(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    title: str
    text: str
    exhibit: str = ""
    dials: dict[str, float] = {}
    ask: str = ""
    choices: list[str] = []
    answer: str = ""  # a choice's letter, or the name of one of the exhibit's facts
    after: str = ""
    shown_first: bool = False  # whether the exhibit is in view while the question is open
    dials_after: dict[str, float] = {}


def _agrees(given: float, exact: float) -> bool:
    """To two significant figures or better."""
    return math.isclose(given, exact, rel_tol=0.005, abs_tol=1e-9) or given == float(f"{exact:.2g}")


class Sitting:
    def __init__(self, page: Page, slips: dict[str, str]) -> None:
        if page.exhibit and page.exhibit not in EXHIBITS:
            raise UsageError(f"no exhibit {page.exhibit!r}; there are {', '.join(EXHIBITS)}")
        self.page, self.exhibit = page, EXHIBITS.get(page.exhibit, Exhibit)(**page.dials)
        type(self.exhibit)(**page.dials_after)  # only to check them
        self.facts = self.exhibit.values | self.exhibit.facts()
        self.text, self.question, self.after = map(self._filled, (page.text, page.ask, page.after))
        self.choices = [
            f"{letter}) {self._filled(each)}"
            for letter, each in zip(_LETTERS, page.choices, strict=False)
        ]
        self._slips = [
            (self.facts[name], self._filled(said))
            for name, said in slips.items()
            if name in self.facts
        ]
        self.open, self.right, self.verdict = bool(page.ask), False, ""
        if page.choices and page.answer not in self._letters:
            raise UsageError(f"answer must be one of the letters {', '.join(self._letters)}")
        if page.ask and not page.choices:
            self._fact(page.answer)

    @property
    def _letters(self) -> list[str]:
        return [*_LETTERS[: len(self.choices)]]

    def _fact(self, name: str) -> float:
        if name not in self.facts:
            raise UsageError(
                f"{self.page.exhibit or 'a page with no exhibit'} has no fact {name!r}"
                + (f", only {', '.join(self.facts)}" if self.facts else "")
            )
        return round(self.facts[name], 8) + 0.0

    def _filled(self, text: str) -> str:
        """Lines run on into paragraphs, and each {name} becomes that fact."""
        flowed = "\n".join(" ".join(part.split()) for part in re.split(r"\n\s*\n", text.strip()))
        return re.sub(r"\{(\w+)\}", lambda name: f"{self._fact(name[1]):.4g}", flowed)

    @property
    def solution(self) -> str:
        if self.choices:
            return self.choices[_LETTERS.index(self.page.answer)]
        return f"{self._fact(self.page.answer):.4g}"

    def answer(self, typed: str) -> None:
        """With nothing typed, the answer is given away."""
        try:
            self.verdict = self._mistake(typed.strip()) if typed.strip() else ""
        except UsageError as error:
            self.verdict = f"{error}."
        if not self.verdict:
            self.open, self.right = False, bool(typed.strip())
            self.verdict = f"{'Right' if self.right else 'The answer'}: {self.solution}"
            for name, value in self.page.dials_after.items():
                self.exhibit.turn(name, value)

    def _mistake(self, typed: str) -> str:
        if self.choices:
            letter = typed.lower().rstrip(").")
            if letter not in self._letters:
                raise UsageError(f"Answer with a letter: {', '.join(self._letters)}")
            return "" if letter == self.page.answer else f"Not {letter}."
        given, exact = read_number(typed), self._fact(self.page.answer)
        if _agrees(given, exact):
            return ""
        if _agrees(-given, exact):
            return "The size is right, but the sign is not."
        for slip, said in self._slips:
            if _agrees(abs(given), abs(slip)):
                return said
        if _agrees(given / 100, exact):
            return "If that is a percentage, write its % sign."
        if math.isclose(given, exact, rel_tol=0.1):
            return f"Close, but not {typed[:20]}: keep more digits until the end."
        return f"Not {typed[:20]}."
