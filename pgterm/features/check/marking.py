"""Calling a student's function in whichever way it expects, and comparing what it returns."""

import inspect
import itertools
import traceback
import types
from collections.abc import Callable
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
    "masks": ("masks", "not_dones", "nonterminals"),
    "gamma": ("gamma", "discount", "discount_factor"),
    "lam": ("lam", "lambda", "lambd", "lmbda", "lamb", "gae_lambda", "tau"),
    "next_values": ("next_values", "next_vals"),
    "last_value": ("last_value", "next_value", "last_val", "bootstrap_value"),
    "self": ("self",),
}
_KINDS: list[Callable[[Any], Any]] = [list, np.array]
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


class _Attempt(NamedTuple):
    case: Case
    arguments: dict[str, Any]
    got: Numbers | str  # or what went wrong


def _roles(function: Callable[..., Any], name: str, exercise: Exercise) -> dict[str, str]:
    """What each of its parameters is to be given."""
    kinds = inspect.Parameter.VAR_POSITIONAL, inspect.Parameter.VAR_KEYWORD
    parameters = [x for x in inspect.signature(function).parameters.values() if x.kind not in kinds]
    usable = {*exercise.parameters, *exercise.optional, "self"}
    usable |= {"masks"} if "dones" in usable else set()
    usable |= {"next_values", "last_value"} if "values" in usable else set()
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
    # GAE of a single episode needs no dones.
    if unfilled or {*wanted} - {"dones"}:
        raise UsageError(
            f"{name} takes ({', '.join(x.name for x in parameters)}), and --like needs "
            f"({', '.join(exercise.parameters)}): see pgterm check --help"
        )
    return roles


def _arguments(roles: dict[str, str], case: Case, extra_value: bool) -> dict[str, Any]:
    known = case._asdict() | {
        "values": case.values if extra_value else case.values[:-1],
        "dones": [*map(float, case.dones)],
        "masks": [1.0 - done for done in case.dones],
        "next_values": case.values[1:],
        "last_value": case.values[-1],
        "self": types.SimpleNamespace(gamma=case.gamma, gae_lambda=case.lam),
    }
    return {name: known[role] for name, role in roles.items()}


def _call(
    function: Callable[..., Any], arguments: dict[str, Any], kind: Callable[[Any], Any]
) -> Numbers | str:
    copies = {name: kind(x) if isinstance(x, list) else x for name, x in arguments.items()}
    try:
        with np.errstate(all="ignore"):
            returned = function(**copies)
    except (Exception, SystemExit) as error:
        frames = traceback.extract_tb(error.__traceback__)
        own = [x for x in frames if x.filename == frames[min(1, len(frames) - 1)].filename][-1]
        return f"{type(error).__name__}: {error} ({Path(own.filename).name}, line {own.lineno})"
    if returned is None:
        return "nothing: it needs a return statement"
    if isinstance(returned, tuple) and len(returned) == 2 and np.ndim(returned[0]):
        returned = returned[0]  # the advantages, before the critic's targets
    try:
        return [*np.array(returned, np.float64).ravel().tolist()]
    except (TypeError, ValueError, RuntimeError):
        return f"a {type(returned).__name__} that does not hold numbers"


def _same(attempt: _Attempt, expected: Numbers) -> bool:
    """To float32's precision. One number may also come once for each step."""
    got = attempt.got
    fits = not isinstance(got, str) and len(got) in (len(expected), len(attempt.case.rewards))
    return fits and np.allclose(got, expected, rtol=1e-4, atol=1e-4)


def _ways_to_call(function: Callable[..., Any], roles: dict[str, str]) -> list[list[_Attempt]]:
    """Its results from lists and from arrays, and with and without a value after the last step."""
    taken = {*roles.values()}
    has_last = bool(taken & {"next_values", "last_value"})
    extras = [False, True] if "values" in taken and not has_last else [False]
    return [
        [
            _Attempt(
                case, arguments := _arguments(roles, case, extra), _call(function, arguments, kind)
            )
            for case in cases(bool(taken & {"dones", "masks"}), has_last or extra)
        ]
        for extra, kind in itertools.product(extras, _KINDS)
    ]


def mark(function: Callable[..., Any], name: str, like: str) -> Report:
    """Try it on every case. It is judged by the way of calling it that suits it best."""
    exercise = EXERCISES[like]

    def failures(attempts: list[_Attempt], compute: Callable[[Case], Numbers]) -> list[_Attempt]:
        return [each for each in attempts if not _same(each, compute(each.case))]

    def unsuited(attempts: list[_Attempt]) -> tuple[float, bool]:
        lengths = ((x.got, (len(exercise.compute(x.case)), len(x.case.rewards))) for x in attempts)
        misfits = [isinstance(got, str) or len(got) not in wanted for got, wanted in lengths]
        return sum(misfits) / len(misfits), bool(failures(attempts, exercise.compute))

    attempts = min(_ways_to_call(function, _roles(function, name, exercise)), key=unsuited)
    if not (failed := failures(attempts, exercise.compute)):
        return Report(name, like, True, len(attempts), 0)
    case, arguments, got = failed[0]
    mistake = next((x for x in exercise.mistakes if not failures(attempts, x.compute)), None)
    expected = exercise.compute(case)
    advice = mistake.says if mistake else None
    if not (mistake or isinstance(got, str)) and len(got) not in (len(expected), len(case.rewards)):
        advice = f"It should return {exercise.returns}."
    is_single = like == "discounted-return"
    if "self" in arguments:
        own = {f"self.{key}": value for key, value in vars(arguments.pop("self")).items()}
        arguments |= own if like == "gae" else {"self.gamma": case.gamma}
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
