"""What Gymnasium's environments look like from the side, as a few strokes."""

import cmath
import itertools
import math
import sys
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from pgterm.envs.names import NAMES, Names
from pgterm.features.play.records import Point, Role, Scene, Stroke
from pgterm.kernels.envs.lander import PAD_HEIGHT, PAD_POINTS

_PLANE, _CAPSULE, _CYLINDER, _BOX = 0, 3, 5, 6  # of mjtGeom
_MAIN_ENGINE = 2  # the lander's action; 1 and 3 fire those at its sides
_CORNERS = np.array(list(itertools.product((-1, 1), repeat=3)))[[0, 1, 3, 2, 0, 4, 5, 7, 6, 4]]

# How each kind of cell of a grid is written, and its role.
_CELLS: dict[str, tuple[str, Role]] = {
    ".": (".", "ground"),
    "@": ("@", "body"),
    "H": ("hole", "force"),
    "C": ("xx", "force"),
    "G": ("goal", "goal"),
    "o": ("o", "goal"),
    "x": ("x", "force"),
}


class Scenery(NamedTuple):
    """How to draw one kind of environment, and what its actions are called."""

    draw: Callable[[Any, float], Scene] | None = None  # from the env and the action's first number
    names: Names = Names()


def _towards(start: Point, angle: float, length: float) -> Point:
    """The point at this distance from `start`, at an angle clockwise from straight up."""
    return start[0] + length * math.sin(angle), start[1] + length * math.cos(angle)


def cart_pole(state: Sequence[float], action: float | None) -> Scene:
    """CartPole in this state. The view half follows the cart, so that a small pane can zoom in."""
    x, _, angle, _ = map(float, state)
    edge = 2.4
    strokes = [
        Stroke([(-edge, 0.3), (-edge, -0.1), (edge, -0.1), (edge, 0.3)], "ground"),
        *(Stroke([(at * 0.8, -0.1), (at * 0.8, -0.2)], "ground") for at in range(-2, 3)),
        Stroke([(x, 0.3), _towards((x, 0.3), angle, 1.2)], "limb", 0.03),
        *(Stroke([(x - 0.3, y), (x + 0.3, y)], "body", 0.06) for y in (0.12, 0.22)),
        *(Stroke([(x + wheel, -0.01)] * 2, "body", 0.08) for wheel in (-0.22, 0.22)),
    ]
    if action is not None:
        behind, label = (x - 0.85, "push →") if action else (x + 0.85, "← push")
        strokes.append(Stroke([(behind, 0.17)], "force", label=label))
    return Scene(0.6 * x, 0.65, 3.4, 1.8, strokes)


def _grid(rows: Sequence[str], here: tuple[int, int], more: Sequence[Stroke] = ()) -> Scene:
    """A toy-text world: its cells by their words, and the agent at a row and column."""
    strokes = list(more)
    for row, line in enumerate(rows):
        for column, cell in enumerate(line):
            label, role = _CELLS.get("@" if (row, column) == here else cell, _CELLS["."])
            strokes.append(Stroke([(2.0 * column, -row)], role, label=label))
    wide, tall = len(rows[0]), len(rows)
    return Scene(wide - 1, (1 - tall) / 2, 2 * wide, tall, strokes, stretched=True)


def _lake(env: Any, _: float) -> Scene:
    return _grid([b"".join(row).decode() for row in env.desc], divmod(int(env.s), env.ncol))


def _cliff(env: Any, _: float) -> Scene:
    return _grid([*["." * 12] * 3, "." + "C" * 10 + "G"], divmod(int(env.s), 12))


def _crumbs(env: Any, _: float) -> Scene:
    traps, crumbs, mouse = np.moveaxis(env.picture[1:-1, 1:-1] > 0, -1, 0)
    cells = np.select([traps, crumbs], ["x", "o"], ".")
    return _grid(list(map("".join, cells)), divmod(int(mouse.argmax()), len(mouse)))


def _taxi(env: Any, _: float) -> Scene:
    row, column, passenger, destination = env.decode(int(env.s))
    walls = [
        Stroke([(at - 1.0, 1.0 - line)], "limb", label="|")
        for line in range(1, 6)
        for at in range(2, 10, 2)
        if env.desc[line, at] == b"|"
    ]
    scene = _grid(["." * 5] * 5, (row, column), walls)
    stops: list[tuple[int, str, Role]] = [
        (destination, "goal", "goal"),
        (passenger, "fare", "limb"),
    ]
    for stop, label, role in stops:
        if stop < len(env.locs) and (at := env.locs[stop]) != (row, column):
            scene.strokes.append(Stroke([(2.0 * at[1], -at[0])], role, label=label))
    return scene


