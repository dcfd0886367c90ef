"""Where each of a run's policies goes, and what it and its critic make of those states."""

import contextlib
import math
import time
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from pgterm.config.permits import Permit
from pgterm.envs.gym.environment import GymEnvironment, open_gymnasium
from pgterm.envs.names import family_of, names_for
from pgterm.errors import Progress, UsageError
from pgterm.features.watch.records import Atlas, Map, MapRequest, Side
from pgterm.kernels.arrays import Doubles, Ints
from pgterm.kernels.rollout.buffer import GOING
from pgterm.runs.policy import SavedNetworks
from pgterm.runs.rewind import Rewinder, permitted_config, require_same_spaces
from pgterm.runs.saved import verified_checkpoint
from pgterm.store.checkpoints import DamagedCheckpoint
from pgterm.store.log import SessionLog
from pgterm.training.memory import check_size
from pgterm.training.turns import to_the_end

_ROWS, _COLUMNS = 40, 64
_SAMPLED_STEPS = 500
# A run that took less than this is trained again, for maps between its checkpoints.
_SECONDS_WORTH_REPEATING = 30.0
_MOST_MAPS = 60

# The two inputs that say most about each family of tasks.
_TELLING = {
    "CartPoleNoVel": (0, 1),
    "CartPole": (2, 3),
    "InvertedPendulum": (1, 3),
    "MountainCar": (0, 1),
    "Pendulum": (0, 2),
    "Acrobot": (4, 5),
    "LunarLander": (0, 1),
}


class _Sheet(NamedTuple):
    """The states of one map, and where on it some steps lie."""

    across: Side
    up: Side
    observations: Doubles  # rows by columns by inputs
    visited: Doubles


class _Plane(NamedTuple):
    """Two of the observation's numbers. A map holds the others at their medians."""

    across: int
    up: int
    names: list[str]
    is_pendulum: bool  # whose first two numbers are drawn as the one angle that they stand for

    def sheet(self, seen: Doubles) -> _Sheet:
        x = np.arctan2(seen[:, 1], seen[:, 0]) if self.is_pendulum else seen[:, self.across]
        y = seen[:, self.up]
        across = _around("angle from upright" if self.is_pendulum else self.names[self.across], x)
        up = _around(self.names[self.up], y)
        columns = np.linspace(across.low, across.high, _COLUMNS)
        observations = np.tile(np.median(seen, axis=0), (_ROWS, _COLUMNS, 1))
        observations[..., self.up] = np.linspace(up.high, up.low, _ROWS)[:, np.newaxis]
        observations[..., self.across] = columns
        if self.is_pendulum:
            observations[..., 0], observations[..., 1] = np.cos(columns), np.sin(columns)
        down = (up.high - y) / (up.high - up.low)
        along = (x - across.low) / (across.high - across.low)
        return _Sheet(across, up, observations, np.column_stack([down, along]))


def _around(name: str, values: Doubles) -> Side:
    margin = np.ptp(values) / 20 or 1.0
    return Side(name, float(values.min() - margin), float(values.max() + margin))


class _Grid(NamedTuple):
    """A grid world, with each place's state."""

    states: Ints

    def sheet(self, seen: Doubles) -> _Sheet:
        rows, columns = self.states.shape
        places = np.argwhere(seen.argmax(axis=1)[:, np.newaxis, np.newaxis] == self.states)[:, 1:]
        across, up = Side("column", 0, columns - 1), Side("row", rows - 1, 0)
        one_hot = np.eye(seen.shape[1])[self.states]
        return _Sheet(across, up, one_hot, (places + 0.5) / (rows, columns))


def _grid_of(family: str, inputs: int) -> _Grid | None:
    if family == "Taxi":  # with the fare waiting at the top left, to go to the top right
        return _Grid(np.arange(25).reshape(5, 5) * 20 + 1)
    shape = (4, 12) if family == "CliffWalking" else (math.isqrt(inputs),) * 2
    return _Grid(np.arange(inputs).reshape(shape)) if math.prod(shape) == inputs else None


def _visited(env: GymEnvironment, networks: SavedNetworks) -> Doubles:
    """The observations of some steps that this policy plays."""
    random = np.random.default_rng(0)
    dynamics = env.dynamics
    rows = np.empty((_SAMPLED_STEPS, env.spaces.inputs))
    (state,) = env.new_states(1)
    ending = None
    with dynamics.playing(aside=True):
        for index, row in enumerate(rows):
            if ending != GOING:
                dynamics.reset(state, index)
            dynamics.observe(state, row)
            legal = dynamics.legal(state) if env.spaces.masked else None
            outputs = networks.distribution(networks.inputs(row[np.newaxis]), legal)[0]
            _, ending = dynamics.step(state, networks.choose(outputs, random, 0.0))
    return np.nan_to_num(rows)


