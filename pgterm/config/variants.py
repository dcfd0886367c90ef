"""Telling runs apart: which are seeds of one variant, and what to call each variant."""

import math
from collections.abc import Sequence
from typing import Any

import msgspec
from msgspec.structs import replace

from pgterm.config.names import short_name
from pgterm.config.run import OPTIONS, RunConfig
from pgterm.config.schedules import first_value
from pgterm.config.spelling import fewest_options, spell

_MAIN_SETTINGS = ("discount", "learning_rate", "batch_size")
_DIGITS_TO_TRY = (3, 5, 17)  # of each number, until the labels all differ
_NO_SETTINGS = {"env", "estimator", "exp_name", "seed", "device"}


def variant_of(config: RunConfig) -> bytes:
    """A key that is equal for runs that differ only in their seed, their parent's, or device."""
    parent = config.parent and replace(
        config.parent, session="", digest="", annealed=0, untrained_return=None, seed=None
    )
    arguments = (config.plugin.options if config.plugin else {}) | config.estimator_args
    same = replace(config, seed=0, device="cpu", parent=parent, estimator_args=arguments)
    fields = msgspec.to_builtins(same, enc_hook=str)
    # Saved branches hold a digest of this key, from before these settings.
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
        if len({*names}) == len(names):
            break
    return names


def _labels(configs: Sequence[RunConfig], sources: Sequence[str], digits: int) -> list[str]:
    given = [fewest_options(config) for config in configs]
    varied = [x for x in OPTIONS if any(x in each for each in given) and _differs(x, configs)]
    simulators = {x.stepper for x in configs if x.parent or x.stepper}
    if len(simulators) == 1 and any(x.parent for x in configs):
        varied = [x for x in varied if x != "stepper"]  # which an older parent left unsaid
    names = [
        _in_words(config, _values(config, options, varied, configs, given), digits)
        for config, options in zip(configs, given, strict=True)
    ]
    names = [name + _told_apart(each, configs) for name, each in zip(names, configs, strict=True)]
    if len({config.env for config in configs}) > 1:
        names = [f"{config.env} {name}" for config, name in zip(configs, names, strict=True)]
    tasks = [(config.env, str(config.wrappers)) for config in configs]
    if len({*zip(tasks, sources, strict=True)}) > len({*tasks}):
        names = [f"{name} source={each or '?'}" for name, each in zip(names, sources, strict=True)]
    return names


def _differs(name: str, configs: Sequence[RunConfig]) -> bool:
    """Whether the option's value, or whether it is used at all, is not the same in all."""
    first, *rest = ((getattr(x, name), x.is_known and x.method.uses(name)) for x in configs)
    return any(each != first for each in rest)


def _values(
    config: RunConfig,
    own: dict[str, Any],
    varied: list[str],
    configs: Sequence[RunConfig],
    given: list[dict[str, Any]],
) -> dict[str, Any]:
    """Its value of each varied option that it uses, even where that is the default."""
    values: dict[str, Any] = (
        {"tuned": True} if own.get("tuned") and not all(x.get("tuned") for x in given) else {}
    )
    for name in filter(config.method.uses, varied) if config.is_known else ():
        value = getattr(config, name)
        if name == "estimator_args" and config.plugin:
            keys = {key for each in configs for key in each.estimator_args}
            value = {key: x for key, x in (config.plugin.options | value).items() if key in keys}
        if name in own or value not in (None, {}, []):
            values[name] = value
    return values


def _told_apart(config: RunConfig, configs: Sequence[RunConfig]) -> str:
    """The version of its estimator, and the policy that it branched from, where those differ."""
    plugin, parent, words = config.plugin, config.parent, ""
    versions = {x.plugin.source for x in configs if x.plugin and x.estimator == config.estimator}
    if plugin and len(versions - {""}) > 1:
        words += f" version={plugin.source}"
    targets = {x.plugin.targets for x in configs if x.plugin and x.estimator == config.estimator}
    if plugin and len(targets) > 1:
        words += f" targets={plugin.targets}"
    if (
        parent
        and len(
            {x.parent.variant for x in configs if x.parent and x.parent.updates == parent.updates}
        )
        > 1
    ):
        words += f" parent={parent.variant[:6]}"
    return words


def shared_settings(configs: Sequence[RunConfig]) -> str:
    """What these runs have in common: the main settings, and any other that is not a default."""
    known = [config for config in configs if config.is_known]
    if not known:
        return ""
    given = fewest_options(known[0])
    names = dict.fromkeys([*_MAIN_SETTINGS, *(name for name in given if name in OPTIONS)])
    return " ".join(
        _brief(known[0], name, getattr(known[0], name))
        for name in names
        if name not in _NO_SETTINGS and known[0].method.uses(name) and not _differs(name, known)
    )


def settings_in_brief(config: RunConfig) -> str:
    """A run's name and estimator, then what departs from the defaults, by short flags."""
    return _in_words(config, fewest_options(config))


def _in_words(config: RunConfig, values: dict[str, Any], digits: int = 3) -> str:
    unsaid = _NO_SETTINGS | values.get("schedule", {}).keys()  # a schedule says where it starts
    settings = [_brief(config, x, value, digits) for x, value in values.items() if x not in unsaid]
    branch = [f"from={config.parent.updates}"] if config.parent else []
    words = " ".join([config.estimator, *settings, *branch])
    return f"{config.exp_name}: {words}" if config.exp_name else words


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
    """A float to about so many digits. Just under 1, as a discount is, the digits are the gap's."""
    if not isinstance(value, float) or value.is_integer():
        return value
    leading_nines = int(-math.log10(1 - value)) if 0.9 < value < 1 else 0
    return float(f"{value:.{digits + leading_nines}g}")
