"""The proof of the policy gradient theorem, unrolled with numbers on a task of three states.

One weight θ sets π(A) = sigmoid(θ) in every state.
"""

from typing import ClassVar, NamedTuple

from rich.text import Text

from pgterm.features.lessons.exhibit import Staged
from pgterm.features.lessons.theorem import slope_by_nudging
from pgterm.ui.charts.looks import BLUE, ORANGE, bar
from pgterm.ui.dials import Dial
from pgterm.ui.render import RenderContext
from pgterm.ui.worksheet import Stage, Term, Worksheet, plain

STATES = START, MIDDLE, LAST = "start", "middle", "last"
END = "end"
# For A and then for B: the reward, and the next state.
MOVES = {
    START: ((0, MIDDLE), (0, LAST)),
    MIDDLE: ((4, LAST), (0, END)),
    LAST: ((4, END), (0, END)),
}
_FIRST_UNROLLED, _SUMMED = 3, 6  # stages


class Task(NamedTuple):
    """The task under one policy, with each quantity that the proof names."""

    prob: float  # of A

    def action_values(self, state: str) -> list[float]:
        """Q(s, a) = r + V(s'), for A and for B."""
        return [reward + self.value(following) for reward, following in MOVES[state]]

    def value(self, state: str) -> float:
        """V(s) = Σ_a π(a) Q(s, a)."""
        if state == END:
            return 0.0
        with_a, with_b = self.action_values(state)
        return self.prob * with_a + (1 - self.prob) * with_b

    def value_gradient(self, state: str) -> float:
        """∇V(s), found without the theorem."""
        return round(slope_by_nudging(lambda prob: Task(prob).value(state), self.prob), 8)

    def local_term(self, state: str) -> float:
        """Σ_a ∇π(a) Q(s, a). B loses the probability that A gains."""
        with_a, with_b = self.action_values(state)
        return self.prob * (1 - self.prob) * (with_a - with_b)

    def chances(self, step: int) -> list[float]:
        """The probability of being in each state after this many steps."""
        chances = {START: 1.0}
        for _ in range(step):
            before = chances
            chances = dict.fromkeys((*STATES, END), 0.0)
            for state in STATES:
                (_, after_a), (_, after_b) = MOVES[state]
                chances[after_a] += before.get(state, 0) * self.prob
                chances[after_b] += before.get(state, 0) * (1 - self.prob)
        return [chances.get(state, 0.0) for state in STATES]

    def visits(self) -> list[float]:
        """η(s): the mean number of visits to each state in an episode."""
        by_step = [self.chances(step) for step in range(len(STATES))]
        return [sum(each) for each in zip(*by_step, strict=True)]

    def weighted_terms(self, weights: list[float]) -> float:
        """The sum of the states' local terms, under these weights."""
        return sum(w * self.local_term(s) for w, s in zip(weights, STATES, strict=True))

    def still_rolled(self, step: int) -> float:
        """What is left of ∇J once the steps before this one are unrolled."""
        chances = self.chances(step)
        return sum(p * self.value_gradient(s) for p, s in zip(chances, STATES, strict=True))


def _working(task: Task, weights: list[float]) -> str:
    pairs = zip(weights, map(task.local_term, STATES), strict=True)
    products = " + ".join(f"{weight:.3g} × {term:.3g}" for weight, term in pairs if weight)
    return f"{products} = {plain(task.weighted_terms(weights))}"


def _stages(task: Task) -> list[Stage]:
    visits = task.visits()
    with_a, with_b = task.action_values(START)
    length = sum(visits)
    shares = [each / length for each in visits]
    unrolling = (
        "The start gives its own c. The rest is the next state's ∇V, as ∇Q = ∇V there.",
        "Use the product rule there too. Each state gives its c, times its chance.",
        "And once more. Now every episode has ended, so no rest is left.",
    )
    return [
        Stage(
            "value V",
            [plain(task.value(state)) for state in STATES],
            ["V = π(A) Q(A) + π(B) Q(B)"],
            "J is the start's value. θ changes it in two ways: through π, and through Q.",
        ),
        Stage(
            "local term c",
            [plain(task.local_term(state)) for state in STATES],
            [
                "c = ∇π(A) × (Q(A) − Q(B))",
                f"start: {task.prob * (1 - task.prob):.3g} × ({with_a:.3g} − {with_b:.3g})",
            ],
            "The product rule splits ∇V in two. c is the part that holds Q still.",
        ),
        *(
            Stage(
                f"chance, t={step}",
                [plain(x) for x in task.chances(step)],
                [_working(task, task.chances(step))],
                said,
            )
            for step, said in enumerate(unrolling)
        ),
        Stage(
            "visits η",
            [plain(x) for x in visits],
            [_working(task, visits)],
            "Add up each column's chances. No term needs to know how θ moves them.",
        ),
        Stage(
            "share μ",
            [plain(x) for x in shares],
            [f"μ = η / {plain(length)}"],
            "The visits add up to the mean length of an episode. Their shares add up to 1.",
        ),
    ]