def _pendulum(env: Any, torque: float) -> Scene:
    angle = -float(env.state[0])
    sweep = np.linspace(angle, angle - 0.6 * torque, 6)
    strokes = [
        Stroke([_towards((0, 0), each, 1.15) for each in sweep], "force"),
        Stroke([(0, 0), _towards((0, 0), angle, 1)], "limb", 0.06),
        Stroke([(0, 0), (0, 0)], "body", 0.09),
    ]
    return Scene(0, 0, 2.5, 2.5, strokes)


def _acrobot(env: Any, _: float) -> Scene:
    first, second = math.pi - float(env.state[0]), -float(env.state[1])
    elbow = _towards((0, 0), first, 1)
    strokes = [
        Stroke([(-2.2, 1), (2.2, 1)], "goal"),
        Stroke([(0, 0), elbow], "body", 0.08),
        Stroke([elbow, _towards(elbow, first + second, 1)], "limb", 0.08),
    ]
    return Scene(0, 0, 4.4, 4.4, strokes)


def _mountain_car(env: Any, _: float) -> Scene:
    def road(x: float, above: float = 0) -> Point:
        return x, 0.3 * math.sin(3 * x) + above

    x = float(env.state[0])
    goal = env.goal_position
    flag = [road(goal), road(goal, 0.2), (goal + 0.08, road(goal, 0.16)[1]), road(goal, 0.12)]
    strokes = [
        Stroke([road(each) for each in np.linspace(-1.2, 0.6, 25).tolist()], "ground"),
        Stroke(flag, "goal"),
        Stroke([road(x - 0.04, 0.06), road(x + 0.04, 0.06)], "body", 0.035),
    ]
    return Scene(-0.3, 0.1, 1.9, 0.9, strokes)


def _engine(env: Any, action: float) -> float:
    """The engine that fires, as a discrete action. Of continuous ones, only the main is drawn."""
    if env.continuous:
        return _MAIN_ENGINE if action > 0 else 0
    return action


def _box2d_lander(env: Any, action: float) -> Scene:
    outlines = [
        [complex(*(body.transform * each)) for each in body.fixtures[0].shape.vertices]
        for body in (env.lander, *env.legs)
    ]
    ground = [complex(*part[0]) for part in env.sky_polys] + [complex(*env.sky_polys[-1][1])]
    origin, turn = complex(*env.lander.position), cmath.rect(1, env.lander.angle)
    return _lander(ground, outlines, origin, turn, _engine(env, action))


def _compiled_lander(env: Any, action: float) -> Scene:
    bodies, hills = env.states[0]["world"]["bodies"], env.states[0]["world"]["edges"][1:]
    outlines = [(x["position"] + x["turn"] * x["corners"][: x["sides"]]).tolist() for x in bodies]
    ground = [*hills["left"].tolist(), complex(hills["right"][-1])]
    turn = complex(bodies[0]["turn"])
    origin = complex(bodies[0]["position"] + turn * bodies[0]["origin"])
    return _lander(ground, outlines, origin, turn, _engine(env, action))


def _lander(
    ground: list[complex],
    outlines: list[list[complex]],
    origin: complex,
    turn: complex,
    engine: float,
) -> Scene:
    """Points are complex numbers. A point z of the hull is at `origin + turn * z`."""

    def points(places: list[complex]) -> list[Point]:
        return [(each.real, each.imag) for each in places]

    def on_hull(*places: complex) -> list[Point]:
        return points([origin + turn * each for each in places])

    body, *legs = [points([*each, each[0]]) for each in outlines]
    flags = [ground[point].real for point in PAD_POINTS]
    strokes = [
        Stroke(points(ground), "ground"),
        *(Stroke([(x, PAD_HEIGHT), (x, PAD_HEIGHT + 1.4)], "goal") for x in flags),
        *(Stroke(leg, "limb") for leg in legs),
        Stroke(body, "body"),
    ]
    if engine == _MAIN_ENGINE:
        strokes.append(Stroke(on_hull(-0.6j, -1.3j), "force", 0.12))
    elif engine:
        side = _MAIN_ENGINE - engine
        strokes.append(Stroke(on_hull(side * 0.8 + 0.4j, side * 1.4 + 0.4j), "force"))
    # The view closes in as the lander comes down towards the pad.
    middle = sum(flags) / 2
    x, y = origin.real, origin.imag
    tall = max(y - PAD_HEIGHT, 2) + 3
    return Scene((x + middle) / 2, PAD_HEIGHT - 1.5 + tall / 2, abs(x - middle) + 7, tall, strokes)


