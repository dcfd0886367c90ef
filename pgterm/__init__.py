"""pgterm: a terminal laboratory for policy gradients."""

from typing import TYPE_CHECKING, Any

__version__ = "0.4.0"
__all__ = [
    "RunError",
    "UsageError",
    "compare",
    "configure",
    "estimator",
    "evaluate",
    "load",
    "resume",
    "surrogate",
    "sweep",
    "to_toml",
    "train",
    "tune",
]

from pgterm.errors import RunError, UsageError

if TYPE_CHECKING:
    from pgterm.api import (
        compare,
        configure,
        estimator,
        evaluate,
        load,
        resume,
        surrogate,
        sweep,
        to_toml,
        train,
        tune,
    )


def __getattr__(name: str) -> Any:
    """The API loads on first use, so that the command line starts without it."""
    if name not in __all__:
        raise AttributeError(f"module 'pgterm' has no attribute {name!r}")
    import importlib

    return getattr(importlib.import_module("pgterm.api"), name)
