"""The stepper for any Gymnasium environment: the same three methods, in Python."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import gymnasium
import numpy as np

from pgterm.config import RunConfig
from pgterm.envs.catalogue import DEFAULT_TIME_LIMIT
from pgterm.envs.environment import Environment
from pgterm.envs.gym_making import make
from pgterm.envs.gym_spaces import Translator
from pgterm.envs.mujoco_warnings import instability_check
from pgterm.errors import EnvironmentCrash, RunError, notice
from pgterm.kernels.arrays import Floats
from pgterm.kernels.tape import GOING, TERMINATED, TIME_LIMIT, UNSTABLE

_SEEDS = 2**31  # environments pass theirs on to np.random.seed, or to C

# An observation too large for float32 gets a message of its own.
warnings.filterwarnings("ignore", "overflow encountered in cast", module=__name__)


@dataclass
class Instance:
    """One copy of the environment, and what it last showed."""

    env: gymnasium.Env[Any, Any]
    unstable: Callable[[], Any]
    observation: Any = None


class GymnasiumDynamics:
    def __init__(self, config: RunConfig, first: gymnasium.Env[Any, Any]) -> None:
        self._config = config
        self._unused = [first]
        self._made = [first]
        self.translator = Translator(config.env, first.observation_space, first.action_space)

    def new_states(self, count: int) -> list[Instance]:
        envs = [self._unused.pop() if self._unused else self._make() for _ in range(count)]
        return [Instance(env, instability_check(env.unwrapped)) for env in envs]

    def _make(self) -> gymnasium.Env[Any, Any]:
        self._made.append(make(self._config))
        return self._made[-1]

    def close(self) -> None:
        while self._made:
            try:
                self._made.pop().close()
            except (Exception, SystemExit) as error:  # the run is over, and none the worse
                notice("%s", EnvironmentCrash(self._config.env, "close()", error))

    def reset(self, state: Instance, key: int) -> None:
        try:
            state.observation, _ = state.env.reset(seed=key % _SEEDS)
        except (Exception, SystemExit) as error:
            raise EnvironmentCrash(self._config.env, "reset()", error) from error

    def observe(self, state: Instance, observation: Floats) -> None:
        try:
            observation[:] = self.translator.flatten(state.observation).reshape(len(observation))
        except (ValueError, TypeError, IndexError, KeyError) as error:
            raise RunError(
                f"{self._config.env} gave an observation that does not fit its observation_space, "
                f"{state.env.observation_space}: {error}"
            ) from error

    def step(self, state: Instance, action: Floats) -> tuple[float, int]:
        try:
            outcome = state.env.step(self.translator.unflatten(action))
            state.observation, reward, terminated, truncated, _ = outcome
            reward = float(np.asarray(reward).item())
            ending = TERMINATED if terminated else TIME_LIMIT if truncated else GOING
        except (Exception, SystemExit) as error:
            raise EnvironmentCrash(self._config.env, "step()", error) from error
        return reward, UNSTABLE if state.unstable() else ending


def open_gymnasium(config: RunConfig) -> Environment:
    env = make(config)
    dynamics = GymnasiumDynamics(config, env)
    assert env.spec is not None
    limit, solved = config.ep_len or env.spec.max_episode_steps, env.spec.reward_threshold
    if not limit:
        limit = DEFAULT_TIME_LIMIT
        notice(
            "%s has no time limit, so episodes end at %d steps; --ep-len changes that.",
            config.env,
            limit,
        )
    return Environment(
        "gymnasium",
        dynamics.translator.spaces,
        int(limit),
        None if solved is None else float(solved),
        dynamics,
        dynamics.new_states,
        close=dynamics.close,
    )
