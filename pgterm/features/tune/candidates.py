"""A tuning's candidates: each one's values and config, and what its trials have shown."""

import collections
import math
import statistics
from collections.abc import Sequence
from typing import Any

import numpy as np

from pgterm.config import RunConfig, configure
from pgterm.config.schedules import first_value
from pgterm.errors import UsageError, notices_to
from pgterm.features.sweep.grid import with_point
from pgterm.features.tune.ranges import MOST_RANGES, Range, steps_of
from pgterm.features.tune.records import Tried, TuneRequest
from pgterm.jobs.search import Trial
from pgterm.stats.outcomes import POINTS, Outcome

DEFAULTS = 0  # the candidate that changes nothing

# A score is the mean of the curve under these. Half of their weight is on the last tenth, and the
# rest lessens the noise, and prefers the sooner of two that end alike.
_WEIGHTS = np.linspace(0, 1, POINTS) ** 6


class Candidates:
    """The settings that a tuning has tried, numbered in the order that they were added."""

    def __init__(self, request: TuneRequest) -> None:
        self._given = request.given
        self._origin = request.origin
        self.default = configure(**self._origin.merged(self._given))
        self.ranges: Sequence[Range] = request.varied
        self.values: list[list[Any]] = [[]]
        self._configs = {DEFAULTS: self.default}
        self._outcomes = collections.defaultdict[tuple[int, float], list[Outcome]](list)
        self._check(request.varied)

    def _check(self, ranges: Sequence[Range]) -> None:
        """Raise UsageError if a range is of no use to this run."""
        if len(ranges) > MOST_RANGES:
            raise UsageError(
                f"--vary is given {len(ranges)} times, past the limit of {MOST_RANGES}"
            )
        for index, span in enumerate(ranges):
            given = self._given.get("estimator_args", {}) if span.own else self._given
            if span.name in given and span.name != "wrappers":
                raise UsageError(f"{span.word} is both set and varied: drop one")
            if span.word in [each.word for each in ranges[:index]]:
                raise UsageError(f"{span.word} is varied twice: give it one --vary")
            for value in span.choices or [span.value_at(span.place_of(span.low))]:
                self.config_with([span], [value])

    def allows(self, span: Range) -> bool:
        """Whether the run may differ in this setting, as a branch may not in some."""
        values = span.choices or [span.value_at(span.place_of(x)) for x in (span.low, span.high)]
        try:
            for value in values:
                self.config_with([span], [value])
        except UsageError:
            return False
        return True

    def config_with(self, ranges: Sequence[Range], values: Sequence[Any]) -> RunConfig:
        """The defaults, but for these values. Raises UsageError if they do not go together."""
        given = dict(self._given)
        pairs = list(zip(ranges, values, strict=True))
        point = {span.name: value for span, value in pairs if not span.own}
        if own := {span.name: value for span, value in pairs if span.own}:
            point["estimator_args"] = own
        if "batch_size" in point:  # which must then not change the run's steps
            given.pop("n_iter", None)
            point["total_steps"] = steps_of(self.default)
            if self.default.method.has_fixed_batches:
                copies = point.get("num_envs", self.default.copies)
                point["batch_size"] += -point["batch_size"] % copies  # up to a multiple
        with notices_to(lambda _: None):
            options = self._origin.merged(with_point(given, point))
            options["plugin"] = self.default.plugin  # or it would be described anew each time
            return configure(**options)

    def add(self, values: Sequence[list[Any]]) -> range:
        """Add a candidate for each row of values, and return their numbers."""
        self.values += values
        return range(len(self.values) - len(values), len(self.values))

    def config(self, candidate: int) -> RunConfig:
        if candidate not in self._configs:
            self._configs[candidate] = self.config_with(self.ranges, self.values[candidate])
        return self._configs[candidate]

    def values_in(self, candidate: int) -> list[Any]:
        """Its value for each range. The defaults' may lie outside them."""
        config = self.config(candidate)
        return [
            first_value(config, span.name) if span.own else getattr(config, span.name)
            for span in self.ranges
        ]

    def note(self, trial: Trial, outcome: Outcome) -> None:
        self._outcomes[trial.candidate, trial.share].append(outcome)

    def outcomes(self, candidate: int, share: float = 1.0) -> list[Outcome]:
        return self._outcomes.get((candidate, share), [])

    def score(self, candidate: int, share: float = 1.0) -> float:
        """The mean over its trials of this length: −∞ with none, or if one has no return."""
        curves = [each.curve for each in self.outcomes(candidate, share)]
        if not curves or not all(curves):
            return -math.inf
        return float(np.average(np.mean(curves, axis=0), weights=_WEIGHTS))

    def leaders(self) -> list[int]:
        """Those that have a whole run, best first, without the defaults or any that repeats."""
        whole = [x for x in range(1, len(self.values)) if self.outcomes(x)]
        distinct: dict[str, int] = {}
        for candidate in sorted(whole, key=self.score, reverse=True):
            distinct.setdefault(repr(self.values[candidate]), candidate)
        return [each for each in distinct.values() if self.score(each) > -math.inf]

    def tried(self) -> list[Tried]:
        """All but the defaults."""
        rows = []
        for candidate, values in enumerate(self.values[1:], 1):
            finals = [x.final for x in self.outcomes(candidate) if x.final is not None]
            rows.append(Tried(values, statistics.fmean(finals) if finals else None, len(finals)))
        return rows
