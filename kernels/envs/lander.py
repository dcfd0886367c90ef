"""Gymnasium's LunarLander-v3: a hull on two sprung legs, with three engines, over random hills."""

import math
from typing import Any, NamedTuple

import numpy as np

from pgterm.kernels import rng
from pgterm.kernels.arrays import Floats, record
from pgterm.kernels.compiler.jit import apart, helper, inline
from pgterm.kernels.nn.activations import clamp
from pgterm.kernels.physics import collision, world
from pgterm.kernels.physics.bodies import (
    BODIES,
    EDGES,
    HINGE,
    WORLD,
    World,
    cross,
    dot,
    in_world,
    is_in_bounds,
    kick,
    new_body,
    place,
    times,
)
from pgterm.kernels.rollout.acting import Slots
from pgterm.kernels.rollout.buffer import GOING, TERMINATED

PIXEL = 1 / 30  # of a metre. Gymnasium gives the sizes as they are drawn
WIDTH, HEIGHT = 600 * PIXEL, 400 * PIXEL
PAD_HEIGHT = HEIGHT / 4
PAD_POINTS = 4, 6
DT = 1 / 50
GRAVITY = -10.0

_MAIN_POWER, _SIDE_POWER = 13.0, 0.6
_THROTTLES = ((0.0, 0.0), (0.0, -1.0), (1.0, 0.0), (0.0, 1.0))  # main and side, by action
_LEG_OUT, _LEG_DOWN, _LEG_TILT = 20 * PIXEL, 18 * PIXEL, 0.05
_FIRST_FORCE, _ENGINES = 12, 14  # where their draws start in the episode's stream

_HULL = [17 - 10j, 17, 14 + 17j, -14 + 17j, -17, -17 - 10j]
_LEG = [-2 - 8j, 2 - 8j, 2 + 8j, -2 + 8j]

State = Any
_STATE = record(world=WORLD, key=int, draws=int, potential=float)


def new_states(count: int) -> Any:
    """That many landers, each of which is yet to be reset."""
    states = np.zeros(count, _STATE)
    bodies = states["world"]["bodies"]
    hinges = np.zeros(2, HINGE)
    bodies[:, 0] = new_body([PIXEL * each for each in _HULL], density=5.0, friction=0.1)
    bodies[:, 1:] = new_body([PIXEL * each for each in _LEG], density=1.0, friction=0.2)
    sides = np.array([-1, 1])
    hinges["on_carrier"] = bodies[0, 0]["origin"]
    hinges["on_body"] = sides * _LEG_OUT + _LEG_DOWN * 1j
    hinges["zero"], hinges["low"], hinges["high"] = sides * _LEG_TILT, (0.4, -0.9), (0.9, -0.4)
    hinges["motor_speed"], hinges["motor_torque"] = sides * 0.3, 40.0
    states["world"]["hinges"] = hinges
    return states


def numbers_of(states: Any) -> Any:
    """A view of each lander as a row of plain numbers, for a checkpoint."""
    return states.view(np.int64).reshape(len(states), -1)


def are_states(numbers: Any) -> bool:
    """Whether rows of numbers from a checkpoint are safe to step."""
    worlds = np.ascontiguousarray(numbers).view(_STATE)["world"]
    return is_in_bounds(worlds["bodies"]) and not worlds["passes_left"].any()


@inline
def _rough_height(key: int, point: int) -> float:
    if PAD_POINTS[0] - 1 <= point <= PAD_POINTS[1] + 1:
        return PAD_HEIGHT
    return rng.uniform(key, point % (EDGES + 1), 0.0, HEIGHT / 2)  # the two ends share a neighbour


@inline
def _lay_ground(scene: World, key: int) -> None:
    """A floor, and above it hills whose random heights are smoothed in threes."""
    floor = scene.edges[0]
    corner = 0j
    floor.left, floor.right, floor.friction = 0j, complex(WIDTH, 0), 0.2
    for point in range(EDGES):
        around = _rough_height(key, point - 1) + _rough_height(key, point)
        height = 0.33 * (around + _rough_height(key, point + 1))
        previous, corner = corner, complex(WIDTH * point / (EDGES - 1), height)
        if point:
            edge = scene.edges[point]
            edge.left, edge.right, edge.friction = previous, corner, 0.1


@helper
def launch(scene: World, force: complex) -> None:
    """Put the lander at the top, with its legs not yet in their places, and give it a shove."""
    scene.still_for = 0
    for i in range(BODIES):
        body = scene.bodies[i]
        side = (0, -1, 1)[i]
        place(body, complex(WIDTH / 2 - side * _LEG_OUT, HEIGHT) - body.origin, side * _LEG_TILT)
        body.start, body.start_turn, body.low, body.high = body.position, body.turn, 0j, 0j
        body.velocity, body.spin = 0j, 0.0
        body.near = body.grounded = body.has_touched = 0
        collision.find_near_edges(scene, body)
    for i in range(BODIES - 1):
        hinge = scene.hinges[i]
        hinge.stop, hinge.pull, hinge.stop_impulse, hinge.motor_impulse = 0, 0j, 0.0, 0.0
    kick(scene.bodies[0], times(force, DT), 0.0)


