"""The environments that pgterm knows by name. Any other id runs through Gymnasium."""

from dataclasses import dataclass, field
from typing import Any, Literal

from msgspec.structs import replace

from pgterm.config import RunConfig
from pgterm.store.records import Header

Simulator = Literal["compiled", "mujoco", "gymnasium"]

# Episodes must end, so an environment with no time limit of its own gets this one.
STEP_CAP = 100_000


@dataclass(frozen=True)
class Discrete:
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
    family: Literal["classic", "robot", "lander", "table", "picture"]
    # For a classic one: its module and class in pgterm.kernels.envs.
    dynamics: str = ""
    constants: dict[str, Any] = field(default_factory=dict)
    simulator: Simulator = "compiled"  # the fastest that runs it
    picture: tuple[int, int, int] | None = None  # its rows, columns and channels
    own_class: str = ""  # in `envs/gym/own_tasks.py`, for a task that Gymnasium lacks

    @property
    def simulators(self) -> list[Simulator]:
        """All that run it, the fastest first."""
        if self.family == "robot" and self.simulator == "compiled":
            return ["compiled", "mujoco", "gymnasium"]
        return [self.simulator, "gymnasium"]


_POLE = "Balance a pole by pushing its cart"
_POLES = "Balance a jointed pole on a cart"
_HILL = "Rock a weak car up a hill"
_CHEETAH = "Make a two-legged cat run"
_HOPPER = "Hop forward on one leg"
_WALKER = "Walk forward on two legs"
_LANDER = "Land between the flags"
_LAKE = "Cross slippery ice without falling in"
_CLIFF = "Walk along a cliff to the goal"

# fmt: off
_ENTRIES = (
    Entry("CartPole-v1", f"{_POLE} left or right", 4, Discrete(2), 500, 475,
          "classic", "cartpole.CartPole"),
    Entry("CartPole-v0", f"{_POLE}, for 200 steps", 4, Discrete(2), 200, 195,
          "classic", "cartpole.CartPole"),
    Entry("CartPoleNoVel-v1", "Balance it by memory, with no velocities", 2, Discrete(2), 500,
          475, "classic", "cartpole.CartPoleNoVel", own_class="CartPoleNoVel"),
    Entry("Acrobot-v1", "Swing two links above the bar", 6, Discrete(3), 500, -100,
          "classic", "acrobot.Acrobot"),
    Entry("MountainCar-v0", f"{_HILL}; only arriving helps", 2, Discrete(3), 200, -110,
          "classic", "mountain_car.MountainCar"),
    Entry("MountainCarContinuous-v0", f"{_HILL}, paying for fuel", 2, Box(1), 999, 90,
          "classic", "mountain_car.MountainCar", {"continuous": True}),
    Entry("Pendulum-v1", "Swing a pendulum up and hold it", 3, Box(1, 2), 200, None,
          "classic", "pendulum.Pendulum"),
    Entry("InvertedPendulum-v4", f"{_POLE} with any force", 4, Box(1, 3), 1000, 950, "robot"),
    Entry("InvertedPendulum-v5", "As v4, but the fall pays nothing", 4, Box(1, 3), 1000, 950,
          "robot"),
    Entry("InvertedDoublePendulum-v4", _POLES, 11, Box(1), 1000, 9100, "robot"),
    Entry("InvertedDoublePendulum-v5", _POLES, 9, Box(1), 1000, 9100, "robot"),
    Entry("HalfCheetah-v4", _CHEETAH, 17, Box(6), 1000, 4800, "robot"),
    Entry("HalfCheetah-v5", _CHEETAH, 17, Box(6), 1000, 4800, "robot"),
    Entry("Hopper-v4", _HOPPER, 11, Box(3), 1000, 3800, "robot"),
    Entry("Hopper-v5", _HOPPER, 11, Box(3), 1000, 3800, "robot"),
    Entry("Walker2d-v4", _WALKER, 17, Box(6), 1000, None, "robot"),
    Entry("Walker2d-v5", _WALKER, 17, Box(6), 1000, None, "robot"),
    Entry("Ant-v5", "Walk on four legs, in three dimensions", 105, Box(8), 1000, 6000,
          "robot", simulator="mujoco"),
    Entry("Humanoid-v5", "Run upright, with 17 motors", 348, Box(17, 0.4), 1000, None,
          "robot", simulator="mujoco"),
    Entry("LunarLander-v3", f"{_LANDER}, firing one of three engines", 8, Discrete(4), 1000, 200,
          "lander"),
    Entry("LunarLanderContinuous-v3", f"{_LANDER}, with throttles", 8, Box(2), 1000, 200,
          "lander", constants={"continuous": True}),
    Entry("FrozenLake-v1", _LAKE, 16, Discrete(4), 100, 0.7, "table"),
    Entry("FrozenLake8x8-v1", f"{_LAKE}, on a larger lake", 64, Discrete(4), 200, 0.85, "table"),
    Entry("CliffWalking-v1", _CLIFF, 48, Discrete(4), STEP_CAP, None, "table"),
    Entry("CliffWalkingSlippery-v1", f"{_CLIFF}, and slip", 48, Discrete(4), STEP_CAP, None,
          "table"),
    # Gymnasium's line for it, 8, is above the 7.93 of the best possible policy.
    Entry("Taxi-v4", "Fetch a passenger and drop them off", 500, Discrete(6), 200, None, "table"),
    Entry("Crumbs-v0", "Tell crumbs from traps, in a picture", 300, Discrete(4), 50, None,
          "picture", picture=(10, 10, 3), own_class="Crumbs"),
)
# fmt: on

CATALOGUE = {entry.id: entry for entry in _ENTRIES}


def solved_within(threshold: float | None, ep_len: int | None, usual: int | None) -> float | None:
    """The return that counts as solved holds only for episodes of the usual length."""
    return float(threshold) if threshold is not None and ep_len in (None, usual) else None


def config_as_trained(header: Header) -> RunConfig:
    """A session's config, with the simulator and masking that it had, if those are not default."""
    config, facts = header.config, header.environment
    entry = CATALOGUE.get(config.env)
    if not (entry and facts) or facts.source:
        return config
    if facts.stepper != entry.simulator and not (config.env_args or config.wrappers):
        config = replace(config, stepper=facts.stepper)
    if facts.masked is None and entry.id.startswith("Taxi"):
        config = replace(config, action_masks=False)
    return config
