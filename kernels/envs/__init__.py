"""Compiled environments.

Each is a NamedTuple of constants with the methods of `Dynamics`. Its type selects the code, so
every environment gets its own rollout kernel, cached, with the physics inlined.
"""

from typing import Any, Protocol

from numba import types
from numba.extending import overload_method

from pgterm.kernels.arrays import Floats
from pgterm.kernels.jit import HELPER_OPTIONS

# The doubles of state that a classic-control environment may use. Rows this long never share
# a cache line between threads.
STATE_SIZE = 16


class Dynamics(Protocol):
    """An environment as the rollout kernel steps it. Its state is held apart, so it is shared."""

    def reset(self, state: Any, key: int) -> None:
        """Start an episode, drawing only from the stream `key`."""

    def observe(self, state: Any, observation: Floats) -> None:
        """Write what the agent sees."""

    def step(self, state: Any, action: Floats) -> tuple[float, int]:
        """Advance, and return the reward and one of the tape's endings."""


def _compile_method(name: str) -> None:
    """Let kernels call this method of a NamedTuple, as Python does."""

    def source(env: Any, state: Any, argument: Any) -> Any:
        return getattr(env.instance_class, name)

    options = HELPER_OPTIONS | {"forceinline": True}
    overload_method(types.BaseNamedTuple, name, strict=False, jit_options=options)(source)


for _name in ("reset", "observe", "step"):
    _compile_method(_name)
