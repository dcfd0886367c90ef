"""A run's policies and critics, each evaluated over a plane of observations."""

import contextlib
import math
import time
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from pgterm.config.permits import Permit
from pgterm.envs.gym.environment import GymEnvironment, open_gymnasium
from pgterm.envs.names import family_of, names_for
from pgterm.errors import Progress, UsageError
from pgterm.features.watch.records import Atlas, Map, MapRequest, Side
from pgterm.kernels.arrays import Doubles
from pgterm.kernels.rollout.tape import GOING
from pgterm.store.checkpoints import DamagedCheckpoint
from pgterm.store.log import SessionLog
from pgterm.training.memory import check_size
from pgterm.training.policy import SavedNetworks
from pgterm.training.rewind import Rewinder, permitted_config, require_same_spaces
from pgterm.training.saved import verified_checkpoint
from pgterm.training.turns import to_the_end

_ROWS, _COLUMNS = 40, 64
_SAMPLED_STEPS = 500
# A run that took less than this is trained again, for maps between its checkpoints.
_SECONDS_WORTH_REPEATING, _MOST_MAPS = 30.0, 60


class _Plane(NamedTuple):
    across: Side
    up: Side
    observations: Doubles  # rows by columns by inputs
    is_grid: bool = False


def _plane(across: Side, up: Side, observe: Callable[[Doubles, Doubles], list[Any]]) -> _Plane:
    x, y = np.meshgrid(np.linspace(*across[1:], _COLUMNS), np.linspace(*up[:0:-1], _ROWS))
    return _Plane(across, up, np.stack(np.broadcast_arrays(*observe(x, y)), axis=-1))


_TILT, _SPIN = Side("pole's angle", -0.2, 0.2), Side("angular velocity", -2, 2)
# The plane that says most about each family of tasks. What it leaves out is at rest.
_TELLING: dict[str, tuple[Side, Side, Callable[[Doubles, Doubles], list[Any]]]] = {
    "CartPoleNoVel": (Side("position", -2.4, 2.4), _TILT, lambda x, y: [x, y]),
    "CartPole": (_TILT, _SPIN, lambda x, y: [0, 0, x, y]),
    "InvertedPendulum": (_TILT, _SPIN, lambda x, y: [0, x, 0, y]),
    "MountainCar": (
        Side("position", -1.2, 0.6),
        Side("velocity", -0.07, 0.07),
        lambda x, y: [x, y],
    ),
    "Pendulum": (
        Side("angle from upright", -math.pi, math.pi),
        Side("angular velocity", -8, 8),
        lambda x, y: [np.cos(x), np.sin(x), y],
    ),
    "Acrobot": (
        Side("angular velocity 1", -4, 4),
        Side("angular velocity 2", -8, 8),
        lambda x, y: [1, 0, 1, 0, x, y],
    ),
    "LunarLander": (
        Side("tilt", -0.5, 0.5),
        Side("climb", -1, 0.3),
        lambda x, y: [0, 0.5, 0, y, x, 0, 0, 0],
    ),
}


def _grid(family: str, inputs: int) -> _Plane:
    """Taxi's is of the fare waiting at the top left, to go to the top right."""
    shape = {"CliffWalking": (4, 12), "Taxi": (5, 5)}.get(family, (math.isqrt(inputs),) * 2)
    states = np.arange(math.prod(shape)).reshape(shape)
    states = states * 20 + 1 if family == "Taxi" else states
    rows, columns = shape
    return _Plane(
        Side("column", 0, columns - 1), Side("row", rows - 1, 0), np.eye(inputs)[states], True
    )


def _visited(env: GymEnvironment, networks: SavedNetworks) -> Doubles:
    """Some observations of this policy's."""
    random, dynamics, ending = np.random.default_rng(0), env.dynamics, -1
    rows, (state,) = np.empty((_SAMPLED_STEPS, env.spaces.inputs)), env.new_states(1)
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
) -> _Plane:
    """The task's own plane is first, and then its inputs in pairs, the rest at their medians."""
    config, inputs = log.header.config, env.spaces.inputs
    family = "" if config.wrappers else family_of(config.env)
    if family and family not in _TELLING:
        grid = _grid(family, inputs)
        if grid.observations[..., 0].size == inputs or family == "Taxi":
            return grid
    telling = family in _TELLING
    seen = None if telling and not index else _visited(env, newest)
    # Between 0 and 1, a flag or a one-hot input means nothing.
    graded = [] if seen is None else [at for at in range(inputs) if len({*seen[:, at]}) > 2]
    if not (telling or graded):
        raise UsageError("There is no map: none of this task's observations varies smoothly.")
    index = index % (telling + (len(graded) + 1) // 2) - telling
    if seen is None or index < 0:
        return _plane(*_TELLING[family])
    low, middle, high = np.percentile(seen, [1, 50, 99], axis=0)
    names = names_for(config.env).of_inputs(inputs)
    pair = graded[2 * index], graded[(2 * index + 1) % len(graded)]
    across, up = (Side(names[at], low[at], high[at]) for at in pair)
    return _plane(
        across,
        Side("(nothing)", 0, 0) if pair[0] == pair[1] else up,
        lambda x, y: [
            x if at == pair[0] else y if at == pair[1] else each + 0 * y
            for at, each in enumerate(middle)
        ],
    )


def _map(networks: SavedNetworks, plane: _Plane, env: GymEnvironment) -> Map:
    """The policy and the critic over a plane. Of an action's several parts, the first."""
    *shape, inputs = plane.observations.shape
    flat, spaces = plane.observations.reshape(-1, inputs), env.spaces
    seen, table = networks.inputs(flat), env.dynamics.translator.legal_by_state
    outputs = networks.distribution(seen, None if table is None else table[flat.argmax(axis=1)])
    if spaces.means:
        low, high = (
            spaces.bounds[:, 0] if np.ptp(spaces.bounds[:, 0].clip(-1e29, 1e29)) < 1e29 else (-3, 3)
        )
        share = (2 * outputs[:, 0] - low - high) / (high - low or 1)
        choice, certainty = share > 0, abs(share)
    else:
        count = int(spaces.choices[0])
        first = outputs[:, :count]
        choice, certainty = (
            first.argmax(axis=1),
            (count * first.max(axis=1) - 1) / max(count - 1, 1),
        )
    values = networks.values(seen)
    return Map(
        networks.iterations,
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
        require_same_spaces(log, spaces := env.spaces)
        check_size(config, spaces)
        if config.has_layer("gru"):
            raise UsageError("There is no map: with memory, an action depends on the past too.")
        if spaces.picture:
            raise UsageError("There is no map: a picture has no two numbers that make a plane.")
        plane, maps = None, {}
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
            return Atlas(request.session, plane.across, plane.up, plane.is_grid, choices, in_order)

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
