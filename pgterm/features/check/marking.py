"""Calling a student's function in whichever way it expects, and comparing what it returns."""

import inspect
import itertools
import math
import sys
import traceback
import types
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
import numpy as np

from pgterm.errors import UsageError
from pgterm.features.check.exercises import EXERCISES, Case, Exercise, Numbers, cases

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
}
_ROLES = {name: role for role, names in _NAMES.items() for name in names}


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


class _Raised(str):
    """An exception in words, and the line of the student's file that raised it."""

    line = 0


class _Attempt(NamedTuple):
    case: Case
    arguments: dict[str, Any]
    got: Numbers | str  # or what went wrong
    way: "_Way"


def _roles(function: Callable[..., Any], name: str, exercise: Exercise) -> dict[str, str]:
    """What each of its parameters is to be given."""
    kinds = inspect.Parameter.VAR_POSITIONAL, inspect.Parameter.VAR_KEYWORD
    parameters = [x for x in inspect.signature(function).parameters.values() if x.kind not in kinds]
    usable = {*exercise.parameters, *exercise.optional, "self"}
    usable |= {"masks", "next_done", "last_value"} if "dones" in usable else set()
    usable |= {"next_values"} if "values" in usable else set()
    roles = {
        x.name: role
        for x in parameters
        if (role := _ROLES.get(x.name.lower().strip("_"))) in usable
    }
    given = {*roles.values(), *["dones"] * ("masks" in roles.values())}
    given |= {"gamma", "lam"} if "self" in given else set()
    wanted = [each for each in (*exercise.parameters, *exercise.optional) if each not in given]
    for each in (x for x in parameters if x.name not in roles):
        if wanted and (each.default is each.empty or wanted[0] in exercise.parameters):
            roles[each.name] = wanted.pop(0)
    unfilled = [x.name for x in parameters if x.name not in roles and x.default is x.empty]
    # One episode needs no dones, and a plain sum of rewards no γ.
    if unfilled or {*wanted} - {"dones", *["gamma"] * ("values" not in usable)}:
        raise UsageError(
            f"{name} takes ({', '.join(x.name for x in parameters)}), and --like needs "
            f"({', '.join(exercise.parameters)}): see pgterm check --help"
        )
    return roles


class _Way(NamedTuple):
    """One way in which a function may expect its numbers."""

    sequence: Callable[[Any], Any]
    flag: type  # of each of the dones
    extra_value: bool  # whether `values` ends with that of the state after the last step
    next_as_list: bool  # whether a `next_value` has an entry for each step
    part: int  # of a pair that it returns


def _arguments(roles: dict[str, str], case: Case, way: _Way) -> dict[str, Any]:
    shifted = "next_done" in roles.values()
    dones = [False, *case.dones[:-1]] if shifted else case.dones
    known = case._asdict() | {
        "values": case.values if way.extra_value else case.values[:-1],
        "dones": [*map(way.flag, dones)],
        "masks": [way.flag(not done) for done in dones],
        "next_done": way.flag(case.dones[-1]),
        "next_values": case.values[1:],
        "last_value": case.values[1:] if way.next_as_list else case.values[-1],
        "self": None,
    }
    return {name: known[role] for name, role in roles.items()}


def _stand_in_for_self(function: Callable[..., Any], case: Case) -> Any:
    """An object of the method's class, made without its constructor, that knows γ and λ."""
    owner = getattr(function, "__globals__", {}).get(function.__qualname__.partition(".")[0])
    made = object.__new__(owner) if isinstance(owner, type) else types.SimpleNamespace()
    for role in ("gamma", "lam"):
        vars(made).update(
            dict.fromkeys([*_NAMES[role], *(f"{x}_" for x in _NAMES[role])], getattr(case, role))
        )
    return made


def _call(
    function: Callable[..., Any], arguments: dict[str, Any], case: Case, way: _Way
) -> Numbers | str:
    copies = {name: way.sequence(x) if isinstance(x, list) else x for name, x in arguments.items()}
    call = inspect.signature(function).bind_partial()
    try:
        call.arguments |= copies | (
            {"self": _stand_in_for_self(function, case)} if "self" in copies else {}
        )
        with np.errstate(all="ignore"):
            returned = function(*call.args, **call.kwargs)
            returned = [*returned] if isinstance(returned, Iterator) else returned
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
            returned = returned[way.part]  # the advantages, beside the critic's targets
        return [*np.array(returned, np.float64).ravel().tolist()]
    except (TypeError, ValueError, RuntimeError):
        return f"a {type(returned).__name__} that does not hold numbers"


