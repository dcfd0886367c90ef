"""A lesson: its TOML file, its pages, and checking a student's answers."""

import itertools
import math
import os
import re
import string
import tomllib
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec

from pgterm.config import RunConfig, flag
from pgterm.config.resolve import typed_or_switch
from pgterm.config.spelling import as_flags, spell
from pgterm.errors import UsageError
from pgterm.features.lessons import (
    baselines,
    corridor,
    gaussian,
    loops,
    proof,
    stepper,
    theorem,
    trust,
)
from pgterm.features.lessons.advantages import ActorCritic, Gae, Objectives
from pgterm.features.lessons.diagram import Arrow
from pgterm.features.lessons.exhibit import Exhibit
from pgterm.ui.dials import read_number
from pgterm.ui.preferences import Result
from pgterm.ui.words import TERM, command_line

EXHIBITS: dict[str, type[Exhibit]] = {
    "update": stepper.Stepper,
    "episode": stepper.Episode,
    "random-update": stepper.RandomUpdate,
    "three-points": corridor.ThreePoints,
    "corridor": corridor.Corridor,
    "certainty": corridor.Certainty,
    "corridor-runs": corridor.CorridorRuns,
    "fork": theorem.Fork,
    "delayed-credit": theorem.DelayedCredit,
    "baseline": baselines.Baseline,
    "trap": baselines.Trap,
    "normalising": baselines.Normalising,
    "gae": Gae,
    "actor-critic": ActorCritic,
    "ppo": Objectives,
    "trust-region": trust.TrustRegion,
    "group": trust.Group,
    "proof": proof.Proof,
    "gaussian": gaussian.GaussianStepper,
    "hills": gaussian.Hills,
    "loops": loops.Loops,
}

_MOST_ARROWS = 40

LARGEST_BYTES = 2**20


