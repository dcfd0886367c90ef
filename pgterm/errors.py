"""What is told to the user as a message, not a traceback: failures, and notices."""

import logging

# For what the user should know though the run goes on. The command line prints it on stderr.
notice = logging.getLogger("pgterm").warning


class UsageError(ValueError):
    """Bad options or input. The message names the cause and the mend; the exit status is 2."""


class RunError(RuntimeError):
    """A run cannot go on. The exit status is 1."""


class EnvironmentCrash(RunError):
    """An environment's own code raised; `__cause__` holds what."""

    def __init__(self, env: str, doing: str, cause: BaseException) -> None:
        super().__init__(f"{env} raised {type(cause).__name__} in {doing}: {cause}")
