"""Messages between pgterm's own processes."""

import contextlib
import pickle
from collections.abc import Iterator
from typing import IO, Any


def send(pipe: IO[bytes], message: object) -> None:
    """Write one message. If the other process is gone, whoever reads from it will find that out."""
    content = pickle.dumps(message)
    with contextlib.suppress(OSError, ValueError):
        pipe.write(content)
        pipe.flush()


def received(pipe: IO[bytes]) -> Iterator[Any]:
    """Each message in turn, until the other process closes the pipe or dies."""
    with contextlib.suppress(EOFError, OSError, pickle.UnpicklingError):
        while True:
            yield pickle.load(pipe)
