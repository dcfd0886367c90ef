"""A user's class on the compiled simulator, once it is seen to do there what its Python does."""

import contextlib
import inspect
import re
import types
import warnings
from collections.abc import Hashable, Iterator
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
from pgterm.envs.gym.tables import compiled_table
from pgterm.errors import UsageError
from pgterm.kernels.arrays import CACHE_LINE, Doubles
from pgterm.kernels.compiler.foreign import pointer
from pgterm.kernels.envs.called import DRAWS, ENDING, HEADER, KEY, REWARD, Called, Random
from pgterm.kernels.rollout.buffer import GOING, RAISED, TERMINATED
from pgterm.usercode.fingerprints import fingerprint
from pgterm.usercode.numba_code import checked_helper, first_fault, plain_report

_CHECKED_STEPS = 500
_CHECKED_EPISODES = 20
_CHECKED_NUMBERS = 10**7

_MOST_RECENT = 4
_recent: dict[Hashable, dict[str, Any]] = {}

# Advice, by a pattern in Numba's report.
_HINTS = {
    "Untyped global name": "A function that it calls needs @numba.njit, and data must be an array",
    r"setattr|setitem\(readonly|modify readonly": "Whatever changes must live in `state`",
    "Unknown attribute .* of type Module": "An attribute must be a number, a tuple or an array",
    "Random": "`random` has NumPy's usual distributions, for one number at a time",
}


def compiled_version(opened: GymEnvironment, config: RunConfig) -> Environment | None:
    """The same task on the compiled simulator, if it can run there. That closes `opened`."""
    spec = opened.dynamics.spec
    spare = opened.dynamics.spare
    entry = CATALOGUE.get(config.env)
    if config.wrappers:
        return None
    if isinstance(spec.entry_point, type) and issubclass(spec.entry_point, Interpreted):
        with contextlib.closing(opened):
            parts = _compiled_class(cast(Interpreted, make(config, spec).unwrapped), opened, config)
    elif entry and entry.family == "table" and spare and not opened.dynamics.code:
        task: Any = spare.env.unwrapped
        if task.render_mode or getattr(task, "fickle_passenger", False):  # which P leaves out
            return None
        with contextlib.closing(opened):
            parts = compiled_table(task, opened.spaces, opened.dynamics.translator.legal_by_state)
    else:
        return None
    kept = ("spaces", "time_limit", "solved", "task", "conventions", "sample", "origin")
    same: dict[str, Any] = {name: getattr(opened, name) for name in kept}
    return Environment("compiled", **(same | parts))


def _constant(value: Any) -> Any:
    """Arrays are made read-only, or Numba would accept a write to one and then drop it."""
    if type(value) is tuple:
        return tuple(map(_constant, value))
    if isinstance(value, list | np.ndarray):
        with contextlib.suppress(ValueError):
            value = np.array(value)
            value.flags.writeable = False
    return checked_helper(value, {})


def _frozen(rules: object) -> Any:
    """What compiled methods get as `self`: a module, whose members Numba takes as constants."""
    frozen = types.ModuleType(type(rules).__name__)

    def bound(method: Any) -> Any:
        compiled = numba.njit(boundscheck=True)(method)
        return numba.njit(lambda *arguments: compiled(frozen, *arguments))

    vars(frozen).update(dict.fromkeys(["action_masks", "info"], numba.njit(lambda *_: None)))
    for name, value in inspect.getmembers(rules):
        is_method = inspect.ismethod(value) and value.__self__ is rules
        if not name.startswith("__"):
            setattr(frozen, name, bound(value.__func__) if is_method else _constant(value))
    return frozen


