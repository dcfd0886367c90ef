"""Take a lesson, or open the stepper. Piped, a lesson is printed whole, with its answers."""

import argparse
import textwrap
from typing import Any

from pgterm.cli import output
from pgterm.cli.parser import Parser
from pgterm.lessons.files import checked_lesson, find_lesson, lesson_files, read_lesson
from pgterm.lessons.pages import Sitting
from pgterm.views.ascii import pure
from pgterm.views.words import printable, printable_lines

_WIDTH, _HEIGHT = 78, 16


def add_arguments(parser: Parser) -> None:
    parser.add_argument("lesson", nargs="?", help="its number, a word of its name, or a TOML file")
    parser.add_plain()
    parser.add_json("the list, or a lesson's pages with their answers and figures")


def run(arguments: argparse.Namespace) -> int:
    lesson = checked_lesson(find_lesson(arguments.lesson)) if arguments.lesson else None
    if output.interactive() and not (arguments.plain or arguments.json):
        from pgterm.cli.opening import open_tui

        return open_tui(arguments, lambda app: app.study(lesson))
    ascii_only = output.ascii_only(arguments.ascii)
    if not lesson:
        lessons = enumerate(map(read_lesson, lesson_files()), 1)
        listing = [
            {"number": n, "title": each.title, "summary": each.summary} for n, each in lessons
        ]
        if arguments.json:
            output.print_json(listing)
        else:
            for each in listing:
                line = printable("{number}. {title}: {summary}".format(**each))
                print(pure(line) if ascii_only else line)
        return 0
    sittings = [lesson.sitting(index) for index in range(len(lesson.pages))]
    if arguments.json:
        output.print_json({"title": lesson.title, "pages": [*map(_as_json, sittings)]})
    else:
        print("\n\n\n".join(_as_text(each, ascii_only) for each in sittings))
        output.say("The keys and dials that it mentions work when it is opened in a terminal.")
    return 0


def _as_json(sitting: Sitting) -> dict[str, Any]:
    return {
        "title": sitting.page.title,
        "text": sitting.text,
        "question": sitting.question or None,
        "choices": sitting.choices,
        "answer": sitting.solution if sitting.question else None,
        "after": sitting.after,
        "facts": sitting.facts,
    }


def _as_text(sitting: Sitting, ascii_only: bool) -> str:
    if sitting.open:
        sitting.answer("")
    spelt = pure if ascii_only else str
    asked = "\n".join([sitting.question, *sitting.choices])
    parts = [f"== {sitting.page.title} ==", sitting.text, asked, sitting.verdict, sitting.after]
    wrapped = [
        "\n".join(textwrap.fill(line, _WIDTH) for line in spelt(printable_lines(part)).split("\n"))
        for part in parts
        if part
    ]
    figure = spelt(output.plain(sitting.exhibit.draw(_WIDTH, _HEIGHT, ascii_only)))
    return "\n\n".join([*wrapped, figure])
