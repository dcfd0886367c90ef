"""What is told to the user as a message, not a traceback: failures, notices and progress."""

import contextlib
import importlib.util
import logging
from collections.abc import Callable, Iterator
from typing import NamedTuple

_logger = logging.getLogger("pgterm")

# For what the user should know though the run goes on. The command line prints it on stderr.
notice = _logger.warning


@contextlib.contextmanager
def notices_to(hear: Callable[[str], object]) -> Iterator[None]:
    """Within the block, notices go to `hear` and nowhere else."""

    def divert(record: logging.LogRecord) -> bool:
        hear(record.getMessage())
        return False

    before = _logger.filters
    _logger.filters = [divert]
    try:
        yield
    finally:
        _logger.filters = before


class Progress(NamedTuple):
    """How far some work has come, for a person who is waiting. `of` is 0 if that is not known."""

    doing: str
    done: int = 0
    of: int = 0


class UsageError(ValueError):
    """Bad options or input. The message names the cause and the fix; the exit status is 2."""


class InterfaceFault(UsageError):
    """A user's environment does not follow Gymnasium's interface."""


class RunError(RuntimeError):
    """A run cannot go on. The exit status is 1."""


class UserCodeCrash(RunError):
    """A user's environment, wrapper or estimator raised; `__cause__` holds what."""

    def __init__(self, name: str, doing: str, cause: BaseException) -> None:
        super().__init__(f"{name} raised {type(cause).__name__} in {doing}: {cause}")


def require_extra(extra: str, module: str, wanted_by: str) -> None:
    if not importlib.util.find_spec(module):
        raise UsageError(
            f"{wanted_by} needs the {extra} extra: pip install '.[{extra}]' in pgterm's checkout, "
            f"or 'pgterm[{extra}] @ git+URL'"
        )
