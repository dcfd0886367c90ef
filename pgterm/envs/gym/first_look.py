"""A few steps in a scratch copy of a user's environment, to learn how it behaves."""

import contextlib
import inspect
import itertools
import re
import reprlib
import statistics
import time
import warnings
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import gymnasium
import numpy as np
from gymnasium.utils.passive_env_checker import check_obs

from pgterm.envs.gym import wrappers
from pgterm.envs.gym.spaces import MISFITS
from pgterm.envs.gym.stepper import GymnasiumDynamics, Instance
from pgterm.envs.gym.wrappers import Env
from pgterm.errors import InterfaceFault, RunError, UserCodeCrash
from pgterm.kernels.arrays import Doubles
from pgterm.kernels.tape import GOING
from pgterm.usercode.fingerprints import fingerprint

_FEWEST_STEPS, _MOST_STEPS = 8, 256
_REPEATED_STEPS = 8
_OUR_ATTRIBUTES = (".observation", ".step")  # the spies and taps
_SPACES = ("observation_space", "action_space")


def check_interface(dynamics: GymnasiumDynamics, env: Env, masked: bool) -> list[str]:
    """Raise one UsageError for all that prevents training. Returns Gymnasium's lesser remarks."""
    name, remarks = dynamics.config.env, list[str]()
    # Gymnasium's routine wrappers would raise on the very faults that are looked for.
    outermost = next(x for x in wrappers.layers(env) if not isinstance(x, wrappers.ROUTINE))
    faults = [
        f"it has no {each}, so set self.{each} to one of gymnasium.spaces in __init__"
        for each in _SPACES
        if not isinstance(getattr(env, each, None), gymnasium.Space)
    ]
    if fits := not faults:
        dynamics.translate_for(env)
        dynamics.set_masked(masked)
    try:
        faults.extend(_faults(dynamics, outermost, remarks if fits else None))
    except UserCodeCrash:
        if not faults and outermost is not env.unwrapped:  # so might the user's own wrappers
            with contextlib.suppress(UserCodeCrash):
                faults.extend(_faults(dynamics, env.unwrapped, None))
        if not faults:
            raise
    if faults:
        listing = ". Also, ".join(dict.fromkeys(faults))
        raise InterfaceFault(f"--env {name} does not follow Gymnasium's interface: {listing}")
    return [*dict.fromkeys(remarks)]


def _faults(dynamics: GymnasiumDynamics, env: Env, remarks: list[str] | None) -> Iterator[str]:
    """The faults that one reset and one step show. With `remarks`, in observations too."""

    def call(method: str, *given: Any, **named: Any) -> Any:
        try:
            return getattr(env, method)(*given, **named)
        except (Exception, SystemExit) as error:
            raise UserCodeCrash(dynamics.config.env, f"{method}()", error) from error

    def misfit(method: str, observation: Any) -> Iterator[str]:
        if remarks is None:
            return
        if reason := _why_unfit(dynamics, observation):
            yield (
                f"{method}() returned the observation {reprlib.repr(observation)}, which does not "
                f"fit its observation_space, {env.observation_space}: {reason}"
            )
        elif not remarks:
            remarks.extend(_gymnasiums_remarks(observation, env.observation_space, method))

    arguments: dict[str, Any] = {"seed": 0, "options": None}
    try:
        inspect.signature(env.reset).bind(**arguments)
    except TypeError:
        arguments = {}
        yield "reset() must take a seed and options: def reset(self, *, seed=None, options=None)"
    first = call("reset", **arguments)
    if not _is_sequence(first, 2) or (
        not isinstance(first[1], Mapping)
        and remarks is not None
        and not _why_unfit(dynamics, first)
    ):
        yield f"reset() returned {_described(first)}: return two values, as in `observation, {{}}`"
    else:
        yield from misfit("reset", first[0])

    if not isinstance(space := getattr(env, "action_space", None), gymnasium.Space):
        return
    if remarks is None:
        outcome = call("step", space.sample())
    else:
        translator, legal = dynamics.translator, None
        if translator.spaces.masked and _is_sequence(first, 2):
            try:
                legal = dynamics.legal_given(first[1], wrappers.mask_method(env))
            except MISFITS as error:
                yield f"its action mask cannot be used, as {error}; --no-action-masks ignores it"
                return
        outcome = call("step", translator.unflatten(translator.plain_action(legal)))
    if _is_sequence(outcome, 4):
        yield (
            "step() returned four values, as in the old gym API: return five, `observation, "
            "reward, terminated, truncated, info`"
        )
        outcome = *outcome[:3], False, None
    if not _is_sequence(outcome, 5):
        yield (
            f"step() returned {_described(outcome)}: return `observation, reward, terminated, "
            "truncated, info`"
        )
        return
    observation, reward, terminated, truncated, _ = outcome
    if not _is_one_number(reward):
        yield (
            f"step() returned the reward {reprlib.repr(reward)}: return one number, such as a "
            "weighted sum of several, which a --wrapper can take"
        )
    if np.size(terminated) != 1 or np.size(truncated) != 1:
        yield "step() must return one True or False for each of terminated and truncated"
    elif not (terminated or truncated):
        yield from misfit("step", observation)


