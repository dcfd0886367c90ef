"""`pgterm learn` and `step`."""

import argparse
import textwrap
from typing import TYPE_CHECKING, Any

from pgterm.errors import UsageError
from pgterm.features.lessons.diagram import draw_diagram
from pgterm.features.lessons.reinforce_step import MOST_ACTIONS, Update, logits_for, reinforce_step
from pgterm.ui import output
from pgterm.ui.dials import read_number
from pgterm.ui.options import Parser, for_argparse, within
from pgterm.ui.render import RenderContext, pure
from pgterm.ui.words import printable, printable_lines, without_marks

if TYPE_CHECKING:
    from pgterm.ui.tui.shell import Opening

if TYPE_CHECKING:  # `step` need not wait for NumPy
    from pgterm.features.lessons.lesson import Lesson, PageAttempt

_WIDTH, _HEIGHT = 78, 16

_MOST_UPDATES = 10_000


def add_learn_arguments(parser: Parser) -> None:
    """Add the arguments of `pgterm learn`."""
    parser.add_argument(
        "lesson",
        nargs="?",
        help="its number, a word of its name or a TOML file; or stepper, or network",
    )
    parser.add_argument(
        "--progress",
        action="store_true",
        help="print how many answers were right, corrected or revealed, or one lesson's by page",
    )
    parser.add_plain()
    parser.add_json("the list, the progress, or a lesson's pages with their answers and figures")


def run_learn(arguments: argparse.Namespace) -> "int | Opening":
    """Take a lesson, or open the stepper. Piped, a lesson is printed whole, with its answers."""
    from pgterm.features.lessons.lesson import (
        checked_lesson,
        find_lesson,
        lesson_files,
        read_lesson,
    )

    in_tui = output.interactive() and not (arguments.plain or arguments.json)
    if (name := (arguments.lesson or "").lower()) in ("stepper", "network"):
        if not in_tui:
            raise UsageError(f"the {name} needs a terminal; `pgterm step` prints one update")
        return lambda app: app.open_stepper() if name == "stepper" else app.open_walkthrough()
    lesson = checked_lesson(find_lesson(arguments.lesson)) if arguments.lesson else None
    if arguments.progress:
        _print_progress(lesson, arguments.json)
        return 0
    if in_tui and not lesson:
        return lambda app: app.action_tab("learn")
    if in_tui and lesson:
        from pgterm.features.lessons.screen import LessonScreen

        return lambda app: app.open_over("learn", LessonScreen(lesson))
    context = RenderContext(_WIDTH, _HEIGHT, output.only_ascii(arguments.ascii))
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
                print(context.glyphs(line, pure(line)))
        return 0
    attempts = [lesson.attempt(index) for index in range(len(lesson.pages))]
    if arguments.json:
        recap, command = [*map(without_marks, lesson.recap)], lesson.run and lesson.run.command()
        pages = [*map(_as_json, attempts)]
        output.print_json({"title": lesson.title, "pages": pages, "recap": recap, "run": command})
    else:
        attempts += [lesson.attempt(len(attempts))] if lesson.length > len(attempts) else []
        print("\n\n\n".join(_as_text(each, context) for each in attempts))
        if lesson.run:
            whole_words = textwrap.wrap(lesson.run.command(), _WIDTH - 4, break_on_hyphens=False)
            print("\n" + " \\\n  ".join(whole_words))
        output.say("The keys and dials that it mentions work when it is opened in a terminal.")
    return 0


def _print_progress(lesson: "Lesson | None", as_json: bool) -> None:
    from pgterm.features.lessons import progress
    from pgterm.features.lessons.lesson import lesson_files, read_lesson

    rows: list[dict[str, Any]]
    if lesson:
        results = zip(lesson.pages, progress.results_of(lesson), strict=True)
        rows = [{"page": page.title, "result": result or "not begun"} for page, result in results]
    else:
        lessons = map(read_lesson, lesson_files())
        rows = [{"lesson": each.title, **progress.counts_of(each)} for each in lessons]
    if as_json:
        output.print_json(rows)
        return
    table: list[list[Any]] = [
        ["", *rows[0]],
        *([n, *row.values()] for n, row in enumerate(rows, 1)),
    ]
    cells = [[pure(printable(each)) for each in row] for row in table]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    for row in cells:
        print("  ".join(map(str.ljust, row, widths)).rstrip())


