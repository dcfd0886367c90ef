"""A session's checkpoints, checked against its log."""

from collections.abc import Callable
from typing import TypeVar

from pgterm.errors import notice
from pgterm.store import checkpoints
from pgterm.store.checkpoints import Arrays, DamagedCheckpoint, require
from pgterm.store.log import SessionLog
from pgterm.training.trainer import digest

T = TypeVar("T")


def verified_checkpoint(log: SessionLog, iteration: int) -> Arrays:
    """A checkpoint's arrays. Raises DamagedCheckpoint unless its policy is the log's."""
    saved = checkpoints.load(checkpoints.path_of(log.folder, iteration))
    require("counts" in saved and saved["counts"].ravel()[:1].tolist() == [iteration], "name")
    if iteration:
        logged = log.iterations[iteration - 1].policy_digest
        require("policy" in saved and digest(saved["policy"]) == logged, "policy")
    return saved


def newest_usable(
    log: SessionLog, use: Callable[[Arrays], T | None], at_most: int | None = None
) -> T | None:
    """What `use` makes of the newest checkpoint that it accepts and that matches the log."""
    for iteration, path in reversed(checkpoints.saved_in(log.folder).items()):
        if iteration > len(log.iterations) or (at_most is not None and iteration > at_most):
            continue
        try:
            if (made := use(verified_checkpoint(log, iteration))) is not None:
                return made
        except DamagedCheckpoint as error:
            notice("Skipping the damaged %s: %s.", path, error)
    return None
