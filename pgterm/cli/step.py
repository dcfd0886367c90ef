"""Work through one REINFORCE update. The defaults are the 0.25 exercise."""

import argparse

from pgterm.cli import output
from pgterm.cli.parser import Parser, for_argparse, within
from pgterm.lab.dials import read_number
from pgterm.lab.reinforce_step import MOST_ACTIONS, Update, reinforce_step, scores_for

_MOST_UPDATES = 10_000
_WIDTH = 78


def add_arguments(parser: Parser) -> None:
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


def run(arguments: argparse.Namespace) -> int:
    scores = scores_for(arguments.prob, arguments.actions)
    for index in range(arguments.updates):
        update = reinforce_step(
            scores, 0, arguments.episode_return, arguments.alpha, arguments.baseline
        )
        scores, figures = update.new_scores, update.figures()
        if arguments.json:
            # Rounded, as the way to p and back through its score leaves 0.30000000000000004.
            tidy = {name: float(f"{value:.15g}") for name, value in figures.items()}
            output.print_json(tidy | {"new_probs": update.new_probabilities})
        elif index:
            delta, prob = figures["chosen_delta"], figures["new_prob"]
            print(
                f"Update {index + 1}: A's score moves by {delta:+.4g}, and p(A) becomes {prob:.4g}."
            )
        else:
            print(_worked(update), end="\n\n" if arguments.updates > 1 else "\n")
    return 0


def _worked(update: Update) -> str:
    from pgterm.views.stepper import STAGES, draw_bars, draw_table, draw_working

    parts = [draw_working(update, stage, ascii_only=True) for stage in range(1, STAGES + 1)]
    parts += [draw_table(update, STAGES), draw_bars(update, STAGES, _WIDTH, ascii_only=True)]
    return "\n\n".join(map(output.plain, parts))