# By class, so that a version or an --env-arg changes nothing.
_SCENERY = {
    "CartPoleEnv": Scenery(lambda env, action: cart_pole(env.state, action), NAMES["CartPole"]),
    "CartPoleNoVel": Scenery(lambda env, action: cart_pole(env.state, action), NAMES["CartPole"]),
    "Crumbs": Scenery(_crumbs, NAMES["Crumbs"]),
    "PendulumEnv": Scenery(_pendulum, NAMES["Pendulum"]),
    "AcrobotEnv": Scenery(_acrobot, NAMES["Acrobot"]),
    "MountainCarEnv": Scenery(_mountain_car, NAMES["MountainCar"]),
    "Continuous_MountainCarEnv": Scenery(_mountain_car, NAMES["MountainCar"]),
    "LunarLander": Scenery(_box2d_lander, NAMES["LunarLander"]),
    "CompiledLander": Scenery(_compiled_lander, NAMES["LunarLander"]),
    "FrozenLakeEnv": Scenery(_lake, NAMES["FrozenLake"]),
    "CliffWalkingEnv": Scenery(_cliff, NAMES["CliffWalking"]),
    "TaxiEnv": Scenery(_taxi, NAMES["Taxi"]),
}


def scenery_of(env: Any) -> Scenery:
    """An unwrapped environment's scenery. One that is not known has no picture and no names."""
    if is_robot(env):
        return Scenery(robot_scene(env), Names(controls=motor_names(env)))
    theirs = type(env).__module__.startswith(("gymnasium.", "pgterm."))
    return _SCENERY.get(type(env).__name__, Scenery()) if theirs else Scenery()


def is_robot(env: Any) -> bool:
    mujoco = sys.modules.get("mujoco")
    return bool(mujoco and isinstance(getattr(env, "data", None), mujoco.MjData))


def motor_names(env: Any) -> tuple[str, ...]:
    """Each MuJoCo actuator's name, or its joint's."""
    model = env.data.model

    def name(motor: Any) -> str:
        return str(motor.name or (model.joint(motor.trnid[0]).name if not motor.trntype else ""))

    return tuple(name(model.actuator(index)) for index in range(model.nu))


def _spine(model: Any, data: Any, geom: int) -> tuple[Any, float]:
    """A line through space, and the radius around it that the geom fills."""
    kind, size = model.geom_type[geom], model.geom_size[geom]
    local = np.zeros((2, 3))
    radius = float(size[0])
    if kind in (_CAPSULE, _CYLINDER):
        local[:, 2] = -size[1], size[1]
    elif kind == _BOX:
        local, radius = _CORNERS * size, 0.0
    return data.geom_xpos[geom] + local @ data.geom_xmat[geom].reshape(3, 3).T, radius


def robot_scene(env: Any) -> Callable[[Any, float], Scene]:
    """A function that draws a MuJoCo body from the side, in a view sized to it at rest."""
    model = env.data.model
    rest = sys.modules["mujoco"].MjData(env.data.model)
    sys.modules["mujoco"].mj_kinematics(model, rest)
    solid = np.flatnonzero(model.geom_type != _PLANE).tolist()
    floors = rest.geom_xpos[model.geom_type == _PLANE, 2]
    points = np.vstack([_spine(model, rest, geom)[0] for geom in solid])
    # A body that lies flat, as a swimmer or a reaching arm does, shows only from above.
    up = 2 if np.ptp(points[:, 2]) > 0.1 * np.ptp(points[:, :2], axis=0).max() else 1
    floor = float(floors[0]) if len(floors) and up == 2 else None
    travels = len(floors) and not (model.geom_bodyid[solid] == 0).any()
    wide = 1.3 * float(np.ptp(points[:, 0])) + 0.1
    low, high = float(points[:, up].min() if floor is None else floor), float(points[:, up].max())
    tall = wide if up == 1 else 1.3 * (high - low) + 0.1

    def draw(env: Any, _: float) -> Scene:
        data = env.data
        x, y = float(points[:, 0].min() + points[:, 0].max()) / 2, low + 0.4 * tall
        if travels:
            x = float(data.geom_xpos[solid, 0].mean())
        if up == 1:
            y = float((data.geom_xpos[solid] if travels else points)[:, 1].mean())
        strokes = [] if floor is None else _ground(x, floor, tall)
        for geom in solid:
            spine, radius = _spine(model, data, geom)
            role: Any = ("ground", "body", "limb")[min(model.geom_bodyid[geom], 2)]
            seen = [tuple(point) for point in spine[:, [0, up]].tolist()]
            strokes.append(Stroke(seen, role, 0.7 * radius))
        return Scene(x, y, wide, tall, strokes)

    return draw


def _ground(x: float, floor: float, tall: float) -> list[Stroke]:
    """The floor, with a tick at each metre, or a camera that follows would hide the motion."""
    ticks = range(math.floor(x) - 3, math.floor(x) + 5)
    return [
        Stroke([(x - 9 * tall, floor), (x + 9 * tall, floor)], "ground"),
        *(Stroke([(at, floor), (at - 0.1 * tall, floor - 0.1 * tall)], "ground") for at in ticks),
    ]
