"""The stepper: one REINFORCE update in seven stages, each formula beside its numbers."""

import itertools
import random
import string
from typing import ClassVar

from pgterm.features.lessons.exhibit import Staged
from pgterm.features.lessons.reinforce_step import Update, logits_for, reinforce_step, softmax
from pgterm.ui.dials import Dial, choice
from pgterm.ui.worksheet import ProbabilityBars, Stage, Term, Worksheet, factor, plain, signed

NAMES = string.ascii_uppercase
STAGES = 7

_MOST_ACTIONS = 6
_MOST_RECALLED = 4


def _softmax_of(logits: list[float], action: int, result: float) -> str:
    powers = [f"e^{round(logit, 4) + 0.0:g}".replace("-", "−") for logit in logits]
    more = " + …" if len(logits) > 2 else ""
    return f"{powers[action]}/({powers[0]} + {powers[1]}{more}) = {plain(result)}"


def _stages(update: Update) -> list[Stage]:
    a, other = update.action, update.other
    p, grads = update.probabilities, update.grads
    taken = NAMES[a]
    advantage = update.episode_return - update.baseline
    if update.deltas[a]:
        side, change = ("above", "more") if update.deltas[a] > 0 else ("below", "less")
        outcome = f"The return was {side} the baseline, so {taken} became {change} likely."
    else:
        outcome = f"{'α (G − b)' if grads[a] else '1 − π'} is 0, so nothing moves."
    step = f"{plain(update.alpha)} × {factor(advantage)}"
    episode_return = plain(update.episode_return)

    def under_action(text: str) -> list[str]:
        return [text if each == a else "" for each in range(len(p))]

    return [
        Stage(
            "logits θ",
            [plain(x) for x in update.logits],
            [],
            "The policy keeps one score, or logit, for each action. These are what learning "
            "changes. Only their differences matter.",
        ),
        Stage(
            "softmax π",
            [plain(x) for x in p],
            [f"π({taken}) = e^θ({taken}) / Σ e^θ", f"= {_softmax_of(update.logits, a, p[a])}"],
            "The softmax turns the logits into probabilities that add up to 1.",
        ),
        Stage(
            "action taken",
            under_action("●"),
            [f"{taken} was drawn, with π = {plain(p[a])}"],
            "Only this action's outcome is seen. The others were not tried.",
        ),
        Stage(
            "return G",
            under_action(episode_return),
            [f"G − b = {episode_return} − {factor(update.baseline)} = {plain(advantage)}"],
            "The return, less any baseline b, says how far to go, and which way.",
        ),
        Stage(
            f"∇ ln π({taken})",
            [signed(x) for x in grads],
            [",  ".join(f"{int(i == a)} − {plain(p[i])} = {signed(grads[i])}" for i in (a, other))],
            "For a softmax, the gradient is 1 − π for the action taken and −π for each other. "
            "A rare action's logit moves the most.",
        ),
        Stage(
            "change in θ",
            [signed(x) for x in update.deltas],
            [f"{step} × {factor(grads[i])} = {signed(update.deltas[i])}" for i in (a, other)],
            "Multiply the three terms. What one logit gains, the others lose.",
        ),
        Stage(
            "new π",
            [plain(x) for x in update.new_probabilities],
            [_softmax_of(update.new_logits, a, update.new_probabilities[a])],
            outcome,
        ),
    ]


def _rule(update: Update, actions: list[int], theta: str) -> list[Term]:
    """The update rule, with the numbers of these actions filled in."""

    def numbers(values: list[float], sign: str = "") -> str:
        shown = ", ".join(f"{values[each] + 0.0:{sign}.3g}" for each in actions).replace("-", "−")
        return f"[{shown}]" if len(actions) > 1 else shown

    advantage = plain(update.episode_return - update.baseline)
    return [
        Term(theta, numbers(update.new_logits), known_from=6, lit_at=(7,)),
        Term("←"),
        Term(theta, numbers(update.logits), lit_at=(1, 2)),
        Term("+"),
        Term("α", plain(update.alpha), lit_at=(6,)),
        Term("·"),
        Term("(G − b)", advantage, known_from=4, lit_at=(4, 6)),
        Term("·"),
        Term(f"∇ ln π({NAMES[update.action]})", numbers(update.grads, "+"), 5, (3, 5, 6)),
    ]


def worksheet(update: Update, title: str = "One REINFORCE update") -> Worksheet:
    """The update's problem, its rule and its seven stages."""
    a = update.action
    count = len(update.logits)
    baseline = f", and the baseline is {plain(update.baseline)}" if update.baseline else ""
    problem = (
        f"The policy took {NAMES[a]}, with probability {plain(update.probabilities[a])}. The "
        f"episode returned {plain(update.episode_return)}{baseline}. α = {plain(update.alpha)}."
    )
    rules = [_rule(update, list(range(count)), "θ"), _rule(update, [a], f"θ({NAMES[a]})")]
    names = list(NAMES[:count])
    bars = ProbabilityBars(names, update.probabilities, update.new_probabilities, a, STAGES)
    return Worksheet(title, problem, rules, names, _stages(update), a, bars.draw)


