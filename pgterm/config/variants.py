"""Telling runs apart: which are seeds of one variant, and what to call each variant."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

import msgspec
from msgspec.structs import replace

from pgterm.config.names import short_name
from pgterm.config.run import OPTIONS, RunConfig
from pgterm.config.schedules import first_value
from pgterm.config.spelling import fewest_options, spell

_MAIN_SETTINGS = ("discount", "learning_rate", "batch_size")
_DIGITS_TO_TRY = (3, 5, 17)  # of each number, until the labels all differ
_NOT_SETTINGS = {"env", "estimator", "exp_name", "seed", "device"}


def variant_of(config: RunConfig) -> bytes:
    """A key that is equal for runs that differ only in their seed, their parent's, or device."""
    parent = config.parent
    if parent:
        parent = replace(
            parent, session="", digest="", annealed=0, untrained_return=None, seed=None
        )
    arguments = (config.plugin.options if config.plugin else {}) | config.estimator_args
    same = replace(config, seed=0, device="cpu", parent=parent, estimator_args=arguments)
    fields = msgspec.to_builtins(same, enc_hook=str)
    # Saved branches hold a digest of this key, so newer settings are left out at their defaults.
    for name in ("layers", "tf32", "schedule"):
        if not fields[name]:
            del fields[name]
    if config.plugin and config.plugin.targets == "reward-to-go":
        del fields["plugin"]["targets"]
    return msgspec.json.encode(fields, order="sorted")


def labels(configs: Sequence[RunConfig], sources: Sequence[str]) -> list[str]:
    """A name for each variant, with its value of each option that was set and varies.

    `sources` tell the versions of a user's environment apart.
    """
    for digits in _DIGITS_TO_TRY:
        names = _labels(configs, sources, digits)
        if len(set(names)) == len(names):
            break
    return names


def _labels(configs: Sequence[RunConfig], sources: Sequence[str], digits: int) -> list[str]:
    given = [fewest_options(config) for config in configs]
    named = {name for options in given for name in options}
    varied = [name for name in OPTIONS if name in named and _differs(name, configs)]
    # A branch names its simulator, which an older parent may have left unsaid.
    simulators = {config.stepper for config in configs if config.parent or config.stepper}
    if len(simulators) == 1 and any(config.parent for config in configs):
        varied = [name for name in varied if name != "stepper"]
    all_tuned = all("tuned" in options for options in given)
    has_several_envs = len({config.env for config in configs}) > 1
    tasks = [(config.env, str(config.wrappers)) for config in configs]
    has_several_versions = len(set(zip(tasks, sources, strict=True))) > len(set(tasks))

    names = []
    for config, options, source in zip(configs, given, sources, strict=True):
        values = _values(config, options, varied, configs)
        if "tuned" in options and not all_tuned:
            values = {"tuned": True} | values
        words = [_in_words(config, values, digits), *_versions(config, configs)]
        if has_several_envs:
            words.insert(0, config.env)
        if has_several_versions:
            words.append(f"source={source or '?'}")
        names.append(" ".join(words))
    return names


def _differs(name: str, configs: Sequence[RunConfig]) -> bool:
    first, *rest = ((getattr(x, name), x.is_known and x.method.uses(name)) for x in configs)
    return any(each != first for each in rest)


def _values(
    config: RunConfig, given: dict[str, Any], varied: list[str], configs: Sequence[RunConfig]
) -> dict[str, Any]:
    """Its value of each varied option that it uses, even where that is the default."""
    if not config.is_known:
        return {}
    values = {}
    for name in filter(config.method.uses, varied):
        value = getattr(config, name)
        if name == "estimator_args" and config.plugin:
            keys = {key for each in configs for key in each.estimator_args}
            value = {key: x for key, x in (config.plugin.options | value).items() if key in keys}
        if name in given or value not in (None, {}, []):
            values[name] = value
    return values


def _versions(config: RunConfig, configs: Sequence[RunConfig]) -> Iterator[str]:
    """The version of its estimator, and the policy that it branched from, where those differ."""
    if plugin := config.plugin:
        plugins = [x.plugin for x in configs if x.plugin and x.estimator == config.estimator]
        if len({each.source for each in plugins if each.source}) > 1:
            yield f"version={plugin.source}"
        if len({each.targets for each in plugins}) > 1:
            yield f"targets={plugin.targets}"
    if parent := config.parent:
        parents = [x.parent for x in configs if x.parent and x.parent.updates == parent.updates]
        if len({each.variant for each in parents}) > 1:
            yield f"parent={parent.variant[:6]}"


def shared_settings(configs: Sequence[RunConfig]) -> str:
    """What these runs have in common: the main settings, and any other that is not a default."""
    known = [config for config in configs if config.is_known]
    if not known:
        return ""
    first = known[0]
    given = [name for name in fewest_options(first) if name in OPTIONS]
    return " ".join(
        _brief(first, name, getattr(first, name))
        for name in dict.fromkeys([*_MAIN_SETTINGS, *given])
        if name not in _NOT_SETTINGS and first.method.uses(name) and not _differs(name, known)
    )


def settings_in_brief(config: RunConfig) -> str:
    """A run's name and estimator, then what departs from the defaults, by short flags."""
    return _in_words(config, fewest_options(config))


def _in_words(config: RunConfig, values: dict[str, Any], digits: int = 3) -> str:
    unsaid = _NOT_SETTINGS | values.get("schedule", {}).keys()  # a schedule says where it starts
    words = [f"{config.exp_name}:"] if config.exp_name else []
    words.append(config.estimator)
    words += [_brief(config, x, value, digits) for x, value in values.items() if x not in unsaid]
    if config.parent:
        words.append(f"from={config.parent.updates}")
    return " ".join(words)


def _brief(config: RunConfig, name: str, value: Any, digits: int = 3) -> str:
    word = short_name(name)
    if isinstance(value, bool):
        return word if value else f"no-{word}"
    if isinstance(value, list):
        return " ".join(each.partition(":")[2] for each in value)
    if name == "schedule":
        starts = {each: spell(rounded(first_value(config, each), digits)) for each in value}
        return " ".join(f"{short_name(each)}={starts[each]}{value[each]}" for each in value)
    if isinstance(value, dict):
        return spell({key: rounded(each, digits) for key, each in value.items()})
    return f"{word}={spell(rounded(value, digits))}"


def rounded(value: Any, digits: int) -> Any:
    """A float to about so many digits. The leading nines of a discount do not count."""
    if not isinstance(value, float) or value.is_integer():
        return value
    leading_nines = int(-math.log10(1 - value)) if 0.9 < value < 1 else 0
    return float(f"{value:.{digits + leading_nines}g}")
