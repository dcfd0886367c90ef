"""What a search keeps of a run."""

import math
from collections.abc import Sequence

import msgspec
import numpy as np

from pgterm.stats.curves import final_height
from pgterm.store.records import Header, Iteration

POINTS = 100  # of a curve


class Outcome(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    """A run's training returns. It has none if it failed at once, or if no episode ended."""

    final: float | None = None  # as `compare` has it
    curve: list[float] = []  # at even shares of its iterations
    seconds: float = 0.0  # of training
    steps: int = 0
    failure: str = ""  # why it ended early, if it did
    gaussian: bool = False  # whether any action is continuous
    source: str = ""  # the version of a user's task


def outcome_of(header: Header, records: Sequence[Iteration], failure: str = "") -> Outcome:
    """A run that failed is taken to stay at its lowest return until its end."""
    config, facts = header.config, header.environment
    last = records[-1]
    assert facts
    steps = np.array([each.env_steps for each in records], np.float64)
    returns = np.array([each.train_return for each in records], np.float64)
    known = np.flatnonzero(~np.isnan(returns))
    final = None
    curve = []
    if len(known):
        final = float(np.nanmin(returns)) if failure else final_height(steps, returns, 0, steps[-1])
        filled = np.interp(np.arange(len(returns)), known, returns[known])
        if failure:
            share_done = config.position(len(records), last.env_steps) / config.length
            missing = min(math.ceil(len(filled) * (1 / share_done - 1)), POINTS * len(filled))
            filled = np.append(filled, np.full(missing, final))
        curve = _at_even_shares(filled)
    return Outcome(
        final=final,
        curve=curve,
        seconds=last.wall_s,
        steps=last.env_steps,
        failure=failure,
        gaussian=bool(facts.gaussian),
        source=facts.source or "",
    )


def _at_even_shares(values: np.ndarray) -> list[float]:
    """The mean of each of POINTS equal parts."""
    totals = np.append(0, values.cumsum())
    edges = np.linspace(0, len(values), POINTS + 1)
    means = np.diff(np.interp(edges, np.arange(len(totals)), totals)) / np.diff(edges)
    return [float(f"{each:.7g}") for each in means]
