"""Choosing among the three steppers. Each is imported only when it is chosen."""

import importlib
import sys

import numpy as np

from pgterm.config import RunConfig
from pgterm.envs.catalogue import CATALOGUE, Entry
from pgterm.envs.environment import Environment, catalogued
from pgterm.store.records import Header


def open_environment(config: RunConfig, saved: Header | None = None) -> Environment:
    """The fastest stepper that runs this environment exactly. Nothing is compiled yet."""
    entry = CATALOGUE.get(config.env)
    # Only Gymnasium's own classes know what their arguments mean.
    if not entry or entry.stepper == "gymnasium" or config.env_args or _is_users(entry, saved):
        from pgterm.envs.gym_opening import open_gymnasium

        return open_gymnasium(config, saved)
    if entry.stepper == "mujoco":
        from pgterm.envs.robots import open_robot

        return open_robot(entry, config)
    return _open_compiled(entry, config)


def _is_users(entry: Entry, saved: Header | None) -> bool:
    """Whether the user has registered this id again, or had when the session was saved."""
    if saved:
        return bool(saved.environment and saved.environment.stepper == "gymnasium")
    if "gymnasium" not in sys.modules:  # which is slow to import
        return False
    from pgterm.envs.gym_making import is_gymnasiums

    spec = sys.modules["gymnasium"].registry.get(entry.id)
    return bool(spec) and not is_gymnasiums(spec)


def _open_compiled(entry: Entry, config: RunConfig) -> Environment:
    from pgterm.kernels.envs import STATE_SIZE

    module, name = entry.dynamics.split(".")
    kind = getattr(importlib.import_module(f"pgterm.kernels.envs.{module}"), name)
    return catalogued(
        entry,
        config,
        dynamics=kind(**entry.constants),
        new_states=lambda count: np.zeros((count, STATE_SIZE)),
        step_seconds=1e-7,
    )
