"""Any MuJoCo body as a side view of its geoms."""

import itertools
import math
import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from pgterm.reports.play import Scene, Stroke

_PLANE, _CAPSULE, _CYLINDER, _BOX = 0, 3, 5, 6  # of mjtGeom
_CORNERS = np.array([*itertools.product((-1, 1), repeat=3)])[[0, 1, 3, 2, 0, 4, 5, 7, 6, 4]]


def is_robot(env: Any) -> bool:
    mujoco = sys.modules.get("mujoco")
    return bool(mujoco and isinstance(getattr(env, "data", None), mujoco.MjData))


def motor_names(env: Any) -> tuple[str, ...]:
    model = env.data.model

    def name(motor: Any) -> str:
        return str(motor.name or (model.joint(motor.trnid[0]).name if not motor.trntype else ""))

    return tuple(name(model.actuator(index)) for index in range(model.nu))


def _spine(model: Any, data: Any, geom: int) -> tuple[Any, float]:
    """A line through space, and the radius around it that the geom fills."""
    kind, size = model.geom_type[geom], model.geom_size[geom]
    local, radius = np.zeros((2, 3)), float(size[0])
    if kind in (_CAPSULE, _CYLINDER):
        local[:, 2] = -size[1], size[1]
    elif kind == _BOX:
        local, radius = _CORNERS * size, 0.0
    return data.geom_xpos[geom] + local @ data.geom_xmat[geom].reshape(3, 3).T, radius


def robot_scene(env: Any) -> Callable[[Any, float], Scene]:
    """The view's size is fixed from the body at rest."""
    model, rest = env.data.model, sys.modules["mujoco"].MjData(env.data.model)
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
            strokes.append(Stroke([*map(tuple, spine[:, [0, up]].tolist())], role, 0.7 * radius))
        return Scene(x, y, wide, tall, strokes)

    return draw


def _ground(x: float, floor: float, tall: float) -> list[Stroke]:
    """With a tick at each metre, as a camera that follows the body would hide its motion."""
    ticks = range(math.floor(x) - 3, math.floor(x) + 5)
    return [
        Stroke([(x - 9 * tall, floor), (x + 9 * tall, floor)], "ground"),
        *(Stroke([(at, floor), (at - 0.1 * tall, floor - 0.1 * tall)], "ground") for at in ticks),
    ]
