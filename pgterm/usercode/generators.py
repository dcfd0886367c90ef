"""The global random generators, which a user's code shares with their script and with pgterm."""

import contextlib
import random
import sys
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

Undo = Callable[[], object]


def _torch_generator() -> Any:
    return getattr(sys.modules.get("torch"), "default_generator", None)


def seed_generators(key: int) -> None:
    """Seed the global generators of `random`, of NumPy and, if it is loaded, of PyTorch."""
    random.seed(key)
    np.random.seed((key >> 31) % 2**32)
    if torch := _torch_generator():
        torch.manual_seed(key)


def save_generators() -> Undo:
    """Returns a function that puts the global generators back as they are now."""
    python_state = random.getstate()
    numpy_state = np.random.get_state()
    torch = _torch_generator()
    torch_state = torch.get_state() if torch else None

    def restore() -> None:
        random.setstate(python_state)
        np.random.set_state(numpy_state)
        if torch:
            torch.set_state(torch_state)

    return restore


@contextlib.contextmanager
def generators_from(key: int) -> Iterator[None]:
    """Seed the global generators for the block, and give the caller's own back after it."""
    restore = save_generators()
    seed_generators(key)
    try:
        yield
    finally:
        restore()