def _as_json(attempt: "PageAttempt") -> dict[str, Any]:
    page: dict[str, Any] = {
        "title": attempt.page.title,
        "text": without_marks(attempt.text),
        "question": attempt.question or None,
        "choices": attempt.choices,
        "answer": attempt.solution if attempt.question else None,
        "after": without_marks(attempt.after),
        "facts": attempt.facts,
    }
    if attempt.page.then:
        attempt.answer("")
        page["then"] = {"question": attempt.question, "answer": attempt.solution}
    return page


def _as_text(attempt: "PageAttempt", context: RenderContext) -> str:
    while attempt.open:
        attempt.answer("")
    attempt.exhibit.demonstrate()
    spelt = pure if context.ascii_only else str

    def prose(*parts: str) -> list[str]:
        paragraphs = (spelt(printable_lines(without_marks(x))).split("\n") for x in parts if x)
        return ["\n".join(textwrap.fill(line, _WIDTH) for line in each) for each in paragraphs]

    blocks = [
        *prose(f"== {attempt.page.title} ==", attempt.text),
        spelt(output.plain(draw_diagram(attempt.diagram, context.resized(height=0)))),
        *prose(attempt.answered, "\n".join([attempt.question, *attempt.choices])),
        *prose(attempt.verdict, attempt.after),
        spelt(output.plain(attempt.exhibit.draw(context))),
    ]
    return "\n\n".join(filter(None, blocks))


def add_step_arguments(parser: Parser) -> None:
    """Add the arguments of `pgterm step`."""
    number = for_argparse(read_number)
    for flag, name, symbol, kind, default, meaning in (
        ("--prob", "prob", "P", number, 0.25, "the probability of the action that was taken"),
        ("--return", "episode_return", "G", number, 4.0, "the return that followed"),
        ("--alpha", "alpha", "A", number, 0.1, "the step size"),
        ("--baseline", "baseline", "B", number, 0.0, "subtracted from the return"),
        ("--actions", "actions", "N", within(2, MOST_ACTIONS), 2, "the others are equally likely"),
        ("--updates", "updates", "K", within(1, _MOST_UPDATES), 1, "repeat it, each from the last"),
    ):
        about = f"{meaning} (default {default:g})"
        flags = (flag, "-lr", "--learning-rate") if name == "alpha" else (flag,)
        parser.add_argument(
            *flags, dest=name, metavar=symbol, type=kind, default=default, help=about
        )
    parser.add_json("the numbers, on a line for each update")


def run_step(arguments: argparse.Namespace) -> int:
    """Work through one REINFORCE update. The defaults are the 0.25 exercise."""
    logits = logits_for(arguments.prob, arguments.actions)
    for index in range(arguments.updates):
        update = reinforce_step(
            logits, 0, arguments.episode_return, arguments.alpha, arguments.baseline
        )
        logits, figures = update.new_logits, update.figures()
        if arguments.json:
            # Rounded, as the way to p and back through its logit leaves 0.30000000000000004.
            tidy = {name: float(f"{value:.15g}") for name, value in figures.items()}
            output.print_json(tidy | {"new_probs": update.new_probabilities})
        elif index:
            delta, prob = figures["chosen_delta"], figures["new_prob"]
            print(f"Update {index + 1}: A's logit moves by {delta:+.4g}, and pi(A) is {prob:.4g}.")
        else:
            print(_worked(update), end="\n\n" if arguments.updates > 1 else "\n")
    return 0


def _worked(update: Update) -> str:
    """Each stage in words, and then the whole worksheet."""
    from pgterm.features.lessons.stepper import STAGES, worksheet
    from pgterm.ui.worksheet import draw_worksheet

    sheet, context = worksheet(update), RenderContext(_WIDTH, _HEIGHT, ascii_only=True)
    parts = []
    for number, (label, cells, working, moral) in enumerate(sheet.stages, 1):
        named = ", ".join(f"{name} {x}" for name, x in zip(sheet.columns, cells, strict=True) if x)
        said = [f"{number}. {label}: {named}", *working, moral]
        filled = (
            textwrap.fill(
                pure(line), _WIDTH, initial_indent="   " * bool(i), subsequent_indent="   "
            )
            for i, line in enumerate(said)
        )
        parts.append("\n".join(filled))
    return "\n\n".join([*parts, output.plain(draw_worksheet(sheet, STAGES, context))])
