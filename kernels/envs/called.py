"""An environment that was compiled apart from the kernels, and is called by address.

A user's own environment runs this way, so that an edit compiles only their few lines again.
"""

import inspect
import math
from typing import Any, NamedTuple

from numba import types
from numba.extending import overload_method

from pgterm.kernels import rng
from pgterm.kernels.arrays import Doubles, Floats, Ints
from pgterm.kernels.compiler.foreign import call

# What a state's row holds before the environment's own numbers. The last two are int64.
REWARD, ENDING, KEY, DRAWS = range(4)
HEADER = 4
_FEW = 16  # draws, up to which it is quickest to make them one by one


class Called(NamedTuple):
    """The addresses of C functions. Each takes a state's address, and one more argument."""

    reset_at: int
    observe_at: int
    step_at: int
    mask_at: int  # these two are 0 if it has none
    info_at: int

    def reset(self, state: Doubles, key: int) -> None:
        call(self.reset_at, (state.ctypes.data, key))

    def observe(self, state: Doubles, observation: Floats) -> None:
        call(self.observe_at, (state.ctypes.data, observation.ctypes.data))

    def step(self, state: Doubles, action: Floats) -> tuple[float, int]:
        call(self.step_at, (state.ctypes.data, action.ctypes.data))
        return state[REWARD], int(state[ENDING])

    def mask_slots(self, states: Doubles, slots: Any, count: int) -> None:
        if not self.mask_at:
            return
        for slot in range(count):
            state = states[slots.copies[slot]]
            call(self.mask_at, (state.ctypes.data, slots.legal[slot].ctypes.data))

    def note_endings(self, states: Doubles, slots: Any, count: int, rollout: Any) -> None:
        """Write each ended episode's info in the rollout buffer, after its last observation."""
        if not self.info_at:
            return
        for slot in range(count):
            if slots.endings[slot]:
                row = rollout.final_observations[slots.places[slot].row - 1]
                numbers = row[slots.observations.shape[1] :]
                call(self.info_at, (states[slots.copies[slot]].ctypes.data, numbers.ctypes.data))


class Random(NamedTuple):
    """An episode's own random numbers, with the commonest methods of NumPy's Generator."""

    header: Ints

    def random(self) -> float:
        """Uniform in [0, 1)."""
        self.header[DRAWS] += 1
        return rng.uniform(self.header[KEY], self.header[DRAWS], 0.0, 1.0)

    def uniform(self, low: float = 0.0, high: float = 1.0) -> float:
        return low + (high - low) * self.random()

    def normal(self, loc: float = 0.0, scale: float = 1.0) -> float:
        self.header[DRAWS] += 1
        return loc + scale * rng.normal(self.header[KEY], self.header[DRAWS])

    def integers(self, low: int, high: int | None = None) -> int:
        """A whole number in [low, high), or in [0, low)."""
        if high is None:
            return math.floor(low * self.random())
        return low + math.floor((high - low) * self.random())

    def lognormal(self, mean: float = 0.0, sigma: float = 1.0) -> float:
        return math.exp(self.normal(mean, sigma))

    def exponential(self, scale: float = 1.0) -> float:
        """A waiting time, whose mean is `scale`."""
        return -scale * math.log1p(-self.random())

    def geometric(self, p: float) -> int:
        """The number of trials up to the first success."""
        return 1 + math.floor(self.exponential() / -math.log1p(-p)) if p < 1 else 1

    def gamma(self, shape: float, scale: float = 1.0) -> float:
        """By Marsaglia and Tsang (2000). A shape under 1 comes from the one above it."""
        if not shape > 0:
            raise ValueError("a gamma's shape must be above 0")
        boost = 1.0 if shape >= 1 else (1 - self.random()) ** (1 / shape)
        d = shape - 1 / 3 if shape >= 1 else shape + 2 / 3
        while True:
            x = self.normal()
            v = (1 + x / math.sqrt(9 * d)) ** 3
            if v > 0 and -self.exponential() < x * x / 2 + d * (1 - v + math.log(v)):
                return scale * boost * d * v

    def beta(self, a: float, b: float) -> float:
        """The share of one gamma in the sum of two."""
        first = self.gamma(a)
        return first / (first + self.gamma(b))

    def binomial(self, n: int, p: float) -> int:
        """The successes in n trials. Many are halved at their middle draw, which is a beta."""
        successes = 0
        trials = int(n)
        chance = float(p)
        while trials > _FEW:
            half = (trials + 1) // 2
            middle = self.beta(half, trials + 1 - half)
            if middle < chance:
                successes += half
                trials, chance = trials - half, (chance - middle) / (1 - middle)
            else:
                trials, chance = half - 1, chance / middle
        for _ in range(trials):
            successes += self.random() < chance
        return successes

    def poisson(self, lam: float = 1.0) -> int:
        """The arrivals in a time `lam`. In a long one, most are skipped over by a gamma."""
        arrivals, left = 0, float(lam)
        if not 0 <= left < 1e18:
            raise ValueError("a Poisson's mean must be finite, and not negative")
        while left > _FEW:
            skipped = int(0.875 * left)
            wait = self.gamma(skipped)
            if wait > left:
                return arrivals + self.binomial(skipped - 1, left / wait)
            arrivals, left = arrivals + skipped, left - wait
        left -= self.exponential()
        while left > 0:
            arrivals, left = arrivals + 1, left - self.exponential()
        return arrivals

    def choice(self, a: int, p: Any = None) -> int:
        """A whole number under `a`, with the probabilities `p` or else evenly."""
        if p is None:
            return self.integers(a)
        left = self.random()
        for index in range(a - 1):
            left -= p[index]
            if left < 0:
                return index
        return a - 1


def _compile_method(name: str) -> None:
    def source(self: Any, *_: Any, **__: Any) -> Any:
        return getattr(Random, name) if self.instance_class is Random else None

    source.__signature__ = inspect.signature(getattr(Random, name))  # type: ignore[attr-defined]
    overload_method(types.BaseNamedTuple, name, strict=False)(source)


for _name, _method in vars(Random).items():
    if inspect.isfunction(_method) and not _name.startswith("_"):
        _compile_method(_name)
