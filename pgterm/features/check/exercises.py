"""The three exercises: each one's definition, its classic mistakes, and the cases to try."""

import functools
import itertools
import random
import statistics
from collections.abc import Callable, Container, Iterator
from typing import NamedTuple

Numbers = list[float]


class Case(NamedTuple):
    """Steps of one or more episodes, end to end. `dones[t]` is true where step t ends one."""

    rewards: Numbers
    dones: list[bool]
    values: Numbers  # V(s_t), and last the value of the state after the last step
    gamma: float
    lam: float


class Mistake(NamedTuple):
    """A classic wrong answer: what it computes, and what to say about it."""

    name: str
    says: str
    compute: Callable[[Case], Numbers]


class Exercise(NamedTuple):
    """What --like names."""

    parameters: tuple[str, ...]  # in the documented order
    optional: tuple[str, ...]
    returns: str
    compute: Callable[[Case], Numbers]
    mistakes: list[Mistake]


def _sums(terms: Numbers, factor: float, dones: list[bool]) -> Numbers:
    """Σ_l factorˡ terms[t + l], as far as the end of step t's episode."""
    sums = [0.0] * len(terms)
    onward = 0.0
    for t in reversed(range(len(terms))):
        if dones[t]:
            onward = 0.0
        onward = sums[t] = terms[t] + factor * onward
    return sums


def _times(dones: list[bool]) -> list[int]:
    """Each step's time within its episode."""
    return list(itertools.accumulate(dones[:-1], lambda t, done: 0 if done else t + 1, initial=0))


def _to_go(case: Case) -> Numbers:
    return _sums(case.rewards, case.gamma, case.dones)


def _never(case: Case) -> list[bool]:
    return [False] * len(case.dones)


def _late(case: Case) -> Case:
    """With each done flag read a step late, as when it means "an episode starts here"."""
    return case._replace(dones=[*case.dones[1:], case.dones[-1]])


def _from_the_start(sums: Numbers, factor: float, dones: list[bool]) -> Numbers:
    return [factor**t * each for t, each in zip(_times(dones), sums, strict=True)]


def _next(numbers: Numbers, dones: list[bool]) -> Numbers:
    return [0.0 if done else each for each, done in zip([*numbers[1:], 0.0], dones, strict=True)]


_START = "discounting from the episode's start"
_OFF, _LEAK, _TERMINAL = "off by one", "leaking across episodes", "bootstrapping a terminal state"

