"""Two hanging links, driven only at the joint between them (Sutton, 1996), as in Gymnasium."""

import math
from typing import NamedTuple

from pgterm.kernels import rng
from pgterm.kernels.arrays import Doubles, Floats
from pgterm.kernels.compiler.jit import helper, inline
from pgterm.kernels.nn.activations import clamp
from pgterm.kernels.rollout.buffer import GOING, TERMINATED

# The angles at the shoulder and the elbow, then their rates.
Motion = tuple[float, float, float, float]


@helper
def _rates(motion: Motion, torque: float, gravity: float) -> Motion:
    """For links of unit mass, length and moment of inertia, with their weight in the middle."""
    shoulder, elbow, shoulder_spin, elbow_spin = motion
    sin, cos = math.sin(elbow), math.cos(elbow)
    inertia, coupling = 3.5 + cos, 1.25 + 0.5 * cos
    lower_load = 0.5 * gravity * math.sin(shoulder + elbow)
    whirl = sin * elbow_spin * (0.5 * elbow_spin + shoulder_spin)
    upper_load = 1.5 * gravity * math.sin(shoulder) + lower_load - whirl
    drive = torque + coupling / inertia * upper_load - 0.5 * sin * shoulder_spin**2 - lower_load
    elbow_gain = drive / (1.25 - coupling * coupling / inertia)
    return shoulder_spin, elbow_spin, -(coupling * elbow_gain + upper_load) / inertia, elbow_gain


@inline
def _ahead(now: Motion, dt: float, rate: Motion) -> Motion:
    return (
        now[0] + dt * rate[0],
        now[1] + dt * rate[1],
        now[2] + dt * rate[2],
        now[3] + dt * rate[3],
    )


class Acrobot(NamedTuple):
    gravity: float = 9.8
    dt: float = 0.2
    max_shoulder_spin: float = 4 * math.pi
    max_elbow_spin: float = 9 * math.pi

    def reset(self, state: Doubles, key: int) -> None:
        for i in range(4):
            state[i] = rng.uniform(key, i, -0.1, 0.1)

    def observe(self, state: Doubles, observation: Floats) -> None:
        for i in range(2):
            observation[2 * i], observation[2 * i + 1] = math.cos(state[i]), math.sin(state[i])
            observation[4 + i] = state[2 + i]

    def step(self, state: Doubles, action: Floats) -> tuple[float, int]:
        now = state[0], state[1], state[2], state[3]
        torque = action[0] - 1.0
        # One step of fourth-order Runge-Kutta.
        first = _rates(now, torque, self.gravity)
        second = _rates(_ahead(now, self.dt / 2, first), torque, self.gravity)
        third = _rates(_ahead(now, self.dt / 2, second), torque, self.gravity)
        fourth = _rates(_ahead(now, self.dt, third), torque, self.gravity)
        for i in range(4):
            state[i] += self.dt / 6 * (first[i] + 2 * second[i] + 2 * third[i] + fourth[i])
        state[2] = clamp(state[2], -self.max_shoulder_spin, self.max_shoulder_spin)
        state[3] = clamp(state[3], -self.max_elbow_spin, self.max_elbow_spin)
        if -math.cos(state[0]) - math.cos(state[0] + state[1]) > 1:
            return 0.0, TERMINATED
        return -1.0, GOING
