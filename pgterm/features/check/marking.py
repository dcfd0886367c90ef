"""Calling a student's function in the way that it expects, and comparing what it returns."""

import inspect
import itertools
import math
import sys
import traceback
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
import numpy as np

from pgterm.errors import UsageError
from pgterm.features.check import agents
from pgterm.features.check.exercises import EXERCISES, LIST_SLIPS, Case, Exercise, Numbers, cases
from pgterm.usercode.imports import missing_library

# What people call each argument. A function with other names gets them in the documented order.
_NAMES = {
    "rewards": ("rewards", "reward", "rews", "rs", "r"),
    "values": ("values", "value", "vals", "vs", "v"),
    "dones": ("dones", "done", "terminals", "terminated", "terminal", "ends"),
    "masks": ("masks", "mask", "not_dones", "not_done", "nonterminals", "nonterminal"),
    "next_done": ("next_done",),  # with it, as in CleanRL, dones[t] marks an episode's first step
    "gamma": ("gamma", "discount", "discount_factor"),
    "lam": ("lam", "lambda", "lambd", "lmbda", "lamb", "gae_lambda", "tau"),
    "next_values": ("next_values", "next_vals"),
    "last_value": ("last_value", "next_value", "last_val", "bootstrap_value"),
    "self": ("self",),
    # CS 285's agents get their values from a critic.
    "obs": ("obs", "observations", "ob_no"),
    "q_values": ("q_values", "q_vals"),
    "episodes": ("rews_list", "rewards_list"),
}
_ROLES = {name: role for role, names in _NAMES.items() for name in names}
_STANDS_FOR = {
    "masks": {"dones"},
    "self": {"gamma", "lam"},
    "obs": {"values"},
    "episodes": {"rewards"},
}


class Report(msgspec.Struct, tag="check"):
    """What --json prints. The last five are of the smallest case that fails, if one does."""

    function: str
    like: str
    agrees: bool
    cases: int
    failed: int
    input: dict[str, Any] | None = None
    expected: Any = None
    got: Any = None
    mistake: str | None = None
    advice: str | None = None


class Unsuited(UsageError):
    """A function's parameters are not those of the exercise."""


class _Raised(str):
    """An exception in words, and the line of the student's file that raised it."""

    line = 0


class _Attempt(NamedTuple):
    case: Case
    arguments: dict[str, Any]
    got: Numbers | str  # or what went wrong
    convention: "_Convention"


def _roles(function: Callable[..., Any], name: str, exercise: Exercise) -> dict[str, str]:
    """What each of its parameters is to be given."""
    kinds = inspect.Parameter.VAR_POSITIONAL, inspect.Parameter.VAR_KEYWORD
    parameters = [x for x in inspect.signature(function).parameters.values() if x.kind not in kinds]
    usable = {*exercise.parameters, *exercise.optional, "self"}
    if "dones" in usable:
        usable |= {"masks", "next_done", "last_value"}
    if "values" in usable:
        usable |= {"next_values", "obs", "q_values", "episodes"}
    roles = {
        x.name: role
        for x in parameters
        if (role := _ROLES.get(x.name.lower().strip("_"))) in usable
    }
    given = set(roles.values())
    for role, stands_for in _STANDS_FOR.items():
        if role in given:
            given |= stands_for
    wanted = [each for each in (*exercise.parameters, *exercise.optional) if each not in given]
    for each in (x for x in parameters if x.name not in roles):
        if wanted and (each.default is each.empty or wanted[0] in exercise.parameters):
            roles[each.name] = wanted.pop(0)
    unfilled = [x.name for x in parameters if x.name not in roles and x.default is x.empty]
    # One episode needs no dones, and a plain sum of rewards no γ.
    dispensable = {"dones"} if "values" in usable else {"dones", "gamma"}
    if unfilled or set(wanted) - dispensable:
        raise Unsuited(
            f"{name} takes ({', '.join(x.name for x in parameters)}), and --like needs "
            f"({', '.join(exercise.parameters)}): see pgterm check --help"
        )
    return roles


class _Convention(NamedTuple):
    """One guess at the form in which a function takes its arguments and gives its result."""

    sequence: Callable[[Any], Any]
    flag: type  # of each of the dones
    extra_value: bool  # whether `values` ends with that of the state after the last step
    next_as_list: bool  # whether a `next_value` has an entry for each step
    as_column: bool  # whether its critic gives a row for each step
    part: int  # of a pair that it returns

    def as_critics(self, values: Numbers) -> Any:
        return self.sequence([[each] for each in values] if self.as_column else list(values))


