"""Compiled kernels: arrays in, arrays out."""

from collections.abc import Callable
from typing import NamedTuple

if __name__ != "pgterm.kernels":
    # Cached code names its module, so a second name would poison the cache.
    raise ImportError("import this folder as pgterm.kernels")


class Compiling(NamedTuple):
    """The kernel that is being waited for, and how many are ready of those known to be needed."""

    kernel: str
    done: int
    of: int

    @property
    def doing(self) -> str:
        """The wait, in words."""
        return f"Compiling kernels for this {'GPU' if self.kernel.startswith('cuda.') else 'CPU'}"


compile_listeners: list[Callable[[Compiling], None]] = []