class FollowUp(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """A second question on a page, whose answer is one of the exhibit's facts."""

    ask: str
    answer: str


class LessonPage(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    title: str
    text: str
    exhibit: str = ""
    dials: dict[str, float] = {}
    ask: str = ""
    choices: list[str] = []
    answer: str = ""  # a choice's letter, or the name of one of the exhibit's facts
    then: FollowUp | None = None
    after: str = ""
    shown_first: bool = False  # whether the exhibit is in view while the question is open
    dials_after: dict[str, float] = {}
    turn: str = ""  # the dial that is chosen once the page is answered
    wrong: dict[str, str] = {}  # what to say to a wrong choice's letter, or to any other "number"
    diagram: Annotated[list[Arrow], msgspec.Meta(max_length=_MOST_ARROWS)] = []


class RealRun(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """The run that a lesson offers at its end: a sweep, or if nothing varies, a screen to open."""

    says: str
    vary: dict[str, list[Any]] = {}
    settings: dict[str, Any] = {}
    seeds: Annotated[int, msgspec.Meta(ge=1, le=100)] = 10
    opens: Literal["network", "queue"] = "network"

    def configs(self) -> list[RunConfig]:
        """Its runs, as a sweep would order them. Raises UsageError unless they can train."""
        from pgterm.features.sweep.grid import grid, typed_varied

        values = [*self.settings.values(), *itertools.chain(*self.vary.values())]
        if any(":" in str(each) for each in values):
            raise UsageError("a lesson's run imports nothing, so it cannot name a module")
        given = {name: typed_or_switch(name, value) for name, value in self.settings.items()}
        return [job.config for job in grid(given, typed_varied(self.vary, ""), self.seeds, None)]

    def command(self) -> str:
        """The command line that does the same."""
        if self.vary:
            words = ["pgterm", "sweep"]
            for name, values in self.vary.items():
                words += ["--vary", f"{flag(name)[2:]}={','.join(map(spell, values))}"]
            return command_line([*words, "--seeds", str(self.seeds), *as_flags(self.settings)])
        return "pgterm learn network" if self.opens == "network" else "pgterm variance --env queue"


def _agrees(given: float, exact: float) -> bool:
    """To two significant figures or better."""
    return math.isclose(given, exact, rel_tol=0.005, abs_tol=1e-9) or given == float(f"{exact:.2g}")


class PageAttempt:
    """One student's way through a page: asked first, and then shown."""

    def __init__(self, page: LessonPage, slips: dict[str, dict[str, str]]) -> None:
        """Raises UsageError for any mistake in the page, even in a part that is shown later."""
        if page.exhibit and page.exhibit not in EXHIBITS:
            raise UsageError(f"no exhibit {page.exhibit!r}; there are {', '.join(EXHIBITS)}")
        self.page = page
        self.exhibit = EXHIBITS.get(page.exhibit, Exhibit)(**page.dials)
        self.facts = self.exhibit.values | self.exhibit.facts()
        self.text, self.question, self.after = map(self._filled, (page.text, page.ask, page.after))
        self._choices = dict(
            zip(string.ascii_lowercase, map(self._filled, page.choices), strict=False)
        )
        self.diagram: list[Arrow] = [
            (self._filled(start), self._filled(label), self._filled(stop))
            for start, label, stop in page.diagram
        ]
        self._answer = page.answer
        self._follow_up = page.then
        self._wrong = {letter: self._filled(said) for letter, said in page.wrong.items()}
        self._slips = {
            answer: [
                (self.facts[x], self._filled(said)) for x, said in own.items() if x in self.facts
            ]
            for answer, own in slips.items()
            if answer == page.answer or (page.then and answer == page.then.answer)
        }
        self._check()

        self.open = bool(page.ask)
        self.verdict = ""
        self.right = False  # whether the last answer was right, and not revealed
        self.answered = ""  # the first question and its verdict, once a follow-up is asked
        self.result: Result | None = None if page.ask else "read"
        self._was_revealed = False

    def _check(self) -> None:
        page = self.page
        type(self.exhibit)(**page.dials_after)
        if page.turn and page.turn not in self.exhibit.values:
            raise UsageError(f"turn names {page.turn!r}, which is not one of the exhibit's dials")
        if page.then:
            self._filled(page.then.ask)
            self._fact(page.then.answer)
        if page.choices and page.answer not in self._choices:
            raise UsageError(f"answer must be one of the letters {', '.join(self._choices)}")
        wrong_answers = set(self._choices or ["number"]) - {page.answer}
        if stray := page.wrong.keys() - wrong_answers:
            raise UsageError(f"wrong names {min(stray)!r}, which is not one of its wrong choices")
        if page.ask and not page.choices:
            self._fact(page.answer)

    @property
    def slips(self) -> list[tuple[float, str]]:
        """The wrong answers that this question knows, and what it says to each."""
        return self._slips.get(self._answer, [])

    @property
    def choices(self) -> list[str]:
        return [f"{letter}) {text}" for letter, text in self._choices.items()]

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
        if self._choices:
            return f"{self._answer}) {self._choices[self._answer]}"
        return f"{self._fact(self._answer):.4g}"

    def answer(self, typed: str) -> None:
        """Judge what was typed, and set `verdict`. With nothing typed, the answer is given away."""
        typed = typed.strip()
        mistake_in = self._mistake_in_choice if self._choices else self._mistake_in_number
        try:
            self.verdict = mistake_in(typed) if typed else ""
        except UsageError as error:  # an unreadable answer does not count as a wrong one
            self.verdict = f"{error}."
            return
        if self.verdict:
            self.result = "tried"
            return
        self.right = bool(typed)
        self._was_revealed |= not self.right
        self.verdict = f"{'Right' if self.right else 'The answer'}: {self.solution}"
        if self._follow_up:
            self._ask(self._follow_up)
            return
        self.open = False
        self.result = "revealed" if self._was_revealed else "right"
        for name, value in self.page.dials_after.items():
            self.exhibit.turn(name, value)

    def _ask(self, follow_up: FollowUp) -> None:
        self.answered = f"{self.question} {self.verdict}"
        self.verdict = ""
        self.question = self._filled(follow_up.ask)
        self._answer = follow_up.answer
        self._choices, self._wrong, self._follow_up = {}, {}, None
        if self._was_revealed:
            self.result = "revealed"

    def _mistake_in_choice(self, typed: str) -> str:
        letter = typed.lower().rstrip(").")
        if letter not in self._choices:
            by_text = {text.casefold(): letter for letter, text in self._choices.items()}
            letter = by_text.get(typed.casefold(), "")
        if not letter:
            raise UsageError(f"Answer with a letter: {', '.join(self._choices)}")
        if letter == self._answer:
            return ""
        return f"Not {letter}. {self._wrong.get(letter, '')}".strip()

    def _mistake_in_number(self, typed: str) -> str:
        given = read_number(typed)
        exact = self._fact(self._answer)
        if _agrees(given, exact):
            return ""
        if _agrees(-given, exact):
            return "The size is right, but the sign is not."
        for slip, said in self.slips:
            if _agrees(abs(given), abs(slip)):
                return said
        if "number" in self._wrong:
            return self._wrong["number"]
        if _agrees(given / 100, exact):
            return "If that is a percentage, write its % sign."
        if math.isclose(given, exact, rel_tol=0.1):
            return f"Close, but not {given:.4g}: keep more digits until the end."
        return f"Not {given:.4g}."


class Lesson(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """A lesson, as its TOML file gives it."""

    title: str
    pages: Annotated[list[LessonPage], msgspec.Meta(min_length=1, max_length=100)] = msgspec.field(
        name="page"
    )
    summary: str = ""
    # By the fact that a question asks for, then by the fact that a slip would give.
    slips: dict[str, dict[str, str]] = {}
    recap: list[str] = []
    run: RealRun | None = None

    @property
    def length(self) -> int:
        """How many pages it has, with its recap."""
        return len(self.pages) + (1 if self.recap or self.run else 0)

    def terms(self) -> list[str]:
        """The terms that it defines, in order."""
        texts = (text for page in self.pages for text in (page.text, page.after))
        return [" ".join(term.split()) for text in texts for term in re.findall(TERM, text)]

    def attempt(self, index: int) -> PageAttempt:
        """A fresh attempt at one of its pages, or after those at its recap."""
        if index < len(self.pages):
            return PageAttempt(self.pages[index], self.slips)
        points = "\n\n".join(f"- {each}" for each in self.recap)
        return PageAttempt(LessonPage("Recap", points, after=self.run.says if self.run else ""), {})


def lesson_files() -> list[Path]:
    """pgterm's own lessons, and then those in $PGTERM_LESSONS."""
    places = [Path(__file__).with_name("texts")]
    if theirs := os.environ.get("PGTERM_LESSONS"):
        places.append(Path(theirs).expanduser())
    return [file for place in places for file in sorted(place.glob("*.toml"), key=_in_order)]


def _in_order(file: Path) -> str:
    """So that 10 follows 9."""
    return re.sub(r"\d+", lambda digits: digits[0].zfill(9), file.name)


def find_lesson(name: str) -> Path:
    """A lesson's file, by its number, a word of its name, or its path."""
    files = lesson_files()
    for number, file in enumerate(files, 1):
        if name.lower() in (str(number), file.stem.lower(), *file.stem.lower().split("-")[1:]):
            return file
    if os.path.isfile(name):  # noqa: PTH113 (Path's raises on a name that is too long)
        return Path(name)
    raise UsageError(f"no lesson {name!r}: give a number from 1 to {len(files)}, or a TOML file")


def read_lesson(file: Path) -> Lesson:
    """The lesson in a file. Raises UsageError, naming the place, if it is not one."""
    try:
        if file.stat().st_size > LARGEST_BYTES:
            raise ValueError(f"a lesson holds at most {LARGEST_BYTES:,} bytes")
        return msgspec.convert(tomllib.loads(file.read_text(encoding="utf-8-sig")), Lesson)
    except UnicodeDecodeError as error:
        raise UsageError(f"{file} is not UTF-8: save it as that") from error
    except (OSError, ValueError, RecursionError) as error:
        said = re.sub(r"`\$\.page\[(\d+)\](.*?)`", _counted_from_one, str(error))
        raise UsageError(f"{file} is not a usable lesson: {said}") from error


def _counted_from_one(place: re.Match[str]) -> str:
    return f"page {int(place[1]) + 1}{place[2].replace('.', ', ', 1)}"


def checked_lesson(file: Path) -> Lesson:
    """The lesson in a file, with every page tried, so that a class meets no mistake."""
    lesson = read_lesson(file)
    for index in range(lesson.length):
        try:
            lesson.attempt(index)
            if index == len(lesson.pages) and lesson.run:
                lesson.run.configs()
        except UsageError as error:
            raise UsageError(f"{file}, page {index + 1}: {error}") from error
    return lesson