def _arguments(roles: dict[str, str], case: Case, convention: _Convention) -> dict[str, Any]:
    shifted = "next_done" in roles.values()
    dones = [False, *case.dones[:-1]] if shifted else case.dones
    known = case._asdict() | {
        "values": case.values if convention.extra_value else case.values[:-1],
        "dones": list(map(convention.flag, dones)),
        "masks": [convention.flag(not done) for done in dones],
        "next_done": convention.flag(case.dones[-1]),
        "next_values": case.values[1:],
        "last_value": case.values[1:] if convention.next_as_list else case.values[-1],
        "self": None,
        "obs": [[float(step)] for step in range(len(dones))],
        "q_values": agents.q_values(case),
        "episodes": agents.episodes_of(case),
    }
    return {name: known[role] for name, role in roles.items()}


def _as_it_takes_them(
    function: Callable[..., Any], arguments: dict[str, Any], case: Case, convention: _Convention
) -> dict[str, Any]:
    """Fresh copies, of the convention's types. With a critic, only its values get those types."""
    roles = {name: _ROLES.get(name) for name in arguments}
    sequence = np.array if "obs" in roles.values() else convention.sequence
    copies: dict[str, Any] = {}
    for name, value in arguments.items():
        if roles[name] == "episodes":
            copies[name] = list(map(np.array, value))
        elif roles[name] == "self":
            settings = {
                attribute + ending: getattr(case, role)
                for role in ("gamma", "lam")
                for attribute in _NAMES[role]
                for ending in ("", "_")
            }
            copies[name] = agents.stand_in_for_self(function, case, settings, convention.as_critics)
        else:
            copies[name] = sequence(value) if isinstance(value, list) else value
    return copies


def _call(
    function: Callable[..., Any], arguments: dict[str, Any], case: Case, convention: _Convention
) -> Numbers | str:
    call = inspect.signature(function).bind_partial()
    try:
        call.arguments |= _as_it_takes_them(function, arguments, case, convention)
        with np.errstate(all="ignore"):
            returned = function(*call.args, **call.kwargs)
            if isinstance(returned, Iterator):
                returned = list(returned)
    except ModuleNotFoundError as error:
        raise missing_library(function.__name__, error) from error
    except (Exception, SystemExit) as error:
        frames = traceback.extract_tb(error.__traceback__)
        own = [x for x in frames if x.filename == frames[min(1, len(frames) - 1)].filename][-1]
        where = f"{Path(own.filename).name}, line {own.lineno}"
        raised = _Raised(f"{type(error).__name__}: {error} ({where})")
        raised.line = own.lineno or 0
        return raised
    if returned is None:
        return "nothing: it needs a return statement"
    try:
        if isinstance(returned, tuple) and len(returned) == 2 and np.ndim(returned[0]):
            returned = returned[convention.part]  # the advantages, beside the critic's targets
        return [float(each) for each in np.array(returned, np.float64).flat]
    except (TypeError, ValueError, RuntimeError):
        return f"a {type(returned).__name__} that does not hold numbers"


def _fits(attempt: _Attempt, expected: Numbers) -> bool:
    """Whether it gave the right count of numbers. A single one may also come once for each step."""
    got = attempt.got
    return not isinstance(got, str) and len(got) in (len(expected), len(attempt.case.rewards))


def _same(attempt: _Attempt, expected: Numbers) -> bool:
    """Whether it gave these numbers, to float32's precision."""
    return _fits(attempt, expected) and np.allclose(attempt.got, expected, rtol=1e-4, atol=1e-4)


def _conventions(roles: dict[str, str]) -> list[_Convention]:
    """Those that could suit these parameters, with the commonest first."""
    taken = set(roles.values())
    has_values = "values" in taken
    has_last = bool(taken & {"next_values", "last_value"})
    sequences: list[Callable[[Any], Any]] = [list, np.array]
    if torch := sys.modules.get("torch"):  # only if the student's file has loaded it
        sequences.append(torch.tensor)
    flags = [float, bool] if taken & {"dones", "masks"} else [float]
    extras = [False, True] if has_values and not has_last else [False]
    lists = [False, True] if has_values and "next_value" in roles else [False]
    columns = [False, True] if "obs" in taken else [False]
    parts = [0, 1] if has_values else [0]
    combined = itertools.product(parts, columns, lists, extras, flags, sequences)
    return [
        _Convention(sequence, flag, extra, as_list, as_column, part)
        for part, as_column, as_list, extra, flag, sequence in combined
    ]


