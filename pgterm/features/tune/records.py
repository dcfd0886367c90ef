"""What a tuning is asked, and what it finds."""

from pathlib import Path
from typing import Any, Literal

import msgspec

from pgterm.config import RunConfig
from pgterm.features.tune.ranges import Range
from pgterm.jobs.messages import Request
from pgterm.runs.origins import Origin
from pgterm.stats.seeds import Estimate
from pgterm.usercode.script_state import ScriptState

BUDGET_LIMITS = (1, 30 * 24 * 3600)
BEST_FILE = "best.toml"

Verdict = Literal["better", "worse", "sooner", "cannot tell", "the defaults"]


class TuneRequest(Request, frozen=True):
    """Find good settings for a run, within a time."""

    ANSWERED_BY = "pgterm.features.tune.tuner"
    given: dict[str, Any]  # the options that stay as they are
    origin: Origin
    varied: list[Range]
    budget: float  # in seconds, for all the calls on its folder
    out: Path | None = None  # by default, a folder named for all that the tuning depends on
    threads: int | None = None
    ray: str | None = None
    script: ScriptState | None = None
    nice: bool = False  # whether its workers give way to a TUI


class Tried(msgspec.Struct, frozen=True):
    """A candidate of the search."""

    values: list[Any]  # one for each range
    final: float | None  # the mean over its whole runs; none if it was stopped early
    seeds: int  # of those


class Tested(msgspec.Struct, frozen=True, kw_only=True):
    """One config on the fresh seeds. The first three are of its final returns."""

    iqm: float
    low: float
    high: float
    seeds: int
    failed: int  # of those. Each counts as its lowest return, or else as the lowest of any
    finals: list[float]
    area: Estimate  # of the mean return over each run
    curve: list[float]  # the seeds' interquartile mean, at even shares of a run
    values: list[Any]  # one for each range
    options: dict[str, Any]  # all that `pgterm.configure` needs


class Tuning(msgspec.Struct, frozen=True, kw_only=True, tag="tuning"):
    """A tuning as far as it has come. The last has the winner, and its test."""

    doing: str
    seconds: float
    budget: float
    runs: int
    ranges: list[Range]
    tried: list[Tried]
    default_config: RunConfig
    config: RunConfig | None = None  # the winner's
    best: Tested | None = None
    default: Tested | None = None
    first_seed: int | None = None  # of the fresh ones, which count up from it
    verdict: Verdict | None = None
    p_value: float | None = None  # of Mann and Whitney's test behind that
    file: str | None = None
