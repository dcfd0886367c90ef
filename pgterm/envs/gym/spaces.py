"""Between Gymnasium's spaces and the flat vectors that the networks use."""

import contextlib
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from gymnasium import Space, spaces
from gymnasium.vector.utils import batch_space, iterate

from pgterm.config import RunConfig
from pgterm.envs.environment import Spaces, continuous_spaces, discrete_spaces
from pgterm.envs.gym.pictures import leaves, picture_in
from pgterm.errors import UsageError
from pgterm.kernels.arrays import Floats
from pgterm.store.records import Conventions

_UNBOUNDED = 1e30  # people write float32's largest number for infinity
_WIDE = 10  # bounds of ±this or more may only stand for none
MISFITS = (ValueError, TypeError, IndexError, KeyError)  # what flattening an observation raises


class ActionPart(NamedTuple):
    """A part of an action that is no Tuple or Dict, and where it lies in the flat action."""

    space: Any
    where: slice
    path: str  # such as `.gear` or `.0.1`, and empty if it is the whole action

    def output_names(self) -> list[str]:
        """Names for its means, such as `throttle`, or for its alternatives, such as `gear=2`."""
        name = self.path[1:]
        count = self.where.stop - self.where.start
        numbers = [f"{name}[{index}]" for index in range(count)] if count > 1 else [name]
        if isinstance(self.space, spaces.Box):
            return numbers
        firsts = np.broadcast_to(np.ravel(getattr(self.space, "start", 0)), count)
        each = zip(numbers, firsts, choices_of(self.space), strict=True)
        return [f"{number}={first + i}" for number, first, choices in each for i in range(choices)]

    def value_in(self, action: Any) -> Any:
        """Its part of a flat action, as a fresh value of its space's type."""
        space = self.space
        own = action[self.where]
        if isinstance(space, spaces.Discrete):
            return int(own.item()) + int(space.start)
        if isinstance(space, spaces.MultiDiscrete):
            return own.reshape(space.shape).astype(space.dtype) + space.start
        if space.dtype.kind != "f":
            own = np.rint(own)
        return own.reshape(space.shape).astype(space.dtype)


class Translator:
    """Turns observations into flat vectors, and the policy's actions into the space's own.

    Bounded actions are in units of their bounds if the conventions say so, unless --raw-actions.
    """

    def __init__(
        self,
        config: RunConfig,
        observations: Space[Any],
        actions: Space[Any],
        conventions: Conventions,
    ) -> None:
        self._observations = (
            observations if conventions.cast_observations else _widened(observations)
        )
        self.observations = observations
        self.actions = actions
        self._is_box = isinstance(observations, spaces.Box)
        self.parts, self.spaces = _flat_actions(config.env, actions)
        inputs = _input_count(config.env, observations)
        picture = (
            picture_in(observations, config.has_layer("conv")) if conventions.pictures else None
        )
        self.spaces = self.spaces._replace(inputs=inputs, picture=picture)
        # An array of this shape needs no flattening.
        self.flat_shape = (self.spaces.inputs,) if self._is_box else None
        self.first_action = int(actions.start) if isinstance(actions, spaces.Discrete) else None
        self.limits: Any = None  # the space's own bounds, if actions are in units of them
        self.legal_by_state: Any = None  # the action mask, where it follows from the observation
        if conventions.scaled_actions and not config.raw_actions and self.spaces.means:
            self.limits = _limits(self.parts, self.spaces)
            self.spaces = _in_units_of_bounds(self.spaces, self.parts, conventions.nominal_bounds)

    @property
    def has_doubles(self) -> bool:
        """Whether its observations may hold more digits than float32 does."""
        return not np.can_cast(str(spaces.flatten_space(self.observations).dtype), np.float32)

    def flatten(self, observation: Any) -> Any:
        """An observation as a vector, with its discrete parts one-hot."""
        if self._is_box:
            return np.asarray(observation).ravel()
        _refuse_wrapping(self._observations, observation)
        return spaces.flatten(self._observations, observation)

    def split_batch(self, given: Any) -> list[Any] | None:
        """The observations in a batch, as a vector environment gives it. None if it is just one."""
        space, part = self._observations, given
        if isinstance(space, spaces.Dict) and isinstance(given, list):
            return given
        with contextlib.suppress(*MISFITS):
            while isinstance(space, spaces.Dict | spaces.Tuple):
                key: Any = next(iter(space)) if isinstance(space, spaces.Dict) else 0
                space, part = space[key], part[key]
            if space.shape is not None and np.ndim(part) == len(space.shape) + 1:
                return list(iterate(batch_space(self._observations, 1), given))
        return None

    def plain_action(self, legal: Any) -> Floats:
        """The action nearest to 0, and under a mask the first alternatives that are legal."""
        action = np.array(np.clip(0, *self.spaces.bounds), np.float32)
        if legal is not None:
            action[self.spaces.means :] = [part.argmax() for part in self.spaces.by_choice(legal)]
        return action

    def unflatten(self, action: Any) -> Any:
        """A fresh value of the action space's type, which the environment may keep or change."""
        if self.limits:
            low, high = self.limits
            action = np.minimum(np.maximum(self.spaces.in_env_units(action), low), high)
        if self.parts[0].space is self.actions:
            return self.parts[0].value_in(action)
        return _assembled(self.actions, (part.value_in(action) for part in self.parts))


def _assembled(space: Space[Any], values: Iterator[Any]) -> Any:
    if isinstance(space, spaces.Dict):
        return {key: _assembled(part, values) for key, part in space.items()}
    if isinstance(space, spaces.Tuple):
        return tuple(_assembled(part, values) for part in space)
    return next(values)


