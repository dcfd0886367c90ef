"""A car that must rock to climb out of a valley (Moore, 1990), in Gymnasium's two versions."""

import math
from typing import NamedTuple

from pgterm.kernels import rng
from pgterm.kernels.arrays import Doubles, Floats
from pgterm.kernels.nn.activations import clamp
from pgterm.kernels.rollout.buffer import GOING, TERMINATED


class MountainCar(NamedTuple):
    """With `continuous`, the action is a throttle that costs fuel; without, each step costs 1."""

    continuous: bool = False
    gravity: float = 0.0025
    max_speed: float = 0.07
    left_wall: float = -1.2
    right_wall: float = 0.6

    def reset(self, state: Doubles, key: int) -> None:
        state[0], state[1] = rng.uniform(key, 0, -0.6, -0.4), 0.0

    def observe(self, state: Doubles, observation: Floats) -> None:
        """Write the position and the velocity."""
        observation[0], observation[1] = state[0], state[1]

    def step(self, state: Doubles, action: Floats) -> tuple[float, int]:
        if self.continuous:
            push, goal = 0.0015 * clamp(action[0], -1.0, 1.0), 0.45
        else:
            push, goal = 0.001 * (action[0] - 1), 0.5
        speed = state[1] + push - self.gravity * math.cos(3 * state[0])
        speed = clamp(speed, -self.max_speed, self.max_speed)
        state[0] = clamp(state[0] + speed, self.left_wall, self.right_wall)
        state[1] = 0.0 if state[0] == self.left_wall and speed < 0 else speed
        arrived = state[0] >= goal and state[1] >= 0
        reward = 100.0 * arrived - 0.1 * action[0] * action[0] if self.continuous else -1.0
        return reward, TERMINATED if arrived else GOING
