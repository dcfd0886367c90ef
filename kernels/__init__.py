"""Compiled kernels: arrays in, arrays out."""

from collections.abc import Callable
from typing import NamedTuple

if __name__ != "pgterm.kernels":
    # Cached code names its module, so a second name would poison the cache.
    raise ImportError("import this folder as pgterm.kernels")


class Compiling(NamedTuple):
    """Progress in compiling: the kernel that is awaited, and how many of those needed are done."""

    kernel: str
    done: int
    of: int

    @property
    def doing(self) -> str:
        device = "GPU" if self.kernel.startswith("cuda.") else "CPU"
        return f"Compiling kernels for this {device}"


compile_listeners: list[Callable[[Compiling], None]] = []