def _widened(space: Space[Any]) -> Space[Any]:
    """Gymnasium casts each part of an observation to its Box's type, which may cut it."""
    if isinstance(space, spaces.Box):
        return spaces.Box(-np.inf, np.inf, space.shape, np.float64)
    if isinstance(space, spaces.Dict):
        return spaces.Dict([(key, _widened(part)) for key, part in space.items()])
    if isinstance(space, spaces.Tuple):
        return spaces.Tuple(map(_widened, space.spaces))
    if isinstance(space, spaces.OneOf):
        return spaces.OneOf(map(_widened, space.spaces))
    return space


def _limits(parts: list[ActionPart], flat: Spaces) -> tuple[Any, Any]:
    """The least and the greatest flat action, as the space itself has them."""
    low, high = flat.bounds.astype(np.float64)
    for space, where, _ in parts:
        if isinstance(space, spaces.Box):
            low[where], high[where] = space.low.ravel(), space.high.ravel()
    return low, high


def _in_units_of_bounds(flat: Spaces, parts: list[ActionPart], nominal: bool) -> Spaces:
    """Two finite bounds become ±1. Otherwise 0 stands for the allowed value that is nearest 0."""
    low, high = _limits(parts, flat)
    largest = np.zeros_like(low)  # so that a discrete part stays as it is
    for space, where, _ in parts:
        if isinstance(space, spaces.Box):
            kind = np.dtype(space.dtype)
            is_long = kind.kind in "iu" and kind.itemsize > 2
            largest[where] = np.iinfo(kind).max - 1 if is_long else _UNBOUNDED
    bounded = (low > -largest) & (high < largest)
    is_wide_and_even = (low == -high) & (high >= _WIDE)
    is_vast = (low <= 0) & (high >= _WIDE**6)
    is_wide = bounded & (is_wide_and_even | is_vast)
    if nominal:
        bounded &= ~is_wide
    least, most = np.where(bounded, [low, high], [[-1.0], [1.0]])
    centre = np.where(bounded, least / 2 + most / 2, np.clip(0, low, high))
    with np.errstate(over="ignore"):
        bounds = np.where(bounded, [[-1], [1]], [low - centre, high - centre]).astype(np.float32)
    unit = most / 2 - least / 2
    return flat._replace(bounds=bounds, centre=centre, unit=unit, has_wide_bounds=is_wide.any())


def _refuse_wrapping(space: Space[Any], value: Any) -> None:
    """Gymnasium would flatten a discrete value that is out of range as some other one."""
    if isinstance(space, spaces.Tuple | spaces.Dict):
        for key in range(len(space)) if isinstance(space, spaces.Tuple) else space:
            _refuse_wrapping(space[key], value[key])  # type: ignore[index]
    elif isinstance(space, spaces.OneOf):
        _refuse_wrapping(space[value[0]], value[1])
    elif isinstance(space, spaces.Discrete):
        if not 0 <= value - space.start < space.n:
            raise ValueError(f"{value} is out of range")
    elif isinstance(space, spaces.MultiDiscrete) and np.any((value - space.start) // space.nvec):
        raise ValueError(f"{value} is out of range")


def _input_count(env: str, space: Space[Any]) -> int:
    try:
        count = spaces.flatdim(space)
    except (ValueError, NotImplementedError):
        count = 0
    if not count:
        raise UsageError(
            f"{env}'s observations, {space}, do not flatten to a vector of fixed size: "
            "add a --wrapper module:Name that makes them do so"
        )
    return count


def choices_of(space: Space[Any]) -> Any:
    """How many alternatives each number of a discrete space has. Any other space has none."""
    if isinstance(space, spaces.MultiBinary):
        return np.full(space.shape, 2).ravel()
    if isinstance(space, spaces.Discrete | spaces.MultiDiscrete):
        return np.ravel(space.n if isinstance(space, spaces.Discrete) else space.nvec)
    return np.zeros(0, np.int64)


def _flat_actions(env: str, actions: Space[Any]) -> tuple[list[ActionPart], Spaces]:
    """The action's parts in the space's own order, and spaces that have no inputs yet."""
    named = list(leaves(actions))
    found = [space for _, space in named]
    sizes = [x.low.size if isinstance(x, spaces.Box) else len(choices_of(x)) for x in found]
    if not (sizes and all(sizes)):
        raise UsageError(
            f"{env}'s actions, {actions}, are not Discrete, MultiDiscrete, MultiBinary or Box, or "
            "a Tuple or Dict of those: add a --wrapper module:Name that makes them so"
        )
    boxes = [each for each in found if isinstance(each, spaces.Box)]
    low = [x for box in boxes for x in _inside(box.low, np.inf).flat]
    high = [x for box in boxes for x in _inside(box.high, -np.inf).flat]
    discrete = discrete_spaces(0, np.concatenate([choices_of(space) for space in found]))
    bounds = np.hstack([continuous_spaces(0, low, high).bounds, discrete.bounds])

    parts = []
    next_continuous, next_discrete = 0, len(low)
    for (path, space), size in zip(named, sizes, strict=True):
        if isinstance(space, spaces.Box):
            where = slice(next_continuous, next_continuous + size)
            next_continuous += size
        else:
            where = slice(next_discrete, next_discrete + size)
            next_discrete += size
        parts.append(ActionPart(space, where, path))
    in_order = sorted((part for part in parts if part.path), key=lambda part: part.where.start)
    names = tuple(name for part in in_order for name in part.output_names())
    return parts, discrete._replace(bounds=bounds, output_names=names)


def _inside(bound: Any, inwards: float) -> Any:
    """The nearest float32 that is not outside the bound."""
    with np.errstate(over="ignore"):
        rounded = bound.astype(np.float32)
    outside = rounded < bound if inwards > 0 else rounded > bound
    return np.where(outside, np.nextafter(rounded, np.float32(inwards)), rounded)