_OF_SUMS = [
    Mistake(
        "no discount", "The rewards are added up without γ.", lambda c: _sums(c.rewards, 1, c.dones)
    ),
    Mistake(
        _OFF,
        "Every reward is discounted once too often: the first has the weight γ⁰ = 1, not γ.",
        lambda c: [c.gamma * each for each in _to_go(c)],
    ),
    Mistake(
        _OFF,
        "The sum starts a step late: step t's own reward belongs in it.",
        lambda c: _next(_to_go(c), c.dones),
    ),
    Mistake(
        _OFF,
        "The sum leaves out step t's own reward.",
        lambda c: [q - r for q, r in zip(_to_go(c), c.rewards, strict=True)],
    ),
    Mistake(
        _OFF,
        "The last reward is left out: the loop stops a step short.",
        lambda c: _to_go(c._replace(rewards=[*c.rewards[:-1], 0.0])),
    ),
    Mistake(
        "a fixed discount",
        "It uses γ = 0.99, whatever gamma it is given.",
        lambda c: _to_go(c._replace(gamma=0.99)),
    ),
    Mistake(
        "summing the wrong way",
        "The loop runs forwards over the rewards, so the early ones are discounted most.",
        lambda c: _sums(c.rewards[::-1], c.gamma, _never(c)),
    ),
]
_OF_TO_GO = [
    Mistake(
        _START,
        "Reward u is weighted by γ^u. From step t it should be γ^(u−t): the clock restarts at t.",
        lambda c: _from_the_start(_to_go(c), c.gamma, c.dones),
    ),
    Mistake(
        _LEAK,
        "The running sum goes on into the episode before: set it to 0 where dones[t] is true.",
        lambda c: _sums(c.rewards, c.gamma, _never(c)),
    ),
    Mistake(
        _OFF,
        "An episode is cut a step from where it ends. dones[t] means that step t is its last: "
        "use that and not dones[t + 1], and reset the sum before adding reward t, not after.",
        lambda c: _to_go(_late(c)),
    ),
    Mistake(
        "the whole return",
        "Every step gets the episode's whole return. Reward-to-go leaves out the earlier rewards.",
        lambda c: [_to_go(c)[at - t] for at, t in enumerate(_times(c.dones))],
    ),
    Mistake(
        "summing the wrong way",
        "Each step gets the rewards before it. Reward-to-go is those from it onwards.",
        lambda c: _sums(c.rewards[::-1], c.gamma, _never(c))[::-1],
    ),
    Mistake(
        _OFF,
        "The first step is left out: a loop down to 0 is range(T - 1, -1, -1).",
        lambda c: [0.0, *_to_go(c)[1:]],
    ),
]
# A GAE function often has several of these at once, so `_gae` can make any of them together.
_GAE_SLIPS = {
    "terminal": (
        _TERMINAL,
        "Where dones[t] is true there is no next state, so δ_t = r_t − V(s_t) alone.",
    ),
    "leak": (_LEAK, "The next episode's advantage is carried back: multiply it by 1 − dones[t]."),
    "late": (_OFF, "dones[t] means that step t is its episode's last: use it, not dones[t + 1]."),
    "no last": (_OFF, "The last step is left out: its advantage is its own TD error, not 0."),
    "no first": (_OFF, "The first step is left out: a loop down to 0 is range(T - 1, -1, -1)."),
    "start": (_START, "TD error u is weighted by (γλ)^u. From step t it should be (γλ)^(u−t)."),
    "no γ": ("λ without γ", "Later TD errors fade by γλ a step, not by λ alone."),
    "no λ": ("γ without λ", "Later TD errors fade by γλ a step, not by γ alone."),
    "undiscounted": (
        "no discount in the TD error",
        "δ_t = r_t + γ V(s_{t+1}) − V(s_t): the next value is discounted.",
    ),
    "no bootstrap": (
        "no bootstrapping",
        "The last step does not end its episode, so its TD error needs the last value.",
    ),
    "inverted": (
        "dones the wrong way round",
        "dones[t] is 1 where an episode ends, so what follows is multiplied by 1 − dones[t].",
    ),
    "errors": ("TD errors alone", "That is δ_t. GAE adds the later errors, each faded by γλ."),
    "forwards": (
        "summing the wrong way",
        "The loop runs forwards, so each step gets the errors before it. Start at the last step.",
    ),
    "returns": (
        "returns, not advantages",
        "That is the advantage plus V(s_t), which is a critic's target.",
    ),
    "normalised": (
        "normalising",
        "The advantages are standardised. Trainers do that afterwards: leave it out here.",
    ),
}
_MOST_SLIPS = 4


def _gae(case: Case, slips: Container[str] = ()) -> Numbers:
    """GAE, or what a function with these slips computes."""
    dones = (_late(case) if "late" in slips else case).dones
    if "inverted" in slips:
        dones = [not each for each in dones]
    values = [*case.values[:-1], 0.0] if "no bootstrap" in slips else case.values
    gamma = 1.0 if "undiscounted" in slips else case.gamma
    errors = [
        reward - value if done and "terminal" not in slips else reward + gamma * after - value
        for reward, done, value, after in zip(case.rewards, dones, values, values[1:], strict=False)
    ]
    if "no last" in slips:
        errors[-1] = 0.0
    fade = (1 if "no γ" in slips else case.gamma) * (1 if "no λ" in slips else case.lam)
    if "errors" in slips:
        fade = 0
    stops = _never(case) if "leak" in slips else dones
    order = -1 if "forwards" in slips else 1
    result = _sums(errors[::order], fade, stops[::order])[::order]
    if "start" in slips:
        result = _from_the_start(result, fade, stops)
    if "no first" in slips:
        result[0] = 0.0
    if "returns" in slips:
        result = [each + value for each, value in zip(result, values, strict=False)]
    if "normalised" in slips:
        mean, std = statistics.fmean(result), statistics.pstdev(result)
        result = [(each - mean) / (std + 1e-8) for each in result]
    return result