def _functions(python: Interpreted, spaces: Spaces) -> list[Any]:
    """The functions of a `Called` that this environment needs. Each works on one of `_new_rows`."""
    frozen = _frozen(python.rules)
    room = HEADER + python.rules.state_size  # where a row's state ends
    size = _row_size(python, spaces)
    inputs, outputs, parts = spaces.inputs, spaces.outputs, spaces.action_size
    infos = len(python.info_names)
    shape = python.observation_space.shape
    centre, unit = (np.broadcast_to(x, parts).astype(float) for x in (spaces.centre, spaces.unit))

    @numba.njit  # type: ignore[untyped-decorator]
    def parts_at(address: int, wanted: int) -> Any:
        """The row, its state, that many zeros, and its generator."""
        row = numba.carray(pointer(address, np.float64), size)
        for j in range(wanted):
            row[room + j] = 0.0
        random = Random(numba.carray(pointer(address, np.int64), HEADER))
        return row, row[HEADER:room], row[room : room + wanted], random

    def continuous(action: Any, numbers: Doubles) -> Any:
        for j in range(parts):
            numbers[j] = centre[j] + unit[j] * action[j]
        return numbers

    def several(action: Any, numbers: Doubles) -> Any:
        indices = numbers.view(np.int64)
        for j in range(parts):
            indices[j] = int(action[j])
        return indices

    def single(action: Any, _: Doubles) -> Any:
        return int(action[0])

    if spaces.means:
        as_taken = numba.njit(continuous)
    else:
        as_taken = numba.njit(single if np.ndim(python.rules.actions) == 0 else several)

    def reset(address: int, key: int) -> None:
        row, _, _, random = parts_at(address, 0)
        row[:room] = 0.0
        random.header[KEY], random.header[DRAWS] = key, 0
        try:
            frozen.reset(row[HEADER:room], random)
        except Exception:
            row[ENDING] = RAISED

    def observe(address: int, target: int) -> None:
        row, state, seen, _ = parts_at(address, inputs)
        try:
            frozen.observe(state, numba.carray(pointer(seen.ctypes.data, np.float64), shape))
        except Exception:
            row[ENDING] = RAISED
        origin = pointer(pointer(address, np.int64)[size - 1], np.float64)
        for j in range(inputs):
            pointer(target, np.float32)[j] = seen[j] - origin[j]

    def step(address: int, source: int) -> None:
        row, state, numbers, random = parts_at(address, parts)
        action = as_taken(pointer(source, np.float32), numbers)
        if row[ENDING] != RAISED:
            row[ENDING] = RAISED
            try:
                row[REWARD], terminated = frozen.step(state, action, random)
                row[ENDING] = TERMINATED if terminated else GOING
            except Exception:
                pass

    def action_masks(address: int, target: int) -> None:
        row, state, _, _ = parts_at(address, 0)
        legal = numba.carray(pointer(target, np.bool_), outputs)
        legal[:] = True
        try:
            frozen.action_masks(state, legal)
        except Exception:
            row[ENDING] = RAISED

    def info(address: int, target: int) -> None:
        _, state, numbers, _ = parts_at(address, infos)
        try:
            frozen.info(state, numbers)
        except Exception:
            numbers[:] = np.nan
        for j in range(infos):
            pointer(target, np.float32)[j] = numbers[j]

    functions: list[Any] = [reset, observe, step]
    if spaces.masked:
        functions.append(action_masks)
    if infos:
        functions.append(info)
    return functions


