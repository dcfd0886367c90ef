"""One copy of a Gymnasium environment: its latest episode, and what shows of its state."""

import contextlib
import inspect
from collections.abc import Callable
from typing import Any

from pgterm.envs.gym import wrappers
from pgterm.envs.gym.masks import Masks
from pgterm.envs.gym.wrappers import Env
from pgterm.kernels.rollout.buffer import GOING
from pgterm.usercode.fingerprints import BOOKKEEPERS, fingerprints
from pgterm.usercode.plain_data import packed, unpacked


def _offers_state(layer: Any) -> bool:
    """Whether it has `get_state()` and `set_state(state)`. MuJoCo's takes two arguments."""
    try:
        inspect.signature(layer.get_state).bind()
        inspect.signature(layer.set_state).bind(None)
    except (AttributeError, TypeError, ValueError):
        return False
    return True


class Instance:
    """An environment, with its latest episode as a key and the actions so far."""

    def __init__(self, env: Env, tapped: bool) -> None:
        self.env = env
        self.step = env.step
        self.taps = wrappers.tap_own_rewards(env) if tapped else []
        self.masks: Masks | None = None
        self.unstable: Callable[[], object] | None = None
        self.key = -1
        self.actions: list[bytes] = []
        self.observation: Any = None
        self.info: Any = None
        self.ending = GOING
        self.total = 0.0  # of the task's own rewards
        self.wrapped_total = 0.0  # of the rewards that training optimises
        self.restore_generators: Callable[[], object] = lambda: None
        self.savers: list[Any] = list(filter(_offers_state, wrappers.layers(env)))
        self.state_at_reset: bytes | None = None
        self.as_made: dict[str, str] = {}  # its fingerprints before any episode

    def get_state(self) -> bytes | None:
        """What its `get_state` methods give, if there are any and that is plain data."""
        with contextlib.suppress(Exception):  # as before the first reset
            return packed([each.get_state() for each in self.savers]) if self.savers else None
        return None

    def set_state(self, state: bytes | None) -> None:
        for layer, own in zip(self.savers, unpacked(state) if state else (), strict=False):
            layer.set_state(own)

    def fingerprints(self, but_savers: bool = False) -> dict[str, str]:
        """A fingerprint of each attribute of the environment and its wrappers, as `Class.name`."""
        layers = wrappers.layers(self.env)
        attributes = {
            f"{type(layer).__name__}.{name}": value
            for layer in layers
            if type(layer).__name__ not in BOOKKEEPERS and not (but_savers and layer in self.savers)
            for name, value in vars(layer).items()
            if not isinstance(value, wrappers.RewardTap)
        }
        return fingerprints(attributes, layers)