def _rule(task: Task, stage: int) -> list[Term]:
    """The equation that this stage arrives at. Its left side is always found by nudging θ."""

    def lit(symbol: str, value: float) -> Term:
        return Term(symbol, plain(value), lit_at=(stage,))

    if stage == 1:
        return [Term("J", plain(task.value(START))), Term("="), lit("V(start)", task.value(START))]
    left = [Term("∇J", plain(task.value_gradient(START))), Term("=")]
    if stage == 2:
        rest = Term("Σ π ∇Q", plain(task.still_rolled(1)))
        return [*left, lit("c = Σ ∇π Q", task.local_term(START)), Term("+"), rest]
    if stage < _SUMMED:
        steps = stage - _FIRST_UNROLLED + 1
        for step in range(steps):
            part = plain(task.weighted_terms(task.chances(step)))
            left += [Term(f"t = {step}", part, lit_at=(step + _FIRST_UNROLLED,)), Term("+")]
        return [*left, Term("the rest", plain(task.still_rolled(steps)))]
    total = task.weighted_terms(task.visits())
    length = sum(task.visits())
    if stage == _SUMMED:
        return [*left, lit("Σ η c", total)]
    return [*left, lit("mean length", length), Term("·"), lit("Σ μ c", total / length)]


class Proof(Staged):
    """A stage for each line of the proof."""

    STAGES = 7
    DIALS = (
        Dial("stage", "stage", 1, 1, STAGES, 1, whole=True),
        Dial("prob", "π(A)", 0.5, 0.05, 0.95, 0.05),
    )
    FIGURES: ClassVar = {
        "∇J": "The true gradient, found by nudging θ and working out the expected return again.",
        "c": "A state's local term: how fast its value would rise with θ if each Q stood still.",
        "the rest": "The states' ∇V at the next step, each times its chance.",
        "η": "The mean number of visits to a state in an episode.",
        "μ": "The on-policy distribution: each state's share of all the steps.",
    }

    def facts(self) -> dict[str, float]:
        p = self["prob"]
        task = Task(p)
        visits = task.visits()
        with_a, with_b = task.action_values(MIDDLE)
        return {
            "true_slope": task.value_gradient(START),
            "slope_of_a": p * (1 - p),
            "length": sum(visits),
            "per_step": task.weighted_terms(visits) / sum(visits),
            **{f"value_{state}": task.value(state) for state in STATES},
            **{f"local_{state}": task.local_term(state) for state in STATES},
            **{f"visits_{state}": each for state, each in zip(STATES, visits, strict=True)},
            # What the usual slips give.
            "reward_only": p * (1 - p) * MOVES[MIDDLE][0][0],
            "gap": with_a - with_b,
            "with_p": p * (with_a - with_b),
            "direct_route": task.chances(1)[-1],
            "long_route": task.chances(2)[-1],
            "unweighted": task.weighted_terms([1] * len(STATES)),
            "states": len(STATES),
        }

    def worksheet(self) -> Worksheet:
        task = Task(self["prob"])
        title = "The policy gradient theorem"
        problem = "A goes start → middle → last, and pays 4 in each of those two. B skips a state."
        rules = [_rule(task, int(self["stage"]))]
        stages = _stages(task)
        return Worksheet(title, problem, rules, list(STATES), stages, picture=self._accounted_for)

    def _accounted_for(self, stage: int, room: RenderContext) -> list[Text]:
        """A bar for how much of the true gradient the local terms have given so far."""
        task = Task(self["prob"])
        if stage < _FIRST_UNROLLED or room.height < 2:
            return []
        truth = task.value_gradient(START)
        found = truth - task.still_rolled(stage - _FIRST_UNROLLED + 1)
        thickness = min(max(room.height // 6, 1), 4)
        width = max(room.width - 14, 1)
        rows = []
        for label, value, colour in (("true", truth, BLUE), ("so far", found, ORANGE)):
            drawn = bar(value / truth, width, colour, room)
            rows.append(Text.assemble(f"{label:>6} ", drawn, f" {plain(value)}"))
            rows += [Text.assemble(" " * 7, drawn)] * (thickness - 1)
        return rows