def _row_size(python: Interpreted, spaces: Spaces) -> int:
    room = max(spaces.inputs, spaces.action_size, len(python.info_names))
    return int(HEADER + python.rules.state_size + room + CACHE_LINE // 8)


def _new_rows(count: int, size: int, origin: Doubles) -> Doubles:
    """Each has a header, the state, room for a method's numbers, and last the origin's address.

    The origin differs from seed to seed, so it is not compiled in.
    """
    rows = np.zeros((count, size))
    rows.view(np.int64)[:, -1] = origin.ctypes.data
    return rows


def _compiled(function: Any, env: str) -> Any:
    try:
        with warnings.catch_warnings(action="ignore", category=NumbaWarning):
            code = numba.cfunc("void(int64, int64)")(function)
    except (NumbaError, UnsupportedBytecodeError) as error:
        hints = (hint for sign, hint in _HINTS.items() if re.search(sign, plain_report(error)))
        raise UsageError(
            f"Numba cannot compile {env}'s {function.__name__}{first_fault(error)}. "
            f"{next(hints, 'Keep to numbers, arrays, math and NumPy')}. --stepper gymnasium runs "
            "it as it is, in Python."
        ) from error
    if re.search("numba_get_(np|py)_random_state", code.inspect_llvm()):
        raise UsageError(
            f"{env}'s {function.__name__} draws from a global generator, which no seed reaches "
            "in compiled code: draw from the `random` that reset and step are given"
        )
    return code


def _codes_for(python: Interpreted, opened: GymEnvironment, env: str) -> dict[str, Any]:
    """Its compiled functions by name. That takes a second, so a tuning's trials share them."""
    members = inspect.getmembers(python.rules, lambda member: not inspect.ismethod(member))
    constants = {name: value for name, value in members if not name.startswith("__")}
    key = python.kind, repr(opened.task), fingerprint([constants, opened.spaces])
    if key not in _recent:
        if len(_recent) == _MOST_RECENT:
            del _recent[next(iter(_recent))]
        functions = _functions(python, opened.spaces)
        _recent[key] = {function.__name__: _compiled(function, env) for function in functions}
    return _recent[key]


def _compiled_class(
    python: Interpreted, opened: GymEnvironment, config: RunConfig
) -> dict[str, Any]:
    """An Environment's parts. Raises UsageError if the compiled code differs from the Python."""
    size = _row_size(python, opened.spaces)
    inputs = opened.spaces.inputs
    origin = np.zeros(inputs) if opened.origin is None else np.array(opened.origin, float)
    codes = _codes_for(python, opened, config.env)
    with contextlib.suppress(_BothRaise), opened.dynamics.playing(aside=True):
        for where, expected, found in _both_ways(python, opened, codes, origin):
            scale = np.abs(np.nan_to_num(expected)).max(initial=0)
            if not np.allclose(expected, found, rtol=1e-5, atol=1e-9 * scale, equal_nan=True):
                raise UsageError(
                    f"{config.env}'s {where} is {expected} in Python, and {found} once compiled. "
                    "There a list is an array, a whole number has 64 bits and no negative power, "
                    "and only `state` can change: mend that, or use --stepper gymnasium"
                )

    def new_states(count: int, _codes: object = codes) -> Doubles:  # this keeps the code alive
        return _new_rows(count, size, origin)

    methods = ("reset", "observe", "step", "action_masks", "info")
    return {
        "dynamics": Called(*(codes[name].address if name in codes else 0 for name in methods)),
        "new_states": new_states,
        # As whole numbers, since the bits of a random stream's key may spell NaN.
        "numbers_of": lambda states: states.view(np.int64)[:, : HEADER + python.rules.state_size],
        "info_names": python.info_names,
    }


class _BothRaise(Exception):
    """The environment has a fault of its own, which training will report."""


def _both_ways(
    python: Interpreted, opened: GymEnvironment, codes: dict[str, Any], origin: Doubles
) -> Iterator[tuple[str, Any, Any]]:
    """What each method gives in Python and compiled, from the same state, action and draws."""
    rules = python.rules
    spaces = opened.spaces
    (row,) = _new_rows(1, _row_size(python, spaces), origin)
    state = np.zeros(rules.state_size)
    compiled_state = row[HEADER : HEADER + rules.state_size]
    random = Random(np.zeros(HEADER, np.int64))
    action_generator = np.random.default_rng(0)

    def call(name: str, compiled_argument: int, *arguments: Any) -> Any:
        codes[name].ctypes(row.ctypes.data, compiled_argument)
        try:
            with np.errstate(all="ignore"):
                return getattr(rules, name)(state, *arguments)
        except Exception as error:
            if row[ENDING] == RAISED:
                raise _BothRaise from error
            raise UsageError(
                f"{opened.dynamics.config.env}'s {name} raises {error!r} in Python {when}, and "
                "not once compiled: mend that"
            ) from error

    left = min(_CHECKED_STEPS, _CHECKED_NUMBERS // len(row))
    for key in range(_CHECKED_EPISODES):
        when = f"at the start of episode {key + 1}"
        state[:] = 0
        random.header[KEY], random.header[DRAWS] = key, 0
        call("reset", key, random)
        yield f"state after reset, {when},", state, compiled_state
        for age in range(1, min(opened.time_limit, left) + 1):
            when = f"at step {age} of episode {key + 1}"
            left -= 1
            compiled_state[:] = state  # or rounding could grow from step to step
            seen, compiled_seen = np.zeros(spaces.inputs), np.zeros(spaces.inputs, np.float32)
            call("observe", compiled_seen.ctypes.data, seen.reshape(python.observation_space.shape))
            yield f"observation from observe, {when},", seen - origin, compiled_seen
            legal, compiled_legal = np.ones((2, spaces.outputs), bool)
            if spaces.masked:
                call("action_masks", compiled_legal.ctypes.data, legal)
                yield f"mask from action_masks, {when},", legal, compiled_legal
            if python.info_names:
                numbers = np.zeros(len(python.info_names))
                compiled_numbers = numbers.astype(np.float32)
                call("info", compiled_numbers.ctypes.data, numbers)
                yield f"info, {when},", numbers, compiled_numbers
            action = spaces.random_action(action_generator, legal)
            taken = opened.dynamics.translator.unflatten(action)
            reward, terminated = call("step", action.ctypes.data, taken, random)
            yield f"reward from step, {when},", float(reward), row[REWARD]
            yield f"`terminated` from step, {when},", bool(terminated), row[ENDING] != GOING
            yield f"state after step, {when},", state, compiled_state
            if terminated:
                break
