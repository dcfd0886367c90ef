"""Messages between pgterm's own processes."""

import contextlib
import os
import pickle
from collections.abc import Iterator
from typing import IO, Any

_READY = b"pgterm is ready\n"
# The order of a set of strings, and so perhaps the meaning of an action, depends on this seed.
FIXED_HASHES = {"PYTHONHASHSEED": "0"}


def take_standard_streams() -> tuple[IO[bytes], IO[bytes]]:
    """In a worker, the pipes from and to its parent. A user's code can no longer touch either."""
    orders = os.fdopen(os.dup(0), "rb")
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    with contextlib.suppress(OSError):
        os.write(replies.fileno(), _READY)
    return orders, replies


def wait_for_worker(replies: IO[bytes]) -> None:
    """Skip whatever its Python printed on starting, as a sitecustomize.py may."""
    for line in replies:
        if line.endswith(_READY):
            return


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
