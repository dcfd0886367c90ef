"""`pgterm learn` and `step`."""

import argparse
import textwrap
from typing import TYPE_CHECKING, Any

from pgterm.features.lessons.reinforce_step import MOST_ACTIONS, Update, logits_for, reinforce_step
from pgterm.ui import output
from pgterm.ui.dials import read_number
from pgterm.ui.options import Parser, for_argparse, within
from pgterm.ui.render import RenderContext, pure
from pgterm.ui.words import printable, printable_lines

if TYPE_CHECKING:  # `step` need not wait for NumPy
    from pgterm.features.lessons.lesson import PageAttempt

_WIDTH, _HEIGHT = 78, 16

_MOST_UPDATES = 10_000


def add_learn_arguments(parser: Parser) -> None:
    """Add the arguments of `pgterm learn`."""
    parser.add_argument("lesson", nargs="?", help="its number, a word of its name, or a TOML file")
    parser.add_plain()
    parser.add_json("the list, or a lesson's pages with their answers and figures")


def run_learn(arguments: argparse.Namespace) -> int | output.Opening:
    """Take a lesson, or open the stepper. Piped, a lesson is printed whole, with its answers."""
    from pgterm.features.lessons.lesson import (
        checked_lesson,
        find_lesson,
        lesson_files,
        read_lesson,
    )

    lesson = checked_lesson(find_lesson(arguments.lesson)) if arguments.lesson else None
    if output.interactive() and not (arguments.plain or arguments.json):
        return lambda app: app.open_lesson(lesson)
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
        output.print_json({"title": lesson.title, "pages": [*map(_as_json, attempts)]})
    else:
        print("\n\n\n".join(_as_text(each, context) for each in attempts))
        output.say("The keys and dials that it mentions work when it is opened in a terminal.")
    return 0


def _as_json(attempt: "PageAttempt") -> dict[str, Any]:
    return {
        "title": attempt.page.title,
        "text": attempt.text,
        "question": attempt.question or None,
        "choices": attempt.choices,
        "answer": attempt.solution if attempt.question else None,
        "after": attempt.after,
        "facts": attempt.facts,
    }


def _as_text(attempt: "PageAttempt", context: RenderContext) -> str:
    if attempt.open:
        attempt.answer("")
    spelt = pure if context.ascii_only else str
    asked = "\n".join([attempt.question, *attempt.choices])
    parts = [f"== {attempt.page.title} ==", attempt.text, asked, attempt.verdict, attempt.after]
    wrapped = [
        "\n".join(textwrap.fill(line, _WIDTH) for line in spelt(printable_lines(part)).split("\n"))
        for part in parts
        if part
    ]
    figure = spelt(output.plain(attempt.exhibit.draw(context)))
    return "\n\n".join([*wrapped, figure])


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
    from pgterm.features.lessons.stepper import STAGES, draw_bars, draw_table, draw_working

    context = RenderContext(_WIDTH, ascii_only=True)
    parts = [draw_working(update, stage, context) for stage in range(1, STAGES + 1)]
    parts += [
        draw_table(update, STAGES),
        draw_bars(update, STAGES, context),
    ]
    return "\n\n".join(output.plain(context.spelt_styled(each)) for each in parts)
