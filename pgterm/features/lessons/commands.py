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

if TYPE_CHECKING:  # `step` need not wait for NumPy
    from pgterm.features.lessons.lesson import Lesson, PageAttempt
    from pgterm.ui.tui.shell import Opening

_WIDTH, _HEIGHT = 78, 16
_MOST_UPDATES = 10_000


def add_learn_arguments(parser: Parser) -> None:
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
    from pgterm.features.lessons.lesson import checked_lesson, find_lesson

    in_tui = output.interactive() and not (arguments.plain or arguments.json)
    name = (arguments.lesson or "").lower()
    if name in ("stepper", "network"):
        if not in_tui:
            raise UsageError(f"the {name} needs a terminal; `pgterm step` prints one update")
        return lambda app: app.open_stepper() if name == "stepper" else app.open_walkthrough()

    lesson = checked_lesson(find_lesson(arguments.lesson)) if arguments.lesson else None
    context = RenderContext(_WIDTH, _HEIGHT, output.only_ascii(arguments.ascii))
    if arguments.progress:
        _print_progress(lesson, arguments.json)
    elif in_tui and lesson:
        from pgterm.features.lessons.screen import LessonScreen

        return lambda app: app.open_over("learn", LessonScreen(lesson))
    elif in_tui:
        return lambda app: app.action_tab("learn")
    elif not lesson:
        _print_list(arguments.json, context)
    elif arguments.json:
        output.print_json(_lesson_as_json(lesson))
    else:
        _print_handout(lesson, context)
    return 0


def _print_list(as_json: bool, context: RenderContext) -> None:
    from pgterm.features.lessons.lesson import lesson_files, read_lesson

    lessons = enumerate(map(read_lesson, lesson_files()), 1)
    listing = [{"number": n, "title": each.title, "summary": each.summary} for n, each in lessons]
    if as_json:
        output.print_json(listing)
        return
    for each in listing:
        line = printable("{number}. {title}: {summary}".format(**each))
        print(context.glyphs(line, pure(line)))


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
    table: list[list[Any]] = [["", *rows[0]]]
    table += [[number, *row.values()] for number, row in enumerate(rows, 1)]
    cells = [[pure(printable(each)) for each in row] for row in table]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    for row in cells:
        print("  ".join(map(str.ljust, row, widths)).rstrip())


def _lesson_as_json(lesson: "Lesson") -> dict[str, Any]:
    return {
        "title": lesson.title,
        "pages": [_page_as_json(lesson.attempt(index)) for index in range(len(lesson.pages))],
        "recap": [without_marks(point) for point in lesson.recap],
        "run": lesson.run.command() if lesson.run else None,
    }


def _page_as_json(attempt: "PageAttempt") -> dict[str, Any]:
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


def _print_handout(lesson: "Lesson", context: RenderContext) -> None:
    pages = [_page_as_text(lesson.attempt(index), context) for index in range(lesson.length)]
    print("\n\n\n".join(pages))
    if lesson.run:
        command = textwrap.wrap(lesson.run.command(), _WIDTH - 4, break_on_hyphens=False)
        print("\n" + " \\\n  ".join(command))
    output.say("The keys and dials that it mentions work when it is opened in a terminal.")


def _page_as_text(attempt: "PageAttempt", context: RenderContext) -> str:
    while attempt.open:
        attempt.answer("")
    attempt.exhibit.demonstrate()
    spelt = pure if context.ascii_only else str

    def prose(text: str) -> str:
        paragraphs = spelt(printable_lines(without_marks(text))).split("\n")
        return "\n".join(textwrap.fill(each, _WIDTH) for each in paragraphs)

    blocks = [
        prose(f"== {attempt.page.title} =="),
        prose(attempt.text),
        spelt(output.plain(draw_diagram(attempt.diagram, context.resized(height=0)))),
        prose(attempt.answered),
        prose("\n".join([attempt.question, *attempt.choices])),
        prose(attempt.verdict),
        prose(attempt.after),
        spelt(output.plain(attempt.exhibit.draw(context))),
    ]
    return "\n\n".join(filter(None, blocks))


def add_step_arguments(parser: Parser) -> None:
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
        logits = update.new_logits
        figures = update.figures()
        if arguments.json:
            # Rounded, as converting p to a logit and back leaves 0.30000000000000004.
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

    sheet = worksheet(update)
    context = RenderContext(_WIDTH, _HEIGHT, ascii_only=True)
    parts = []
    for number, (label, cells, working, moral) in enumerate(sheet.stages, 1):
        named = ", ".join(f"{name} {x}" for name, x in zip(sheet.columns, cells, strict=True) if x)
        rows = [textwrap.fill(pure(f"{number}. {label}: {named}"), _WIDTH, subsequent_indent="   ")]
        for line in (*working, moral):
            rows.append(textwrap.indent(textwrap.fill(pure(line), _WIDTH - 3), "   "))
        parts.append("\n".join(rows))
    return "\n\n".join([*parts, output.plain(draw_worksheet(sheet, STAGES, context))])
