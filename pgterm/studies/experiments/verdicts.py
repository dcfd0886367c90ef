"""Judging a claim from the runs, by the rule that its experiment fixed beforehand."""

from collections.abc import Callable, Mapping, Sequence
from typing import Literal, NamedTuple

import numpy as np

from pgterm.stats.contest import Contest, contest
from pgterm.stats.curve import collapses, first_reaching, smoothed
from pgterm.stats.seeds import FEWEST_FOR_INTERVAL, Estimate, Numbers, estimate, interquartile_mean
from pgterm.store.columns import ColumnLog
from pgterm.studies.experiments.files import Claim, Test

Verdict = Literal["held", "not held", "undecided"]
Runs = Mapping[str, Sequence[ColumnLog]]

_MOST_STEPS = 500_000  # a run that never gets there counts as taking this many
_CAUGHT_UP = 1.25
_BY_CONTEST: dict[str, Verdict] = {"better": "held", "worse": "not held"}


def _late(log: ColumnLog) -> Numbers:
    return log["train_return"][log.length // 2 :]


def _steps_to(log: ColumnLog, test: Test, _: Runs) -> float:
    return min(first_reaching(log["env_steps"], log["train_return"], test.level), _MOST_STEPS)


def _steps_to_catch_up(log: ColumnLog, test: Test, runs: Runs) -> float:
    assert test.beside
    theirs = interquartile_mean(np.array([each["baseline_loss"] for each in runs[test.beside]]))
    loss = smoothed(log["baseline_loss"], 5)
    near = (loss <= _CAUGHT_UP * smoothed(theirs, 5)) & (np.arange(len(loss)) > loss.argmax())
    return min(first_reaching(log["env_steps"], near.astype(float), 1), _MOST_STEPS)


class Measure(NamedTuple):
    """One number for a run. Returns are those of training."""

    words: str
    of: Callable[[ColumnLog, Test, Runs], float]


MEASURES = {
    "mean": Measure("mean return over the run", lambda log, *_: log["train_return"].mean()),
    "late": Measure("mean return over the second half", lambda log, *_: _late(log).mean()),
    "last": Measure(
        "mean return of the last ten iterations", lambda log, *_: log["train_return"][-10:].mean()
    ),
    "best": Measure("best iteration's return", lambda log, *_: log["train_return"].max()),
    "wobble": Measure(
        "mean change between iterations in the second half",
        lambda log, *_: abs(np.diff(_late(log))).mean(),
    ),
    "collapses": Measure("collapses in a run", lambda log, *_: len(collapses(log["train_return"]))),
    "share_under": Measure(
        "share of iterations under {level:g}",
        lambda log, test, _: (log["train_return"] < test.level).mean(),
    ),
    "steps_to": Measure(f"steps to {{level:g}} ({_MOST_STEPS:,} if it is not reached)", _steps_to),
    "peak_loss": Measure("peak value loss", lambda log, *_: log["baseline_loss"].max()),
    "peak_loss_at": Measure(
        "steps to the peak value loss",
        lambda log, *_: log["env_steps"][log["baseline_loss"].argmax()],
    ),
    "catch_up": Measure(
        f"steps until the value loss is back within {_CAUGHT_UP - 1:.0%} of {{beside}}'s",
        _steps_to_catch_up,
    ),
}


class Finding(NamedTuple):
    test: Test
    verdict: Verdict
    values: list[float]
    estimate: Estimate
    other: Estimate | None = None
    contest: Contest | None = None


class Judgement(NamedTuple):
    claim: Claim
    verdict: Verdict
    findings: list[Finding]


def judge(claim: Claim, runs: Runs) -> Judgement:
    """It held if every test did, and did not if any test failed."""
    findings = [_finding(test, runs) for test in claim.tests]
    verdicts = {finding.verdict for finding in findings}
    verdict: Verdict = (
        "not held" if "not held" in verdicts else "undecided" if "undecided" in verdicts else "held"
    )
    return Judgement(claim, verdict, findings)


def _finding(test: Test, runs: Runs) -> Finding:
    def measured(variant: str) -> list[float]:
        usable = not test.beside or runs[test.beside]
        return [
            float(MEASURES[test.measure].of(log, test, runs)) for log in runs[variant] if usable
        ]

    values = measured(test.of)
    ours = estimate(values)
    if test.above:
        others = measured(test.above)
        if not (values and others):
            return Finding(test, "undecided", values, ours, estimate(others))
        result = contest(np.array(values), np.array(others))
        verdict = _BY_CONTEST.get(result.verdict, "undecided")
        return Finding(test, verdict, values, ours, estimate(others), result)
    least, most = test.within
    if ours.seeds < FEWEST_FOR_INTERVAL:
        return Finding(test, "undecided", values, ours)
    if least <= ours.low and ours.high <= most:
        return Finding(test, "held", values, ours)
    return Finding(
        test, "not held" if ours.high < least or ours.low > most else "undecided", values, ours
    )
