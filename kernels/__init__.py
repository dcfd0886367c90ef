"""Compiled kernels: arrays in, arrays out."""

from collections.abc import Callable

if __name__ != "pgterm.kernels":
    # Cached code names its module, so a second name would poison the cache.
    raise ImportError("import this folder as pgterm.kernels")

# Each is told the kernel's name when a compile starts, so that the wait can be explained.
compile_listeners: list[Callable[[str], None]] = []
