"""The stepper: one REINFORCE update, a key at a time."""

import random
from typing import ClassVar

from rich.text import Text

from pgterm.exhibits.exhibit import Exhibit, readout
from pgterm.lab.dials import Dial, choice
from pgterm.lab.reinforce_step import Update, reinforce_step, scores_for, softmax
from pgterm.views.layout import lines
from pgterm.views.stepper import NAMES, STAGES, draw_bars, draw_table, draw_working

_MOST_ACTIONS = 6


class Stepper(Exhibit):
    DIALS = (
        Dial("stage", "stage", 1, 1, STAGES, 1, whole=True),
        Dial("prob", "p", 0.25, 0.001, 0.999, 0.05),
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
        self._scores = scores_for(prob, int(self["actions"]), int(self["taken"]))
        self._earlier: list[tuple[list[float], dict[str, float]]] = []

    def turn(self, name: str, value: float) -> None:
        """A new p or number of actions starts afresh. The rest apply to the scores so far."""
        self.values[name] = value
        if name in ("prob", "actions"):
            self.restart()
        self._follow_scores()

    def _follow_scores(self) -> None:
        self.values["taken"] = min(self["taken"], self["actions"] - 1)
        self.values["prob"] = softmax(self._scores)[int(self["taken"])]

    @property
    def update(self) -> Update:
        figures = self["episode_return"], self["alpha"], self["baseline"]
        return reinforce_step(self._scores, int(self["taken"]), *figures)

    def act(self, key: str) -> None:
        stage = self["stage"]
        if key == "c" or (key == "space" and stage == STAGES):
            self._earlier.append((self._scores, self.values | {"stage": STAGES}))
            self._scores = self.update.new_scores
            self.values["stage"] = STAGES if key == "c" else 1
            self._follow_scores()
        elif key == "b" and stage == 1 and self._earlier:
            self._scores, self.values = self._earlier.pop()
        else:
            self.values["stage"] = max(stage + (1 if key == "space" else -1), 1)

    def facts(self) -> dict[str, float]:
        """After the update's own figures come the results of the usual slips."""
        update = self.update
        figures, alpha, p = update.figures(), update.alpha, self["prob"]
        gain, delta = update.episode_return - update.baseline, figures["chosen_delta"]
        alone = [score + delta * (i == update.action) for i, score in enumerate(update.scores)]
        return figures | {
            "with_p": alpha * gain * p,
            "without_alpha": gain * (1 - p),
            "without_slope": alpha * gain,
            "without_baseline": alpha * update.episode_return * (1 - p),
            "gap": delta - figures["other_delta"],
            "added_to_p": p + delta,
            "one_score_moved": softmax(alone)[update.action],
        }

    def draw(self, width: int, height: int, ascii_only: bool) -> Text:
        update, stage = self.update, int(self["stage"])
        working = draw_working(update, stage, ascii_only)
        parts = [working, *[Text()] * (5 - len(working.split())), draw_table(update, stage)]
        parts += [Text()] * (height > 9 + 2 * len(update.scores))
        parts.append(draw_bars(update, stage, width, ascii_only))
        if self._earlier:
            before = [softmax(scores)[update.action] for scores, _ in self._earlier[-6:]]
            chain = " → ".join(f"{p:.3f}" for p in [*before, self["prob"]])
            parts.append(readout((f"update {len(self._earlier) + 1}; p so far", chain)))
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
