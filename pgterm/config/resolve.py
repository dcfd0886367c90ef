"""From the options that a person gave to a checked RunConfig: defaults, presets and limits."""

import functools
import numbers
from collections.abc import Collection
from pathlib import Path
from typing import Any

import msgspec

from pgterm.config import plugins, schedules
from pgterm.config.layers import read_layers, spell_layers
from pgterm.config.names import SWITCHES, SYNONYMS, option_named, short_name, what_to_write
from pgterm.config.plugins import Plugin
from pgterm.config.run import OPTIONS, Parent, RunConfig, method_of
from pgterm.config.wrappers import read_wrapper, tidied
from pgterm.errors import UsageError, notice, notices_to
from pgterm.estimators import ESTIMATORS, Estimator, SameAs
from pgterm.usercode.imports import Named

MOST_ARGUMENT_CHARACTERS = 100_000
_LARGEST_USUAL_MINIBATCH = 256

DENSE_OPTIONS = ("n_layers", "layer_size")  # which --layers replaces

_REPLACED_ENVS = {
    "LunarLander-v2": "LunarLander-v3",
    "LunarLanderContinuous-v2": "LunarLanderContinuous-v3",
}


def check(config: RunConfig) -> None:
    """Raise UsageError unless every value is in range and they all fit together."""
    for name, option in OPTIONS.items():
        option.check(getattr(config, name))
    for name in ("env_args", "wrappers", "estimator_args"):
        if len(repr(getattr(config, name))) > MOST_ARGUMENT_CHARACTERS:
            raise UsageError(
                f"{OPTIONS[name].flag} holds at most {MOST_ARGUMENT_CHARACTERS:,} characters in all"
            )
    for wrapper in config.wrappers:
        read_wrapper(wrapper)
    if config.layers:
        read_layers(config.layers)
    if not config.is_known:
        raise UsageError(f"its plugin does not describe the estimator {config.estimator}")
    if config.plugin:
        plugins.check_arguments(config.estimator, config.plugin, config.estimator_args)
    if (config.n_iter is None) == (config.total_steps is None):
        raise UsageError("give the run's length with either -n/--n-iter or --total-steps")
    if config.target is not None and not config.eval_batch_size:
        raise UsageError("--target needs evaluation: raise -eb/--eval-batch-size above 0")
    if config.eval_greedy and not config.eval_batch_size:
        raise UsageError("--eval-greedy needs evaluation: raise -eb/--eval-batch-size above 0")
    if config.tf32 and config.device != "cuda":
        raise UsageError("--tf32 has no effect without --device cuda: add that, or drop it")
    schedules.check_schedule(config)
    if bool(config.anneal_lr or config.schedule) != (config.anneal_horizon is not None):
        raise UsageError(
            "--anneal-horizon has no effect without --schedule or --anneal-lr: add one, or drop it"
        )
    for name in config.method.defaults:
        if getattr(config, name) is None:
            raise UsageError(f"{config.estimator} needs a {OPTIONS[name].flag}")
    size, copies = config.batch_size, config.copies
    if size % copies:
        raise UsageError(
            f"-b/--batch-size {size} does not divide among {copies} parallel environments: "
            f"use -b {size + -size % copies}, or change --num-envs"
        )
    if config.method.reuses_batch and config.minibatches > size:
        raise UsageError(f"--minibatches must be at most the batch size, {size}")


@functools.cache
def tuned_settings() -> dict[str, dict[str, Any]]:
    import tomllib  # slow to import, and most commands never need it

    return tomllib.loads(Path(__file__).with_name("tuned.toml").read_text(encoding="utf-8"))


def users_of(option: str) -> list[str]:
    return [name for name, row in ESTIMATORS.items() if row.uses(option)]


