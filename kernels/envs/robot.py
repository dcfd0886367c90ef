"""Gymnasium's MuJoCo tasks, on either engine: `physics/planar.py`, or MuJoCo itself.

They all pay for moving forward and staying healthy, and charge for effort and contact, so one
type with different numbers covers them. Both engines are called by address. A state is a row of
addresses too: of a simulation's `FIELDS`, of any warning counters, and of the whole simulation.
"""

import math
from typing import NamedTuple

import numpy as np

from pgterm.kernels import rng
from pgterm.kernels.arrays import Doubles, Floats, Ints
from pgterm.kernels.compiler.foreign import call, pointer
from pgterm.kernels.compiler.jit import helper, inline
from pgterm.kernels.nn.activations import clamp
from pgterm.kernels.physics.planar import LANES
from pgterm.kernels.rollout.acting import Slots
from pgterm.kernels.rollout.buffer import GOING, TERMINATED, UNSTABLE

FIELDS = (
    *("qpos", "qvel", "ctrl", "cfrc_ext", "xpos", "xipos", "cinert", "cvel"),
    *("qfrc_actuator", "qfrc_constraint", "site_xpos"),
)
_QPOS, _QVEL, _CTRL, _CONTACT_FORCES = range(4)
_WARNINGS, _SIMULATION = len(FIELDS), len(FIELDS) + 1

AS_IT_IS, SINE, COSINE = range(3)  # how a part of a field is observed

_LARGEST_STABLE = 1e10  # as in MuJoCo


class Engine(NamedTuple):
    """The addresses of one engine's functions, and the sizes to go with them. The other's are 0."""

    velocities: int
    step_one: int = 0
    step_lanes: int = 0
    state_size: int = 0
    model: int = 0
    mj_resetData: int = 0
    mj_forward: int = 0
    mj_step: int = 0
    mj_rnePostConstraint: int = 0
    contact_forces: int = 0
    warnings: int = 0


class Readings(NamedTuple):
    """Some single numbers of a simulation, with two constants for each."""

    places: Ints  # rows of (field, index)
    constants: Doubles


class Robot(NamedTuple):
    """A MuJoCo task's constants."""

    engine: Engine
    frame_skip: int
    rest_pose: Doubles
    reset_noise: float
    gaussian_velocities: bool
    observed: Ints  # rows of (field, start, stop, how)
    observed_limits: Doubles  # each row's values are clipped to ± this
    progress_field: int
    progress_weights: Doubles  # the reward for moving is the rise in this weighted sum
    healthy: Readings  # each must lie between its low and its high
    costs: Readings  # each costs weight × (reading − aim)², given as (aim, weight)
    healthy_reward: float
    falling_reward: float
    control_cost: float
    contact_cost: float
    contact_force_limit: float
    contact_cost_limit: float

    def reset(self, state: Ints, key: int) -> None:
        engine = self.engine
        noise = self.reset_noise
        count = len(self.rest_pose)
        if engine.model:
            call(engine.mj_resetData, (engine.model, state[_SIMULATION]))
        for i in range(engine.state_size):
            pointer(state[_SIMULATION], np.float64)[i] = 0.0
        positions, velocities = pointer(state[_QPOS], np.float64), pointer(state[_QVEL], np.float64)
        for i in range(count):
            positions[i] = self.rest_pose[i] + rng.uniform(key, i, -noise, noise)
        for i in range(engine.velocities):
            if self.gaussian_velocities:
                velocities[i] = noise * rng.normal(key, count + i)
            else:
                velocities[i] = rng.uniform(key, count + i, -noise, noise)
        if engine.model:
            call(engine.mj_forward, (engine.model, state[_SIMULATION]))

    def observe(self, state: Ints, observation: Floats) -> None:
        filled = 0
        for part in range(len(self.observed)):
            values = pointer(state[self.observed[part, 0]], np.float64)
            limit, how = self.observed_limits[part], self.observed[part, 3]
            for i in range(self.observed[part, 1], self.observed[part, 2]):
                if how == AS_IT_IS:
                    observation[filled] = clamp(values[i], -limit, limit)
                elif how == SINE:
                    observation[filled] = math.sin(values[i])
                else:
                    observation[filled] = math.cos(values[i])
                filled += 1

    def step(self, state: Ints, action: Floats) -> tuple[float, int]:
        reward = _apply(self, state, action)
        simulate(self, state)
        return _judge(self, state, reward)

    def step_slots(self, states: Ints, slots: Slots, count: int) -> None:
        """`step` for each slot, with the planar engine's SIMD lanes filled."""
        copies = slots.copies
        last = count - 1
        for slot in range(count):
            slots.rewards[slot] = _apply(self, states[copies[slot]], slots.actions[slot])
        alone = 1 if count % LANES == 1 else 0  # how many are simulated one by one
        if self.engine.model:
            alone = count
        for slot in range(0, count - alone, LANES):
            four = (  # any spare lanes repeat the last slot's work
                states[copies[slot], _SIMULATION],
                states[copies[slot + 1], _SIMULATION],
                states[copies[min(slot + 2, last)], _SIMULATION],
                states[copies[min(slot + 3, last)], _SIMULATION],
            )
            call(self.engine.step_lanes, four)
        for slot in range(count - alone, count):
            simulate(self, states[copies[slot]])
        for slot in range(count):
            reward, ending = _judge(self, states[copies[slot]], slots.rewards[slot])
            if slots.endings[slot] == GOING:
                slots.rewards[slot], slots.endings[slot] = reward, ending


