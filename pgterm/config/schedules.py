"""Settings that move in a line over a run: --schedule, of which --anneal-lr is a case.

A schedule starts from the setting's own value, so a config's `schedule` holds only the ends, as
in `{"learning_rate": "..0.001"}`.
"""

import contextlib
import math
from collections.abc import Collection, Mapping
from typing import Any, NamedTuple

from msgspec.structs import replace

from pgterm.config.names import option_named, short_name
from pgterm.config.run import OPTIONS, RunConfig
from pgterm.errors import UsageError

RATES = ("learning_rate", "baseline_learning_rate")
SCHEDULABLE = (*RATES, "entropy_bonus", "clip", "gae_lambda")

# At 0 these would stop all learning, so past the horizon they stay at this share of their start.
_NEVER_ZERO = (*RATES, "clip")
_SHARE_PAST_HORIZON = 0.1


class Ramp(NamedTuple):
    """A setting's values at the two ends of its schedule, and after it."""

    first: float
    last: float
    after: float  # from the horizon on

    def value(self, left: float) -> float:
        """Its value with this share of the way still to go."""
        return self.last + (self.first - self.last) * left if left > 0 else self.after


def read_span(word: str, text: object) -> tuple[float | None, float]:
    """The two numbers of `A..B`. The first may be left out."""
    first, _, last = str(text).partition("..")
    with contextlib.suppress(ValueError):
        start = float(first) if first.strip() else None
        end = float(last)
        if math.isfinite(start or 0) and math.isfinite(end) and not last.startswith("."):
            return start, end
    raise UsageError(f"{word} needs two numbers, as in 0.01..0.001, not {str(text)[:40]!r}")


def as_span(ends: object) -> str:
    """`A..B`, from Python's pair of numbers or from that text."""
    if isinstance(ends, list | tuple):
        return "..".join("" if each is None else str(each) for each in ends)
    return str(ends)


def as_texts(schedule: object) -> dict[str, str]:
    """A schedule from Python: a dict of pairs or of texts, or the texts of --schedule."""
    if isinstance(schedule, str):
        schedule = schedule.split()
    if isinstance(schedule, list | tuple):
        parts = [str(each).partition("=") for each in schedule]
        schedule = {word: span for word, _, span in parts}
    if not isinstance(schedule, Mapping):
        raise UsageError(f"--schedule must be like {{'lr': (0.01, 0.001)}}, not {schedule!r}")
    texts = {}
    for word, span in schedule.items():
        text = as_span(span)
        read_span(f"--schedule {word}", text)
        texts[str(word).replace("-", "_")] = text
    return texts


def started_by(schedule: Mapping[str, str]) -> set[str]:
    """The settings whose first value this gives, both as written and by their options' names."""
    words = {word for word, text in schedule.items() if read_span(word, text)[0] is not None}
    return words | {option_named(word) or word for word in words}


def with_starts(given: dict[str, Any], own: Mapping[str, Any]) -> dict[str, Any]:
    """The options, with each schedule's start moved to its setting.

    `own` are the options of a user's estimator, with their defaults.
    """
    options = dict(given)
    ends = {}
    for word, text in given.get("schedule", {}).items():
        name = word if word in own else _schedulable(word, own)
        first, last = read_span(f"--schedule {word}", text)
        ends[name] = f"..{last:.15g}"
        if first is None:
            continue
        if name in own:
            before = options.get("estimator_args", {})
            is_whole = type(own[name]) is int and first.is_integer()
            options["estimator_args"] = before | {name: int(first) if is_whole else first}
        else:
            before = given
            options[name] = first
        if before.get(name, first) != first:
            raise UsageError(
                f"{word} is set to {before[name]}, and its --schedule starts at {first:g}: "
                f"write --schedule {word}={ends[name]} to start from the first"
            )
    return options | {"schedule": ends} if ends else options


def _schedulable(word: str, own: Collection[str]) -> str:
    name = option_named(word)
    if name not in SCHEDULABLE:
        names = ", ".join([*map(short_name, SCHEDULABLE), *own])
        raise UsageError(f"--schedule cannot move {word}, only {names}")
    return name


def _own_options(config: RunConfig) -> dict[str, Any]:
    return config.plugin.options | config.estimator_args if config.plugin else {}


def check_schedule(config: RunConfig) -> None:
    """Raise UsageError unless the run uses each scheduled setting, and can take its last value."""
    own = _own_options(config)
    for name, text in config.schedule.items():
        _, last = read_span(f"--schedule {name}", text)
        if name in own:
            if type(own[name]) not in (int, float):
                raise UsageError(f"--schedule moves only numbers, and {name} is {own[name]!r}")
        elif not config.method.uses(_schedulable(name, own)):
            word = short_name(name)
            raise UsageError(f"{config.estimator} has no {word}: drop --schedule {word}")
        elif last or name not in _NEVER_ZERO:
            OPTIONS[name].check(last)
    if config.anneal_lr and config.schedule.keys() & RATES:
        raise UsageError("--anneal-lr is short for --schedule lr=..0: give only one of them")


def first_value(config: RunConfig, name: str) -> Any:
    own = _own_options(config)
    return own[name] if name in own else getattr(config, name, None)


def ramps(config: RunConfig) -> dict[str, Ramp]:
    ends = {name: read_span(name, text)[1] for name, text in config.schedule.items()}
    if config.anneal_lr:
        ends |= dict.fromkeys(RATES, 0.0)
    own = _own_options(config)
    if "learning_rate" in ends and "learning_rate" not in own:
        # The critic's rate keeps its proportion to the policy's.
        policy, critic = config.learning_rate, config.baseline_learning_rate
        if policy or not critic:
            proportion = critic / policy if policy else 1.0
            ends.setdefault("baseline_learning_rate", proportion * ends["learning_rate"])
    moving = {}
    for name, last in ends.items():
        first = first_value(config, name)
        would_stall = not last and name in _NEVER_ZERO
        if name in own or config.method.uses(name):
            moving[name] = Ramp(first, last, first * _SHARE_PAST_HORIZON if would_stall else last)
    return moving


def scheduled_values(config: RunConfig, iterations: int, env_steps: int) -> dict[str, float]:
    """The value of each setting that moves, once a run has come this far."""
    if config.anneal_horizon is None:
        return {}
    done = config.annealed_before + config.position(iterations, env_steps)
    left = 1 - done / config.anneal_horizon
    values = {}
    for name, ramp in ramps(config).items():
        is_whole = type(ramp.first) is int and ramp.last.is_integer()
        values[name] = round(ramp.value(left)) if is_whole else ramp.value(left)
    return values


def settings_at(config: RunConfig, iterations: int, env_steps: int) -> RunConfig:
    """The config for the next update of a run that has come this far, with no schedules."""
    if config.anneal_horizon is None:
        return config
    values = scheduled_values(config, iterations, env_steps)
    own = {name: values.pop(name) for name in _own_options(config).keys() & values.keys()}
    still = replace(config, schedule={}, anneal_lr=False, anneal_horizon=None)
    return replace(still, estimator_args=config.estimator_args | own, **values)


def without_schedules(config: RunConfig, names: Collection[str]) -> RunConfig:
    kept = {name: text for name, text in config.schedule.items() if name not in names}
    horizon = config.anneal_horizon if kept or config.anneal_lr else None
    return replace(config, schedule=kept, anneal_horizon=horizon)
