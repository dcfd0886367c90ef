"""A pendulum whose motor is too weak to lift it in one swing, as in Gymnasium."""

import math
from typing import NamedTuple

from pgterm.kernels import rng
from pgterm.kernels.arrays import Doubles, Floats
from pgterm.kernels.nn.activations import clamp
from pgterm.kernels.rollout.buffer import GOING


class Pendulum(NamedTuple):
    """A rod of unit mass and length. Its angle is measured from upright."""

    gravity: float = 10.0
    max_torque: float = 2.0
    max_spin: float = 8.0
    dt: float = 0.05

    def reset(self, state: Doubles, key: int) -> None:
        state[0] = rng.uniform(key, 0, -math.pi, math.pi)
        state[1] = rng.uniform(key, 1, -1.0, 1.0)

    def observe(self, state: Doubles, observation: Floats) -> None:
        observation[0], observation[1] = math.cos(state[0]), math.sin(state[0])
        observation[2] = state[1]

    def step(self, state: Doubles, action: Floats) -> tuple[float, int]:
        angle, spin = state[0], state[1]
        torque = clamp(action[0], -self.max_torque, self.max_torque)
        tilt = angle - math.tau * math.floor(angle / math.tau + 0.5)
        cost = tilt * tilt + 0.1 * spin * spin + 0.001 * torque * torque
        spin += self.dt * (1.5 * self.gravity * math.sin(angle) + 3 * torque)
        state[1] = clamp(spin, -self.max_spin, self.max_spin)
        state[0] += self.dt * state[1]
        return -cost, GOING
