"""One description for every kind of environment."""

import itertools
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from pgterm.config import RunConfig
from pgterm.envs.catalogue import Discrete, Entry, Stepper, solved_within
from pgterm.kernels.arrays import Doubles, Floats, Ints
from pgterm.store.records import Task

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
        return not len(self.choices)

    @property
    def action_size(self) -> int:
        return int(self.bounds.shape[1])

    @property
    def outputs(self) -> int:
        return self.action_size if self.gaussian else int(self.choices.sum())

    def in_env_units(self, actions: Any) -> Doubles:
        return self.centre + self.unit * np.asarray(actions, np.float64)

    def by_choice(self, outputs: Any) -> list[Any]:
        """A view of the outputs for each discrete part of an action."""
        stops = self.choices.cumsum().tolist()
        return [outputs[..., start:stop] for start, stop in itertools.pairwise([0, *stops])]


def discrete_spaces(inputs: int, choices: Any) -> Spaces:
    counts = np.array(choices, np.int64).ravel()
    return Spaces(inputs, counts, np.array([np.zeros_like(counts), counts - 1], np.float32))


def continuous_spaces(inputs: int, low: Any, high: Any) -> Spaces:
    return Spaces(inputs, np.zeros(0, np.int64), np.array([low, high], np.float32).reshape(2, -1))


@dataclass(frozen=True)
class Environment:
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
