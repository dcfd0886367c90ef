"""MuJoCo's warnings. Nothing here imports MuJoCo, which most environments never need."""

import sys
from collections.abc import Callable
from typing import Any


def silence_mujoco() -> None:
    """Keep warnings out of the terminal and ./MUJOCO_LOG.TXT; simulators read their counters."""
    if mujoco := sys.modules.get("mujoco"):
        mujoco.set_mju_user_warning(lambda _: None)


def instability_check(env: object) -> Callable[[], Any] | None:
    """A function that tells whether the simulation has blown up, after which it resets itself."""
    if mujoco := sys.modules.get("mujoco"):
        for value in vars(env).values():
            if isinstance(value, mujoco.MjData):
                return value.warning.number.any  # type: ignore[no-any-return]
    return None
