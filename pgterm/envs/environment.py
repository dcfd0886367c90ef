"""One description for every kind of environment."""

import itertools
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from pgterm.config import RunConfig
from pgterm.envs.catalogue import Discrete, Entry, Simulator, solved_within
from pgterm.kernels.arrays import Doubles, Floats, Ints
from pgterm.kernels.nn.shape import Head, Picture
from pgterm.kernels.rollout.acting import MOST_SLOTS
from pgterm.store.records import BUILT_IN, Conventions, Task

if TYPE_CHECKING:
    from pgterm.kernels.envs import Dynamics
    from pgterm.kernels.physics.links import Model


class Spaces(NamedTuple):
    """Observations and actions, flattened into vectors. An action's continuous parts come first."""

    inputs: int
    choices: Ints  # the alternatives for each discrete part of an action
    bounds: Floats  # [2, action size], in the policy's units
    # The environment gets centre + unit × action.
    centre: Doubles | float = 0.0
    unit: Doubles | float = 1.0
    one_hot: bool = False  # whether the networks may count on each observation being so
    has_wide_bounds: bool = False  # so wide that they may stand for no bounds at all
    masked: bool = False  # whether the environment says which actions are legal at each step
    picture: Picture | None = None
    output_names: tuple[str, ...] = ()  # where the action is a Tuple or a Dict

    @property
    def action_size(self) -> int:
        return int(self.bounds.shape[1])

    @property
    def means(self) -> int:
        """How many of an action's parts are continuous, and so drawn from a Gaussian."""
        return self.action_size - len(self.choices)

    @property
    def logits(self) -> int:
        return int(self.choices.sum())

    @property
    def outputs(self) -> int:
        """The policy network's outputs: the means, and then the logits."""
        return self.means + self.logits

    @property
    def head(self) -> Head:
        return Head(self.means, self.logits, bool(self.masked))

    @property
    def has_bytes(self) -> bool:
        return bool(self.picture and self.picture.is_bytes)

    @property
    def stored_size(self) -> int:
        """The float32 words of a stored observation: any bytes, and then the other numbers."""
        count = self.picture.size if self.picture and self.has_bytes else 0
        return math.ceil(count / 4) + self.inputs - count

    def packed(self, flat: Any) -> Floats:
        """Flat observations as a batch stores them. Raises ValueError if a pixel is no byte."""
        if not (self.picture and self.has_bytes):
            return np.asarray(flat, np.float32)
        start, size = self.picture.start, self.picture.size
        before, pixels, after = np.split(flat, [start, start + size], axis=-1)
        if (np.clip(pixels, 0, 255).round() != pixels).any():
            raise ValueError("its picture's numbers must be whole, and from 0 to 255")
        stored = np.zeros((*pixels.shape[:-1], self.stored_size), np.float32)
        stored.view(np.uint8)[..., :size] = pixels
        stored[..., math.ceil(size / 4) :] = np.concatenate([before, after], axis=-1)
        return stored

    def unpacked(self, stored: Floats) -> Floats:
        if not (self.picture and self.has_bytes):
            return stored
        start, size = self.picture.start, self.picture.size
        before, after = np.split(stored[..., math.ceil(size / 4) :], [start], axis=-1)
        return np.concatenate([before, stored.view(np.uint8)[..., :size], after], axis=-1)

    def as_floats(self) -> "Spaces":
        """The same spaces, with a picture that is stored like any other numbers."""
        return self._replace(picture=self.picture and self.picture._replace(is_bytes=False))

    def limits(self, raw_actions: bool) -> Floats:
        """What an action is clipped to before the environment gets it."""
        unbounded = np.array([[-np.inf], [np.inf]], np.float32).repeat(self.action_size, axis=1)
        return unbounded if raw_actions else self.bounds.copy()

    def random_action(self, random: np.random.Generator, legal: Any) -> Floats:
        """Standard Gaussians clipped to the bounds, and uniform draws among the legal choices."""
        continuous = random.standard_normal(self.means).clip(*self.bounds[:, : self.means])
        parts = [np.flatnonzero(part) for part in self.by_choice(legal)]
        drawn = random.integers(np.array([len(part) for part in parts], np.int64))
        discrete = [part[i] for part, i in zip(parts, drawn, strict=True)]
        return np.array([*continuous, *discrete], np.float32)

    def in_env_units(self, actions: Any) -> Doubles:
        """Actions as the environment takes them, from the policy's units."""
        return self.centre + self.unit * np.asarray(actions, np.float64)

    @property
    def units(self) -> Doubles:
        """The size of the policy's unit in the environment's, for each continuous part."""
        return np.broadcast_to(self.unit, self.action_size)[: self.means]

    def with_means_in_env_units(self, outputs: Doubles) -> Doubles:
        """A policy's outputs, with those that are means as the environment would take them."""
        centres = np.broadcast_to(self.centre, self.action_size)[: self.means]
        means, others = np.split(outputs, [self.means], axis=-1)
        return np.concatenate([centres + self.units * means, others], axis=-1)

    def logit_indices(self, actions: Any) -> Ints:
        """Where the logit of each discrete part of these actions lies among the outputs."""
        firsts = self.means + self.choices.cumsum() - self.choices
        indices: Ints = actions[..., self.means :].astype(np.int64) + firsts
        return indices

    def by_choice(self, outputs: Any) -> list[Any]:
        """A view of the outputs, or of a mask, for each discrete part of an action."""
        first = outputs.shape[-1] - self.logits
        edges = itertools.accumulate(self.choices.tolist(), initial=first)
        return [outputs[..., start:stop] for start, stop in itertools.pairwise(edges)]

    def normalise(self, outputs: Doubles) -> None:
        """Turn each discrete part's logits into log-probabilities, in place."""
        for logits in self.by_choice(outputs):
            logits -= np.logaddexp.reduce(logits, axis=1, keepdims=True)


