"""Gymnasium's MuJoCo tasks as numbers. Tests hold each to Gymnasium's own class."""

from dataclasses import dataclass, field, replace
from math import inf
from typing import Literal, NamedTuple

from pgterm.kernels.envs.robot import AS_IT_IS, COSINE, SINE

Pairs = dict[tuple[str, int], tuple[float, float]]  # by an MjData field, and an index into it


class Seen(NamedTuple):
    """Some rows of one MjData field in the observation."""

    field: str
    first_row: int = 0
    stop_row: int | None = None
    limit: float = inf
    how: int = AS_IT_IS


@dataclass(frozen=True)
class Task:
    model_file: str
    frame_skip: int
    reset_noise: float
    observed: tuple[Seen, ...]
    gaussian_velocities: bool = False
    # What earns `speed_reward` for each metre a second along x.
    mover: Literal["root", "torso", "centre of mass"] = "root"
    speed_reward: float = 1.0
    healthy: Pairs = field(default_factory=dict)  # each one's low and high
    healthy_limit: float = inf  # on every other position but the first, and every velocity
    costs: Pairs = field(default_factory=dict)  # each one's aim, and the weight of its miss squared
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
    healthy={("qpos", 1): (-0.2, 0.2)},
)
_TIP_X, _TIP_Z = ("site_xpos", 0), ("site_xpos", 2)
_DOUBLE_PENDULUM = Task(
    "inverted_double_pendulum.xml",
    frame_skip=5,
    reset_noise=0.1,
    gaussian_velocities=True,
    observed=(
        Seen("qpos", 0, 1),
        Seen("qpos", 1, how=SINE),
        Seen("qpos", 1, how=COSINE),
        Seen("qvel", limit=10),
        Seen("qfrc_constraint", 0, 1, limit=10),
    ),
    speed_reward=0.0,
    healthy={_TIP_Z: (1.0, inf)},
    healthy_reward=10.0,
    costs={_TIP_X: (0, 0.01), _TIP_Z: (2, 1), ("qvel", 1): (0, 1e-3), ("qvel", 2): (0, 5e-3)},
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
    healthy={("qpos", 1): (0.7, inf), ("qpos", 2): (-0.2, 0.2)},
    healthy_limit=100.0,
    control_cost=1e-3,
)
_WALKER = replace(
    _HOPPER,
    model_file="walker2d_v5.xml",
    healthy={("qpos", 1): (0.8, 2.0), ("qpos", 2): (-1.0, 1.0)},
    healthy_limit=inf,
)

TASKS = {
    "InvertedPendulum-v4": replace(_PENDULUM, falling_reward=1.0),
    "InvertedPendulum-v5": _PENDULUM,
    "InvertedDoublePendulum-v4": replace(
        _DOUBLE_PENDULUM,
        observed=(*_DOUBLE_PENDULUM.observed[:-1], Seen("qfrc_constraint", limit=10)),
        falling_reward=10.0,
    ),
    "InvertedDoublePendulum-v5": _DOUBLE_PENDULUM,
    "HalfCheetah-v4": _CHEETAH,
    "HalfCheetah-v5": _CHEETAH,
    "Hopper-v4": replace(_HOPPER, falling_reward=1.0),
    "Hopper-v5": _HOPPER,
    "Walker2d-v4": replace(_WALKER, model_file="walker2d.xml", falling_reward=1.0),
    "Walker2d-v5": _WALKER,
    "Ant-v5": Task(
        "ant.xml",
        frame_skip=5,
        reset_noise=0.1,
        gaussian_velocities=True,
        observed=(Seen("qpos", 2), Seen("qvel"), Seen("cfrc_ext", 1, limit=1)),
        mover="torso",
        healthy={("qpos", 2): (0.2, 1.0)},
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
        healthy={("qpos", 2): (1.0, 2.0)},
        healthy_reward=5.0,
        control_cost=0.1,
        contact_cost=5e-7,
        contact_cost_limit=10.0,
    ),
}
