"""Choosing among the three steppers. Each is imported only when it is chosen."""

import importlib

import numpy as np

from pgterm.config import RunConfig
from pgterm.envs.catalogue import CATALOGUE, Entry
from pgterm.envs.environment import Environment, catalogued


def open_environment(config: RunConfig) -> Environment:
    """The fastest stepper that runs this environment exactly. Nothing is compiled yet."""
    entry = CATALOGUE.get(config.env)
    # Only Gymnasium's own classes know what their arguments mean.
    if entry is None or entry.stepper == "gymnasium" or config.env_args:
        from pgterm.envs.gym_stepper import open_gymnasium

        return open_gymnasium(config)
    if entry.stepper == "mujoco":
        from pgterm.envs.robots import open_robot

        return open_robot(entry, config)
    return _open_compiled(entry, config)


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
