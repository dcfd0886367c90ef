"""What the numbers that a built-in task observes, and the actions that it takes, are called."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

from pgterm.envs.catalogue import CATALOGUE

if TYPE_CHECKING:
    from pgterm.envs.environment import Spaces


class Names(NamedTuple):
    """Names for a task's observations and actions. Each list is empty if unknown."""

    observations: Sequence[str] = ()
    choices: Sequence[str] = ()
    controls: Sequence[str] = ()  # for the version with continuous actions

    def of_inputs(self, inputs: int) -> list[str]:
        if len(self.observations) == inputs:
            return list(self.observations)
        return [f"input {index}" for index in range(inputs)]

    def of_outputs(self, spaces: "Spaces") -> list[str]:
        given = spaces.output_names or (self.controls if spaces.means else self.choices)
        if len(given) == spaces.outputs and all(given):
            return list(given)
        if not spaces.logits or spaces.action_size == 1:
            return [f"action {index}" for index in range(spaces.outputs)]
        return [f"a{part}={i}" for part, count in enumerate(spaces.choices) for i in range(count)]


_JOINTS = ("cos angle 1", "sin angle 1", "cos angle 2", "sin angle 2")
_LANDER = ("x", "height", "x velocity", "climb", "tilt", "spin", "left leg", "right leg")

NAMES = {
    "CartPoleNoVel": Names(("position", "angle"), ("left", "right")),
    "CartPole": Names(("position", "velocity", "angle", "angular velocity"), ("left", "right")),
    "InvertedPendulum": Names(
        ("position", "angle", "velocity", "angular velocity"), controls=("force",)
    ),
    "Pendulum": Names(("cos angle", "sin angle", "angular velocity"), controls=("torque",)),
    "Acrobot": Names(
        (*_JOINTS, "angular velocity 1", "angular velocity 2"), ("torque -1", "none", "torque +1")
    ),
    "MountainCar": Names(("position", "velocity"), ("left", "coast", "right"), ("throttle",)),
    "LunarLander": Names(_LANDER, ("coast", "left", "main", "right"), ("main", "side")),
    "FrozenLake": Names(choices=("left", "down", "right", "up")),
    "CliffWalking": Names(choices=("up", "right", "down", "left")),
    "Crumbs": Names(choices=("up", "right", "down", "left")),
    "Taxi": Names(choices=("south", "north", "east", "west", "pick up", "drop off")),
}


def family_of(env: str) -> str:
    """A built-in id without its version and variety, as a key of NAMES. Others give nothing."""
    return next((name for name in NAMES if env.startswith(name) and env in CATALOGUE), "")


def names_for(env: str) -> Names:
    return NAMES.get(family_of(env), Names())