def configure(
    *,
    use_reward_to_go: bool = False,
    use_baseline: bool = False,
    tuned: bool = False,
    plugin: Plugin | None = None,
    parent: Parent | None = None,
    **options: Any,
) -> RunConfig:
    """The run that `pgterm train` would make of these options, named as in RunConfig.

    A user's estimator is imported, unless a `plugin` already describes it.
    """
    given = {name: typed(name, value) for name, value in options.items() if value is not None}
    if use_reward_to_go or use_baseline:
        given["estimator"] = _coursework_estimator(use_reward_to_go, use_baseline, given)
    if (env := given.get("env")) in _REPLACED_ENVS:
        given["env"] = _REPLACED_ENVS[env]
        notice("Gymnasium removed %s; running %s.", env, given["env"])

    config = with_defaults(given | {"plugin": plugin, "parent": parent}, tuned)
    _refuse_ignored(config, given)
    check(config)
    estimator = config.estimator
    measured = _preset(config.env)["estimator"] if tuned else estimator
    if estimator != measured:
        notice("--tuned's settings were measured for %s, and may not suit %s.", measured, estimator)
    say_past_horizon(config)
    return config


def by_own_names(options: dict[str, Any]) -> dict[str, Any]:
    """The options that are not None, with any other program's names replaced by pgterm's."""
    renamed = {}
    for word, value in options.items():
        name = SYNONYMS.get(word.replace("_", "-"), word)
        if name in renamed:
            raise UsageError(f"{name} is given twice, the second time as {word}")
        if value is not None:
            renamed[name] = value
    return renamed


def with_defaults(given: dict[str, Any], tuned: bool) -> RunConfig:
    """These options over the defaults, or over the environment's preset. Nothing is checked."""
    preset = _preset(given.get("env", RunConfig().env)) if tuned else {}
    if given.get("parent"):  # a branch keeps its parent's layers
        preset = {name: value for name, value in preset.items() if name != "layers"}
    estimator = given.get("estimator") or preset.get("estimator", RunConfig().estimator)
    plugin = None
    if ":" in estimator:
        plugin = given.get("plugin") or plugins.describe(estimator)
    method = method_of(estimator, plugin)
    given = schedules.with_starts(given, plugin.options if plugin else {})
    if given.get("schedule", {}).keys() & schedules.RATES:
        preset = preset | {"anneal_lr": False}
    settings = {**method.defaults, **beneath(given, preset, method), "plugin": plugin}
    for name, value in settings.items():
        if isinstance(value, SameAs):
            settings[name] = settings.get(value.option, OPTIONS[value.option].default)
    if settings.get("total_steps"):
        settings.setdefault("n_iter", None)
    if settings.get("anneal_lr") or settings.get("schedule"):
        settings.setdefault("anneal_horizon", RunConfig(**settings).length)
    return RunConfig(**settings)


def beneath(given: dict[str, Any], base: dict[str, Any], method: Estimator) -> dict[str, Any]:
    """The given options, and those of `base` that they leave open and the estimator uses."""
    settings = {name: value for name, value in base.items() if method.uses(name)}
    if "n_iter" in given or "total_steps" in given:
        settings |= {"n_iter": None, "total_steps": None}
    if given.get("layers") or settings.get("layers"):
        settings = {name: value for name, value in settings.items() if name not in DENSE_OPTIONS}
    return settings | given


def estimator_in(options: dict[str, Any]) -> RunConfig:
    """A config that has only the environment and the estimator that these options choose."""
    deciding = {"env", "estimator", "plugin", *SWITCHES}
    if options.get("use_baseline"):
        deciding.add("gae_lambda")
    with notices_to(lambda _: None):
        return configure(**{name: options[name] for name in deciding & options.keys()})


def with_estimator(config: RunConfig, name: str) -> RunConfig:
    """The same settings under another estimator, which is imported if it is a user's."""
    if name == config.estimator:
        return config
    plugin = plugins.describe(name) if ":" in name else None
    method = method_of(name, plugin)
    own = config.plugin.options if config.plugin else {}
    unused = [each for each in config.schedule if each in own or not method.uses(each)]
    config = schedules.without_schedules(config, unused)
    return msgspec.structs.replace(config, estimator=name, plugin=plugin, estimator_args={})


