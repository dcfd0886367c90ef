"""What defines a run, and how the options that a person gives become it."""

from pgterm.config.checks import check
from pgterm.config.resolve import configure
from pgterm.config.run import OPTIONS, RunConfig, flag

__all__ = ["OPTIONS", "RunConfig", "check", "configure", "flag"]
