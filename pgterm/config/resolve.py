"""From the options that a person gave to a checked RunConfig: defaults, presets and limits."""

import difflib
import functools
import numbers
from pathlib import Path
from typing import Any

import msgspec

from pgterm.config.run import OPTIONS, RATE_PAST_HORIZON, RunConfig
from pgterm.errors import UsageError, notice
from pgterm.estimators import ESTIMATORS, SameAs

MOST_ENV_ARG_CHARACTERS = 100_000

SWITCHES = ("use_reward_to_go", "use_baseline", "tuned")  # what `configure` takes beside options

_REPLACED_ENVS = {
    "LunarLander-v2": "LunarLander-v3",
    "LunarLanderContinuous-v2": "LunarLanderContinuous-v3",
}


def check(config: RunConfig) -> None:
    """Raise UsageError unless every value is in range and they all fit together."""
    for name in OPTIONS:
        OPTIONS[name].check(getattr(config, name))
    if len(repr(config.env_args)) > MOST_ENV_ARG_CHARACTERS:
        raise UsageError(f"--env-arg holds at most {MOST_ENV_ARG_CHARACTERS:,} characters in all")
    if (config.n_iter is None) == (config.total_steps is None):
        raise UsageError("give the run's length with either -n/--n-iter or --total-steps")
    if config.target is not None and not config.eval_batch_size:
        raise UsageError("--target needs evaluation: raise -eb/--eval-batch-size above 0")
    if config.anneal_lr != (config.anneal_horizon is not None):
        raise UsageError("--anneal-horizon has no effect without --anneal-lr: add that, or drop it")
    for name in config.method.defaults:
        if getattr(config, name) is None:
            raise UsageError(f"{config.estimator} needs a {OPTIONS[name].flag}")
    size, lanes = config.batch_size, config.lanes
    if size % lanes:
        raise UsageError(
            f"-b/--batch-size {size} does not divide into {lanes} equal lanes: "
            f"use -b {size + -size % lanes}, or change --num-envs"
        )
    if config.method.reuses_batch and config.minibatches > size:
        raise UsageError(f"--minibatches must be at most the batch size, {size}")


@functools.cache
def tuned_settings() -> dict[str, dict[str, Any]]:
    """The measured settings for each environment that has some."""
    import tomllib  # slow to import, and most commands never need it

    return tomllib.loads(Path(__file__).with_name("tuned.toml").read_text(encoding="utf-8"))


def users_of(option: str) -> list[str]:
    """The estimators that use an option."""
    particular = [name for name, row in ESTIMATORS.items() if option in row.options]
    return particular or list(ESTIMATORS)


def configure(
    *,
    use_reward_to_go: bool = False,
    use_baseline: bool = False,
    tuned: bool = False,
    **options: Any,
) -> RunConfig:
    """The run that `pgterm train` would make of these options, named as in RunConfig."""
    given = {name: typed(name, value) for name, value in options.items() if value is not None}
    if use_reward_to_go or use_baseline:
        given["estimator"] = _coursework_estimator(use_reward_to_go, use_baseline, given)
    if (env := given.get("env")) in _REPLACED_ENVS:
        given["env"] = _REPLACED_ENVS[env]
        notice("Gymnasium removed %s; running %s.", env, given["env"])

    config = with_defaults(given, tuned)
    _refuse_ignored(config, given)
    check(config)
    estimator = config.estimator
    if tuned and estimator != (measured := _preset(config.env)["estimator"]):
        notice("--tuned's settings were measured for %s, and may not suit %s.", measured, estimator)
    say_rate_past_horizon(config)
    return config


def with_defaults(given: dict[str, Any], tuned: bool) -> RunConfig:
    """These options over the defaults, or over the environment's preset. Nothing is checked."""
    preset = _preset(given.get("env", RunConfig().env)) if tuned else {}
    estimator = given.get("estimator") or preset.get("estimator", RunConfig().estimator)
    settings = {name: value for name, value in preset.items() if estimator in users_of(name)}
    if "n_iter" in given or "total_steps" in given:
        settings |= {"n_iter": None, "total_steps": None}
    return RunConfig(**_with_estimator_defaults(estimator, settings | given))


def say_rate_past_horizon(config: RunConfig) -> None:
    """Give notice if the run is longer than its annealing schedule."""
    if config.anneal_horizon and config.length > config.anneal_horizon:
        notice(
            "The learning rate anneals towards 0 at %s %d. From there on it stays at %g, "
            "a tenth of where it began.",
            config.length_flag,
            config.anneal_horizon,
            config.learning_rate * RATE_PAST_HORIZON,
        )


def typed(name: str, value: Any) -> Any:
    """An option's value, checked, as the plain Python type that the log holds."""
    if name not in OPTIONS:
        close = difflib.get_close_matches(name, OPTIONS, 1)
        raise UsageError(f"no option {name!r}" + (f"; did you mean {close[0]!r}?" if close else ""))
    kind = OPTIONS[name].kind
    if kind is int and isinstance(value, float) and value.is_integer():
        value = int(value)  # as in total_steps=1e6
    accepted = {int: numbers.Integral, float: numbers.Real}.get(kind, kind)
    if not isinstance(value, accepted) or (isinstance(value, bool) and kind is not bool):
        raise UsageError(f"{OPTIONS[name].named} must be of type {kind.__name__}, not {value!r}")
    OPTIONS[name].check(value)
    return _as_logged(value) if kind is dict else kind(value)


def _as_logged(arguments: object) -> Any:
    """The arguments as they come back from the log, which is how a resumed run gets them."""
    try:
        logged = msgspec.json.decode(msgspec.json.encode(arguments))
    except (TypeError, ValueError, RecursionError):
        logged = None
    if logged != arguments:
        raise UsageError(
            "--env-arg takes what JSON can hold: text, finite numbers, true, false, null and lists"
        )
    return logged


def _coursework_estimator(reward_to_go: bool, baseline: bool, given: dict[str, Any]) -> str:
    if "estimator" in given:
        raise UsageError("choose with --estimator, or with -rtg and --use_baseline, but not both")
    if not baseline:
        return "reward-to-go"
    if "gae_lambda" in given:
        return "gae"
    return "baseline" if reward_to_go else "reinforce-baseline"


def _preset(env: str) -> dict[str, Any]:
    presets = tuned_settings()
    if env not in presets:
        raise UsageError(f"--tuned has no settings for {env}, only for {', '.join(presets)}")
    return presets[env]


def _with_estimator_defaults(estimator: str, settings: dict[str, Any]) -> dict[str, Any]:
    settings = {**ESTIMATORS[estimator].defaults, **settings}
    for name, value in settings.items():
        if isinstance(value, SameAs):
            settings[name] = settings.get(value.option, OPTIONS[value.option].default)
    if settings.get("total_steps"):
        settings.setdefault("n_iter", None)
    if settings.get("anneal_lr"):
        settings.setdefault("anneal_horizon", RunConfig(**settings).length)
    return settings


def _refuse_ignored(config: RunConfig, given: dict[str, Any]) -> None:
    for name in given:
        if config.estimator not in users_of(name):
            course = name != "n_step" and "gae" in users_of(name)
            raise UsageError(
                f"{config.estimator} would ignore {OPTIONS[name].named}: drop it, or use "
                f"--estimator {', '.join(users_of(name))}"
                + (" (or --use_baseline)" if course and not config.method.reuses_batch else "")
            )
