"""Compiled environments.

Each is a NamedTuple of constants with the methods of `Dynamics`. Its type selects the code, so
every environment gets its own lockstep kernels, cached, with the physics inlined.
"""

from typing import Any, Protocol

from numba import types
from numba.extending import overload, overload_method

from pgterm.kernels.arrays import Floats
from pgterm.kernels.compiler.jit import INLINE_OVERLOAD, F
from pgterm.kernels.rollout.buffer import GOING

CLASSIC_NUMBERS = 4  # of state, that a classic-control environment may use
STATE_SIZE = 16  # rows this long never share a cache line between threads


class Dynamics(Protocol):
    """An environment as the rollout kernel steps it. Its state is held apart, so it is shared."""

    def reset(self, state: Any, key: int) -> None:
        """Start an episode, drawing only from the stream `key`."""

    def observe(self, state: Any, observation: Floats) -> None:
        """Write what the agent sees."""

    def step(self, state: Any, action: Floats) -> tuple[float, int]:
        """Advance, and return the reward and one of the rollout buffer's endings."""


def _overridable(default: F) -> F:
    """In a kernel, an environment's own method of the same name takes this function's place."""

    def source(env: Any, *_: Any) -> Any:
        return getattr(env.instance_class, default.__name__, default)

    overload(default, strict=False, jit_options=INLINE_OVERLOAD)(source)
    return default


@_overridable
def step_slots(env: Any, states: Any, slots: Any, count: int) -> None:
    """Step the first `count` slots, one by one."""
    for slot in range(count):
        if slots.endings[slot] == GOING:
            state, action = states[slots.copies[slot]], slots.actions[slot]
            slots.rewards[slot], slots.endings[slot] = env.step(state, action)


@_overridable
def mask_slots(env: Any, states: Any, slots: Any, count: int) -> None:
    """Write each slot's legal actions, if the environment has masks."""


@_overridable
def note_endings(env: Any, states: Any, slots: Any, count: int, rollout: Any) -> None:
    """Record the info of each episode that ended, if the environment has any."""


def _compile_method(name: str) -> None:
    """Let kernels call this method of a NamedTuple, as Python does."""

    def source(env: Any, state: Any, argument: Any) -> Any:
        return getattr(env.instance_class, name)

    overload_method(types.BaseNamedTuple, name, strict=False, jit_options=INLINE_OVERLOAD)(source)


for _name in ("reset", "observe", "step"):
    _compile_method(_name)
