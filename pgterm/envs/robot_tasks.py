"""The MuJoCo stepper: Gymnasium's tasks as numbers, and their models' addresses for the kernels.

Lockstep tests hold each task to Gymnasium's own class.
"""

import ctypes
import importlib.util
from dataclasses import dataclass, field, replace
from math import inf
from pathlib import Path
from typing import Any, Literal, NamedTuple

import mujoco
import numpy as np

from pgterm.config import RunConfig
from pgterm.envs.catalogue import Entry
from pgterm.envs.environment import Environment, catalogued
from pgterm.envs.mujoco_warnings import silence_mujoco
from pgterm.kernels.arrays import Doubles, Ints
from pgterm.kernels.envs.robot import FIELDS, Engine, Robot


class Seen(NamedTuple):
    """A run of one MjData field in the observation."""

    field: str
    skipped_rows: int = 0
    limit: float = inf


@dataclass(frozen=True)
class Task:
    """One of Gymnasium's MuJoCo tasks: its model, observation, reward and healthy range."""

    model_file: str
    frame_skip: int
    reset_noise: float
    observed: tuple[Seen, ...]
    gaussian_velocities: bool = False
    # What earns `speed_reward` for each metre a second along x.
    mover: Literal["root", "torso", "centre of mass"] = "root"
    speed_reward: float = 1.0
    healthy_positions: dict[int, tuple[float, float]] = field(default_factory=dict)
    healthy_limit: float = inf  # on all else but the first position
    healthy_reward: float = 1.0
    falling_reward: float = 0.0
    control_cost: float = 0.0
    contact_cost: float = 0.0
    contact_force_limit: float = inf
    contact_cost_limit: float = inf


_PENDULUM = Task(
    "inverted_pendulum.xml",
    frame_skip=2,
    reset_noise=0.01,
    observed=(Seen("qpos"), Seen("qvel")),
    speed_reward=0.0,
    healthy_positions={1: (-0.2, 0.2)},
)
_CHEETAH = Task(
    "half_cheetah.xml",
    frame_skip=5,
    reset_noise=0.1,
    gaussian_velocities=True,
    observed=(Seen("qpos", 1), Seen("qvel")),
    healthy_reward=0.0,
    control_cost=0.1,
)
_HOPPER = Task(
    "hopper.xml",
    frame_skip=4,
    reset_noise=0.005,
    observed=(Seen("qpos", 1), Seen("qvel", limit=10)),
    healthy_positions={1: (0.7, inf), 2: (-0.2, 0.2)},
    healthy_limit=100.0,
    control_cost=1e-3,
)

TASKS = {
    "InvertedPendulum-v4": replace(_PENDULUM, falling_reward=1.0),
    "InvertedPendulum-v5": _PENDULUM,
    "HalfCheetah-v4": _CHEETAH,
    "HalfCheetah-v5": _CHEETAH,
    "Hopper-v5": _HOPPER,
    "Walker2d-v5": replace(
        _HOPPER,
        model_file="walker2d_v5.xml",
        healthy_positions={1: (0.8, 2.0), 2: (-1.0, 1.0)},
        healthy_limit=inf,
    ),
    "Ant-v5": Task(
        "ant.xml",
        frame_skip=5,
        reset_noise=0.1,
        gaussian_velocities=True,
        observed=(Seen("qpos", 2), Seen("qvel"), Seen("cfrc_ext", 1, limit=1)),
        mover="torso",
        healthy_positions={2: (0.2, 1.0)},
        control_cost=0.5,
        contact_cost=5e-4,
        contact_force_limit=1.0,
    ),
    "Humanoid-v5": Task(
        "humanoid.xml",
        frame_skip=5,
        reset_noise=0.01,
        observed=(
            Seen("qpos", 2),
            Seen("qvel"),
            Seen("cinert", 1),
            Seen("cvel", 1),
            Seen("qfrc_actuator", 6),
            Seen("cfrc_ext", 1),
        ),
        mover="centre of mass",
        speed_reward=1.25,
        healthy_positions={2: (1.0, 2.0)},
        healthy_reward=5.0,
        control_cost=0.1,
        contact_cost=5e-7,
        contact_cost_limit=10.0,
    ),
}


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
    """A catalogued MuJoCo task, stepped from inside the rollout kernel."""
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
