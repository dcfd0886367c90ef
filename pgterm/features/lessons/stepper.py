"""The stepper: one REINFORCE update in seven stages, each formula beside its numbers."""

import random
import string
from typing import ClassVar, NamedTuple

from rich.text import Text

from pgterm.features.lessons.exhibit import Exhibit, readout
from pgterm.features.lessons.reinforce_step import Update, logits_for, reinforce_step, softmax
from pgterm.ui.charts import looks
from pgterm.ui.charts.looks import bar
from pgterm.ui.dials import Dial, choice
from pgterm.ui.layout import Column, lines, table_heading, table_row
from pgterm.ui.render import RenderContext

NAMES = string.ascii_uppercase
STAGES = 7
_FORMULA_WIDTH = 26

_MOST_ACTIONS = 6


class Stage(NamedTuple):
    """One stage of the update, as it is shown."""

    title: str
    working: list[tuple[str, str]]  # a formula, and the same with the numbers in
    moral: str


def _n(value: float) -> str:
    return f"{value:.4g}"


def _term(value: float) -> str:
    return f"({_n(value)})" if value < 0 else _n(value)


def _softmax_of(logits: list[float], action: int, result: float) -> str:
    powers = [f"e^{logit:.3g}" for logit in logits]
    more = " + …" if len(logits) > 2 else ""
    return f"{powers[action]} / ({powers[0]} + {powers[1]}{more}) = {_n(result)}"


def stages(update: Update) -> list[Stage]:
    """The update's seven stages, with its numbers in their formulas."""
    a, other, p, grads = update.action, update.other, update.probabilities, update.grads
    taken, rival = NAMES[a], NAMES[other]
    gain = update.episode_return - update.baseline
    step = f"{_n(update.alpha)} × {_term(gain)}"
    if update.deltas[a]:
        side, change = ("above", "more") if update.deltas[a] > 0 else ("below", "less")
        moral = f"The return was {side} the baseline, so {taken} became {change} likely."
    else:
        moral = f"{'α (G − b)' if grads[a] else '1 − π'} is 0, so nothing moves."
    return [
        Stage(
            "Logits",
            [(f"h({NAMES[each]})", _n(update.logits[each])) for each in (a, other)],
            "The policy keeps one logit for each action. Only their differences matter.",
        ),
        Stage(
            "Softmax",
            [(f"π({taken}) = e^h({taken}) / Σ e^h", _softmax_of(update.logits, a, p[a]))],
            "The logits become probabilities that add up to 1.",
        ),
        Stage(
            "The action taken",
            [("a is drawn from π", f"a = {taken}, which had π = {_n(p[a])}")],
            "Only this action's outcome is seen. The others were not tried.",
        ),
        Stage(
            "The return",
            [("G − b", f"{_n(update.episode_return)} − {_term(update.baseline)} = {_n(gain)}")],
            "The return less the baseline is the advantage: how far to go, and which way.",
        ),
        Stage(
            f"The gradient of log π({taken})",
            [
                (f"grad({taken}) = 1 − π({taken})", f"1 − {_n(p[a])} = {grads[a]:+.4g}"),
                (f"grad({rival}) = 0 − π({rival})", f"0 − {_n(p[other])} = {grads[other]:+.4g}"),
            ],
            f"This is the way to move the logits that makes {taken} likelier fastest.",
        ),
        Stage(
            "Each logit's change",
            [
                (
                    f"α (G − b) grad({NAMES[i]})",
                    f"{step} × {_term(grads[i])} = {update.deltas[i]:+.4g}",
                )
                for i in (a, other)
            ],
            "The changes add up to 0: what one logit gains, the others lose.",
        ),
        Stage(
            "The new probabilities",
            [
                (
                    f"π({taken}) = e^h({taken}) / Σ e^h",
                    _softmax_of(update.new_logits, a, update.new_probabilities[a]),
                )
            ],
            moral,
        ),
    ]


def draw_working(update: Update, stage: int, context: RenderContext) -> Text:
    """One stage's title, formulas and moral. Stages count from 1."""
    title, working, moral = stages(update)[stage - 1]
    rows = [
        Text.assemble(
            "  ",
            context.spelt(formula).ljust(_FORMULA_WIDTH),
            (context.spelt(numbers), f"bold {looks.ORANGE}"),
        )
        for formula, numbers in working
    ]
    return lines(
        [Text(f"{stage}. {title}", "bold"), *rows, Text(f"  {context.spelt(moral)}", "dim")]
    )


def draw_table(update: Update, stage: int) -> Text:
    """A row for each action, with the columns that this stage has reached."""
    figures = [
        (1, "logit h", update.logits, ""),
        (2, "π", update.probabilities, ""),
        (5, "gradient", update.grads, "+"),
        (6, "change", update.deltas, "+"),
        (6, "new logit", update.new_logits, ""),
        (7, "new π", update.new_probabilities, ""),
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
        for action in range(len(update.logits))
    ]
    return lines([table_heading(columns), *rows])


