"""Work through one REINFORCE update on two actions. The defaults are the 0.25 exercise."""

import argparse

from pgterm.cli import output
from pgterm.cli.parser import Parser, number
from pgterm.lab.reinforce_step import Step, reinforce_step


def add_arguments(parser: Parser) -> None:
    for flag, name, symbol, default, meaning in (
        ("--prob", "prob", "P", 0.25, "the probability of the action that was taken"),
        ("--return", "episode_return", "G", 4.0, "the return that followed"),
        ("--alpha", "alpha", "A", 0.1, "the step size"),
        ("--baseline", "baseline", "B", 0.0, "subtracted from the return"),
    ):
        about = f"{meaning} (default {default:g})"
        parser.add_argument(
            flag, dest=name, metavar=symbol, type=number, default=default, help=about
        )
    parser.add_json("the numbers")


def run(arguments: argparse.Namespace) -> int:
    step = reinforce_step(
        arguments.prob, arguments.episode_return, arguments.alpha, arguments.baseline
    )
    if arguments.json:
        output.print_json(step._asdict())
    else:
        print(_worked(step))
    return 0


def _term(value: float) -> str:
    return f"({value:.4g})" if value < 0 else f"{value:.4g}"


def _worked(step: Step) -> str:
    p, slope, score = step.prob, step.chosen_slope, step.chosen_score
    chosen, other = score + step.chosen_delta, step.other_delta
    weight = f"{step.alpha:.6g} * ({step.episode_return:.6g} - {_term(step.baseline)})"
    if step.chosen_delta:
        side, change = ("above", "more") if step.chosen_delta > 0 else ("below", "less")
        moral = f"The return was {side} the baseline, so the action became {change} likely."
    else:
        moral = "alpha * (G - b) is 0, so nothing moves."
    return f"""\
Two actions, one score each, under a softmax. One was taken, with p = {p:.6g},
and the return was G = {step.episode_return:.6g}. The step size is alpha = {step.alpha:.6g}, \
the baseline b = {step.baseline:.6g}.

1. Scores that give this p (only their difference matters)
     chosen   ln(p / (1 - p)) = {score:.4g}
     other    0

2. The slope of ln p along each score
     chosen     1 - p  = {slope:+.4g}
     other    -(1 - p) = {-slope:+.4g}

3. Each score moves by alpha * (G - b) * slope
     chosen   {weight} * {_term(slope)} = {step.chosen_delta:+.4g}
     other    {weight} * {_term(-slope)} = {step.other_delta:+.4g}

4. The softmax of the new scores, {chosen:.4g} and {other:.4g}
     p = exp({chosen:.4g}) / (exp({chosen:.4g}) + exp({other:.4g})) = {step.new_prob:.4g}

     before   {_bar(p)} {p:.4f}
     after    {_bar(step.new_prob)} {step.new_prob:.4f}

{moral}"""


def _bar(probability: float) -> str:
    return ("#" * round(40 * probability)).ljust(40, ".")
