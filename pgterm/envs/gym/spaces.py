"""Between Gymnasium's spaces and the flat vectors that the networks use."""

import contextlib
from typing import Any

import numpy as np
from gymnasium import Space, spaces
from gymnasium.vector.utils import batch_space, iterate

from pgterm.envs.environment import Spaces, continuous_spaces, discrete_spaces
from pgterm.errors import UsageError
from pgterm.kernels.arrays import Floats
from pgterm.store.records import Conventions

_UNBOUNDED = 1e30  # people write float32's largest number for infinity
_WIDE = 10
MISFITS = (ValueError, TypeError, IndexError, KeyError)  # what flattening an observation raises


class Translator:
    """Turns observations into flat vectors, and the policy's actions into the space's own.

    Bounded actions are in units of their bounds if the conventions say so, unless they are `raw`.
    """

    def __init__(
        self, env: str, observations: Space[Any], actions: Space[Any], how: Conventions, raw: bool
    ) -> None:
        self._observations = observations if how.cast_observations else _widened(observations)
        self.actions, self.observations = actions, observations
        self._is_box = isinstance(observations, spaces.Box)
        self.spaces = _flat_spaces(env, _input_count(env, observations), actions)
        # An array of this shape needs no flattening.
        self.flat_shape = (self.spaces.inputs,) if self._is_box else None
        self.first_action = int(actions.start) if isinstance(actions, spaces.Discrete) else None
        self.limits: Any = None  # the space's own bounds, if actions are in units of them
        self.legal_by_state: Any = None  # the action mask, where it follows from the observation
        if how.scaled_actions and not raw and isinstance(actions, spaces.Box):
            self.limits = actions.low.ravel(), actions.high.ravel()
            self.spaces = _in_units_of_bounds(self.spaces, actions, how.nominal_bounds)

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
                return [*iterate(batch_space(self._observations, 1), given)]
        return None

    def plain_action(self, legal: Any) -> Floats:
        """The action nearest to 0, or under a mask the first that is legal."""
        if legal is None:
            return np.array(np.clip(0, *self.spaces.bounds), np.float32)
        return np.array([part.argmax() for part in self.spaces.by_choice(legal)], np.float32)

    def unflatten(self, action: Floats) -> Any:
        """A fresh value of the action space's type, which the environment may keep or change."""
        if self.first_action is not None:
            return int(action.item()) + self.first_action
        space = self.actions
        assert space.shape is not None and space.dtype is not None
        if isinstance(space, spaces.MultiDiscrete):
            return action.reshape(space.shape).astype(space.dtype) + space.start
        if self.limits:
            low, high = self.limits
            action = np.minimum(np.maximum(self.spaces.in_env_units(action), low), high)
        whole = space.dtype.kind != "f"
        return (np.rint(action) if whole else action).reshape(space.shape).astype(space.dtype)


def _widened(space: Space[Any]) -> Space[Any]:
    """Gymnasium casts each part of an observation to its Box's type, which may cut it."""
    if isinstance(space, spaces.Box):
        return spaces.Box(-np.inf, np.inf, space.shape, np.float64)
    if isinstance(space, spaces.Dict):
        return spaces.Dict([(key, _widened(part)) for key, part in space.items()])
    if isinstance(space, spaces.Tuple | spaces.OneOf):
        return (spaces.Tuple if isinstance(space, spaces.Tuple) else spaces.OneOf)(
            map(_widened, space.spaces)
        )
    return space


def _in_units_of_bounds(flat: Spaces, space: spaces.Box, nominal: bool) -> Spaces:
    """Two finite bounds become ±1. An action with one starts at its value nearest to 0."""
    low, high = (each.ravel().astype(np.float64) for each in (space.low, space.high))
    wide = space.dtype is not None and space.dtype.kind in "iu" and space.dtype.itemsize > 2
    largest = np.iinfo(str(space.dtype)).max - 1 if wide else _UNBOUNDED
    bounded = (low > -largest) & (high < largest)
    is_wide = bounded & (((low == -high) & (high >= _WIDE)) | ((low <= 0) & (high >= _WIDE**6)))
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


def _flat_spaces(env: str, inputs: int, space: Space[Any]) -> Spaces:
    if isinstance(space, spaces.Discrete):
        return discrete_spaces(inputs, space.n)
    if isinstance(space, spaces.MultiDiscrete) and space.nvec.size:
        return discrete_spaces(inputs, space.nvec)
    if isinstance(space, spaces.MultiBinary):
        return discrete_spaces(inputs, np.full(space.shape, 2))
    if isinstance(space, spaces.Box) and space.low.size:
        low, high = _inside(space.low, np.inf), _inside(space.high, -np.inf)
        return continuous_spaces(inputs, low, high)
    raise UsageError(
        f"{env}'s actions, {space}, are not Discrete, MultiDiscrete, MultiBinary or Box: "
        "add a --wrapper module:Name that makes them so"
    )


def _inside(bound: Any, inwards: float) -> Any:
    """The nearest float32 that is not outside the bound."""
    with np.errstate(over="ignore"):
        rounded = bound.astype(np.float32)
    outside = rounded < bound if inwards > 0 else rounded > bound
    return np.where(outside, np.nextafter(rounded, np.float32(inwards)), rounded)
