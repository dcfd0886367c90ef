"""What an environment's own wrappers mean for its time limit, its returns and its saved policy."""

import contextlib
import copy
import inspect
from collections.abc import Callable
from typing import Any

import gymnasium
import numpy as np
from gymnasium import wrappers

from pgterm.config import RunConfig
from pgterm.errors import UsageError
from pgterm.usercode.fingerprints import fingerprint
from pgterm.usercode.generators import generators_from

Env = gymnasium.Env[Any, Any]


class WithoutOptions(gymnasium.Wrapper[Any, Any, Any, Any]):
    """Adapts a layer whose `reset` takes only a seed, as Gymnasium's wrappers pass options too."""

    def reset(self, *, seed: int | None = None, options: Any = None) -> Any:
        return self.env.reset(seed=seed)


def takes(function: Any, **arguments: Any) -> bool:
    """Whether it may be called with these arguments, as far as its signature shows."""
    try:
        inspect.signature(function).bind(**arguments)
    except TypeError:
        return False
    except ValueError:  # a function in C has no signature
        pass
    return True


def taking_options(env: Any) -> Any:
    """The environment, adapted if need be so that its `reset` takes options."""
    if not isinstance(env, gymnasium.Env) or takes(env.reset, seed=0, options=None):
        return env
    return WithoutOptions(env) if takes(env.reset, seed=0) else env


# The wrappers that Gymnasium or pgterm adds unasked.
ROUTINE = (wrappers.TimeLimit, wrappers.OrderEnforcing, wrappers.PassiveEnvChecker, WithoutOptions)
# Returns are reported from beneath these.
_MARKING = (gymnasium.RewardWrapper, wrappers.NormalizeReward, wrappers.RecordEpisodeStatistics)


def layers(env: Env) -> list[Env]:
    """The wrappers from the outside in, and last the environment itself."""
    return [env, *layers(env.env)] if isinstance(env, gymnasium.Wrapper) else [env]


def wrapper_names(env: Env) -> list[str]:
    """The wrappers from the outside in, without those that `gymnasium.make` always adds."""
    return [type(each).__name__ for each in layers(env)[:-1] if not isinstance(each, ROUTINE)]


def time_limit_of(env: Env, apart_from_outermost: bool = False) -> int | None:
    limits = [each for each in layers(env) if isinstance(each, wrappers.TimeLimit)]
    if apart_from_outermost:
        limits = limits[1:]
    return min((int(each._max_episode_steps) for each in limits), default=None)


def refuse_unreachable_length(config: RunConfig, env: Env) -> None:
    """Raise UsageError if a time limit inside the environment is below --ep-len."""
    limit = time_limit_of(env)
    if config.ep_len and limit and limit < config.ep_len:
        raise UsageError(
            f"--ep-len {config.ep_len} cannot be reached: {config.env} has a time limit of {limit} "
            "steps inside it. Pass max_episode_steps=-1 where it calls gymnasium.make, or remove "
            "its TimeLimit wrapper"
        )


def refuse_moving_observations(config: RunConfig, env: Env, outliving: list[str]) -> None:
    """Raise UsageError if a wrapper's treatment of observations changes as it sees more."""
    for wrapper in layers(env):
        if isinstance(wrapper, gymnasium.ObservationWrapper) and _learns(wrapper, outliving):
            raise UsageError(
                f"--env {config.env}: its wrapper {type(wrapper).__name__} changes the "
                "observations as training goes on, and what it learns cannot be saved with the "
                "policy. Remove it, and train with --normalize-observations"
            )


def _learns(wrapper: Any, outliving: list[str]) -> bool:
    """Whether it keeps state, and gives two results for the same observation."""
    if isinstance(wrapper, wrappers.NormalizeObservation) and wrapper.update_running_mean:
        return True
    kept = [
        value
        for key, value in vars(wrapper).items()
        if any(f"{name}.".startswith(f"{type(wrapper).__name__}.{key}.") for name in outliving)
    ]
    adds_noise = any("random" in type(value).__module__ for value in kept)
    if not kept or adds_noise:
        return False
    results = set()
    with contextlib.suppress(Exception):
        inner = wrapper.env.reset(seed=0)[0]
        for _ in range(2):
            with generators_from(0):
                wrapper.env.reset(seed=0)
                results.add(fingerprint(wrapper.observation(copy.deepcopy(inner))))
    return len(results) > 1


class RewardTap:
    """Stands in for a layer's `step`, and adds up the rewards that it pays."""

    def __init__(self, step: Callable[[Any], Any], is_normalised: bool) -> None:
        self._step = step
        self.is_normalised = is_normalised  # by the wrapper above, whose scale keeps moving
        self.paid: list[Any] = []

    def __call__(self, action: Any) -> Any:
        outcome = self._step(action)
        self.paid.append(outcome[1])
        return outcome


def tap_own_rewards(env: Env) -> list[RewardTap]:
    """A tap beneath each reward wrapper, innermost first. Without one, no tap is needed.

    RecordEpisodeStatistics counts as one, as it marks where its author takes the returns.
    """
    taps = []
    for each in reversed(layers(env)):
        if isinstance(each, _MARKING):
            taps.append(RewardTap(each.env.step, isinstance(each, wrappers.NormalizeReward)))
            each.env.step = taps[-1]  # type: ignore[method-assign]
    return taps


def own_and_optimised(taps: list[RewardTap], outermost: float) -> tuple[float, float]:
    """A step's own reward, and the one that is optimised, before any normalising.

    The first is the innermost that is one number. It is a sum, as a wrapper may take several steps.
    """
    own = None
    optimised = outermost
    for tap in reversed(taps):
        if tap.paid and np.size(tap.paid[0]) == 1:
            own = sum(float(np.asarray(each).item()) for each in tap.paid)
            if tap.is_normalised:
                optimised = own
        tap.paid.clear()
    return (outermost if own is None else own), optimised


def reshapes_rewards(env: Env, seen: list[tuple[float, float]], outliving: list[str]) -> bool:
    """Whether its wrappers may do more than rescale, given some own and optimised rewards.

    A few steps cannot rule out a rare penalty, so any reward wrapper is taken to. The exception is
    one that keeps running statistics and changed no sign, which is taken for a normaliser.
    """
    changing = [each for each in layers(env) if isinstance(each, gymnasium.RewardWrapper)]
    names = tuple(f"{type(each).__name__}." for each in changing)
    if any(name.startswith(names) for name in outliving):
        return any(np.sign(own) != np.sign(optimised) for own, optimised in seen)
    is_tapped = any(isinstance(each, _MARKING) for each in layers(env))
    return bool(changing) or (is_tapped and may_change_returns(env))


def may_change_returns(env: Env) -> bool:
    """Whether a wrapper has a `step` of the user's, which could pay anything."""
    steps = (type(each).step for each in layers(env)[:-1])
    return not all(step.__module__.startswith(("gymnasium.", "pgterm.")) for step in steps)
