"""Trusting a saved session just enough to run it."""

from collections.abc import Callable
from typing import TypeVar

from pgterm.config import RunConfig, check
from pgterm.envs.environment import Spaces
from pgterm.errors import UsageError, notice
from pgterm.learn.reporting import digest
from pgterm.store import checkpoints
from pgterm.store.checkpoints import Arrays, DamagedCheckpoint, require
from pgterm.store.log import SessionLog

T = TypeVar("T")


def permitted_config(log: SessionLog, env: str | None) -> RunConfig:
    """The log's config, if it can run and `env` permits any import that it names."""
    config = log.header.config
    try:
        check(config)
    except UsageError as error:
        raise UsageError(f"{log.path}, line 1, holds a config that cannot run: {error}") from error
    log.permit(env)
    return config


def require_same_spaces(log: SessionLog, spaces: Spaces) -> None:
    facts = log.header.environment
    if facts and (facts.inputs, facts.outputs) != (spaces.inputs, spaces.outputs):
        raise UsageError(
            f"{log.header.config.env} now needs a network of {spaces.inputs} inputs and "
            f"{spaces.outputs} outputs, and this session's has {facts.inputs} and {facts.outputs}: "
            "undo that edit, or train a new run"
        )


def vouched_for(log: SessionLog, iteration: int) -> Arrays:
    """That checkpoint, if it holds the policy that the log names. Raises DamagedCheckpoint."""
    saved = checkpoints.load(checkpoints.path_of(log.folder, iteration))
    require("counts" in saved and saved["counts"].ravel()[:1].tolist() == [iteration], "name")
    if iteration:
        logged = log.iterations[iteration - 1].policy_digest
        require("policy" in saved and digest(saved["policy"]) == logged, "policy")
    return saved


def newest_usable(
    log: SessionLog, use: Callable[[Arrays], T | None], at_most: int | None = None
) -> T | None:
    """What `use` makes of the newest checkpoint that it accepts and the log vouches for."""
    for iteration, path in reversed(checkpoints.saved_in(log.folder).items()):
        if iteration > len(log.iterations) or (at_most is not None and iteration > at_most):
            continue
        try:
            if (made := use(vouched_for(log, iteration))) is not None:
                return made
        except DamagedCheckpoint as error:
            notice("Skipping the damaged %s: %s.", path, error)
    return None
