"""One REINFORCE update in seven stages, each formula beside itself with the numbers in."""

import string
from typing import NamedTuple

from rich.text import Text

from pgterm.charts import looks
from pgterm.charts.bars import bar
from pgterm.lab.reinforce_step import Update
from pgterm.views.ascii import spelt_out
from pgterm.views.layout import Column, lines, table_heading, table_row

NAMES = string.ascii_uppercase
STAGES = 7
_FORMULA_WIDTH = 26


class Stage(NamedTuple):
    title: str
    working: list[tuple[str, str]]  # a formula, and the same with the numbers in
    moral: str


def _n(value: float) -> str:
    return f"{value:.4g}"


def _term(value: float) -> str:
    return f"({_n(value)})" if value < 0 else _n(value)


def _softmax_of(scores: list[float], action: int, result: float) -> str:
    powers = [f"e^{score:.3g}" for score in scores]
    more = " + …" if len(scores) > 2 else ""
    return f"{powers[action]} / ({powers[0]} + {powers[1]}{more}) = {_n(result)}"


def stages(update: Update) -> list[Stage]:
    a, other, p, slopes = update.action, update.other, update.probabilities, update.slopes
    taken, rival = NAMES[a], NAMES[other]
    gain = update.episode_return - update.baseline
    step = f"{_n(update.alpha)} × {_term(gain)}"
    if update.deltas[a]:
        side, change = ("above", "more") if update.deltas[a] > 0 else ("below", "less")
        moral = f"The return was {side} the baseline, so {taken} became {change} likely."
    else:
        moral = f"{'α (G − b)' if slopes[a] else '1 − p'} is 0, so nothing moves."
    return [
        Stage(
            "Scores",
            [(f"h({NAMES[each]})", _n(update.scores[each])) for each in (a, other)],
            "The policy keeps one score for each action. Only their differences matter.",
        ),
        Stage(
            "Softmax",
            [(f"p({taken}) = e^h({taken}) / Σ e^h", _softmax_of(update.scores, a, p[a]))],
            "The scores become probabilities that add up to 1.",
        ),
        Stage(
            "The action taken",
            [("a is drawn from p", f"a = {taken}, which had p = {_n(p[a])}")],
            "Only this action's outcome is seen. The others were not tried.",
        ),
        Stage(
            "The return",
            [("G − b", f"{_n(update.episode_return)} − {_term(update.baseline)} = {_n(gain)}")],
            "The return, less the baseline, says how hard to push and which way.",
        ),
        Stage(
            f"The gradient of log p({taken})",
            [
                (f"slope({taken}) = 1 − p({taken})", f"1 − {_n(p[a])} = {slopes[a]:+.4g}"),
                (f"slope({rival}) = 0 − p({rival})", f"0 − {_n(p[other])} = {slopes[other]:+.4g}"),
            ],
            f"This is the way to move the scores that makes {taken} likelier fastest.",
        ),
        Stage(
            "Each score's change",
            [
                (
                    f"α (G − b) slope({NAMES[i]})",
                    f"{step} × {_term(slopes[i])} = {update.deltas[i]:+.4g}",
                )
                for i in (a, other)
            ],
            "The changes add up to 0: what one score gains, the others lose.",
        ),
        Stage(
            "The new probabilities",
            [
                (
                    f"p({taken}) = e^h({taken}) / Σ e^h",
                    _softmax_of(update.new_scores, a, update.new_probabilities[a]),
                )
            ],
            moral,
        ),
    ]


def draw_working(update: Update, stage: int, ascii_only: bool) -> Text:
    """Stages count from 1."""
    title, working, moral = stages(update)[stage - 1]
    spelt = spelt_out if ascii_only else str
    rows = [
        Text.assemble(
            "  ", spelt(formula).ljust(_FORMULA_WIDTH), (spelt(numbers), f"bold {looks.ORANGE}")
        )
        for formula, numbers in working
    ]
    return lines([Text(f"{stage}. {title}", "bold"), *rows, Text(f"  {spelt(moral)}", "dim")])


def draw_table(update: Update, stage: int) -> Text:
    """Each column appears at its stage, and stands out there."""
    figures = [
        (1, "score h", update.scores, ""),
        (2, "p", update.probabilities, ""),
        (5, "slope", update.slopes, "+"),
        (6, "change", update.deltas, "+"),
        (6, "new score", update.new_scores, ""),
        (7, "new p", update.new_probabilities, ""),
    ]
    figures = [each for each in figures if each[0] <= stage]
    columns = [Column("action", 8), *(Column(heading, 10, True) for _, heading, *_ in figures)]
    rows = [
        table_row(
            columns,
            [
                NAMES[action] + (" taken" if action == update.action and stage >= 3 else ""),
                *(
                    (f"{values[action]:{sign}.4g}", f"bold {looks.ORANGE}" if at == stage else "")
                    for at, _, values, sign in figures
                ),
            ],
        )
        for action in range(len(update.scores))
    ]
    return lines([table_heading(columns), *rows])


def draw_bars(update: Update, stage: int, width: int, ascii_only: bool) -> Text:
    length = max((min(width, 100) - 22) // 2, 1)
    shown = [
        ("before", update.probabilities, looks.BLUE),
        ("after", update.new_probabilities, looks.ORANGE),
    ]
    shown = shown[: (stage >= 2) + (stage == STAGES)]
    rows = [Text("  " + "".join(name.ljust(length + 10) for name, *_ in shown), "dim")]
    for action in range(len(update.scores) if shown else 0):
        rows.append(Text(f"{NAMES[action]} "))
        for _, values, colour in shown:
            rows[-1].append(bar(values[action], length, colour, ascii_only))
            rows[-1].append(f" {values[action]:.4f}   ")
    return lines(rows)
