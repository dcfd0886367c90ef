"""An environment that was compiled apart from the kernels, and is called by address.

That is how a user's own runs, so that an edit compiles only their few lines again.
"""

import inspect
import math
from typing import Any, NamedTuple

from numba import types
from numba.extending import overload_method

from pgterm.kernels import rng
from pgterm.kernels.arrays import Doubles, Floats, Ints
from pgterm.kernels.foreign import call

# What a state's row holds before the environment's own numbers. The last two are int64.
REWARD, ENDING, KEY, DRAWS = range(4)
HEADER = 4


class Called(NamedTuple):
    """The addresses of three C functions. Each takes a state's address, and one more argument."""

    reset_at: int
    observe_at: int
    step_at: int

    def reset(self, state: Doubles, key: int) -> None:
        """Start an episode."""
        call(self.reset_at, (state.ctypes.data, key))

    def observe(self, state: Doubles, observation: Floats) -> None:
        """Write what the agent sees."""
        call(self.observe_at, (state.ctypes.data, observation.ctypes.data))

    def step(self, state: Doubles, action: Floats) -> tuple[float, int]:
        """Advance, and return the reward and the ending."""
        call(self.step_at, (state.ctypes.data, action.ctypes.data))
        return state[REWARD], int(state[ENDING])


class Random(NamedTuple):
    """An episode's own random numbers, with the commonest methods of NumPy's Generator."""

    header: Ints

    def random(self) -> float:
        """Uniform in [0, 1)."""
        self.header[DRAWS] += 1
        return rng.uniform(self.header[KEY], self.header[DRAWS], 0.0, 1.0)

    def uniform(self, low: float = 0.0, high: float = 1.0) -> float:
        """Uniform in [low, high)."""
        return low + (high - low) * self.random()

    def normal(self, loc: float = 0.0, scale: float = 1.0) -> float:
        """Gaussian."""
        self.header[DRAWS] += 1
        return loc + scale * rng.normal(self.header[KEY], self.header[DRAWS])

    def integers(self, low: int, high: int | None = None) -> int:
        """A whole number in [low, high), or in [0, low)."""
        if high is None:
            return math.floor(low * self.random())
        return low + math.floor((high - low) * self.random())


def _compile_method(name: str) -> None:
    def source(self: Any, *_: Any, **__: Any) -> Any:
        return getattr(Random, name) if self.instance_class is Random else None

    source.__signature__ = inspect.signature(getattr(Random, name))  # type: ignore[attr-defined]
    overload_method(types.BaseNamedTuple, name, strict=False)(source)


for _name in ("random", "uniform", "normal", "integers"):
    _compile_method(_name)
