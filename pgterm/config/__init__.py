"""What defines a run, and how the options that a person gives become it."""

from pgterm.config.resolve import check, configure
from pgterm.config.run import OPTIONS, RunConfig, flag

__all__ = ["OPTIONS", "RunConfig", "check", "configure", "flag"]
