"""A pole hinged on a cart (Barto, Sutton and Anderson, 1983), as in Gymnasium."""

import math
from typing import NamedTuple

from pgterm.kernels import rng
from pgterm.kernels.arrays import Doubles, Floats
from pgterm.kernels.rollout.buffer import GOING, TERMINATED


class CartPole(NamedTuple):
    gravity: float = 9.8
    total_mass: float = 1.1
    pole_mass: float = 0.1
    half_length: float = 0.5
    force: float = 10.0
    dt: float = 0.02
    track_limit: float = 2.4
    angle_limit: float = math.radians(12)

    def reset(self, state: Doubles, key: int) -> None:
        for i in range(4):
            state[i] = rng.uniform(key, i, -0.05, 0.05)

    def observe(self, state: Doubles, observation: Floats) -> None:
        """Write the cart's position and velocity, and the pole's angle and angular velocity."""
        for i in range(4):
            observation[i] = state[i]

    def step(self, state: Doubles, action: Floats) -> tuple[float, int]:
        speed, angle, spin = state[1], state[2], state[3]
        sin, cos = math.sin(angle), math.cos(angle)
        lever = self.pole_mass * self.half_length / self.total_mass
        push = (2 * action[0] - 1) * (self.force / self.total_mass) + lever * spin * spin * sin
        inertia = self.half_length * 4 / 3 - lever * cos * cos
        turning = (self.gravity * sin - cos * push) / inertia
        state[0] += self.dt * speed
        state[1] += self.dt * (push - lever * cos * turning)
        state[2] += self.dt * spin
        state[3] += self.dt * turning
        fell = abs(state[0]) > self.track_limit or abs(state[2]) > self.angle_limit
        return 1.0, TERMINATED if fell else GOING


class CartPoleNoVel(CartPole):
    """The same, with the velocities hidden. To know which way the pole is going takes memory."""

    def observe(self, state: Doubles, observation: Floats) -> None:
        """Write the cart's position and the pole's angle."""
        observation[0], observation[1] = state[0], state[2]
