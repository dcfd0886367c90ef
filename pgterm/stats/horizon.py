"""Which runs of a comparison count, so that none cuts short what is said of the others."""

import math
from collections.abc import Sequence
from typing import NamedTuple

FAR_SHORT = "far short"

_OF_ITS_FELLOWS = 0.8  # a lone run that ends before this share of the others was cut off
# Several seeds of one length mean it. They are far short only as the odd ones out, or if tiny.
_SEVERAL, _OF_MOST_RUNS, _OF_THE_MEDIAN_RUN = 3, 1 / 4, 1 / 12
_AT_EQUAL_ROWS = 1 / 5  # a poor seed's iterations may be this much shorter than a good one's


class Extent(NamedTuple):
    """How far a run got."""

    reach: float
    in_steps: bool  # whether that is its unit. Programs differ in seconds and iterations anyway
    points: int  # its iterations, episodes or rows
    status: str = ""  # "finished", "failed", "stopped" or "unfinished"; most files do not say
    at_target: bool = False  # whether it finished early, at its --target
    by_episode: bool = False  # whether its points are episodes


def reasons_to_leave_out(variants: Sequence[Sequence[Extent]]) -> list[list[str]]:
    """For each run of each variant: its status, or FAR_SHORT, or nothing if it counts.

    Where no run has finished, the others are judged as far as they got.
    """
    statuses = {run.status for runs in variants for run in runs}
    choices = {"finished", ""}, {"stopped", "unfinished"}, {"failed"}
    eligible = next((each for each in choices if each & statuses), set())
    every = [run for runs in variants for run in runs if run.status in eligible and run.in_steps]
    usual_reach = _long_one(every).reach if every else 0.0
    reasons = [_among_seeds(runs, eligible, usual_reach) for runs in variants]

    measured = [
        [run for run, why in zip(runs, whys, strict=True) if not why and run.in_steps]
        for runs, whys in zip(variants, reasons, strict=True)
    ]
    fellows = sorted(run for runs in measured for run in runs if not run.at_target)
    if not fellows:
        return reasons
    most, median = fellows[len(fellows) // 3], fellows[len(fellows) // 2]
    for index, runs in enumerate(measured):
        share = _OF_MOST_RUNS if len(runs) >= _SEVERAL else _OF_ITS_FELLOWS
        shortest = max(share * most.reach, _OF_THE_MEDIAN_RUN * median.reach)
        had_a_length = runs and not any(run.at_target for run in runs)
        if had_a_length and _is_short(_long_one(runs), shortest, median):
            reasons[index] = [why or FAR_SHORT for why in reasons[index]]
    return reasons


def _among_seeds(runs: Sequence[Extent], eligible: set[str], usual_reach: float) -> list[str]:
    """A finished seed always counts: a poor one may take fewer steps, in as many iterations."""
    fellows = [run for run in runs if run.status in eligible]
    if not fellows:
        return [run.status for run in runs]
    # If most were aborted, one that is as long as the other variants' runs shows what was meant.
    whole = (run for run in fellows if run.reach * _OF_ITS_FELLOWS <= usual_reach)
    usual = max([_long_one(fellows), *whole])

    def reason(run: Extent) -> str:
        if run.status not in eligible:
            return run.status
        is_short = run.status != "finished" and _is_short(run, _OF_ITS_FELLOWS * usual.reach, usual)
        return (run.status or FAR_SHORT) if is_short else ""

    return [reason(run) for run in runs]


def _is_short(run: Extent, shortest: float, usual: Extent) -> bool:
    """As many iterations or episodes make a whole run. A file's rows may be only a sample."""
    are_counted = run.by_episode or run.status or run.reach >= _AT_EQUAL_ROWS * usual.reach
    return run.reach < shortest and not (run.points == usual.points and are_counted)


def _long_one(runs: Sequence[Extent]) -> Extent:
    """The upper quartile, which neither many aborted runs nor a few extended ones move."""
    return sorted(runs)[math.ceil(0.75 * len(runs)) - 1]
