"""The MuJoCo stepper: loads Gymnasium's model files, and hands the kernels their addresses."""

import ctypes
import importlib.util
from pathlib import Path
from typing import Any

import mujoco
import numpy as np

from pgterm.config import RunConfig
from pgterm.envs.catalogue import Entry
from pgterm.envs.environment import Environment, catalogued
from pgterm.envs.mujoco_warnings import silence_mujoco
from pgterm.envs.robot_tasks import TASKS, Task
from pgterm.kernels.arrays import Doubles, Ints
from pgterm.kernels.envs.robot import FIELDS, Engine, Robot


class Simulations:
    """Owns the model and every MjData whose addresses a kernel holds."""

    def __init__(self, model_file: str) -> None:
        package = importlib.util.find_spec("gymnasium")  # found, not imported: that takes 0.2 s
        assert package and package.origin
        path = Path(package.origin).parent / "envs" / "mujoco" / "assets" / model_file
        self.model = mujoco.MjModel.from_xml_path(str(path))
        self.owned: list[Any] = []

    def __call__(self, count: int) -> Ints:
        fresh = [mujoco.MjData(self.model) for _ in range(count)]
        self.owned += fresh
        return np.array([_addresses(data) for data in fresh], np.int64)


def _addresses(data: Any) -> list[int]:
    arrays = [*(getattr(data, name) for name in FIELDS), data.warning.number]
    return [*(array.ctypes.data for array in arrays), data._address]


def open_robot(entry: Entry, config: RunConfig) -> Environment:
    silence_mujoco()
    task = TASKS[entry.id]
    simulations = Simulations(task.model_file)
    robot = _robot(task, simulations.model)
    return catalogued(entry, config, dynamics=robot, new_states=simulations, step_seconds=2e-5)


def _engine(model: Any) -> Engine:
    folder = Path(mujoco.__file__).parent
    names = ("libmujoco.so.*", "libmujoco.*.dylib", "mujoco.dll")
    library = ctypes.CDLL(str(next(path for name in names for path in folder.glob(name))))
    functions: dict[str, Any] = {
        name: ctypes.cast(getattr(library, name), ctypes.c_void_p).value
        for name in Engine._fields
        if name.startswith("mj_")
    }
    return Engine(
        model._address,
        velocities=model.nv,
        contact_forces=6 * model.nbody,
        warnings=int(mujoco.mjtWarning.mjNWARNING),
        **functions,
    )


def _mover(task: Task, model: Any) -> tuple[str, Doubles]:
    """The field, and weights on it, whose sum is the mover's x."""
    if task.mover == "root":
        return "qpos", np.ones(1)
    weights = np.zeros((model.nbody, 3))
    if task.mover == "torso":
        weights[1, 0] = 1
        return "xpos", weights.ravel()
    weights[:, 0] = model.body_mass / model.body_mass.sum()
    return "xipos", weights.ravel()


def _robot(task: Task, model: Any) -> Robot:
    data = mujoco.MjData(model)
    observed = []
    for seen in task.observed:
        values = getattr(data, seen.field)
        observed.append((FIELDS.index(seen.field), values[: seen.skipped_rows].size, values.size))

    healthy = np.outer([-1, 1], np.full(model.nq + model.nv, task.healthy_limit))
    for position, allowed in ({0: (-np.inf, np.inf)} | task.healthy_positions).items():
        healthy[:, position] = allowed

    field, weights = _mover(task, model)
    return Robot(
        engine=_engine(model),
        frame_skip=task.frame_skip,
        rest_pose=data.qpos.copy(),
        reset_noise=task.reset_noise,
        gaussian_velocities=task.gaussian_velocities,
        observed=np.array(observed, np.int64),
        observed_limits=np.array([seen.limit for seen in task.observed], np.float64),
        progress_field=FIELDS.index(field),
        progress_weights=weights * task.speed_reward / (task.frame_skip * model.opt.timestep),
        healthy_range=healthy,
        healthy_reward=task.healthy_reward,
        falling_reward=task.falling_reward,
        control_cost=task.control_cost,
        contact_cost=task.contact_cost,
        contact_force_limit=task.contact_force_limit,
        contact_cost_limit=task.contact_cost_limit,
    )