def _same(attempt: _Attempt, expected: Numbers) -> bool:
    """To float32's precision. One number may also come once for each step."""
    got = attempt.got
    fits = not isinstance(got, str) and len(got) in (len(expected), len(attempt.case.rewards))
    return fits and np.allclose(got, expected, rtol=1e-4, atol=1e-4)


def _ways(roles: dict[str, str]) -> list[_Way]:
    """The commonest comes first. PyTorch's tensors are tried if the student has loaded it."""
    taken, torch = {*roles.values()}, sys.modules.get("torch")
    has_values, has_last = "values" in taken, bool(taken & {"next_values", "last_value"})
    sequences = [list, np.array, *([torch.tensor] if torch else [])]
    flags = [float, bool][: 1 + bool(taken & {"dones", "masks"})]
    either = [False, True]
    extras = either[: 1 + (has_values and not has_last)]
    lists = either[: 1 + (has_values and "next_value" in roles)]
    combined = itertools.product(range(1 + has_values), lists, extras, flags, sequences)
    return [_Way(*each[::-1]) for each in combined]


def _attempts(function: Callable[..., Any], roles: dict[str, str], way: _Way) -> list[_Attempt]:
    taken, attempts = {*roles.values()}, []
    has_last = "values" in taken and (
        way.extra_value or bool(taken & {"next_values", "last_value"})
    )
    for case in cases(bool(taken & {"dones", "masks"}), has_last):
        case = case if taken & {"gamma", "self"} else case._replace(gamma=1.0)
        arguments = _arguments(roles, case, way)
        attempts.append(_Attempt(case, arguments, _call(function, arguments, case, way), way))
    return attempts


def _caution(function: Callable[..., Any], exercise: Exercise, right: list[_Attempt]) -> str | None:
    """What to say of a right function that would round its sums, given whole-number rewards."""
    case, arguments, _, way = next(x for x in right if len(x.case.rewards) > 2)
    ones = case._replace(rewards=[1] * len(case.rewards))
    whole = {name: ones.rewards if x is case.rewards else x for name, x in arguments.items()}
    if _same(_Attempt(ones, whole, _call(function, whole, ones, way), way), exercise.compute(ones)):
        return None
    return "Take care: it fails on integer rewards, as when np.zeros_like(rewards) rounds."


def mark(function: Callable[..., Any], name: str, like: str) -> Report:
    """Try it on every case. It is judged by the way of calling it that suits it best."""
    exercise = EXERCISES[like]

    def failures(attempts: list[_Attempt], compute: Callable[[Case], Numbers]) -> list[_Attempt]:
        return [each for each in attempts if not _same(each, compute(each.case))]

    def unsuited(attempts: list[_Attempt]) -> tuple[float, bool, float, bool]:
        lengths = ((x.got, (len(exercise.compute(x.case)), len(x.case.rewards))) for x in attempts)
        misfits = [isinstance(got, str) or len(got) not in wanted for got, wanted in lengths]
        # If every way fails, the real fault is met by the one that gets furthest.
        raised = [x.got for x in attempts if isinstance(x.got, _Raised)]
        reached = min((each.line for each in raised), default=math.inf)
        short = not attempts[0].way.extra_value and any("IndexError" in each for each in raised)
        wrong = bool(failures(attempts, exercise.compute))
        return sum(misfits) / len(misfits), wrong, -reached, short

    roles = _roles(function, name, exercise)
    attempts = min((_attempts(function, roles, way) for way in _ways(roles)), key=unsuited)
    if not (failed := failures(attempts, exercise.compute)):
        return Report(
            name, like, True, len(attempts), 0, advice=_caution(function, exercise, attempts)
        )
    case, arguments, got, _ = failed[0]
    explaining = (
        each for each in exercise.mistakes if all(_same(x, each.compute(x.case)) for x in attempts)
    )
    mistake = next(explaining, None)
    expected = exercise.compute(case)
    advice = mistake.says if mistake else None
    if not (mistake or isinstance(got, str)):
        advice = f"It should return {exercise.returns}."
    is_single = like == "discounted-return"
    if "self" in arguments:
        del arguments["self"]
        arguments |= {"self.gamma": case.gamma} | (
            {"self.gae_lambda": case.lam} if like == "gae" else {}
        )
    return Report(
        name,
        like,
        agrees=False,
        cases=len(attempts),
        failed=len(failed),
        input=arguments,
        expected=expected[0] if is_single else expected,
        got=got[0] if is_single and not isinstance(got, str) and len(got) == 1 else got,
        mistake=mistake.name if mistake else None,
        advice=advice,
    )