def discrete_spaces(inputs: int, choices: Any) -> Spaces:
    counts = np.array(choices, np.int64).ravel()
    return Spaces(inputs, counts, np.array([np.zeros_like(counts), counts - 1], np.float32))


def continuous_spaces(inputs: int, low: Any, high: Any) -> Spaces:
    return Spaces(inputs, np.zeros(0, np.int64), np.array([low, high], np.float32).reshape(2, -1))


@dataclass(frozen=True)
class Environment:
    """An opened environment: its spaces and limits, and the dynamics that step its copies."""

    simulator: Simulator
    spaces: Spaces
    time_limit: int
    solved: float | None
    dynamics: "Dynamics"
    new_states: Callable[[int], Any]  # makes that many independent copies, to be indexed
    slots: int = MOST_SLOTS  # how many of its copies are worth playing in lockstep
    # A view of some copies as a row of plain numbers each, if their whole state is that.
    numbers_of: Callable[[Any], NDArray[Any]] | None = None
    are_states: Callable[[NDArray[Any]], bool] = lambda _: True  # whether saved rows are valid
    runs_on_gpu: bool = False
    planar: "Model | None" = None  # a compiled robot's, from which a GPU gets its own code
    close: Callable[[], None] = lambda: None
    start_afresh: Callable[[], None] = lambda: None  # undoes what playing in it has changed
    renew_evaluation: Callable[[], None] = lambda: None  # the same, for evaluation's copy alone
    task: Task | None = None  # of a user's own environment
    conventions: Conventions = BUILT_IN
    info_names: tuple[str, ...] = ()  # of the numbers that a compiled one gives at an ending
    reshaped: bool = False  # whether its wrappers may do more to rewards than rescale them
    # The observations of the environment check, less `origin`. The simulator subtracts that from
    # every observation, as float32 would lose small changes in a large number.
    sample: Doubles | None = None
    origin: Doubles | None = None

    @property
    def may_hide_state(self) -> bool:
        """Whether it may hold state that outlives `reset`, and that no checkpoint brings back."""
        return bool(self.task) and self.simulator == "gymnasium"


def catalogued(entry: Entry, config: RunConfig, **parts: Any) -> Environment:
    if isinstance(entry.actions, Discrete):
        spaces = discrete_spaces(entry.inputs, entry.actions.count)
    else:
        high = np.full(entry.actions.size, entry.actions.bound)
        spaces = continuous_spaces(entry.inputs, -high, high)
    if entry.picture:
        spaces = spaces._replace(picture=Picture(0, entry.picture, 0, 255.0, is_bytes=True))
    limit = config.ep_len or entry.time_limit
    solved = solved_within(entry.solved, config.ep_len, entry.time_limit)
    return Environment(spaces=spaces, time_limit=limit, solved=solved, **parts)