class Stepper(Staged):
    """One REINFORCE update, a stage at a time. Another can be chained onto it."""

    STAGES = STAGES
    DIALS = (
        Dial("stage", "stage", 1, 1, STAGES, 1, whole=True),
        Dial("prob", "probability π", 0.25, 0.001, 0.999, 0.05),
        Dial("episode_return", "return G", 4, -1e6, 1e6, 1),
        Dial("alpha", "step size α", 0.1, 0, 1000, 0.05),
        Dial("baseline", "baseline b", 0, -1e6, 1e6, 1),
        Dial("actions", "actions", 2, 2, _MOST_ACTIONS, 1, whole=True),
        choice("taken", "taken", *NAMES[:_MOST_ACTIONS]),
    )
    ACTIONS: ClassVar = Staged.ACTIONS | {"u": "Another update"}
    FIGURES: ClassVar = {
        "θ": "The logits: one score for each action. They are this policy's parameters.",
        "π": "The policy: each action's probability, which is the softmax of the logits.",
        "α": "The step size, or learning rate.",
        "G": "The return: the sum of the episode's rewards.",
        "b": "The baseline, which is subtracted from the return. It is 0 in plain REINFORCE.",
        "∇ ln π": "The gradient of the log-probability of the action taken: the direction in θ "
        "that makes it likelier fastest.",
    }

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
        self.values["taken"] = min(self["taken"], self["actions"] - 1)
        self._follow_logits()

    def _follow_logits(self) -> None:
        self.values["prob"] = softmax(self._logits)[int(self["taken"])]

    @property
    def update(self) -> Update:
        return reinforce_step(
            self._logits,
            int(self["taken"]),
            self["episode_return"],
            self["alpha"],
            self["baseline"],
        )

    def act(self, key: str) -> None:
        stage = self["stage"]
        if key == "u" or (key == "space" and stage == STAGES):
            self._earlier.append((self._logits, self.values | {"stage": STAGES}))
            self._logits = self.update.new_logits
            self.values["stage"] = STAGES if key == "u" else 1
            self._follow_logits()
        elif key == "b" and stage == 1 and self._earlier:
            self._logits, self.values = self._earlier.pop()
        else:
            super().act(key)

    def facts(self) -> dict[str, float]:
        update = self.update
        figures = update.figures()
        alpha, p = update.alpha, self["prob"]
        gain = update.episode_return - update.baseline
        delta = update.deltas[update.action]
        alone = list(update.logits)
        alone[update.action] += delta
        return figures | {
            # What the usual slips give.
            "with_p": alpha * gain * p,
            "without_alpha": gain * (1 - p),
            "without_slope": alpha * gain,
            "without_baseline": alpha * update.episode_return * (1 - p),
            "baseline_added": alpha * (update.episode_return + update.baseline) * (1 - p),
            "step_on_gradient": alpha * (1 - p),
            "gap": delta - figures["other_delta"],
            "added_to_p": p + delta,
            "one_score_moved": softmax(alone)[update.action],
        }

    def worksheet(self) -> Worksheet:
        update = self.update
        title = "One REINFORCE update"
        if earlier := self._earlier[-_MOST_RECALLED:]:
            before = [softmax(logits)[update.action] for logits, _ in earlier]
            chain = " → ".join(f"{p:.3f}" for p in [*before, self["prob"]])
            title = f"Update {len(self._earlier) + 1}: π({NAMES[update.action]}) so far {chain}"
        return worksheet(update, title)


class Episode(Staged):
    """One short episode, with a column for each of its steps."""

    STAGES = 4
    DIALS = (Dial("stage", "stage", 1, 1, STAGES, 1, whole=True),)
    LEAST_HEIGHT = 10
    FIGURES: ClassVar = {"G": "The return: the sum of the episode's rewards."}
    _STATES, _TAKEN, _REWARDS = ("start", "next", "last"), "ABA", (3, 0, 1)

    def worksheet(self) -> Worksheet:
        rewards = [plain(x) for x in self._REWARDS]
        so_far = [plain(x) for x in itertools.accumulate(self._REWARDS)]
        rule = [Term("G", so_far[-1], known_from=4, lit_at=(4,))]
        for sign, index, reward in zip("=++", "₀₁₂", rewards, strict=True):
            rule += [Term(sign), Term(f"r{index}", reward, known_from=3, lit_at=(3,))]
        stages = [
            Stage("state", list(self._STATES), [], "The agent sees where it is."),
            Stage("action", list(self._TAKEN), [], "It draws an action from its policy."),
            Stage("reward", rewards, [], "The world pays it, and moves on to the next state."),
            Stage("sum so far", so_far, [" + ".join(rewards)], "The last sum is the return."),
        ]
        steps = [f"step {index}" for index in range(len(rewards))]
        return Worksheet("One episode", "The agent took three steps.", [rule], steps, stages)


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
