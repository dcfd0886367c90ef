"""Finding lessons and reading them, with every name in them checked."""

import os
import re
import tomllib
from pathlib import Path
from typing import Annotated

import msgspec

from pgterm.errors import UsageError
from pgterm.lessons.pages import Page, Sitting

LARGEST_BYTES = 2**20


class Lesson(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    title: str
    pages: Annotated[list[Page], msgspec.Meta(min_length=1, max_length=100)] = msgspec.field(
        name="page"
    )
    summary: str = ""
    # By the fact that a question asks for, then by the fact that a slip would give.
    slips: dict[str, dict[str, str]] = {}

    def sitting(self, index: int) -> Sitting:
        page = self.pages[index]
        return Sitting(page, self.slips.get(str(page.answer), {}))


def lesson_files() -> list[Path]:
    """pgterm's own, then those in $PGTERM_LESSONS."""
    theirs = os.environ.get("PGTERM_LESSONS")
    places = [Path(__file__).parent, *([Path(theirs).expanduser()] if theirs else [])]
    return [file for place in places for file in sorted(place.glob("*.toml"))]


def find_lesson(name: str) -> Path:
    """By its number, a word of its file's name, or its path."""
    files = lesson_files()
    for number, file in enumerate(files, 1):
        if name.lower() in (str(number), file.stem.lower(), *file.stem.lower().split("-")[1:]):
            return file
    if os.path.isfile(name):  # noqa: PTH113 (Path's raises on a name that is too long)
        return Path(name)
    raise UsageError(f"no lesson {name!r}: give a number from 1 to {len(files)}, or a TOML file")


def read_lesson(file: Path) -> Lesson:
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
    """Every page is tried, so that a mistake shows before a class has reached it."""
    lesson = read_lesson(file)
    for index in range(len(lesson.pages)):
        try:
            lesson.sitting(index)
        except UsageError as error:
            raise UsageError(f"{file}, page {index + 1}: {error}") from error
    return lesson
