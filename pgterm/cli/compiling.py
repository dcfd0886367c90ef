"""Telling the user why nothing seems to happen."""

from collections.abc import Callable

from pgterm.cli import output
from pgterm.kernels.cache import compile_listeners


def explain_compiling(progress: Callable[[str], None] = lambda _: None) -> None:
    """Say so when the first kernel misses the cache, and tell `progress` the name of each."""
    explained = False

    def listen(kernel: str) -> None:
        nonlocal explained
        if not explained:
            output.say("Compiling kernels for this CPU, for up to about 15 s. They are kept.")
        explained = True
        progress(kernel)

    compile_listeners[:] = [listen]