@inline
def _readings(scene: World) -> tuple[complex, complex]:
    """The hull's place from the pad and its velocity, in the observation's units."""
    hull = scene.bodies[0]
    offset = in_world(hull, hull.origin) - complex(WIDTH / 2, PAD_HEIGHT + _LEG_DOWN)
    return (
        complex(offset.real / (WIDTH / 2), offset.imag / (HEIGHT / 2)),
        complex(hull.velocity.real * WIDTH / 2 * DT, hull.velocity.imag * HEIGHT / 2 * DT),
    )


@inline
def potential(scene: World) -> float:
    """A step's reward is the rise in this, which is highest at rest on the pad, upright."""
    offset, velocity = _readings(scene)
    distance, speed = math.sqrt(dot(offset, offset)), math.sqrt(dot(velocity, velocity))
    legs = scene.bodies[1].grounded + scene.bodies[2].grounded
    return float(10 * legs - 100 * (distance + speed + abs(scene.bodies[0].angle)))


@apart
def _fire(state: State, main: float, side: float, along: float, across: float) -> None:
    """Begin a step, with the engines' throttles, and their random aim along and across the hull.

    The nozzles' places are Gymnasium's own, mistakes included: they are not fixed to the hull.
    """
    scene = state.world
    hull = scene.bodies[0]
    origin = hull.turn * hull.origin
    cos, sin = hull.turn.real, hull.turn.imag
    down, sideways = complex(sin, -cos), complex(-cos, -sin)
    jet = times(down, (4 + 2 * along) * PIXEL) + times(sideways, across * PIXEL)
    thrust = times(jet, -_MAIN_POWER * main)
    kick(hull, thrust, cross(origin + jet, thrust))
    outwards = 3 * across + math.copysign(12, side)
    jet = times(down, along * PIXEL) + times(sideways, outwards * PIXEL)
    thrust = times(jet, -_SIDE_POWER * abs(side))
    kick(hull, thrust, cross(origin + jet + complex(-17 * sin, 14 * cos) * PIXEL, thrust))
    world.begin_step(scene, GRAVITY, DT)


@apart
def _end_step(state: State, main: float, side: float) -> tuple[float, int]:
    """Finish a step, with any passes that are left. Returns the reward and the ending."""
    scene = state.world
    hull = state.world.bodies[0]
    while scene.passes_left:
        world.take_pass(scene, DT)
    asleep = world.end_step(scene, DT)
    before, state.potential = state.potential, potential(scene)
    if asleep:
        return 100.0, TERMINATED
    if hull.has_touched or abs(_readings(scene)[0].real) >= 1:
        return -100.0, TERMINATED
    return state.potential - before - 0.3 * main - 0.03 * abs(side), GOING


class Lander(NamedTuple):
    """LunarLander, with four actions, or a throttle for the main engine and one for the sides."""

    continuous: bool = False

    def reset(self, state: State, key: int) -> None:
        """Make new hills, launch, and coast for one step."""
        _lay_ground(state.world, key)
        x = rng.uniform(key, _FIRST_FORCE, -1000.0, 1000.0)
        launch(state.world, complex(x, rng.uniform(key, _FIRST_FORCE + 1, -1000.0, 1000.0)))
        state.key = key
        state.draws = _ENGINES
        _fire(state, 0.0, 0.0, 0.0, 0.0)
        _end_step(state, 0.0, 0.0)

    def observe(self, state: State, observation: Floats) -> None:
        bodies = state.world.bodies
        offset, velocity = _readings(state.world)
        observation[0], observation[1] = offset.real, offset.imag
        observation[2], observation[3] = velocity.real, velocity.imag
        observation[4], observation[5] = bodies[0].angle, 20 * DT * bodies[0].spin
        observation[6], observation[7] = bodies[1].grounded, bodies[2].grounded

    def step(self, state: State, action: Floats) -> tuple[float, int]:
        _begin_step(self, state, action)
        main, side = _throttles(self, action)
        return _end_step(state, main, side)

    def step_slots(self, states: Any, slots: Slots, count: int) -> None:
        """`step` for each slot, with their worlds' passes taken in turn."""
        for slot in range(count):
            if slots.endings[slot] == GOING:
                _begin_step(self, states[slots.copies[slot]], slots.actions[slot])
        unsettled = count
        while unsettled > 1:
            unsettled = 0
            for slot in range(count):
                scene = states[slots.copies[slot]].world
                if scene.passes_left:
                    world.take_pass(scene, DT)
                    unsettled += 1
        for slot in range(count):
            if slots.endings[slot] == GOING:
                state = states[slots.copies[slot]]
                main, side = _throttles(self, slots.actions[slot])
                slots.rewards[slot], slots.endings[slot] = _end_step(state, main, side)


@inline
def _throttles(lander: Lander, action: Floats) -> tuple[float, float]:
    """The throttles of the main engine and the side ones. None runs at under half power."""
    if not lander.continuous:
        return _THROTTLES[int(action[0])]
    main = (min(action[0], 1.0) + 1) / 2 if action[0] > 0 else 0.0
    side = clamp(float(action[1]), -1.0, 1.0) if abs(action[1]) > 0.5 else 0.0
    return main, side


@inline
def _begin_step(lander: Lander, state: State, action: Floats) -> None:
    main, side = _throttles(lander, action)
    along = rng.uniform(state.key, state.draws, -1.0, 1.0)
    across = rng.uniform(state.key, state.draws + 1, -1.0, 1.0)
    state.draws += 2
    _fire(state, main, side, along, across)
