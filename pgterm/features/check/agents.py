"""A stand-in for the `self` of a student's method: γ and λ, and for CS 285's agents a critic."""

import inspect
import statistics
import types
from collections.abc import Callable
from typing import Any

import numpy as np

from pgterm.features.check.exercises import EXERCISES, Case, Numbers

# What the coursework's agents keep, set so that their advantages are plain GAE.
_SWITCHES = {
    "nn_baseline": True,
    "use_baseline": True,
    "reward_to_go": True,
    "use_reward_to_go": True,
    "normalize_advantages": False,
    "standardize_advantages": False,
}


class _Critic:
    """Gives the same values to any call, whether of itself, `forward` or another method."""

    def __init__(self, values: Any) -> None:
        self._values = values

    def __call__(self, *_: Any) -> Any:
        return self._values

    def __getattr__(self, _: str) -> "_Critic":
        return self


def _standardised(values: Numbers) -> Numbers:
    mean, std = statistics.fmean(values), statistics.pstdev(values)
    return [(each - mean) / (std or 1) for each in values]


def q_values(case: Case) -> Numbers:
    """Each step's reward-to-go."""
    return EXERCISES["reward-to-go"].compute(case)


def episodes_of(case: Case) -> list[Numbers]:
    """The rewards, with a list for each episode."""
    stops = 1 + np.flatnonzero(case.dones)
    return [each.tolist() for each in np.split(case.rewards, stops[:-1])]


def rescales_values(function: Callable[..., Any]) -> bool:
    """Until 2022, the critic gave standardised values, to be rescaled to the batch's q_values."""
    return inspect.isfunction(function) and "run_baseline_prediction" in function.__code__.co_names


def with_rescaled_values(case: Case) -> Case:
    """The case as such a method should see it: its values have the q_values' mean and deviation."""
    mean, std = statistics.fmean(q_values(case)), statistics.pstdev(q_values(case))
    return case._replace(values=[*(mean + std * x for x in _standardised(case.values[:-1])), 0.0])


def stand_in_for_self(
    function: Callable[..., Any],
    case: Case,
    settings: dict[str, float],
    as_critics: Callable[[Numbers], Any],
) -> Any:
    """An object of the method's class, made without its constructor."""
    owner = getattr(function, "__globals__", {}).get(function.__qualname__.partition(".")[0])
    agent = object.__new__(owner) if isinstance(owner, type) else types.SimpleNamespace()
    values = case.values[:-1]
    # Any predictions rescale to equal values, and a student may divide by their deviation.
    predictions = _standardised(values if len(set(values)) > 1 else list(range(len(values))))
    critics = {"critic": _Critic(as_critics(values)), "actor": _Critic(as_critics(predictions))}
    vars(agent).update(_SWITCHES | critics | settings)
    return agent
