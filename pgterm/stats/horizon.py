"""Which runs of a comparison count, so that none cuts short what is said of the others."""

import math
from collections.abc import Sequence
from typing import NamedTuple

FAR_SHORT = "far short"

_OF_ITS_SEEDS = 0.8  # a file's run that ends before this share of its fellows was cut off
# A variant may be shorter on purpose, so it is far short only if it is the odd one out, or tiny.
_OF_MOST_RUNS, _OF_THE_LONG_RUNS = 1 / 2, 1 / 12


class Extent(NamedTuple):
    """How far a run got."""

    reach: float
    in_steps: bool  # whether that is its unit. Programs differ in seconds and iterations anyway
    points: int  # runs with as many iterations or episodes are as complete, whatever their steps
    status: str = ""  # "finished", "failed", "stopped" or "unfinished"; most files do not say
    at_target: bool = False  # whether it finished early, at its --target


def reasons_to_leave_out(variants: Sequence[Sequence[Extent]]) -> list[list[str]]:
    """For each run of each variant: its status, or FAR_SHORT, or nothing if it counts.

    Where no run has finished, the others are judged as far as they got.
    """
    statuses = {run.status for runs in variants for run in runs}
    choices = {"finished", ""}, {"stopped", "unfinished"}, {"failed"}
    eligible = next((each for each in choices if each & statuses), set())
    reasons = [_among_seeds(runs, eligible) for runs in variants]

    measured = [
        [run for run, why in zip(runs, whys, strict=True) if not why and run.in_steps]
        for runs, whys in zip(variants, reasons, strict=True)
    ]
    fellows = sorted(run for runs in measured for run in runs if not run.at_target)
    if not fellows:
        return reasons
    usual, most_reach = _long_one(fellows), fellows[len(fellows) // 3].reach
    shortest = max(_OF_MOST_RUNS * most_reach, _OF_THE_LONG_RUNS * usual.reach)
    for index, runs in enumerate(measured):
        had_a_length = runs and not any(run.at_target for run in runs)
        if had_a_length and _is_short(_long_one(runs), shortest, usual):
            reasons[index] = [why or FAR_SHORT for why in reasons[index]]
    return reasons


def _among_seeds(runs: Sequence[Extent], eligible: set[str]) -> list[str]:
    """A finished seed always counts: a poor one may take fewer steps, in as many iterations."""
    fellows = [run for run in runs if run.status in eligible]
    if not fellows:
        return [run.status for run in runs]
    usual = _long_one(fellows)

    def reason(run: Extent) -> str:
        if run.status not in eligible:
            return run.status
        is_short = run.status != "finished" and _is_short(run, _OF_ITS_SEEDS * usual.reach, usual)
        return (run.status or FAR_SHORT) if is_short else ""

    return [reason(run) for run in runs]


def _is_short(run: Extent, shortest: float, usual: Extent) -> bool:
    return run.reach < shortest and run.points != usual.points


def _long_one(runs: Sequence[Extent]) -> Extent:
    """The upper quartile, which neither many aborted runs nor a few extended ones move."""
    return sorted(runs)[math.ceil(0.75 * len(runs)) - 1]
