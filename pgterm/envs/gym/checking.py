"""The environment check: a few steps in a scratch copy, to learn how an environment behaves."""

import contextlib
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
from pgterm.envs.gym.instance import Instance
from pgterm.envs.gym.simulator import GymnasiumDynamics, MaskFault
from pgterm.envs.gym.spaces import MISFITS
from pgterm.envs.gym.wrappers import Env
from pgterm.errors import InterfaceFault, RunError, UserCodeCrash
from pgterm.kernels.arrays import Doubles
from pgterm.kernels.rollout.buffer import GOING

_FEWEST_STEPS, _MOST_STEPS = 8, 256
_MOST_PIXELS = 10**6


def check_interface(dynamics: GymnasiumDynamics, env: Env, masked: bool) -> list[str]:
    """Raise one UsageError for all that prevents training. Returns Gymnasium's lesser remarks."""
    # The routine wrappers would raise on the very faults that are looked for.
    outermost = next(x for x in wrappers.layers(env) if not isinstance(x, wrappers.ROUTINE))
    faults = [
        f"it has no {space}, so set self.{space} to one of gymnasium.spaces in __init__"
        for space in ("observation_space", "action_space")
        if not isinstance(getattr(env, space, None), gymnasium.Space)
    ]
    has_spaces = not faults
    if has_spaces:
        dynamics.translate_for(env, masked)
    remarks: list[str] = []
    try:
        faults.extend(_faults(dynamics, outermost, remarks if has_spaces else None))
    except UserCodeCrash:
        if not faults and outermost is not env.unwrapped:  # so might the user's own wrappers
            with contextlib.suppress(UserCodeCrash):
                faults.extend(_faults(dynamics, env.unwrapped, None))
        if not faults:
            raise
    if faults:
        listing = ". Also, ".join(dict.fromkeys(faults))
        name = dynamics.config.env
        raise InterfaceFault(f"--env {name} does not follow Gymnasium's interface: {listing}")
    return list(dict.fromkeys(remarks))


def _faults(dynamics: GymnasiumDynamics, env: Env, remarks: list[str] | None) -> Iterator[str]:
    """The faults that one reset and one step show.

    Given a list for Gymnasium's `remarks`, it also checks the observations and the action mask.
    """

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

    arguments = {"seed": 0} if wrappers.takes(env.reset, seed=0) else {}
    if not arguments:
        yield "reset() must take a seed: def reset(self, *, seed=None, options=None)"
    first = call("reset", **arguments)
    is_pair = _is_sequence(first, 2)
    # An observation of two parts also looks like a pair.
    may_be_bare = is_pair and remarks is not None and not isinstance(first[1], Mapping)
    if not is_pair or (may_be_bare and not _why_unfit(dynamics, first)):
        yield f"reset() returned {_described(first)}: return two values, as in `observation, {{}}`"
    else:
        yield from misfit("reset", first[0])

    if not isinstance(space := getattr(env, "action_space", None), gymnasium.Space):
        return
    if remarks is None:
        outcome = call("step", space.sample())
    else:
        begun = Instance(env, tapped=False)
        if is_pair:
            begun.observation, begun.info = first
        try:
            action = dynamics.plain_action(begun)
        except MaskFault as error:
            why = error.__cause__
            yield f"its action mask cannot be used, as {why}; --no-action-masks ignores it"
            return
        outcome = call("step", dynamics.translator.unflatten(action))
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
        size = dynamics.translator.flatten(observation).astype(np.float64).size
    except MISFITS as error:
        return str(error)
    inputs = dynamics.translator.spaces.inputs
    return None if size == inputs else f"it has {size} numbers, not {inputs}"


def _gymnasiums_remarks(observation: Any, space: gymnasium.Space[Any], method: str) -> list[str]:
    with warnings.catch_warnings(record=True, action="always") as caught:
        try:
            check_obs(observation, space, method)
        except (AssertionError, AttributeError, *MISFITS) as error:
            warnings.warn(str(error), stacklevel=1)
    colours = r"\x1b\[\d+m|WARN: "
    return [re.sub(colours, "", str(each.message)).rstrip(".") for each in caught]


class Behaviour(NamedTuple):
    sample: Doubles  # observations under random actions, a row each
    moved: set[str]  # the attributes and variables that differed after the same episode
    step_seconds: float
    rewards: list[tuple[float, float]]  # the task's own, and the optimised


class Probe:
    """Plays with random actions and fixed seeds, so that every run of a task sees the same.

    Making one plays a few steps of a first episode, which `behaviour` plays again at its end.
    """

    def __init__(self, dynamics: GymnasiumDynamics, scratch: Instance) -> None:
        self._dynamics = dynamics
        self._scratch = scratch
        self._rows: list[Doubles] = []
        self._seconds: list[float] = []
        self._rewards: list[tuple[float, float]] = []
        self.first = self._first_episode()

    def _first_episode(self) -> dict[str, str]:
        """Play it, and return the fingerprints of the state that it leaves."""
        self._play(0, _FEWEST_STEPS)
        code = self._dynamics.code
        return (code.fingerprints() if code else {}) | self._scratch.fingerprints()

    def _play(self, key: int, most_steps: int) -> int:
        """Returns the steps taken. A fault ends them, and is left for training to report."""
        dynamics = self._dynamics
        copy = self._scratch
        spaces = dynamics.translator.spaces
        random = np.random.default_rng(key)
        try:
            dynamics.reset(copy, key)
            for step in range(1, most_steps + 1):
                observation = np.empty(spaces.inputs)
                dynamics.observe(copy, observation)
                if np.isfinite(observation).all():
                    self._rows.append(observation)
                legal = dynamics.legal(copy) if spaces.masked else np.ones(spaces.logits)
                action = spaces.random_action(random, legal)
                copy.wrapped_total = 0.0
                started = time.perf_counter()
                reward, ending = dynamics.step(copy, action)
                self._seconds.append(time.perf_counter() - started)
                self._rewards.append((reward, copy.wrapped_total if copy.taps else reward))
                if ending != GOING:
                    return step
        except RunError:
            return _MOST_STEPS
        return most_steps

    def step_seconds(self) -> float:
        return statistics.median(self._seconds or [0.0])

    def behaviour(self) -> Behaviour:
        """Play some episodes and then the first again, to sample it and find what has changed."""
        config = self._dynamics.config
        steps = config.batch_size // config.copies if config.normalize_observations else 0
        if picture := self._dynamics.translator.spaces.picture:  # whose pixels are many samples
            steps = min(steps, _MOST_PIXELS // picture.size)
        left = min(max(steps, _FEWEST_STEPS), _MOST_STEPS)
        key = 1
        while left > 0:
            left -= self._play(key, left)
            key += 1
        sample = np.array(self._rows)
        again = self._first_episode()
        moved = {name for name, _ in self.first.items() ^ again.items()}
        return Behaviour(sample, moved, self.step_seconds(), self._rewards)
