"""The environments that pgterm knows by name. Any other id runs through Gymnasium."""

from dataclasses import dataclass, field
from typing import Any, Literal

Stepper = Literal["compiled", "mujoco", "gymnasium"]

# Episodes must end, so an environment with no time limit of its own gets this one.
STEP_CAP = 100_000


@dataclass(frozen=True)
class Discrete:
    """An action space of `count` alternatives."""

    count: int

    def __str__(self) -> str:
        return f"1 of {self.count}"


@dataclass(frozen=True)
class Box:
    """An action space of `size` numbers, each within ±`bound`."""

    size: int
    bound: float = 1.0

    def __str__(self) -> str:
        return f"{self.size} in [-{self.bound:g}, {self.bound:g}]"


@dataclass(frozen=True)
class Entry:
    """What is known of an environment without importing it."""

    id: str
    summary: str
    inputs: int
    actions: Discrete | Box
    time_limit: int
    solved: float | None  # the return that Gymnasium counts as solving it
    stepper: Stepper = "gymnasium"
    # For a compiled one: its module and class in pgterm.kernels.envs, and any constants to set.
    dynamics: str = ""
    constants: dict[str, Any] = field(default_factory=dict)


_POLE = "Balance a pole by pushing its cart"
_HILL = "Rock a weak car up a hill"
_CHEETAH = "Make a two-legged cat run"
_LANDER = "Land between the flags"

# fmt: off
_ENTRIES = (
    Entry("CartPole-v1", f"{_POLE} left or right", 4, Discrete(2), 500, 475,
          "compiled", "cartpole.CartPole"),
    Entry("CartPole-v0", f"{_POLE}, for 200 steps", 4, Discrete(2), 200, 195,
          "compiled", "cartpole.CartPole"),
    Entry("Acrobot-v1", "Swing two links above the bar", 6, Discrete(3), 500, -100,
          "compiled", "acrobot.Acrobot"),
    Entry("MountainCar-v0", f"{_HILL}; only arriving helps", 2, Discrete(3), 200, -110,
          "compiled", "mountain_car.MountainCar"),
    Entry("MountainCarContinuous-v0", f"{_HILL}, paying for fuel", 2, Box(1), 999, 90,
          "compiled", "mountain_car.MountainCar", {"continuous": True}),
    Entry("Pendulum-v1", "Swing a pendulum up and hold it", 3, Box(1, 2), 200, None,
          "compiled", "pendulum.Pendulum"),
    Entry("InvertedPendulum-v4", f"{_POLE} with any force", 4, Box(1, 3), 1000, 950, "mujoco"),
    Entry("InvertedPendulum-v5", "As v4, but the fall pays nothing", 4, Box(1, 3), 1000, 950,
          "mujoco"),
    Entry("HalfCheetah-v4", _CHEETAH, 17, Box(6), 1000, 4800, "mujoco"),
    Entry("HalfCheetah-v5", _CHEETAH, 17, Box(6), 1000, 4800, "mujoco"),
    Entry("Hopper-v5", "Hop forward on one leg", 11, Box(3), 1000, 3800, "mujoco"),
    Entry("Walker2d-v5", "Walk forward on two legs", 17, Box(6), 1000, None, "mujoco"),
    Entry("Ant-v5", "Walk on four legs, in three dimensions", 105, Box(8), 1000, 6000, "mujoco"),
    Entry("Humanoid-v5", "Run upright, with 17 motors", 348, Box(17, 0.4), 1000, None, "mujoco"),
    Entry("LunarLander-v3", f"{_LANDER}, firing one of three engines", 8, Discrete(4), 1000, 200),
    Entry("LunarLanderContinuous-v3", f"{_LANDER}, with throttles", 8, Box(2), 1000, 200),
    Entry("FrozenLake-v1", "Cross slippery ice without falling in", 16, Discrete(4), 100, 0.7),
    Entry("CliffWalking-v1", "Walk along a cliff to the goal", 48, Discrete(4),
          STEP_CAP, None),
)
# fmt: on

CATALOGUE = {entry.id: entry for entry in _ENTRIES}


def solved_within(threshold: float | None, ep_len: int | None, usual: int | None) -> float | None:
    """The return that counts as solved holds only for episodes of the usual length."""
    return float(threshold) if threshold is not None and ep_len in (None, usual) else None
