"""How a student has done on each page: remembered, and counted for a lecturer."""

from collections import Counter
from typing import get_args

from pgterm.features.lessons.lesson import Lesson
from pgterm.ui import preferences
from pgterm.ui.preferences import Result


def results_of(lesson: Lesson) -> list[Result | None]:
    """Each page's result, or None where it has not been begun."""
    saved = preferences.remembered()
    done = saved.pages_done.get(lesson.title, ())
    results = saved.results.get(lesson.title, {})
    return [results.get(at, "read" if at in done else None) for at in range(len(lesson.pages))]


def is_done(result: Result | None) -> bool:
    """Whether a page's question is closed."""
    return result not in (None, "tried")


def remember(lesson: Lesson, index: int, result: Result) -> None:
    """Save a page's result. Only the first time through counts, as the answer is then known."""
    before = results_of(lesson)[index]
    if is_done(before) or result == before:
        return
    with preferences.changing() as saved:
        has_slipped = before == "tried" and result == "right"
        saved.results.setdefault(lesson.title, {})[index] = "corrected" if has_slipped else result


def counts_of(lesson: Lesson) -> dict[str, int]:
    """How many of its pages have each result."""
    counts = Counter(results_of(lesson))
    return {"pages": len(lesson.pages), **{result: counts[result] for result in get_args(Result)}}
