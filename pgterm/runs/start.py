"""Starting a session: from its seed's first weights, or as a branch from another run's."""

import platform
import sys
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from msgspec.structs import asdict, replace

import pgterm
from pgterm.config import RunConfig, plugins
from pgterm.config.layers import spell_layers
from pgterm.config.permits import Permit
from pgterm.config.wrappers import name_in
from pgterm.envs.environment import Environment, Spaces
from pgterm.errors import UsageError, notice
from pgterm.kernels.arrays import Floats
from pgterm.kernels.compiler.thread_pool import ThreadPool
from pgterm.kernels.nn.shape import by_affine
from pgterm.runs.origins import require_same_networks
from pgterm.runs.rewind import require_same_spaces, state_at
from pgterm.runs.run import Run, check_noise, checked_environment, thread_pool_of
from pgterm.store import folders
from pgterm.store.checkpoints import Arrays, DamagedCheckpoint, saved_in
from pgterm.store.log import SessionLog
from pgterm.store.records import EnvironmentFacts, Header
from pgterm.store.writer import SessionWriter
from pgterm.training.hardware import describe
from pgterm.training.normalisers import reward_normaliser
from pgterm.training.shapes import hidden_layers, reading_of, shapes
from pgterm.training.trainer import SIMULATIONS, Trainer
from pgterm.training.turns import to_the_end

if TYPE_CHECKING:
    from pgterm.training.cuda.group import Group

_SIMULATORS_LIBRARIES = {"compiled": [], "mujoco": ["mujoco"], "gymnasium": ["gymnasium", "mujoco"]}
# With these as the parent had them, its copies' episodes can go on.
_OF_THE_COPIES = ("env", "env_args", "wrappers", "ep_len", "seed", "copies")


def start(
    config: RunConfig,
    out: Path | None = None,
    threads: int | None = None,
    parent_at: Path | None = None,
    group: "Group | None" = None,
) -> Run:
    """Check everything, and only then make the session's folder."""
    # Made absolute first, as an environment may change the current folder.
    out = out.expanduser().absolute() if out else None
    root = folders.root().absolute()
    header, env, pool, inherited = prepared(config, threads, parent_at, group)
    folder = out or folders.new_folder(header.config, root)
    writer = SessionWriter.create(folder, header, group.sessions if group else None)
    if inherited:
        writer.checkpoint(0, inherited)
    return Run(header, env, writer, pool, group, parent_at)


def prepared(
    config: RunConfig, threads: int | None, parent_at: Path | None, group: "Group | None"
) -> tuple[Header, Environment, ThreadPool, Arrays | None]:
    """A checked run's header, environment and threads, and a branch's first state."""
    if config.plugin:  # its file may have been edited since, or never imported
        config = replace(config, plugin=plugins.as_it_is_now(config.estimator, config.plugin))
    parent = _parent_of(config, parent_at, threads) if config.parent else None
    pool = thread_pool_of(threads)
    learnt_under = parent[0].header.conventions if parent else None
    env = group.env if group else checked_environment(config, parents=learnt_under, cores=pool.size)
    check_noise(config, env)
    spaces = env.spaces
    layers = spell_layers(hidden_layers(config, spaces))
    if spaces.picture and not parent:
        notice("The observation is %s. The layers are %s.", reading_of(spaces), layers)
    # Not simply those that are loaded, which would depend on what this process ran before.
    libraries = ["numpy", "numba", *_SIMULATORS_LIBRARIES[env.simulator]]
    header = Header(
        config=config,
        versions={
            "pgterm": pgterm.__version__,
            "python": platform.python_version(),
            **{name: sys.modules[name].__version__ for name in libraries if name in sys.modules},
            **describe(config),
        },
        environment=EnvironmentFacts(
            env.simulator,
            spaces.inputs,
            spaces.outputs,
            env.time_limit,
            env.solved,
            env.task.digest if env.task else None,
            env.task,
            spaces.masked,
            bool(spaces.means),
            env.reshaped,
            built_in=not env.task,
            conventions=env.conventions,
            picture=spaces.picture.sides if spaces.picture else None,
            layers=layers,
        ),
        created=datetime.now(UTC).isoformat(timespec="seconds"),
    )
    inherited = _inherited(config, env, pool, *parent) if parent else None
    return header, env, pool, inherited


