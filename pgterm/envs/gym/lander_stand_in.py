"""The compiled lander as a Gymnasium environment, for playing a policy where Box2D is missing."""

from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces

from pgterm.kernels.envs import lander
from pgterm.kernels.rollout.acting import step_alone
from pgterm.kernels.rollout.tape import TERMINATED


class CompiledLander(gymnasium.Env[Any, Any]):
    """The compiled lander as a Gymnasium environment, for where Box2D is missing."""

    metadata = {"render_fps": round(1 / lander.DT)}  # noqa: RUF012

    def __init__(self, continuous: bool = False) -> None:
        self.continuous, self.states = continuous, lander.new_states(1)
        self.observation_space = spaces.Box(-np.inf, np.inf, (8,), np.float32)
        self.action_space = (
            spaces.Box(-1, 1, (2,), np.float32) if continuous else spaces.Discrete(4)
        )

    def _advance(self, key: int, action: Any) -> tuple[Any, float, int]:
        observation, action = np.empty(8, np.float32), np.array(action, np.float32, ndmin=1)
        env = lander.Lander(self.continuous)
        return observation, *step_alone(env, self.states, key, action, observation)

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        return self._advance(int(self.np_random.integers(2**63)), 0)[0], {}

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        observation, reward, ending = self._advance(-1, action)
        return observation, reward, ending == TERMINATED, False, {}
