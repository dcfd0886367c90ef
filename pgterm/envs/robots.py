"""Opening a MuJoCo task: its simulations on either engine, and its constants for the kernel."""

import ctypes
import importlib.util
import itertools
from pathlib import Path
from typing import Any

import mujoco
import numpy as np

from pgterm.config import RunConfig
from pgterm.envs.catalogue import Entry
from pgterm.envs.environment import Environment, catalogued
from pgterm.envs.mujoco_warnings import silence_mujoco
from pgterm.envs.planar_model import NotPlanar, read_planar
from pgterm.envs.robot_tasks import TASKS, Pairs, Task
from pgterm.errors import UsageError
from pgterm.kernels.arrays import CACHE_LINE, Doubles, Ints
from pgterm.kernels.envs.robot import FIELDS, Engine, Readings, Robot
from pgterm.kernels.physics import planar
from pgterm.kernels.physics.links import Model


def load_model(model_file: str) -> Any:
    package = importlib.util.find_spec("gymnasium")  # found, not imported: that takes 0.2 s
    assert package and package.origin
    silence_mujoco()
    path = Path(package.origin).parent / "envs" / "mujoco" / "assets" / model_file
    return mujoco.MjModel.from_xml_path(str(path))


class MujocoSimulations:
    """Makes MjDatas, and owns them and their model while a kernel holds their addresses."""

    def __init__(self, model: Any) -> None:
        self.model = model
        self.owned: list[Any] = []

    def __call__(self, count: int) -> Ints:
        """A row for each: the addresses of its FIELDS, of its warnings' counters, and of itself."""
        rows = []
        for _ in range(count):
            data = mujoco.MjData(self.model)
            self.owned.append(data)
            fields = [getattr(data, name).ctypes.data for name in FIELDS]
            rows.append([*fields, data.warning.number.ctypes.data, data._address])
        return np.array(rows, np.int64)

    def engine(self) -> Engine:
        model = self.model
        folder = Path(mujoco.__file__).parent
        # By its version, as going back from MuJoCo 4 to 3 leaves the newer library beside it.
        version = mujoco.mj_versionString()
        names = (f"libmujoco.so.{version}", f"libmujoco.{version}.dylib", "mujoco.dll")
        # conda keeps it elsewhere, but there the bindings lead to its functions.
        beside = (folder / name for name in names if (folder / name).exists())
        library = ctypes.CDLL(str(next(beside, mujoco._functions.__file__)))
        functions: dict[str, Any] = {
            name: ctypes.cast(getattr(library, name), ctypes.c_void_p).value
            for name in Engine._fields
            if name.startswith("mj_")
        }
        return Engine(
            model=model._address,
            velocities=model.nv,
            contact_forces=6 * model.nbody,
            warnings=int(mujoco.mjtWarning.mjNWARNING),
            **functions,
        )


class PlanarSimulations:
    """Makes and owns the planar engine's simulations, each a row of numbers."""

    def __init__(self, model: Model, frame_skip: int) -> None:
        self._model = model
        self._frame_skip = frame_skip
        self._sizes = planar.sizes(model)
        self._rows: dict[int, Doubles] = {}  # by their address

    def __call__(self, count: int) -> Ints:
        """Addresses, laid out as `MujocoSimulations` gives them."""
        stops = list(itertools.accumulate(self._sizes))
        rows = np.zeros((count, stops[-1] + CACHE_LINE // 8))  # so that threads share no line
        self._rows[rows.ctypes.data] = rows[:, : stops[-1]]
        starts = dict(zip(planar.State._fields, [0, *stops], strict=False))
        offsets = 8 * np.array([*(starts.get(name, 0) for name in FIELDS), 0, 0])
        addresses: Ints = rows.ctypes.data + rows.strides[0] * np.arange(count)[:, None] + offsets
        return addresses

    def numbers_of(self, states: Ints) -> Doubles:
        """The rows that these addresses lead to. They must all come from one call."""
        return self._rows[states[0, -1]]

    def engine(self) -> Engine:
        """The addresses of this model's own code, which is compiled if it is not in the cache."""
        one, lanes = planar.compile_steps(self._model, self._frame_skip)
        return Engine(self._sizes.qvel, step_one=one, step_lanes=lanes, state_size=sum(self._sizes))


def open_robot(entry: Entry, config: RunConfig, simulator: str | None) -> Environment:
    """A catalogued MuJoCo task. With no `simulator`, it gets the planar engine if that fits."""
    task = TASKS[entry.id]
    model = load_model(task.model_file)
    if entry.simulator == "compiled" and simulator != "mujoco":
        try:
            planar_model = read_planar(model)
        except NotPlanar as error:
            if simulator:
                raise UsageError(f"{entry.id} cannot be compiled here: {error}") from error
        else:
            compiled = PlanarSimulations(planar_model, task.frame_skip)
            return catalogued(
                entry,
                config,
                simulator="compiled",
                dynamics=_robot(task, model, compiled.engine()),
                new_states=compiled,
                numbers_of=compiled.numbers_of,
                planar=planar_model,
                runs_on_gpu=True,
            )
    simulations = MujocoSimulations(model)
    robot = _robot(task, model, simulations.engine())
    # Side by side, MuJoCo's simulations gain nothing and crowd each other out of the cache.
    return catalogued(
        entry, config, simulator="mujoco", dynamics=robot, new_states=simulations, slots=1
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


def _readings(pairs: Pairs) -> Readings:
    places = np.array([(FIELDS.index(field), index) for field, index in pairs], np.int64)
    values = np.array(list(pairs.values()), np.float64)
    return Readings(places.reshape(-1, 2), values.reshape(-1, 2))


def _robot(task: Task, model: Any, engine: Engine) -> Robot:
    data = mujoco.MjData(model)
    observed = []
    for seen in task.observed:
        values = getattr(data, seen.field)
        start, stop = values[: seen.first_row].size, values[: seen.stop_row].size
        observed.append((FIELDS.index(seen.field), start, stop, seen.how))

    within: Pairs = {}
    if task.healthy_limit < np.inf:
        limited = [("qpos", i) for i in range(1, model.nq)] + [("qvel", i) for i in range(model.nv)]
        within = dict.fromkeys(limited, (-task.healthy_limit, task.healthy_limit))
    field, weights = _mover(task, model)
    return Robot(
        engine=engine,
        frame_skip=task.frame_skip,
        rest_pose=data.qpos.copy(),
        reset_noise=task.reset_noise,
        gaussian_velocities=task.gaussian_velocities,
        observed=np.array(observed, np.int64),
        observed_limits=np.array([seen.limit for seen in task.observed], np.float64),
        progress_field=FIELDS.index(field),
        progress_weights=weights * task.speed_reward / (task.frame_skip * model.opt.timestep),
        healthy=_readings(within | task.healthy),
        costs=_readings(task.costs),
        healthy_reward=task.healthy_reward,
        falling_reward=task.falling_reward,
        control_cost=task.control_cost,
        contact_cost=task.contact_cost,
        contact_force_limit=task.contact_force_limit,
        contact_cost_limit=task.contact_cost_limit,
    )