def _parent_of(
    config: RunConfig, folder: Path | None, threads: int | None
) -> tuple[SessionLog, Arrays]:
    """The parent's log, and its state where the branch begins."""
    assert config.parent
    updates = config.parent.updates
    try:
        log = SessionLog(folder or config.parent.session)
    except UsageError as error:
        raise UsageError(
            f"this is a branch, and starts from its parent: {error}. If that is elsewhere, "
            "give its path as `session` in the settings' .toml file"
        ) from error
    log.require_policy(updates)
    if updates and log.iterations[updates - 1].policy_digest != config.parent.digest:
        raise UsageError(f"{config.parent.session} is no longer the run that this branched from")
    require_same_networks(log.header.config, asdict(config))
    # The parent may import only what the branch does, which the user has named.
    parent = log.header.config
    named, needed = Permit.of(config), Permit.of(parent)
    unnamed = [name for flag, name in needed.imports() if (flag, name) not in named.imports()]
    if unnamed and updates not in (saved := saved_in(log.folder)):
        nearest = min(saved, key=lambda each: abs(each - updates), default=0)
        raise UsageError(
            f"the policy after {updates} updates is not saved, and training it again would import "
            f"{unnamed[0]}, which this branch does not use: try --at {nearest}"
        )
    wrappers = [name_in(x) for x in named.wrappers if name_in(x) in map(name_in, parent.wrappers)]
    permit = Permit(
        named.env if named.env == parent.env else None, tuple(wrappers), named.estimators
    )
    return log, to_the_end(state_at(log, permit, updates, lambda saved: saved, threads=threads))


def _inherited(
    config: RunConfig, env: Environment, pool: ThreadPool, log: SessionLog, saved: Arrays
) -> Arrays:
    """A branch's first state: the parent's, wherever it means the same under the new settings.

    With no setting changed that is all of it, and the branch repeats the parent's future.
    """
    parent = log.header.config
    facts = log.header.environment
    before = log.header.conventions
    require_same_spaces(log, env.spaces, "branch onto a task with the same spaces")
    trainer = Trainer(config, env, pool)
    state = trainer.state()
    afresh = ["counts", "observation_origin"]  # how the names begin of what is not inherited
    source = env.task.digest if env.task else None
    same_task = facts and (facts.stepper, facts.source) == (env.simulator, source)
    same_copies = all(getattr(config, name) == getattr(parent, name) for name in _OF_THE_COPIES)
    copies_go_on = same_task and same_copies
    if copies_go_on and config.method.has_fixed_batches == parent.method.has_fixed_batches:
        state = {name: array for name, array in state.items() if name not in SIMULATIONS}
        state |= {name: saved[name] for name in SIMULATIONS if name in saved}
    else:
        afresh.append("lane_")
    if bool(reward_normaliser(config, env.conventions)) != bool(reward_normaliser(parent, before)):
        afresh += ["critic", "return_moments"]
        if config.method.has_critic and parent.method.has_critic:
            notice("The critic starts afresh, as the parent's learnt its values in another unit.")
    if (config.estimator, config.kl_penalty) != (parent.estimator, parent.kl_penalty):
        afresh += ["kl_penalty", "estimator_memory"]
    for name in state.keys() & saved.keys():
        if not name.startswith(tuple(afresh)):
            state[name] = saved[name]
    try:
        trainer.restore_networks(state)  # which refuses arrays that do not fit
    except DamagedCheckpoint as error:
        raise UsageError(f"cannot branch from {log.folder}'s checkpoint: {error}") from error

    if config.normalize_observations:
        shift = saved.get("observation_origin", 0.0) - state.get("observation_origin", 0.0)
        state["observation_moments"][1] += shift  # the means
    scaled = env.conventions.scaled_actions
    if env.spaces.means and before.scaled_actions != scaled and not config.raw_actions:
        state["policy"] = _in_other_units(config, env.spaces, state["policy"], scaled)
    return state


def _in_other_units(config: RunConfig, spaces: Spaces, weights: Floats, relative: bool) -> Floats:
    """The same Gaussian policy in units of its bounds if `relative`, or else in the task's own."""
    low, high = spaces.in_env_units(spaces.bounds).clip(-1e30, 1e30)
    bounded = high - low < 1e30
    centre, unit = np.where(bounded, [(high + low) / 2, (high - low) / 2], [[0.0], [1.0]])
    shift, scale = (-centre / unit, 1 / unit) if relative else (centre, unit)
    *hidden, last, log_stds = by_affine(shapes(config, spaces)["policy"], weights.astype(float))
    matrix, biases = last[: -len(scale)].reshape(len(scale), -1), last[-len(scale) :]
    parts = (matrix.T * scale).T.ravel(), biases * scale + shift, log_stds + np.log(scale)
    return np.concatenate([*hidden, *parts]).astype(np.float32)