def say_past_horizon(config: RunConfig) -> None:
    if config.anneal_horizon and config.annealed_before + config.length > config.anneal_horizon:
        ramps = schedules.ramps(config).items()
        notice(
            "The schedule ends at %s %d. From there on, %s.",
            config.length_flag,
            config.anneal_horizon - config.annealed_before,
            " and ".join(f"{short_name(name)} stays at {ramp.after:g}" for name, ramp in ramps),
        )


def say_if_meant_as_minibatch(config: RunConfig, given: Collection[str]) -> None:
    """Give notice if --batch-size looks like Stable-Baselines3's, which is that of a minibatch."""
    if "batch_size" not in given or "minibatches" in given:
        return
    if config.method.has_fixed_batches and config.batch_size <= _LARGEST_USUAL_MINIBATCH:
        notice(
            "--batch-size is all the steps of an iteration, so each minibatch has %d. For "
            "Stable-Baselines3's batch_size of %d, write -b 2048 --minibatches %d.",
            config.batch_size // config.minibatches,
            config.batch_size,
            2048 // config.batch_size,
        )


def typed(name: str, value: Any) -> Any:
    """An option's value, checked, as the plain Python type that the log holds."""
    if name not in OPTIONS:
        if advice := what_to_write(name):
            raise UsageError(f"no option {name!r}; {advice}")
        if close := option_named(name, cutoff=0.6):
            raise UsageError(f"no option {name!r}; did you mean {close!r}?")
        raise UsageError(f"no option {name!r}")
    if name == "schedule":
        return schedules.as_texts(value)
    option = OPTIONS[name]
    kind = option.kind
    if kind is list:
        items = value if isinstance(value, list | tuple) else [value]
        return [tidied(_as_name(name, each)) for each in items]
    if name == "layers":  # which may be a number, or a list of them
        return spell_layers(read_layers(str(value)))
    if option.importable:
        value = _as_name(name, value)
        option.check(value)
        return value
    if kind is int and isinstance(value, float) and value.is_integer():
        value = int(value)  # as in total_steps=1e6
    accepted = {int: numbers.Integral, float: numbers.Real}.get(kind, kind)
    if not isinstance(value, accepted) or (isinstance(value, bool) and kind is not bool):
        raise UsageError(f"{option.named} must be of type {kind.__name__}, not {value!r}")
    option.check(value)
    return _as_logged(name, value) if kind is dict else kind(value)


def typed_or_switch(name: str, value: Any) -> Any:
    return bool(value) if name in SWITCHES else typed(name, value)


def _as_name(option: str, value: Any) -> str:
    if isinstance(value, str):
        return value if isinstance(value, Named) else str(value)
    if not callable(value):
        message = f"{OPTIONS[option].named} must be a name, a class or a function, not {value!r}"
        if option == "env":
            message += "; for a ready-made environment, pass a function that makes it"
        raise UsageError(message)
    return Named.of(value)


def _as_logged(option: str, arguments: object) -> Any:
    """The arguments as they come back from the log, which is how a resumed run gets them."""
    try:
        logged = msgspec.json.decode(msgspec.json.encode(arguments))
    except (TypeError, ValueError, RecursionError):
        logged = None
    if logged != arguments:
        raise UsageError(
            f"{OPTIONS[option].flag} takes what JSON can hold: text, finite numbers, true, false, "
            "null and lists. In Python, a closure can hold anything else"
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


def _refuse_ignored(config: RunConfig, given: dict[str, Any]) -> None:
    for name in given:
        if name in DENSE_OPTIONS and config.layers:
            raise UsageError(
                f"the layers are {config.layers}, so {OPTIONS[name].named} would be ignored: "
                "drop it, and give --layers for others"
            )
        if not config.method.uses(name) and given[name] != {}:
            users = users_of(name)
            advice = f"--estimator {', '.join(users) or 'module:name'}"
            baseline_uses_it = name != "n_step" and "gae" in users
            if baseline_uses_it and not (config.plugin or config.method.reuses_batch):
                advice += " (or --use_baseline)"
            raise UsageError(
                f"{config.estimator} would ignore {OPTIONS[name].named}: drop it, or use {advice}"
            )
