"""A user's class with `reset`, `observe` and `step`, run as a Gymnasium environment in Python.

That is how it gets its environment check, is played, and is debugged. `compiling.py` makes it fast.
"""

import contextlib
import inspect
import math
import numbers
import re
import reprlib
from collections.abc import Iterator
from typing import Any, ClassVar

import gymnasium
import numpy as np
from gymnasium import spaces
from gymnasium.envs.registration import EnvSpec

from pgterm.errors import UsageError
from pgterm.usercode.numba_code import checked_class

MOST_NUMBERS = 1_000_000  # in a state or an observation

_METHODS = {
    "reset": ("state", "random"),
    "observe": ("state", "observation"),
    "step": ("state", "action", "random"),
    "action_masks": ("state", "legal"),
    "info": ("state", "numbers"),
}
_OPTIONAL = ("action_masks", "info")


class Interpreted(gymnasium.Env[Any, Any]):
    """Each user's class gets a subclass of this, which names it as `kind`."""

    kind: ClassVar[type]

    def __init__(self, **arguments: Any) -> None:
        self.rules = rules = checked_class(self.kind)(**arguments)
        shape = np.ravel(rules.observation_size).tolist()
        self.observation_space = spaces.Box(-np.inf, np.inf, shape, np.float64)
        self.action_space = _action_space(rules.actions)
        self.info_names = tuple(rules.info_names) if hasattr(rules, "info") else ()
        self._state = np.zeros(rules.state_size)

    def _observation(self) -> Any:
        observation = np.zeros(self.rules.observation_size)
        self.rules.observe(self._state, observation)
        return observation

    def _info(self) -> dict[str, Any]:
        info: dict[str, Any] = {}
        if self.info_names:
            numbers = np.zeros(len(self.info_names))
            self.rules.info(self._state, numbers)
            info |= zip(self.info_names, numbers.tolist(), strict=True)
        if hasattr(self.rules, "action_masks"):
            info["action_mask"] = np.ones(np.sum(self.rules.actions), bool)
            self.rules.action_masks(self._state, info["action_mask"])
        return info

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        self._state[:] = 0
        self.rules.reset(self._state, self.np_random)
        return self._observation(), self._info()

    def step(self, action: Any) -> tuple[Any, Any, bool, bool, dict[str, Any]]:
        reward, terminated = self.rules.step(self._state, action, self.np_random)
        return self._observation(), reward, bool(terminated), False, self._info()


def _is_count(value: object, most: int) -> bool:
    return isinstance(value, numbers.Integral) and 1 <= int(value) <= most


def _is_size(value: Any) -> bool:
    sides = value if isinstance(value, tuple | list) and 1 <= len(value) <= 3 else [value]
    return all(_is_count(x, MOST_NUMBERS) for x in sides) and math.prod(sides) <= MOST_NUMBERS


def _action_space(actions: Any) -> Any:
    """None if `actions` is not a count, a list of counts, or some pairs of bounds."""
    if _is_count(actions, MOST_NUMBERS):
        return spaces.Discrete(actions)
    with contextlib.suppress(TypeError, ValueError):
        if np.ndim(actions) == 1 and all(_is_count(each, MOST_NUMBERS) for each in actions):
            return spaces.MultiDiscrete(actions) if len(actions) else None
        low, high = np.array(actions, np.float64, ndmin=2).T
        if low.ndim == 1 and len(low) and (low < high).all():
            return spaces.Box(low, high, dtype=np.float64)
    return None


def _faults(rules: object) -> Iterator[str]:
    for name, arguments in _METHODS.items():
        if name in _OPTIONAL and not hasattr(rules, name):
            continue
        try:
            inspect.signature(getattr(rules, name, None)).bind(*arguments)  # type: ignore[arg-type]
        except TypeError:
            yield f"it needs `def {name}(self, {', '.join(arguments)})`"
    if not _is_count(getattr(rules, "state_size", None), MOST_NUMBERS):
        yield f"set state_size to a whole number from 1 to {MOST_NUMBERS:,}"
    if not _is_size(getattr(rules, "observation_size", None)):
        yield (
            f"set observation_size to a whole number from 1 to {MOST_NUMBERS:,}, or to the "
            "(rows, columns, channels) of a picture of no more"
        )
    if (space := _action_space(getattr(rules, "actions", None))) is None:
        yield "set actions to how many there are, a list of such counts, or of (low, high) bounds"
    if hasattr(rules, "action_masks") and isinstance(space, spaces.Box):
        yield "continuous actions can have no action_masks"
    names = getattr(rules, "info_names", None)
    has_names = isinstance(names, list | tuple) and set(map(type, names)) == {str}
    if hasattr(rules, "info") and not has_names:
        yield "set info_names to a list of the names of the numbers that `info` fills in"
    if not _is_count(getattr(rules, "time_limit", 1), 10**7):
        yield "set time_limit to a whole number of steps from 1 to 10,000,000, or leave it out"
    if not isinstance(getattr(rules, "solved", 0), numbers.Real):
        yield "set solved to a return, or leave it out"


def _rebinds_last_argument(method: Any) -> bool:
    """As `observation = state.copy()` does, which leaves the caller's array at zeros."""
    name = method.__code__.co_varnames[method.__code__.co_argcount - 1]
    return bool(re.search(rf"^\s*{name}\s*=(?!=)", inspect.getsource(method), re.MULTILINE))


def _faults_in_use(rules: Any) -> Iterator[str]:
    """The faults that one reset and one step show. Exceptions are left to `checking.py`."""
    state = np.zeros(rules.state_size)
    random = np.random.default_rng(0)
    space = _action_space(rules.actions)
    action = np.clip(0.0, space.low, space.high) if isinstance(space, spaces.Box) else space.start
    with contextlib.suppress(Exception):
        if rules.reset(state, random) is not None:
            yield "reset must fill in `state`, and return nothing"
        returned = rules.observe(state, np.zeros(rules.observation_size))
        if returned is not None or _rebinds_last_argument(rules.observe):
            yield "observe must write in place, as by `observation[:] = state`, and return nothing"
        outcome = rules.step(state, action, random)
        is_pair = isinstance(outcome, tuple) and len(outcome) == 2
        if not is_pair or np.ndim(outcome[0]) or isinstance(outcome[1], float):
            yield f"step must return `reward, terminated`, not {reprlib.repr(outcome)}"


def follows_protocol(kind: object) -> bool:
    is_plain = isinstance(kind, type) and not issubclass(kind, gymnasium.Env)
    return is_plain and hasattr(kind, "step") and not hasattr(kind, "action_space")


def spec_for(env: str, rules: object) -> EnvSpec:
    """A registration for the class of `rules`. Raises one UsageError for all its faults."""
    if faults := list(_faults(rules)) or list(_faults_in_use(rules)):
        raise UsageError(
            f"--env {env} is neither a gymnasium.Env nor a whole compiled environment: "
            + "; ".join(faults)
        )
    kind = type(rules)
    maker: Any = type(kind.__name__, (Interpreted,), {"kind": kind, "__module__": kind.__module__})
    return EnvSpec(
        kind.__name__,
        maker,
        reward_threshold=getattr(rules, "solved", None),
        max_episode_steps=getattr(rules, "time_limit", None),
    )
