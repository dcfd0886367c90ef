"""An experiment's TOML file, the runs that it asks for, and the verdicts on its claims."""

import math
import tomllib
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, Literal, NamedTuple

import msgspec
import numpy as np

from pgterm.config import configure
from pgterm.jobs.messages import Job
from pgterm.stats.curves import collapses, first_reaching, smoothed
from pgterm.stats.seeds import (
    FEWEST_FOR_INTERVAL,
    Estimate,
    MannWhitney,
    Numbers,
    estimate,
    interquartile_mean,
    mann_whitney,
)
from pgterm.store import folders
from pgterm.store.columns import ColumnLog

NAMES = ("cartpole", "baseline", "gae", "pendulum")

Verdict = Literal["held", "not held", "undecided"]
Runs = Mapping[str, Sequence[ColumnLog]]

_MOST_STEPS = 500_000  # a run that never gets there counts as taking this many
_CAUGHT_UP = 1.25
_BY_RANK_TEST: dict[str, Verdict] = {"better": "held", "worse": "not held"}


class Variant(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """One setting of an experiment: its options beyond the experiment's own."""

    label: str
    seconds: float  # that one run takes on a recent core
    options: dict[str, Any] = {}


class Plot(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    name: str
    title: str
    variants: list[str]
    metric: str = "train_return"
    smoothing: int = 1


class Test(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """One check of a claim.

    Either `of` has more of the measure than `above` has, or its measure is within a range.
    """

    measure: str
    of: str
    above: str | None = None
    within: tuple[float, float] = (-math.inf, math.inf)
    level: float = 0.0  # for the measures that take one
    beside: str | None = None  # for those that look at another variant


class Claim(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """A statement, and the tests that must all pass for it to hold."""

    says: str
    tests: list[Test]


class Experiment(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    name: str
    title: str
    seeds: int
    options: dict[str, Any]
    variants: dict[str, Variant]
    plots: list[Plot]
    claims: list[Claim]

    def with_options(self, options: dict[str, Any]) -> "Experiment":
        """The same experiment, with these options for every variant."""
        return msgspec.structs.replace(self, options=self.options | options)

    def folder(self, out: Path | None = None) -> Path:
        """Where its sessions and its report go. A GPU's runs are other runs, so they lie apart."""
        name = self.name
        if self.options.get("device") == "cuda":
            name += "-tf32" if self.options.get("tf32") else "-cuda"
        return (out.expanduser() / name if out else folders.root() / f"reproduce-{name}").absolute()

    def options_of(self, variant: str) -> dict[str, Any]:
        return self.options | self.variants[variant].options

    def jobs(self, seeds: int, out: Path | None = None) -> dict[str, list[Job]]:
        """Each variant's jobs, for seeds 1 and up."""
        return {
            name: [
                Job(
                    configure(**self.options_of(name), seed=seed),
                    self.folder(out) / f"{name}_seed={seed}",
                    variant.seconds,
                )
                for seed in range(1, seeds + 1)
            ]
            for name, variant in self.variants.items()
        }


def read_experiment(name: str) -> Experiment:
    text = Path(__file__).with_name(f"{name}.toml").read_text(encoding="utf-8")
    return msgspec.convert(tomllib.loads(text) | {"name": name}, Experiment)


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
    rank_test: MannWhitney | None = None


class Judgement(NamedTuple):
    claim: Claim
    verdict: Verdict
    findings: list[Finding]


def judge(claim: Claim, runs: Runs) -> Judgement:
    """A claim's verdict: it held if every test did, and did not if any test failed."""
    findings = [_finding(test, runs) for test in claim.tests]
    verdicts = {finding.verdict for finding in findings}
    if "not held" in verdicts:
        return Judgement(claim, "not held", findings)
    return Judgement(claim, "undecided" if "undecided" in verdicts else "held", findings)


def _finding(test: Test, runs: Runs) -> Finding:
    def measured(variant: str) -> list[float]:
        if test.beside and not runs[test.beside]:
            return []
        return [float(MEASURES[test.measure].of(log, test, runs)) for log in runs[variant]]

    values = measured(test.of)
    ours = estimate(values)
    if not test.above:
        return Finding(test, _verdict_on_range(ours, *test.within), values, ours)
    others = measured(test.above)
    if not (values and others):
        return Finding(test, "undecided", values, ours, estimate(others))
    rank_test = mann_whitney(np.array(values), np.array(others))
    verdict = _BY_RANK_TEST.get(rank_test.verdict, "undecided")
    return Finding(test, verdict, values, ours, estimate(others), rank_test)


def _verdict_on_range(found: Estimate, least: float, most: float) -> Verdict:
    if found.seeds < FEWEST_FOR_INTERVAL:
        return "undecided"
    if least <= found.low and found.high <= most:
        return "held"
    return "not held" if found.high < least or found.low > most else "undecided"