def _gae_mistakes() -> Iterator[Mistake]:
    """Each slip alone, and then more and more of them together."""
    for count in range(1, _MOST_SLIPS + 1):
        for slips in itertools.combinations(_GAE_SLIPS, count):
            names, advice = zip(*(_GAE_SLIPS[each] for each in slips), strict=True)
            name = ", and ".join(dict.fromkeys(names))
            yield Mistake(name, "\n".join(advice), functools.partial(_gae, slips=slips))


def _first(compute: Callable[[Case], Numbers]) -> Callable[[Case], Numbers]:
    return lambda case: compute(case)[:1]


EXERCISES = {
    "discounted-return": Exercise(
        ("rewards", "gamma"),
        (),
        "Σ_t γ^t r_t: one number, or that number at every step",
        _first(_to_go),
        [
            *(each._replace(compute=_first(each.compute)) for each in _OF_SUMS),
            Mistake("reward-to-go", "Every step should get the whole episode's return.", _to_go),
        ],
    ),
    "reward-to-go": Exercise(
        ("rewards", "gamma"),
        ("dones",),
        "Σ_{u≥t} γ^(u−t) r_u at each step t",
        _to_go,
        [*_OF_TO_GO, *_OF_SUMS],
    ),
    "gae": Exercise(
        ("rewards", "values", "dones", "gamma", "lam"),
        (),
        "Σ_l (γλ)^l δ_{t+l} at each step t, where δ_t = r_t + γ V(s_{t+1}) − V(s_t), and nothing "
        "follows a step whose dones[t] is true (lesson 5 explains it)",
        _gae,
        list(_gae_mistakes()),
    ),
}


# Mistakes in the list's order or length, which may come on top of one in its numbers.
_MISSING = "There should be a number for every step, and the {} one's is missing."
LIST_SLIPS: list[tuple[str, str, Callable[[Numbers], Numbers]]] = [
    ("reversed", "The list was built backwards, and never turned round.", lambda x: x[::-1]),
    ("a list one short", _MISSING.format("last"), lambda x: x[:-1]),
    ("a list one short", _MISSING.format("first"), lambda x: x[1:]),
    ("a list one too long", "The 0 that the sum started from is still on it.", lambda x: [*x, 0.0]),
]


def cases(with_dones: bool, with_last_value: bool) -> Iterator[Case]:
    """The cases to try. The smallest come first, in numbers that can be worked by hand.

    A function that takes no last value is given only whole episodes, and one that takes
    a last value but no dones only a part that goes on.
    """
    rewards, values = [1.0, 2.0, 4.0, 8.0], [10.0, 20.0, 40.0, 80.0, 160.0]
    inner_dones = [False, True] if with_dones else [False]
    last_dones = [True]
    if with_last_value:
        last_dones = [True, False] if with_dones else [False]

    def known(values: Numbers) -> Numbers:
        return values if with_last_value else [*values[:-1], 0.0]

    for length in range(1, len(rewards) + 1):
        for inner in itertools.product(inner_dones, repeat=length - 1):
            for last in last_dones:
                yield Case(rewards[:length], [*inner, last], known(values[: length + 1]), 0.5, 0.8)
    rng = random.Random(0)
    for length, gamma, lam in itertools.product((2, 5, 40), (1.0, 0.9, 0.6), (1.0, 0.95, 0.0)):
        drawn = [round(rng.uniform(-2, 2), 1) for _ in range(2 * length + 1)]
        dones = [with_dones and rng.random() < 0.2 for _ in range(length - 1)]
        yield Case(drawn[:length], [*dones, last_dones[0]], known(drawn[length:]), gamma, lam)
