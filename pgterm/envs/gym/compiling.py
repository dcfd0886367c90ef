"""Compiling two kinds of Python environment: a table of transitions, and a user's class."""

import contextlib
import inspect
import re
import types
import warnings
from typing import Any, cast

import numba
import numpy as np
from numba.core.errors import NumbaError, NumbaWarning, UnsupportedBytecodeError

from pgterm.config import RunConfig
from pgterm.envs.catalogue import CATALOGUE
from pgterm.envs.environment import Environment, Spaces
from pgterm.envs.gym.environment import GymEnvironment
from pgterm.envs.gym.protocol import Interpreted
from pgterm.envs.gym.registry import make
from pgterm.errors import UsageError
from pgterm.kernels.arrays import CACHE_LINE, Doubles
from pgterm.kernels.envs import STATE_SIZE
from pgterm.kernels.envs.called import DRAWS, ENDING, HEADER, KEY, REWARD, Called, Random
from pgterm.kernels.envs.table import CELL, NUMBERS, Table
from pgterm.kernels.foreign import pointer
from pgterm.kernels.tape import GOING, RAISED, TERMINATED
from pgterm.usercode.numba_reports import first_fault, plain_report

# By what Numba's report says.
_HINTS = {
    "Untyped global name": "A function that it calls needs @numba.njit, and data must be an array",
    r"setattr|setitem\(readonly|modify readonly": "Whatever changes must live in `state`",
    "Unknown attribute .* of type Module": "An attribute must be a number, a tuple or an array",
    "Random": "`random` has random, uniform, normal and integers, for one number at a time",
}


def compiled_version(opened: GymEnvironment, config: RunConfig) -> Environment | None:
    """The same task on the compiled stepper, if it can run there. That closes `opened`."""
    parts: dict[str, Any]
    spec, entry, spare = opened.dynamics.spec, CATALOGUE.get(config.env), opened.dynamics.spare
    if config.wrappers:
        return None
    if isinstance(spec.entry_point, type) and issubclass(spec.entry_point, Interpreted):
        with contextlib.closing(opened):
            rules = cast(Interpreted, make(config, spec).unwrapped).rules
            parts = _users(rules, opened, config.env)
    elif entry and entry.family == "table" and spare and not opened.dynamics.modules:
        task: Any = spare.env.unwrapped
        if task.render_mode or getattr(task, "fickle_passenger", False):  # which P leaves out
            return None
        with contextlib.closing(opened):
            parts = {
                "spaces": opened.spaces._replace(one_hot=True),
                "dynamics": _table(task, opened.dynamics.translator.legal_by_state),
                "new_states": lambda count: np.zeros((count, STATE_SIZE), np.int64),
                "numbers_of": lambda states: states[:, : len(NUMBERS)],
                "are_states": lambda rows: {*rows[:, CELL].tolist()} <= task.P.keys(),
                "runs_on_gpu": not opened.task,
            }
    else:
        return None
    kept = ("spaces", "time_limit", "solved", "task", "sample", "origin")
    same: dict[str, Any] = {name: getattr(opened, name) for name in kept}
    return Environment("compiled", step_seconds=1e-7, **(same | parts))


def _table(task: Any, legal: Any) -> Table:
    """P[state][action] lists each outcome's probability, next state, reward and termination."""
    most = max(len(outcomes) for row in task.P.values() for outcomes in row.values())
    table = np.zeros((4, len(task.P), task.action_space.n, most))
    for state, row in task.P.items():
        for action, outcomes in row.items():
            table[:, state, action, : len(outcomes)] = np.transpose(outcomes)
    probabilities, successors, rewards, terminated = table
    return Table(
        starts=np.cumsum(task.initial_state_distrib, dtype=np.float64),
        outcomes=probabilities.cumsum(axis=-1),
        successors=successors.astype(np.int64),
        rewards=rewards,
        endings=np.where(terminated, TERMINATED, GOING).astype(np.int64),
        legal=(np.ones(table.shape[1:3]) if legal is None else legal).astype(np.uint8),
    )


def _constant(value: Any) -> Any:
    """Arrays are made read-only, or Numba would accept a write to one and then drop it."""
    if type(value) is tuple:
        return tuple(map(_constant, value))
    if isinstance(value, list | np.ndarray):
        with contextlib.suppress(ValueError):
            value = np.array(value)
            value.flags.writeable = False
    return value


