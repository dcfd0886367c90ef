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
    """Lies over a layer whose `reset` takes a seed alone, as Gymnasium's wrappers pass more."""

    def reset(self, *, seed: int | None = None, options: Any = None) -> Any:
        return self.env.reset(seed=seed)


def takes(function: Any, **arguments: Any) -> bool:
    """Whether its signature accepts these arguments, if it has one to show."""
    try:
        inspect.signature(function).bind(**arguments)
    except (TypeError, ValueError) as error:
        return isinstance(error, ValueError)
    return True


def taking_options(env: Any) -> Any:
    """The environment, under an adapter if it needs one."""
    needs = isinstance(env, gymnasium.Env) and not takes(env.reset, seed=0, options=None)
    return WithoutOptions(env) if needs and takes(env.reset, seed=0) else env


# These are added unasked.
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
    """The shortest of its TimeLimit wrappers."""
    limits = [each for each in layers(env) if isinstance(each, wrappers.TimeLimit)]
    return min((int(x._max_episode_steps) for x in limits[apart_from_outermost:]), default=None)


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
    """Raise UsageError if a wrapper that keeps state makes two things of one observation."""
    for wrapper in (x for x in layers(env) if isinstance(x, gymnasium.ObservationWrapper)):
        name, results = type(wrapper).__name__, set()
        kept = [x for key, x in vars(wrapper).items() if _is_among(f"{name}.{key}", outliving)]
        if kept and not any("random" in type(each).__module__ for each in kept):  # or it is noise
            with contextlib.suppress(Exception):
                inner = wrapper.env.reset(seed=0)[0]
                for _ in range(2):
                    with generators_from(0):
                        wrapper.env.reset(seed=0)
                        results.add(fingerprint(wrapper.observation(copy.deepcopy(inner))))
        normalises = isinstance(wrapper, wrappers.NormalizeObservation)
        if len(results) > 1 or (normalises and wrapper.update_running_mean):  # type: ignore[attr-defined]
            raise UsageError(
                f"--env {config.env}: its wrapper {name} changes the observations as training goes "
                "on, and what it learns cannot be saved with the policy. Remove it, and train with "
                "--normalize-observations"
            )


def _is_among(attribute: str, parts: list[str]) -> bool:
    return any(f"{part}.".startswith(f"{attribute}.") for part in parts)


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
    """This step's innermost reward that is one number, and its outermost before any normalising.

    A wrapper may take several steps.
    """
    own, optimised = None, outermost
    for tap in reversed(taps):
        if tap.paid and np.size(tap.paid[0]) == 1:
            own = sum(float(np.asarray(each).item()) for each in tap.paid)
            if tap.is_normalised:
                optimised = own
        tap.paid.clear()
    return outermost if own is None else own, optimised


def reshapes_rewards(env: Env, seen: list[tuple[float, float]], outliving: list[str]) -> bool:
    """Whether its wrappers may do more than rescale, given some own and optimised rewards.

    A few steps cannot rule out a rare penalty, so any may, but for one that keeps running
    statistics and every sign.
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