def _chosen_plane(
    env: GymEnvironment, log: SessionLog, newest: SavedNetworks, index: int
) -> _Plane | _Grid:
    """The task's own plane is first, and then its inputs in pairs."""
    config = log.header.config
    inputs = env.spaces.inputs
    family = "" if config.wrappers else family_of(config.env)
    if family and family not in _TELLING and (grid := _grid_of(family, inputs)):
        return grid
    seen = _visited(env, newest)
    # Between 0 and 1, a flag or a one-hot input means nothing.
    graded = [at for at in range(inputs) if len(set(seen[:, at])) > 2]
    pairs = [(graded[i], graded[(i + 1) % len(graded)]) for i in range(0, len(graded), 2)]
    if family in _TELLING:
        pairs = list(dict.fromkeys([_TELLING[family], *pairs]))
    if not pairs:
        raise UsageError("There is no map: none of this task's observations varies smoothly.")
    index %= len(pairs)
    names = names_for(config.env).of_inputs(inputs)
    return _Plane(*pairs[index], names, is_pendulum=family == "Pendulum" and index == 0)


def _map(networks: SavedNetworks, plane: _Plane | _Grid, env: GymEnvironment) -> Map:
    """The policy and the critic, around where it goes. Of an action's several parts, the first."""
    sheet = plane.sheet(_visited(env, networks))
    *shape, inputs = sheet.observations.shape
    flat = sheet.observations.reshape(-1, inputs)
    seen = networks.inputs(flat)
    masks = env.dynamics.translator.legal_by_state
    outputs = networks.distribution(seen, None if masks is None else masks[flat.argmax(axis=1)])
    if env.spaces.means:
        bounds = env.spaces.bounds[:, 0]
        is_bounded = np.ptp(bounds.clip(-1e29, 1e29)) < 1e29
        low, high = bounds if is_bounded else (-3, 3)
        share = (2 * outputs[:, 0] - low - high) / (high - low or 1)
        choice, certainty = share > 0, abs(share)
    else:
        count = int(env.spaces.choices[0])
        choice = outputs[:, :count].argmax(axis=1)
        certainty = (count * outputs[:, :count].max(axis=1) - 1) / max(count - 1, 1)
    values = networks.values(seen)
    return Map(
        networks.iterations,
        sheet.across,
        sheet.up,
        sheet.visited.astype(np.float32),
        choice.astype(np.int16).reshape(shape),
        np.nan_to_num(certainty).clip(0, 1).astype(np.float16).reshape(shape),
        None if values is None else np.nan_to_num(values).astype(np.float32).reshape(shape),
    )


def _trained_again(log: SessionLog, request: MapRequest) -> Iterator[Any]:
    """The states after evenly spaced updates, for as long as they match the log."""
    with contextlib.closing(Rewinder(log, request.permit)) as run:
        for updates in range(0, log.length, math.ceil(log.length / _MOST_MAPS)):
            if (rewound := to_the_end(run.go_to(updates))).first_difference is None:
                yield rewound.state


def answer(request: MapRequest) -> Iterator[Progress | Atlas]:
    """Yield an atlas of the checkpoints, and then for a short run a fuller one."""
    log = SessionLog(request.session)
    config = permitted_config(log, request.permit, training=False)
    with contextlib.closing(open_gymnasium(config, log.header, training=False)) as env:
        spaces = env.spaces
        require_same_spaces(log, spaces)
        check_size(config, spaces)
        if config.has_layer("gru"):
            raise UsageError("There is no map: with memory, an action depends on the past too.")
        if spaces.picture:
            raise UsageError("There is no map: a picture has no two numbers that make a plane.")
        plane = None
        maps = {}
        for updates in sorted((x for x in request.saved if x <= log.length), reverse=True):
            with contextlib.suppress(DamagedCheckpoint):
                networks = SavedNetworks(log.header, spaces, verified_checkpoint(log, updates))
                plane = plane or _chosen_plane(env, log, networks, request.plane)
                maps[updates] = _map(networks, plane, env)
        if not plane:
            return
        names = names_for(config.env).of_outputs(spaces)
        choices = [f"{names[0]} {x}" for x in "-+"] if spaces.means else names[: spaces.choices[0]]

        def atlas() -> Atlas:
            in_order = [maps[updates] for updates in sorted(maps)]
            return Atlas(request.session, isinstance(plane, _Grid), choices, in_order)

        yield atlas()
        is_short = log.iterations and log.iterations[-1].wall_s < _SECONDS_WORTH_REPEATING
        if is_short and not (request.growing or Permit.of(config).imports()):
            shown_at = time.monotonic()
            for state in _trained_again(log, request):
                networks = SavedNetworks(log.header, spaces, state)
                maps[networks.iterations] = _map(networks, plane, env)
                if time.monotonic() - shown_at > 1:
                    shown_at = time.monotonic()
                    yield atlas()
            yield atlas()
