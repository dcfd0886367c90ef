"""An environment's action mask, wherever it puts one, as a flag for each of the policy's logits."""

import inspect
from collections.abc import Callable, Mapping
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces
from numpy.typing import NDArray

from pgterm.envs.gym.pictures import leaves
from pgterm.envs.gym.spaces import choices_of
from pgterm.envs.gym.wrappers import Env, layers

_KEYS = ("action_mask", "action_masks")  # of an info or an observation
_ATTRIBUTES = (*_KEYS, "valid_action_mask", "get_action_mask")

Flags = NDArray[np.bool_]


def _flat(mask: Any) -> Any:
    if isinstance(mask, tuple | list) and not np.isscalar(mask[0]):  # one for each part
        return np.concatenate([_flat(part) for part in mask])
    return np.ravel(mask)


def _alternatives(space: Any) -> Any:
    return np.concatenate([choices_of(part) for _, part in leaves(space)])


def _by_part(mask: Any, space: Any) -> Any:
    """A mask for each part of a Tuple or Dict. A part with none allows all its alternatives."""
    if isinstance(space, spaces.Dict) and isinstance(mask, Mapping):
        pairs = [(mask.get(key), part) for key, part in space.items()]
    elif isinstance(mask, tuple | list) and len(mask) == len(space) and not np.isscalar(mask[0]):
        parts = space.values() if isinstance(space, spaces.Dict) else space
        pairs = list(zip(mask, parts, strict=True))
    else:
        return mask
    return [
        np.ones(_alternatives(part).sum()) if own is None else flags_of(own, part)
        for own, part in pairs
    ]


def flags_of(mask: Any, space: Any) -> Flags:
    """A mask in sb3-contrib's layout or Gymnasium's. Raises ValueError unless it is one."""
    if isinstance(space, spaces.Tuple | spaces.Dict):
        given, choices = _flat(_by_part(mask, space)), _alternatives(space)
    else:
        given, choices = _flat(mask), choices_of(space)
    is_binary = isinstance(space, spaces.MultiBinary)
    if is_binary and given.size == choices.size and np.isin(given, (0, 1, 2)).all():
        given = np.stack([given != 1, given != 0], axis=1).ravel()  # 2 allows either
    flags: Flags = given.astype(bool)
    if given.size != choices.sum() or (given != flags).any():
        raise ValueError(f"it must be {choices.sum()} ones and zeros, one for each alternative")
    if not np.logical_or.reduceat(flags, choices.cumsum() - choices).all():
        raise ValueError("it leaves no legal action")
    return flags


def mask_in(holder: Any) -> Any:
    if isinstance(holder, Mapping):
        for key in _KEYS:
            if key in holder:
                return holder[key]
    return None


def _reader_of(layer: Env) -> Callable[[], Any] | None:
    """A function that gives a layer's own mask. A method that needs arguments does not count."""
    for name in _ATTRIBUTES:
        if inspect.getattr_static(layer, name, None) is None:
            continue
        found = getattr(layer, name)
        if not callable(found):
            return lambda: getattr(layer, name)
        try:
            inspect.signature(found).bind()
        except (TypeError, ValueError):
            continue
        return found  # type: ignore[no-any-return]
    return None


def _moves_actions(layer: Env) -> bool:
    """Whether it maps each Discrete action to one other. A sticky action stays itself."""
    if not isinstance(layer, gymnasium.ActionWrapper) or type(layer).__name__ == "StickyAction":
        return False
    return isinstance(layer.action_space, spaces.Discrete)


class Masks:
    """Reads one copy's masks. It is made after the first reset, which may be what sets them."""

    def __init__(self, env: Env) -> None:
        self._layers = layers(env)
        readers = [_reader_of(layer) for layer in self._layers]
        self._depth = next((depth for depth, read in enumerate(readers) if read), 0)
        self._read = readers[self._depth]
        moving = [depth for depth, layer in enumerate(self._layers) if _moves_actions(layer)]
        # An info is about the innermost actions, unless a wrapper that moves them rewrites it too.
        self._info_depth = max(moving, default=-1) + 1
        for depth in moving:
            if type(self._layers[depth]).step is not gymnasium.ActionWrapper.step:
                self._info_depth = depth
                break

    def own(self) -> Any:
        """What the outermost method or attribute gives, if there is one. It is the user's code."""
        return self._read() if self._read else None

    def legal(self, own: Any, observation: Any, info: Any) -> Flags | None:
        """What all of its masks allow, if it gives any. Raises ValueError for one that is wrong."""
        given = [
            (own, self._depth),
            (mask_in(observation), self._info_depth),
            (mask_in(info), self._info_depth),
        ]
        found = [self._outermost(mask, depth) for mask, depth in given if mask is not None]
        if len(found) > 1:
            return flags_of(np.logical_and.reduce(found), self._layers[0].action_space)
        return found[0] if found else None

    def _outermost(self, mask: Any, depth: int) -> Flags:
        """A mask of the actions at some depth, taken out through the wrappers above that."""
        moving: list[Any] = list(filter(_moves_actions, self._layers[:depth]))
        inner = moving[-1].env.action_space if moving else self._layers[0].action_space
        flags = flags_of(mask, inner)
        for wrapper in reversed(moving):
            inner, outer = wrapper.env.action_space, wrapper.action_space
            moved = np.array([wrapper.action(int(outer.start) + i) for i in range(outer.n)])
            counts = choices_of(inner)
            logits = (moved - inner.start).reshape(outer.n, -1) + counts.cumsum() - counts
            flags = flags_of(flags[logits].all(axis=1), outer)
        return flags
