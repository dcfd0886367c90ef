"""Which runs of a comparison count, so that none cuts short what is said of the others."""

import math
from collections.abc import Sequence
from typing import NamedTuple

FAR_SHORT = "far short"

_OF_ITS_FELLOWS = 0.8  # a lone run that ends before this share of the others was cut off
# If this many seeds are all short, that was probably meant, so they are held to lower shares.
_SEVERAL = 3
_OF_MOST_RUNS = 1 / 4
_OF_THE_MEDIAN_RUN = 1 / 12
_AT_EQUAL_ROWS = 1 / 5  # a poor seed's iterations may be this much shorter than a good one's


class Extent(NamedTuple):
    reach: float
    in_steps: bool  # whether `reach` is in steps, the only unit in which programs compare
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
    usual_reach = _upper_quartile(every).reach if every else 0.0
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
        if had_a_length and _is_short(_upper_quartile(runs), shortest, median):
            reasons[index] = [why or FAR_SHORT for why in reasons[index]]
    return reasons


def _among_seeds(runs: Sequence[Extent], eligible: set[str], usual_reach: float) -> list[str]:
    """The reasons within one variant.

    A finished seed always counts: a poor one may take fewer steps, in as many iterations.
    """
    fellows = [run for run in runs if run.status in eligible]
    if not fellows:
        return [run.status for run in runs]
    # If most were aborted, one that is as long as the other variants' runs shows what was meant.
    whole = (run for run in fellows if run.reach * _OF_ITS_FELLOWS <= usual_reach)
    usual = max([_upper_quartile(fellows), *whole])

    def reason(run: Extent) -> str:
        if run.status not in eligible:
            return run.status
        is_short = run.status != "finished" and _is_short(run, _OF_ITS_FELLOWS * usual.reach, usual)
        return (run.status or FAR_SHORT) if is_short else ""

    return [reason(run) for run in runs]


def _is_short(run: Extent, shortest: float, usual: Extent) -> bool:
    """Whether it ends before `shortest`. One with the usual count of points is whole anyway."""
    # A file's rows may be only a sample, and their count then says nothing.
    are_counted = run.by_episode or run.status or run.reach >= _AT_EQUAL_ROWS * usual.reach
    return run.reach < shortest and not (run.points == usual.points and are_counted)


def _upper_quartile(runs: Sequence[Extent]) -> Extent:
    """A run of the usual length, which neither many aborted runs nor a few extended ones move."""
    return sorted(runs)[math.ceil(0.75 * len(runs)) - 1]