def draw_bars(update: Update, stage: int, context: RenderContext) -> Text:
    """The probabilities before the update, and at the last stage after it."""
    length = max((min(context.width, 100) - 22) // 2, 1)
    shown = [
        ("before", update.probabilities, looks.BLUE),
        ("after", update.new_probabilities, looks.ORANGE),
    ]
    shown = shown[: (stage >= 2) + (stage == STAGES)]
    rows = [Text("  " + "".join(name.ljust(length + 10) for name, *_ in shown), "dim")]
    for action in range(len(update.logits) if shown else 0):
        rows.append(Text(f"{NAMES[action]} "))
        for _, values, colour in shown:
            rows[-1].append(bar(values[action], length, colour, context))
            rows[-1].append(f" {values[action]:.4f}   ")
    return lines(rows)


class Stepper(Exhibit):
    """One REINFORCE update, a stage at a time. Another can be chained onto it."""

    DIALS = (
        Dial("stage", "stage", 1, 1, STAGES, 1, whole=True),
        Dial("prob", "π", 0.25, 0.001, 0.999, 0.05),
        Dial("episode_return", "G", 4, -1e6, 1e6, 1),
        Dial("alpha", "α", 0.1, 0, 1000, 0.05),
        Dial("baseline", "b", 0, -1e6, 1e6, 1),
        Dial("actions", "actions", 2, 2, _MOST_ACTIONS, 1, whole=True),
        choice("taken", "taken", *NAMES[:_MOST_ACTIONS]),
    )
    ACTIONS: ClassVar = {"space": "Step", "b": "Back", "c": "Chain"}

    def restart(self) -> None:
        self.values["taken"] = min(self["taken"], self["actions"] - 1)
        prob = min(max(self["prob"], 1e-9), 1 - 1e-9)  # a chain can round it to 0 or 1
        self._logits = logits_for(prob, int(self["actions"]), int(self["taken"]))
        self._earlier: list[tuple[list[float], dict[str, float]]] = []

    def turn(self, name: str, value: float) -> None:
        """Set a dial. A new probability or number of actions starts afresh."""
        self.values[name] = value
        if name in ("prob", "actions"):
            self.restart()
        self._follow_logits()

    def _follow_logits(self) -> None:
        self.values["taken"] = min(self["taken"], self["actions"] - 1)
        self.values["prob"] = softmax(self._logits)[int(self["taken"])]

    @property
    def update(self) -> Update:
        """The update that the dials describe."""
        figures = self["episode_return"], self["alpha"], self["baseline"]
        return reinforce_step(self._logits, int(self["taken"]), *figures)

    def act(self, key: str) -> None:
        stage = self["stage"]
        if key == "c" or (key == "space" and stage == STAGES):
            self._earlier.append((self._logits, self.values | {"stage": STAGES}))
            self._logits = self.update.new_logits
            self.values["stage"] = STAGES if key == "c" else 1
            self._follow_logits()
        elif key == "b" and stage == 1 and self._earlier:
            self._logits, self.values = self._earlier.pop()
        else:
            self.values["stage"] = max(stage + (1 if key == "space" else -1), 1)

    def facts(self) -> dict[str, float]:
        """After the update's own figures come the results of the usual slips."""
        update = self.update
        figures, alpha, p = update.figures(), update.alpha, self["prob"]
        gain, delta = update.episode_return - update.baseline, figures["chosen_delta"]
        alone = [logit + delta * (i == update.action) for i, logit in enumerate(update.logits)]
        return figures | {
            "with_p": alpha * gain * p,
            "without_alpha": gain * (1 - p),
            "without_slope": alpha * gain,
            "without_baseline": alpha * update.episode_return * (1 - p),
            "gap": delta - figures["other_delta"],
            "added_to_p": p + delta,
            "one_score_moved": softmax(alone)[update.action],
        }

    def draw(self, context: RenderContext) -> Text:
        update, stage = self.update, int(self["stage"])
        working = draw_working(update, stage, context)
        parts = [working, *[Text()] * (5 - len(working.split())), draw_table(update, stage)]
        parts += [Text()] * (context.height > 9 + 2 * len(update.logits))
        parts.append(draw_bars(update, stage, context))
        if self._earlier:
            before = [softmax(logits)[update.action] for logits, _ in self._earlier[-6:]]
            chain = " → ".join(f"{p:.3f}" for p in [*before, self["prob"]])
            parts.append(readout((f"update {len(self._earlier) + 1}; π so far", chain)))
        return lines(parts)


class RandomUpdate(Stepper):
    """A new exercise each time, in round numbers that tell the slips apart."""

    def __init__(self, **settings: float) -> None:
        episode_return, baseline = random.sample([-4, -2, 2, 3, 4, 5, 6, 10], 2)
        drawn = {
            "prob": random.choice([0.1, 0.2, 0.25, 0.4, 0.6, 0.75, 0.8, 0.9]),
            "episode_return": episode_return,
            "baseline": random.choice([0, baseline]),
            "alpha": random.choice([0.01, 0.1, 0.2, 0.5]),
        }
        super().__init__(**drawn | settings)
