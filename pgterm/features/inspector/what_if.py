"""The dials of the inspector's "what if"."""

import itertools
from dataclasses import replace
from typing import Any

from msgspec.structs import asdict

from pgterm.config import RunConfig
from pgterm.config.options import options_of
from pgterm.config.plugins import in_folder
from pgterm.config.run import method_of
from pgterm.estimators import ESTIMATORS
from pgterm.features.inspector.records import Change, alternatives, why_not
from pgterm.ui.dials import Dial, dial_for, option_values


class WhatIfDials:
    """Dials that start at a run's settings. They also offer the estimators in this folder."""

    def __init__(self, config: RunConfig) -> None:
        self._plugins = {
            name: plugin
            for name, plugin in in_folder().items()
            if not why_not(config.method, plugin.as_estimator(name))
        }
        if config.plugin:
            self._plugins[config.estimator] = config.plugin
        self._lacks = {name: why_not(config.method, each) for name, each in ESTIMATORS.items()}
        options = options_of(Change)
        names = dict.fromkeys([*alternatives(config), *self._plugins])
        options["estimator"] = replace(options["estimator"], choices=(*names,))
        self._options = [each for each in options.values() if each.kind is not dict]
        settings = asdict(config) | {"target_kl": config.target_kl or 0.01}
        self._dials = [dial_for(each, settings[each.name]) for each in self._options]
        self._own_dials = {}
        for name, plugin in self._plugins.items():
            given = config.estimator_args if name == config.estimator else {}
            self._own_dials[name] = _dials_of(name, plugin.options | given)
        every = itertools.chain(self._dials, *self._own_dials.values())
        self.values = {dial.name: dial.default for dial in every}

    def _estimator(self) -> str:
        return str(option_values(self._options, self.values)["estimator"])

    def dials(self) -> list[Dial]:
        """The dials that the chosen estimator uses."""
        name = self._estimator()
        method = method_of(name, self._plugins.get(name))
        # PPO's --target-kl only ends its epochs early, and is usually not set.
        idle = () if method.update_rule == "trust-region" else ("target_kl",)
        usual = [dial for dial in self._dials if method.uses(dial.name) and dial.name not in idle]
        return usual + self._own_dials.get(name, [])

    def left_out(self) -> str:
        """Why the estimator's dial lacks some, in a sentence."""
        reason = next(filter(None, self._lacks.values()), "")
        return f"Some estimators are left out: {reason}." if reason else ""

    def change(self) -> Change:
        """What the dials ask for."""
        shown = {dial.name: self.values[dial.name] for dial in self.dials()}
        own = {
            dial.label: (int if dial.whole else float)(shown[dial.name])
            for dial in self._own_dials.get(self._estimator(), ())
        }
        return Change(**option_values(self._options, shown), estimator_args=own or None)


def _dials_of(estimator: str, options: dict[str, Any]) -> list[Dial]:
    """A dial for each of a user's options that is a number. Nothing says what range it has."""
    dials = []
    for name, value in options.items():
        if type(value) in (int, float) and name.isidentifier() and abs(value) <= 1e9:
            whole = type(value) is int
            step = 1 if whole else 0.05
            dials.append(Dial(f"{estimator} {name}", name, value, -1e9, 1e9, step, whole=whole))
    return dials