def _frozen(rules: object) -> Any:
    """What compiled methods get as `self`: a module, whose members Numba takes as constants."""
    frozen = types.ModuleType(type(rules).__name__)

    def bound(method: Any) -> Any:
        compiled = numba.njit(boundscheck=True)(method)
        return numba.njit(lambda *arguments: compiled(frozen, *arguments))

    for name, value in inspect.getmembers(rules):
        is_method = inspect.ismethod(value) and value.__self__ is rules
        if not name.startswith("__"):
            setattr(frozen, name, bound(value.__func__) if is_method else _constant(value))
    return frozen


def _functions(rules: Any, spaces: Spaces, origin: Doubles) -> list[Any]:
    """`Called`'s three functions. A row holds a header, the state, an observation and an action."""
    frozen, inputs, action_size = _frozen(rules), spaces.inputs, spaces.action_size
    seen = HEADER + rules.state_size
    applied, size = seen + inputs, seen + inputs + action_size
    centre, unit = (
        np.broadcast_to(x, action_size).astype(float) for x in (spaces.centre, spaces.unit)
    )

    @numba.njit  # type: ignore[untyped-decorator]
    def parts_at(address: int) -> Any:
        header = numba.carray(pointer(address, np.int64), HEADER)
        return numba.carray(pointer(address, np.float64), size), Random(header)

    @numba.njit  # type: ignore[untyped-decorator]
    def continuous(row: Doubles, action: Any) -> Any:
        for j in range(action_size):
            row[applied + j] = centre[j] + unit[j] * action[j]
        return row[applied:]

    in_env_units = continuous if spaces.gaussian else numba.njit(lambda _, action: int(action[0]))

    def reset(address: int, key: int) -> None:
        row, random = parts_at(address)
        for j in range(size):
            row[j] = 0.0
        random.header[KEY], random.header[DRAWS] = key, 0
        try:
            frozen.reset(row[HEADER:seen], random)
        except Exception:
            row[ENDING] = RAISED

    def observe(address: int, target: int) -> None:
        row, observation = parts_at(address)[0], pointer(target, np.float32)
        for j in range(inputs):
            row[seen + j] = 0.0
        try:
            frozen.observe(row[HEADER:seen], row[seen:applied])
        except Exception:
            row[ENDING] = RAISED
        for j in range(inputs):
            observation[j] = row[seen + j] - origin[j]

    def step(address: int, source: int) -> None:
        row, random = parts_at(address)
        action = in_env_units(row, pointer(source, np.float32))
        if row[ENDING] != RAISED:
            row[ENDING] = RAISED
            try:
                row[REWARD], terminated = frozen.step(row[HEADER:seen], action, random)
                row[ENDING] = TERMINATED if terminated else GOING
            except Exception:
                pass

    return [reset, observe, step]


def _users(rules: Any, opened: GymEnvironment, env: str) -> dict[str, Any]:
    spaces, compiled = opened.spaces, []
    origin = np.zeros(spaces.inputs) if opened.origin is None else opened.origin
    for function in _functions(rules, spaces, origin):
        try:
            with warnings.catch_warnings(action="ignore", category=NumbaWarning):
                compiled.append(numba.cfunc("void(int64, int64)")(function))
        except (NumbaError, UnsupportedBytecodeError) as error:
            raise UsageError(_explained(error, env, function.__name__)) from error
        if re.search("numba_get_(np|py)_random_state", compiled[-1].inspect_llvm()):
            raise UsageError(
                f"{env}'s {function.__name__} draws from a global generator, which no seed reaches "
                "in compiled code: draw from the `random` that reset and step are given"
            )
    size = HEADER + rules.state_size + spaces.inputs + spaces.action_size + CACHE_LINE // 8

    def new_states(count: int, _code: object = compiled) -> Doubles:  # which must outlive its uses
        return np.zeros((count, size))

    return {
        "dynamics": Called(*(each.address for each in compiled)),
        "new_states": new_states,
        # As whole numbers, since the bits of a random stream's key may spell NaN.
        "numbers_of": lambda states: states.view(np.int64)[:, : HEADER + rules.state_size],
    }


def _explained(error: Exception, env: str, method: str) -> str:
    usual = "Keep to numbers, arrays, math and NumPy"
    hint = next(
        (said for sign, said in _HINTS.items() if re.search(sign, plain_report(error))), usual
    )
    return (
        f"Numba cannot compile {env}'s {method}{first_fault(error)}. "
        f"{hint}. --stepper gymnasium runs it as it is, in Python."
    )
