"""Opening a run's environment on one of the three simulators."""

import functools
import importlib
import sys
from collections.abc import Iterable

import numpy as np

from pgterm.config import RunConfig
from pgterm.envs.catalogue import CATALOGUE, Entry
from pgterm.envs.environment import Environment, catalogued
from pgterm.errors import UsageError
from pgterm.store.records import Conventions, Header


def open_environment(
    config: RunConfig, saved: Header | None = None, conventions: Conventions | None = None
) -> Environment:
    """The environment on the session's simulator, or on --stepper's, or else on the fastest."""
    facts = saved.environment if saved else None
    simulator = facts.stepper if facts else config.stepper
    if entry := _catalogue_entry(config, is_new=not facts):
        if simulator not in (None, *entry.simulators):
            raise _no_such_simulator(config, simulator, entry.simulators)
        if simulator != "gymnasium" and entry.family == "robot":
            from pgterm.envs.robots import open_robot

            return open_robot(entry, config, simulator)
        if simulator != "gymnasium" and entry.family != "table":  # which is read from Gymnasium
            return _open_compiled(entry, config)

    from pgterm.envs.gym.compiling import compiled_version
    from pgterm.envs.gym.environment import open_gymnasium

    opened = open_gymnasium(config, saved, conventions=conventions)
    if simulator == "gymnasium":
        return opened
    compiled = compiled_version(opened, config)
    if simulator and (not compiled or simulator != compiled.simulator):
        opened.close()
        others = ["compiled", "gymnasium"] if compiled else ["gymnasium"]
        raise _no_such_simulator(config, simulator, others)
    return compiled or opened


def _catalogue_entry(config: RunConfig, is_new: bool) -> Entry | None:
    """The catalogue's entry, unless the user has changed the task or taken its id."""
    if config.env not in CATALOGUE or config.env_args or config.wrappers:
        return None
    # Gymnasium is slow to import, and nobody can have registered anything without importing it.
    if is_new and (gymnasium := sys.modules.get("gymnasium")):
        from pgterm.envs.gym.registry import is_built_in

        if (spec := gymnasium.registry.get(config.env)) and not is_built_in(spec):
            return None
    return CATALOGUE[config.env]


def _no_such_simulator(
    config: RunConfig, simulator: str | None, others: Iterable[str]
) -> UsageError:
    task = config.env
    if config.wrappers:
        task += ", with its --wrapper,"
    elif config.env_args:
        task += ", with its --env-arg,"
    return UsageError(f"{task} does not run on --stepper {simulator}: use {' or '.join(others)}")


def _open_compiled(entry: Entry, config: RunConfig) -> Environment:
    opened = functools.partial(catalogued, entry, config, simulator="compiled")
    if entry.family == "lander":
        from pgterm.kernels.envs import lander

        return opened(
            dynamics=lander.Lander(**entry.constants),
            new_states=lander.new_states,
            numbers_of=lander.numbers_of,
            are_states=lander.are_states,
        )

    if entry.family == "picture":
        from pgterm.kernels.envs import crumbs

        return opened(
            dynamics=crumbs.Crumbs(),
            new_states=lambda count: np.zeros((count, crumbs.NUMBERS), np.int64),
            numbers_of=lambda states: states,
            are_states=lambda rows: np.isin(rows[:, crumbs.MOUSE :], range(crumbs.SIDE**2)).all(),
        )

    from pgterm.kernels.envs import CLASSIC_NUMBERS, STATE_SIZE

    module, name = entry.dynamics.split(".")
    kind = getattr(importlib.import_module(f"pgterm.kernels.envs.{module}"), name)
    return opened(
        dynamics=kind(**entry.constants),
        new_states=lambda count: np.zeros((count, STATE_SIZE)),
        numbers_of=lambda states: states[:, :CLASSIC_NUMBERS],
        runs_on_gpu=True,
    )
