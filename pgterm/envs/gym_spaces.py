"""Between Gymnasium's spaces and the flat vectors that the networks use."""

from typing import Any

import numpy as np
from gymnasium import Space, spaces

from pgterm.envs.environment import Spaces, continuous_spaces, discrete_spaces
from pgterm.errors import UsageError
from pgterm.kernels.arrays import Floats


class Translator:
    def __init__(self, env: str, observations: Space[Any], actions: Space[Any]) -> None:
        self._observations, self._actions = observations, actions
        self._is_box = isinstance(observations, spaces.Box)
        self.spaces = _flat_spaces(env, _input_count(env, observations), actions)

    def flatten(self, observation: Any) -> Any:
        """Discrete parts become one-hot."""
        if self._is_box:
            return np.asarray(observation).ravel()
        _refuse_wrapping(self._observations, observation)
        return spaces.flatten(self._observations, observation)

    def unflatten(self, action: Floats) -> Any:
        """A fresh value of the action space's type, which the environment may keep or change."""
        space = self._actions
        if isinstance(space, spaces.Discrete):
            return int(action[0]) + int(space.start)
        assert space.shape is not None and space.dtype is not None
        if isinstance(space, spaces.MultiDiscrete):
            return action.reshape(space.shape).astype(space.dtype) + space.start
        whole = space.dtype.kind != "f"
        return (np.rint(action) if whole else action).reshape(space.shape).astype(space.dtype)


def _refuse_wrapping(space: Space[Any], value: Any) -> None:
    """Gymnasium would flatten a discrete value that is out of range as some other one."""
    if isinstance(space, spaces.Tuple | spaces.Dict):
        for key in range(len(space)) if isinstance(space, spaces.Tuple) else space:
            _refuse_wrapping(space[key], value[key])  # type: ignore[index]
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
            "wrap it so that they do, and pass that as --env module:Id"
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
        "wrap it so that they are, and pass that as --env module:Id"
    )


def _inside(bound: Any, inwards: float) -> Any:
    """The nearest float32 that is not outside the bound."""
    with np.errstate(over="ignore"):
        rounded = bound.astype(np.float32)
    outside = rounded < bound if inwards > 0 else rounded > bound
    return np.where(outside, np.nextafter(rounded, np.float32(inwards)), rounded)