@inline
def _progress(robot: Robot, state: Ints) -> float:
    weights = robot.progress_weights
    total = 0.0
    values = pointer(state[robot.progress_field], np.float64)
    for i in range(len(weights)):
        total += weights[i] * values[i]
    return total


@inline
def _apply(robot: Robot, state: Ints, action: Floats) -> float:
    """Set the controls. Returns the part of the reward that is known before the step."""
    controls = pointer(state[_CTRL], np.float64)
    reward = -_progress(robot, state)
    for i in range(len(action)):
        controls[i] = action[i]
        reward -= robot.control_cost * controls[i] * controls[i]
    return reward


@inline
def simulate(robot: Robot, state: Ints) -> None:
    """Advance one simulation by `frame_skip` time steps."""
    engine = robot.engine
    if engine.model:
        for _ in range(robot.frame_skip):
            call(engine.mj_step, (engine.model, state[_SIMULATION]))
    else:
        call(engine.step_one, (state[_SIMULATION],))


@inline
def _blew_up(engine: Engine, state: Ints) -> bool:
    """Whether the simulation diverged. MuJoCo resets one that does, so only its counters tell."""
    numbers, counters = pointer(state[_SIMULATION], np.float64), pointer(state[_WARNINGS], np.int32)
    stable = True
    if not engine.model:
        for i in range(3 * engine.velocities):  # qpos, qvel and qacc
            stable &= abs(numbers[i]) < _LARGEST_STABLE
    for i in range(engine.warnings):
        stable &= not counters[2 * i]
    return not stable


@inline
def _read(state: Ints, readings: Readings, row: int) -> float:
    return float(pointer(state[readings.places[row, 0]], np.float64)[readings.places[row, 1]])


@helper
def _judge(robot: Robot, state: Ints, reward: float) -> tuple[float, int]:
    """The whole reward of a step that has been simulated, and its ending."""
    engine, costs, healthy = robot.engine, robot.costs, robot.healthy
    if _blew_up(engine, state):
        return 0.0, UNSTABLE
    reward += _progress(robot, state)
    for row in range(len(costs.places)):
        aim, weight = costs.constants[row, 0], costs.constants[row, 1]
        reward -= weight * (_read(state, costs, row) - aim) ** 2
    if robot.contact_cost:
        call(engine.mj_rnePostConstraint, (engine.model, state[_SIMULATION]))
        forces = pointer(state[_CONTACT_FORCES], np.float64)
        squares = 0.0
        for i in range(engine.contact_forces):
            squares += min(abs(forces[i]), robot.contact_force_limit) ** 2
        reward -= min(robot.contact_cost * squares, robot.contact_cost_limit)
    for row in range(len(healthy.places)):
        if not healthy.constants[row, 0] < _read(state, healthy, row) < healthy.constants[row, 1]:
            return reward + robot.falling_reward, TERMINATED
    return reward + robot.healthy_reward, GOING
