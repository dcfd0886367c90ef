"""A run's trainer before any update.

A branch starts from its parent's weights, and from any state of the parent's environment that
outlives `reset`, such as a curriculum.
"""

import contextlib
from pathlib import Path
from typing import TYPE_CHECKING, cast

from msgspec.structs import replace

from pgterm.config import RunConfig
from pgterm.envs.environment import Environment
from pgterm.errors import UsageError, notice
from pgterm.kernels.compiler.thread_pool import ThreadPool
from pgterm.runs.evaluation import Tester
from pgterm.runs.saved import newest_usable, verified_checkpoint
from pgterm.store import checkpoints
from pgterm.store.checkpoints import Arrays, DamagedCheckpoint
from pgterm.store.log import SessionLog
from pgterm.training.devices import Device
from pgterm.training.trainer import StateLost, Trainer
from pgterm.training.turns import to_the_end

if TYPE_CHECKING:
    from pgterm.envs.gym.environment import GymEnvironment

_OF_THE_TASK = ("env", "env_args", "wrappers", "ep_len")


def first_trainer(
    config: RunConfig,
    env: Environment,
    pool: ThreadPool,
    session: Path,
    parent_at: Path | None = None,
    device: Device | None = None,
) -> Trainer:
    """A new trainer. A branch's first weights are read from its own folder."""
    if not config.parent:
        return Trainer(config, env, pool, device)
    path = checkpoints.path_of(session, 0)
    try:
        return branch_trainer(config, env, pool, checkpoints.load(path), parent_at, device)
    except DamagedCheckpoint as error:
        raise UsageError(
            f"this branch began from the weights in {path}, which cannot be read ({error}): "
            "restore that file, or train it again with --config"
        ) from error


def branch_trainer(
    config: RunConfig,
    env: Environment,
    pool: ThreadPool,
    inherited: Arrays,
    parent_at: Path | None,
    device: Device | None = None,
) -> Trainer:
    assert config.parent
    trainer = Trainer(config, env, pool, device)
    with contextlib.suppress(StateLost):
        trainer.restore(inherited, exactly=env.may_hide_state and config.parent.seed is not None)
        return trainer
    is_handed_down = _hand_down(config, cast("GymEnvironment", env), parent_at)
    trainer = Trainer(config, env, pool, device)
    if is_handed_down:
        trainer.take_over(inherited)
    else:
        trainer.restore(inherited)
    return trainer


def _hand_down(branch: RunConfig, env: "GymEnvironment", parent_at: Path | None) -> bool:
    """Bring the environment to where the parent left it. Returns whether it has state to keep."""
    assert branch.parent and env.task
    try:
        log = SessionLog(parent_at or branch.parent.session)
        config, facts = log.header.config, log.header.environment
        if config.plugin and config.estimator != branch.estimator:
            raise UsageError(f"that would import {config.estimator}")
        log.require_policy(branch.parent.updates)
    except UsageError as error:
        if env.dynamics.keeps_state:
            notice("The environment's state starts afresh, without the parent's: %s.", error)
        return False
    is_alike = all(getattr(config, name) == getattr(branch, name) for name in _OF_THE_TASK)
    if not (is_alike and facts and facts.source == env.task.digest):
        return False
    if config.plugin:  # which may bring its function along
        config = replace(config, estimator=branch.estimator)
    config = replace(config, device="cpu", tf32=False)
    if _parent_after(branch.parent.updates, config, env, log).environment_remembers():
        env.dynamics.hand_down()
        return True
    return False


def _parent_after(
    updates: int, config: RunConfig, env: "GymEnvironment", log: SessionLog
) -> Trainer:
    """The parent's trainer, from a checkpoint with the environment's state, or trained anew."""
    from pgterm.training.gym.instances import variables_at_start

    def restored(saved: Arrays) -> Trainer | None:
        if "copy_keys" not in saved:
            return None
        env.dynamics.start_as_at(variables_at_start(saved))
        trainer = Trainer(config, env, ThreadPool(1))
        trainer.restore(saved, exactly=True)
        return trainer

    trainer = None
    try:
        trainer = newest_usable(log, restored, updates)
    except StateLost:
        notice("Training the parent again, for the state of %s that outlives reset.", config.env)
    if not trainer:
        trainer = first_trainer(config, env, ThreadPool(1), log.folder)
        with contextlib.suppress(DamagedCheckpoint):  # its normaliser began from another sample
            trainer.restore_networks(verified_checkpoint(log, 0))
    tester = Tester(config, env.solved)
    differs = False
    for logged in log.iterations[:updates]:
        if logged.iteration >= trainer.iteration:  # with its tests, which move evaluation's copy
            record = to_the_end(tester.with_test(trainer.iterate(), trainer))
            differs |= record.policy_digest != logged.policy_digest
        tester.note(logged)
    if differs and env.dynamics.keeps_state:
        notice("The parent came out differently, so the environment's state is only near its own.")
    return trainer
