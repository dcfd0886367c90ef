"""Trusting a saved session just enough to run it."""

from collections.abc import Callable
from typing import TypeVar

from pgterm.config import RunConfig, check
from pgterm.errors import UsageError, notice
from pgterm.learn.reporting import digest
from pgterm.store import checkpoints
from pgterm.store.checkpoints import Arrays, DamagedCheckpoint, require
from pgterm.store.log import SessionLog

T = TypeVar("T")


def permitted_config(log: SessionLog, env: str | None) -> RunConfig:
    """The log's config. A module that it names is imported only if the user names it too."""
    config = log.header.config
    try:
        check(config)
    except UsageError as error:
        raise UsageError(f"{log.path}, line 1, holds a config that cannot run: {error}") from error
    if env is None and ":" in config.env:
        raise UsageError(
            f"this session trained on {config.env}, and running it imports that module: "
            "if you trust it, pass the same module:Id again with --env"
        )
    if env not in (None, config.env):
        raise UsageError(f"--env {env} is not this session's environment, {config.env}")
    return config


def newest_usable(log: SessionLog, use: Callable[[Arrays], T]) -> T | None:
    """What `use` makes of the newest checkpoint that it accepts and the log vouches for."""
    for iteration, path in reversed(checkpoints.saved_in(log.folder).items()):
        if iteration > len(log.iterations):
            continue
        try:
            saved = checkpoints.load(path)
            require(
                "counts" in saved and saved["counts"].ravel()[:1].tolist() == [iteration], "name"
            )
            if iteration:
                logged = log.iterations[iteration - 1].policy_digest
                require("policy" in saved and digest(saved["policy"]) == logged, "policy")
            return use(saved)
        except DamagedCheckpoint as error:
            notice("Skipping the damaged %s: %s.", path, error)
    return None
