"""Proposing candidates, with Optuna's tree-structured Parzen estimator."""

import math
import warnings
from collections.abc import Sequence
from typing import Any

import optuna
from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution
from optuna.trial import TrialState, create_trial

from pgterm.features.tune.ranges import Range

_AT_RANDOM = 12  # candidates that are judged before any is proposed from the others' scores


def _distribution(span: Range) -> BaseDistribution:
    if span.choices:
        return CategoricalDistribution(range(len(span.choices)))
    return FloatDistribution(span.place_of(span.low), span.place_of(span.high))


class Sampler:
    """Proposes values for the ranges, more and more like those that scored well."""

    def __init__(self, ranges: Sequence[Range], seed: int) -> None:
        self._ranges = ranges
        self._distributions = {str(i): _distribution(span) for i, span in enumerate(ranges)}
        verbosity = optuna.logging.get_verbosity()
        optuna.logging.set_verbosity(optuna.logging.WARNING)  # or it announces the study
        with warnings.catch_warnings(action="ignore"):
            sampler = optuna.samplers.TPESampler(
                seed=seed % 2**32, n_startup_trials=_AT_RANDOM, multivariate=True
            )
        self._study = optuna.create_study(direction="maximize", sampler=sampler)
        optuna.logging.set_verbosity(verbosity)

    def propose(self) -> list[Any]:
        asked = self._study.ask(self._distributions)
        self._study.tell(asked, state=TrialState.FAIL)  # `learn` tells of its rounded values
        return [span.value_at(asked.params[str(i)]) for i, span in enumerate(self._ranges)]

    def learn(self, values: Sequence[Any], score: float, stopped_early: bool) -> None:
        """Take note of a candidate's score. One that was stopped ranks below all that were not."""
        places = [span.place_of(value) for span, value in zip(self._ranges, values, strict=True)]
        trial: dict[str, Any] = {"value": score}
        if stopped_early or math.isinf(score):
            trial = {"state": TrialState.PRUNED, "intermediate_values": {0: score}}
        params = dict(zip(self._distributions, places, strict=True))
        self._study.add_trial(
            create_trial(params=params, distributions=self._distributions, **trial)
        )