def _is_sequence(value: Any, length: int) -> bool:
    return isinstance(value, tuple | list) and len(value) == length


def _described(value: Any) -> str:
    if isinstance(value, tuple):
        return f"{len(value)} values"
    return "nothing" if value is None else f"only one value, of type {type(value).__name__}"


def _is_one_number(value: Any) -> bool:
    with contextlib.suppress(ValueError, TypeError):
        float(np.asarray(value).item())
        return True
    return False


def _why_unfit(dynamics: GymnasiumDynamics, observation: Any) -> str | None:
    if observation is None:
        return "only an episode's last may be None"
    try:
        flat, inputs = dynamics.translator.flatten(observation), dynamics.translator.spaces.inputs
        numbers = flat.astype(np.float64)
    except MISFITS as error:
        return str(error)
    return None if numbers.size == inputs else f"it has {numbers.size} numbers, not {inputs}"


def _gymnasiums_remarks(observation: Any, space: gymnasium.Space[Any], method: str) -> list[str]:
    with warnings.catch_warnings(record=True, action="always") as caught:
        try:
            check_obs(observation, space, method)
        except (AssertionError, AttributeError, *MISFITS) as error:
            warnings.warn(str(error), stacklevel=1)
    colours = r"\x1b\[\d+m|WARN: "
    return [re.sub(colours, "", str(each.message)).rstrip(".") for each in caught]


class Behaviour(NamedTuple):
    """What the first look learnt of an environment."""

    sample: Doubles  # observations under random actions, a row each
    outliving: list[str]  # the attributes that carry over from one episode to the next
    step_seconds: float
    reshaped: bool  # whether its wrappers may do more to rewards than rescale them


class _ObservationSpy:
    """Stands in for a wrapper's `observation`, and keeps a fingerprint of each call."""

    def __init__(self, wrapper: gymnasium.ObservationWrapper[Any, Any, Any]) -> None:
        self._observation, self.calls = wrapper.observation, list[tuple[str, str]]()
        wrapper.observation = self  # type: ignore[method-assign]

    def __call__(self, observation: Any) -> Any:
        given, made = fingerprint(observation), self._observation(observation)
        self.calls.append((given, fingerprint(made)))
        return made