def _attempts(
    function: Callable[..., Any], roles: dict[str, str], convention: _Convention
) -> list[_Attempt]:
    taken = set(roles.values())
    attempts = []
    has_last = "values" in taken and (
        convention.extra_value or bool(taken & {"next_values", "last_value"})
    )
    for case in cases(bool(taken & {"dones", "masks"}), has_last):
        if not taken & {"gamma", "self"}:
            case = case._replace(gamma=1.0)
        if "obs" in taken and len(case.rewards) == 1:  # of which `squeeze` would make a scalar
            continue
        if agents.rescales_values(function):
            case = agents.with_rescaled_values(case)
        arguments = _arguments(roles, case, convention)
        got = _call(function, arguments, case, convention)
        attempts.append(_Attempt(case, arguments, got, convention))
    return attempts


def _caution(function: Callable[..., Any], exercise: Exercise, right: list[_Attempt]) -> str | None:
    """What to say of a right function that would round its sums, given whole-number rewards."""
    case, arguments, _, convention = next(x for x in right if len(x.case.rewards) > 2)
    ones = case._replace(rewards=[1] * len(case.rewards))
    whole = {name: ones.rewards if x is case.rewards else x for name, x in arguments.items()}
    got = _call(function, whole, ones, convention)
    if _same(_Attempt(ones, whole, got, convention), exercise.compute(ones)):
        return None
    return "Take care: it fails on integer rewards, as when np.zeros_like(rewards) rounds."


def _mistake_in(attempts: list[_Attempt], exercise: Exercise) -> tuple[str, str] | None:
    """The name of a classic mistake that explains every attempt, and what to say about it."""
    for mistake in exercise.mistakes:
        if all(_same(each, mistake.compute(each.case)) for each in attempts):
            return mistake.name, mistake.says

    def has_slipped(
        attempt: _Attempt, numbers: Numbers, slip: Callable[[Numbers], Numbers]
    ) -> bool:
        at_each_step = np.broadcast_to(numbers, len(attempt.case.rewards)).tolist()
        expected = slip(at_each_step)
        return len(attempt.got) == len(expected) and _same(attempt, expected)

    for also in (None, *exercise.mistakes):
        compute = also.compute if also else exercise.compute
        for name, says, slip in LIST_SLIPS:
            if all(has_slipped(each, compute(each.case), slip) for each in attempts):
                if also:
                    return f"{also.name}, and {name}", f"{also.says}\n{says}"
                return name, says
    return None


def _as_reported(attempt: _Attempt, roles: dict[str, str], like: str) -> dict[str, Any]:
    """Its arguments, with what `self` held in place of that."""
    case = attempt.case
    shown = {x: y for x, y in attempt.arguments.items() if roles[x] not in ("self", "obs")}
    if "obs" in roles.values():
        shown["the critic's values"] = case.values[:-1]
    if "self" in roles.values():
        shown["self.gamma"] = case.gamma
        if like == "gae":
            shown["self.gae_lambda"] = case.lam
    return shown


def mark(function: Callable[..., Any], name: str, like: str) -> Report:
    """Try it on every case. It is judged under the calling convention that suits it best."""
    exercise = EXERCISES[like]

    def failures(attempts: list[_Attempt]) -> list[_Attempt]:
        return [each for each in attempts if not _same(each, exercise.compute(each.case))]

    def unsuited(attempts: list[_Attempt]) -> tuple[float, bool, float, bool]:
        misfits = [not _fits(each, exercise.compute(each.case)) for each in attempts]
        # If every convention fails, the real fault is met by the one that gets furthest.
        raised = [x.got for x in attempts if isinstance(x.got, _Raised)]
        reached = min((each.line for each in raised), default=math.inf)
        overran = any("IndexError" in each for each in raised)
        short = overran and not attempts[0].convention.extra_value
        wrong = bool(failures(attempts))
        return sum(misfits) / len(misfits), wrong, -reached, short

    roles = _roles(function, name, exercise)
    attempts = min((_attempts(function, roles, each) for each in _conventions(roles)), key=unsuited)
    if not (failed := failures(attempts)):
        caution = _caution(function, exercise, attempts)
        return Report(name, like, agrees=True, cases=len(attempts), failed=0, advice=caution)
    case, _, got, _ = failed[0]
    expected = exercise.compute(case)
    mistake, advice = _mistake_in(attempts, exercise) or (None, None)
    if not (mistake or isinstance(got, str)):
        advice = f"It should return {exercise.returns}."
    is_single = like == "discounted-return"
    return Report(
        name,
        like,
        agrees=False,
        cases=len(attempts),
        failed=len(failed),
        input=_as_reported(failed[0], roles, like),
        expected=expected[0] if is_single else expected,
        got=got[0] if is_single and not isinstance(got, str) and len(got) == 1 else got,
        mistake=mistake,
        advice=advice,
    )
