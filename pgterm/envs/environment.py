"""One description for every kind of environment, and the choice among the three steppers."""

import importlib
import itertools
import sys
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from pgterm.config import RunConfig
from pgterm.envs.catalogue import CATALOGUE, Discrete, Entry, Stepper, solved_within
from pgterm.kernels.arrays import Doubles, Floats, Ints
from pgterm.store.records import Header, Task

if TYPE_CHECKING:
    from pgterm.kernels.envs import Dynamics


class Spaces(NamedTuple):
    """Observations and actions, flattened into vectors."""

    inputs: int
    choices: Ints  # the alternatives for each discrete part of an action; empty if continuous
    bounds: Floats  # [2, action size], in the policy's units
    # The environment gets centre + unit × action.
    centre: Doubles | float = 0.0
    unit: Doubles | float = 1.0

    @property
    def gaussian(self) -> bool:
        """Whether actions are continuous, and so the policy a Gaussian."""
        return not len(self.choices)

    @property
    def action_size(self) -> int:
        return int(self.bounds.shape[1])

    @property
    def outputs(self) -> int:
        """The policy network's outputs: a Gaussian's means, or every action's logit."""
        return self.action_size if self.gaussian else int(self.choices.sum())

    def in_env_units(self, actions: Any) -> Doubles:
        """Actions as the environment takes them, from the policy's units."""
        return self.centre + self.unit * np.asarray(actions, np.float64)

    def by_choice(self, outputs: Any) -> list[Any]:
        """A view of the outputs for each discrete part of an action."""
        stops = self.choices.cumsum().tolist()
        return [outputs[..., start:stop] for start, stop in itertools.pairwise([0, *stops])]


def discrete_spaces(inputs: int, choices: Any) -> Spaces:
    """The spaces for actions with this many alternatives in each of their parts."""
    counts = np.array(choices, np.int64).ravel()
    return Spaces(inputs, counts, np.array([np.zeros_like(counts), counts - 1], np.float32))


def continuous_spaces(inputs: int, low: Any, high: Any) -> Spaces:
    """The spaces for continuous actions within these bounds."""
    return Spaces(inputs, np.zeros(0, np.int64), np.array([low, high], np.float32).reshape(2, -1))


@dataclass(frozen=True)
class Environment:
    """An opened environment: its spaces and limits, and the dynamics that step its copies."""

    stepper: Stepper
    spaces: Spaces
    time_limit: int
    solved: float | None
    dynamics: "Dynamics"
    new_states: Callable[[int], Any]  # that many independent copies, indexable by lane
    step_seconds: float = 0.0  # roughly, to judge whether threads would pay
    close: Callable[[], None] = lambda: None
    start_afresh: Callable[[], None] = lambda: None  # undoes what playing in it has changed
    renew_evaluation: Callable[[], None] = lambda: None  # the same, for evaluation's copy alone
    task: Task | None = None  # of a user's own environment
    # What its first look saw, less `origin`. The stepper takes that off every observation, as
    # float32 would lose small changes in a large number.
    sample: Doubles | None = None
    origin: Doubles | None = None

    @property
    def unit_free(self) -> bool:
        """Whether training is the same in any units. The built-in tasks keep the field's floors."""
        return self.task is not None


def catalogued(entry: Entry, config: RunConfig, **parts: Any) -> Environment:
    """An environment that the catalogue describes, given the parts that step it."""
    if isinstance(entry.actions, Discrete):
        spaces = discrete_spaces(entry.inputs, entry.actions.count)
    else:
        high = np.full(entry.actions.size, entry.actions.bound)
        spaces = continuous_spaces(entry.inputs, -high, high)
    limit = config.ep_len or entry.time_limit
    solved = solved_within(entry.solved, config.ep_len, entry.time_limit)
    return Environment(entry.stepper, spaces, limit, solved, **parts)


def open_environment(config: RunConfig, saved: Header | None = None) -> Environment:
    """The fastest stepper that runs this environment exactly. Nothing is compiled yet."""
    entry = CATALOGUE.get(config.env)
    # Only Gymnasium's own classes know what their arguments mean.
    if not entry or entry.stepper == "gymnasium" or config.env_args or _is_users(entry, saved):
        from pgterm.envs.gym.environment import open_gymnasium

        return open_gymnasium(config, saved)
    if entry.stepper == "mujoco":
        from pgterm.envs.mujoco_stepper import open_robot

        return open_robot(entry, config)
    return _open_compiled(entry, config)


def _is_users(entry: Entry, saved: Header | None) -> bool:
    """Whether the user has registered this id again, or had when the session was saved."""
    if saved:
        return bool(saved.environment and saved.environment.stepper == "gymnasium")
    if "gymnasium" not in sys.modules:  # which is slow to import
        return False
    from pgterm.envs.gym.registry import is_gymnasiums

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
