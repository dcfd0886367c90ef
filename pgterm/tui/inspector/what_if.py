"""The dials of "what if", and the change that they stand for."""

from typing import Any

from pgterm.config import OPTIONS, RunConfig
from pgterm.config.resolve import users_of
from pgterm.config.what_if import alternatives
from pgterm.lab.dials import Dial, choice
from pgterm.reports.inspection import Change


class WhatIfDials:
    def __init__(self, config: RunConfig) -> None:
        self._names = alternatives(config)
        self._dials = [
            choice(
                "estimator", "estimator", *self._names, default=self._names.index(config.estimator)
            ),
            Dial("learning_rate", "-lr", config.learning_rate, 0, 10),
            Dial("gae_lambda", "λ", config.gae_lambda, 0, 1, 0.05),
            Dial("n_step", "n", config.n_step, 1, 10**6, whole=True),
            choice(
                "normalize_advantages",
                "normalise",
                "off",
                "on",
                default=config.normalize_advantages,
            ),
        ]
        self.values = {dial.name: dial.default for dial in self._dials}

    @property
    def _estimator(self) -> str:
        return self._names[int(self.values["estimator"])]

    def dials(self) -> list[Dial]:
        return [dial for dial in self._dials if self._estimator in users_of(dial.name)]

    def change(self) -> Change:
        given: dict[str, Any] = {
            dial.name: OPTIONS[dial.name].kind(self.values[dial.name]) for dial in self.dials()
        }
        given["estimator"] = self._estimator
        return Change(**given)
