"""Gymnasium's MuJoCo tasks, with the physics called from inside the rollout kernel.

They all pay for moving forward and staying healthy, and charge for effort and contact, so one
type with different numbers covers them. A state is a row of addresses: of an MjData's
`FIELDS`, of its warning counters, and of the MjData itself.
"""

from typing import NamedTuple

import numpy as np

from pgterm.kernels import rng
from pgterm.kernels.activations import clamp
from pgterm.kernels.arrays import Doubles, Floats, Ints
from pgterm.kernels.foreign import call, pointer
from pgterm.kernels.jit import inline
from pgterm.kernels.tape import GOING, TERMINATED, UNSTABLE

FIELDS = ("qpos", "qvel", "ctrl", "cfrc_ext", "xpos", "xipos", "cinert", "cvel", "qfrc_actuator")
_QPOS, _QVEL, _CTRL, _CONTACT_FORCES = range(4)
_WARNINGS, _DATA = len(FIELDS), len(FIELDS) + 1


class Engine(NamedTuple):
    """The addresses of an MjModel and of MuJoCo's functions, and the sizes to go with them."""

    model: int
    mj_resetData: int
    mj_forward: int
    mj_step: int
    mj_rnePostConstraint: int
    velocities: int
    contact_forces: int
    warnings: int


@inline
def _weighted_sum(weights: Doubles, address: int) -> float:
    values, total = pointer(address, np.float64), 0.0
    for i in range(len(weights)):
        total += weights[i] * values[i]
    return total


class Robot(NamedTuple):
    """A MuJoCo task's constants. A state is the addresses of one simulation's arrays."""

    engine: Engine
    frame_skip: int
    rest_pose: Doubles
    reset_noise: float
    gaussian_velocities: bool
    observed: Ints  # rows of (field, start, stop)
    observed_limits: Doubles  # each row's values are clipped to ± this
    progress_field: int
    progress_weights: Doubles  # the reward for moving is the rise in this weighted sum
    healthy_range: Doubles  # [2, positions and velocities]
    healthy_reward: float
    falling_reward: float
    control_cost: float
    contact_cost: float
    contact_force_limit: float
    contact_cost_limit: float

    def reset(self, state: Ints, key: int) -> None:
        """Start at the rest pose, with noise."""
        engine, noise, count = self.engine, self.reset_noise, len(self.rest_pose)
        call(engine.mj_resetData, engine.model, state[_DATA])
        positions, velocities = pointer(state[_QPOS], np.float64), pointer(state[_QVEL], np.float64)
        for i in range(count):
            positions[i] = self.rest_pose[i] + rng.uniform(key, i, -noise, noise)
        for i in range(engine.velocities):
            if self.gaussian_velocities:
                velocities[i] = noise * rng.normal(key, count + i)
            else:
                velocities[i] = rng.uniform(key, count + i, -noise, noise)
        call(engine.mj_forward, engine.model, state[_DATA])

    def observe(self, state: Ints, observation: Floats) -> None:
        """Write the observed parts of the simulation's fields."""
        filled = 0
        for part in range(len(self.observed)):
            values = pointer(state[self.observed[part, 0]], np.float64)
            limit = self.observed_limits[part]
            for i in range(self.observed[part, 1], self.observed[part, 2]):
                observation[filled] = clamp(values[i], -limit, limit)
                filled += 1

    def step(self, state: Ints, action: Floats) -> tuple[float, int]:
        """Simulate `frame_skip` steps under an action. Returns the reward and the ending."""
        engine, controls = self.engine, pointer(state[_CTRL], np.float64)
        reward = -_weighted_sum(self.progress_weights, state[self.progress_field])
        for i in range(len(action)):
            controls[i] = action[i]
            reward -= self.control_cost * controls[i] * controls[i]
        for _ in range(self.frame_skip):
            call(engine.mj_step, engine.model, state[_DATA])
        reward += _weighted_sum(self.progress_weights, state[self.progress_field])

        # A simulation that blows up resets itself and carries on; only its counters tell.
        counters = pointer(state[_WARNINGS], np.int32)
        for i in range(engine.warnings):
            if counters[2 * i]:
                return 0.0, UNSTABLE

        if self.contact_cost:
            call(engine.mj_rnePostConstraint, engine.model, state[_DATA])
            forces, squares = pointer(state[_CONTACT_FORCES], np.float64), 0.0
            for i in range(engine.contact_forces):
                squares += min(abs(forces[i]), self.contact_force_limit) ** 2
            reward -= min(self.contact_cost * squares, self.contact_cost_limit)

        positions, velocities = pointer(state[_QPOS], np.float64), pointer(state[_QVEL], np.float64)
        count = len(self.rest_pose)
        for i in range(count + engine.velocities):
            value = positions[i] if i < count else velocities[i - count]
            if not self.healthy_range[0, i] < value < self.healthy_range[1, i]:
                return reward + self.falling_reward, TERMINATED
        return reward + self.healthy_reward, GOING
