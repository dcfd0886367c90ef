"""pgterm's own tasks as Gymnasium environments, to play a policy in, or to wrap."""

from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces
from gymnasium.envs.classic_control import CartPoleEnv

from pgterm.kernels.envs import crumbs, lander
from pgterm.kernels.rollout.acting import step_alone
from pgterm.kernels.rollout.buffer import TERMINATED

_Outcome = tuple[Any, float, bool, bool, dict[str, Any]]


class CartPoleNoVel(CartPoleEnv):
    """Gymnasium's CartPole, which shows only the cart's position and the pole's angle."""

    def __init__(self, **arguments: Any) -> None:
        super().__init__(**arguments)
        whole: Any = self.observation_space
        self.observation_space = spaces.Box(whole.low[::2], whole.high[::2])

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        observation, info = super().reset(seed=seed, options=options)
        return observation[::2].copy(), info

    def step(self, action: Any) -> _Outcome:
        observation, reward, terminated, truncated, info = super().step(action)  # type: ignore[no-untyped-call]
        return observation[::2].copy(), reward, terminated, truncated, info


class _Compiled(gymnasium.Env[Any, Any]):
    dynamics: Any
    states: Any

    def _advance(self, key: int, action: Any) -> tuple[Any, float, int]:
        """Start the episode that `key` decides, or take a step if it is -1."""
        space = self.observation_space
        observation = np.empty(space.shape or (), space.dtype)
        stored = observation.ravel().view(np.float32)
        action = np.array(action, np.float32, ndmin=1)
        return observation, *step_alone(self.dynamics, self.states, key, action, stored)

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        return self._advance(int(self.np_random.integers(2**63)), 0)[0], {}

    def step(self, action: Any) -> _Outcome:
        observation, reward, ending = self._advance(-1, action)
        return observation, reward, ending == TERMINATED, False, {}


class CompiledLander(_Compiled):
    """The compiled lander, for where Box2D is missing."""

    metadata = {"render_modes": [], "render_fps": round(1 / lander.DT)}  # noqa: RUF012

    def __init__(self, continuous: bool = False) -> None:
        self.continuous = continuous
        self.dynamics = lander.Lander(continuous)
        self.states = lander.new_states(1)
        self.observation_space = spaces.Box(-np.inf, np.inf, (8,), np.float32)
        self.action_space = (
            spaces.Box(-1, 1, (2,), np.float32) if continuous else spaces.Discrete(4)
        )


class Crumbs(_Compiled):
    metadata = {"render_modes": [], "render_fps": 6}  # noqa: RUF012

    def __init__(self) -> None:
        self.dynamics = crumbs.Crumbs()
        self.states = np.zeros((1, crumbs.NUMBERS), np.int64)
        shape = crumbs.SIDE, crumbs.SIDE, crumbs.CHANNELS
        self.observation_space = spaces.Box(0, 255, shape, np.uint8)
        self.action_space = spaces.Discrete(4)

    def _advance(self, key: int, action: Any) -> tuple[Any, float, int]:
        if action not in self.action_space:  # the kernel indexes by it
            raise ValueError(f"{action!r} is not in {self.action_space}")
        self.picture, reward, ending = super()._advance(key, action)
        return self.picture, reward, ending
