"""Opening a run's environment on one of the three simulators."""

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
    facts, entry = saved.environment if saved else None, CATALOGUE.get(config.env)
    simulator = facts.stepper if facts else config.stepper
    # Only Gymnasium's own classes know what their arguments mean.
    ours = (
        entry
        if not (config.env_args or config.wrappers or (not facts and _is_registered_again(config)))
        else None
    )
    if ours and simulator not in (None, *ours.simulators):
        raise _no_such_simulator(config, simulator, ours.simulators)
    if ours and simulator != "gymnasium" and ours.family != "table":
        if ours.family != "robot":
            return _open_compiled(ours, config)
        from pgterm.envs.robots import open_robot

        return open_robot(ours, config, simulator)

    from pgterm.envs.gym.compiling import compiled_version
    from pgterm.envs.gym.environment import open_gymnasium

    opened = open_gymnasium(config, saved, conventions=conventions)
    if simulator == "gymnasium":
        return opened
    compiled = compiled_version(opened, config)
    if simulator and (not compiled or simulator != compiled.simulator):
        opened.close()
        raise _no_such_simulator(config, simulator, ["compiled"] * bool(compiled) + ["gymnasium"])
    return compiled or opened


def _no_such_simulator(
    config: RunConfig, simulator: str | None, others: Iterable[str]
) -> UsageError:
    given = "--wrapper" if config.wrappers else "--env-arg" if config.env_args else ""
    given = given and f", with its {given},"
    return UsageError(
        f"{config.env}{given} does not run on --stepper {simulator}: use {' or '.join(others)}"
    )


def _is_registered_again(config: RunConfig) -> bool:
    """Whether the user has taken this id for an environment of their own."""
    if "gymnasium" not in sys.modules:  # which is slow to import
        return False
    from pgterm.envs.gym.registry import is_gymnasiums

    spec = sys.modules["gymnasium"].registry.get(config.env)
    return bool(spec) and not is_gymnasiums(spec)


def _open_compiled(entry: Entry, config: RunConfig) -> Environment:
    if entry.family == "lander":
        from pgterm.kernels.envs import lander

        return catalogued(
            entry,
            config,
            simulator="compiled",
            dynamics=lander.Lander(**entry.constants),
            new_states=lander.new_states,
            numbers_of=lander.numbers_of,
            are_states=lander.are_states,
        )

    if entry.family == "picture":
        from pgterm.kernels.envs import crumbs

        return catalogued(
            entry,
            config,
            simulator="compiled",
            dynamics=crumbs.Crumbs(),
            new_states=lambda count: np.zeros((count, crumbs.NUMBERS), np.int64),
            numbers_of=lambda states: states,
            are_states=lambda rows: ((rows >= 0) & (rows < crumbs.SIDE**2))[
                :, crumbs.MOUSE :
            ].all(),
        )

    from pgterm.kernels.envs import CLASSIC_NUMBERS, STATE_SIZE

    module, name = entry.dynamics.split(".")
    kind = getattr(importlib.import_module(f"pgterm.kernels.envs.{module}"), name)
    return catalogued(
        entry,
        config,
        simulator="compiled",
        dynamics=kind(**entry.constants),
        new_states=lambda count: np.zeros((count, STATE_SIZE)),
        numbers_of=lambda states: states[:, :CLASSIC_NUMBERS],
        runs_on_gpu=True,
    )
