"""Gymnasium's MuJoCo tasks as numbers. Lockstep tests hold each to Gymnasium's own class."""

from dataclasses import dataclass, field, replace
from math import inf
from typing import Literal, NamedTuple


class Seen(NamedTuple):
    """A run of one MjData field in the observation."""

    field: str
    skipped_rows: int = 0
    limit: float = inf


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