class Probe:
    """Plays with random actions and fixed seeds, so that every run of a task sees the same.

    Making one plays a few steps of a first episode, which `behaviour` plays again at its end.
    """

    def __init__(self, dynamics: GymnasiumDynamics, scratch: Instance) -> None:
        self._dynamics, self._scratch = dynamics, scratch
        self._rows: list[Doubles] = []
        self._seconds: list[float] = []
        self._rewards: list[tuple[float, float]] = []  # the task's own, and the optimised
        self._spies = {
            each: _ObservationSpy(each)
            for each in wrappers.layers(scratch.env)
            if isinstance(each, gymnasium.ObservationWrapper)
        }
        self._restore_modules = dynamics.modules.save() if dynamics.modules else lambda: None
        self._first = self._first_episode()

    def _first_episode(self) -> tuple[dict[str, str], list[list[tuple[str, str]]]]:
        """The attributes after it, and each observation wrapper's calls during it."""
        for spy in self._spies.values():
            spy.calls.clear()
        self._play(0, _REPEATED_STEPS)
        return self._scratch.fingerprints(), [[*spy.calls] for spy in self._spies.values()]

    def _play(self, key: int, most_steps: int) -> int:
        """Returns the steps taken. A fault ends them, and is left for training to report."""
        dynamics, spaces = self._dynamics, self._dynamics.translator.spaces
        random = np.random.default_rng(key)
        try:
            dynamics.reset(self._scratch, key)
            for step in range(1, most_steps + 1):
                dynamics.observe(self._scratch, row := np.empty(spaces.inputs))
                self._rows += [row] if np.isfinite(row).all() else []
                if spaces.gaussian:
                    action = random.standard_normal(spaces.action_size).clip(*spaces.bounds)
                else:
                    parts = spaces.by_choice(
                        dynamics.legal(self._scratch) if spaces.masked else np.ones(spaces.outputs)
                    )
                    legal = [np.flatnonzero(part) for part in parts]
                    drawn = random.integers([*map(len, legal)])
                    action = np.array([each[i] for each, i in zip(legal, drawn, strict=True)])
                self._scratch.wrapped_total = 0.0
                started = time.perf_counter()
                reward, ending = dynamics.step(self._scratch, action.astype(np.float32))
                self._seconds.append(time.perf_counter() - started)
                if self._scratch.taps:
                    self._rewards.append((reward, self._scratch.wrapped_total))
                if ending != GOING:
                    return step
        except RunError:
            return _MOST_STEPS
        return most_steps

    def step_seconds(self) -> float:
        """The median time of its steps so far."""
        return statistics.median(self._seconds or [0.0])

    def behaviour(self) -> Behaviour:
        """Play some episodes and then the first again, to sample it and find what has changed."""
        config = self._dynamics.config
        left, key = min(max(config.batch_size // config.lanes, _FEWEST_STEPS), _MOST_STEPS), 1
        left = left if config.normalize_observations else _FEWEST_STEPS
        while left > 0:
            left, key = left - self._play(key, left), key + 1
        sample = np.array(self._rows)

        self._restore_modules()  # so that any difference now is down to this copy's own state
        (before, calls_before), (after, calls_after) = self._first, self._first_episode()
        moved = [name for name in before if before[name] != after.get(name)]
        outliving = [name for name in moved if not name.endswith(_OUR_ATTRIBUTES)]
        for wrapper, *calls in zip(self._spies, calls_before, calls_after, strict=True):
            if _has_learnt(wrapper, outliving, *calls):
                wrappers.refuse_moving_observations(config, type(wrapper).__name__)
        reshaped = wrappers.reshapes_rewards(self._scratch.env, self._rewards, outliving)
        return Behaviour(sample, outliving, self.step_seconds(), reshaped)


def _has_learnt(
    wrapper: Env, outliving: list[str], before: list[tuple[str, str]], after: list[tuple[str, str]]
) -> bool:
    """Whether it made something else of the same observations, and not just by adding noise."""
    alike = itertools.takewhile(lambda x: x[0][0] == x[1][0], zip(before, after, strict=False))
    kind = type(wrapper).__name__
    kept = [value for name, value in vars(wrapper).items() if f"{kind}.{name}" in outliving]
    noisy = any("random" in type(each).__module__ for each in kept)
    return bool(kept) and not noisy and any(one != other for one, other in alike)
