"""Options as people type them, and a config as the command that would make it."""

import contextlib
import json
import re
import shlex
from collections.abc import Callable
from typing import Any

from pgterm.config.options import Option
from pgterm.config.resolve import tuned_settings, typed, with_defaults
from pgterm.config.run import OPTIONS, RunConfig, flag
from pgterm.config.wrappers import read_wrappers
from pgterm.errors import UsageError

_SWITCHES = {"on": True, "true": True, "off": False, "false": False}
_PYTHON_WORDS = {"true": True, "false": False, "none": None}


def whole_number(text: str) -> int:
    """A whole number from text, also as 1e6 or 1_000_000."""
    try:
        return int(text)
    except ValueError:
        if re.fullmatch(r"[0-9.]{1,12}[eE]\+?[0-9]{1,2}", text) and number(text).is_integer():
            return int(number(text))
    raise UsageError(f"needs a whole number, not {text[:40]!r}")


def updates_or_best(text: str) -> int | str:
    try:
        return "best" if text.lower() == "best" else whole_number(text)
    except UsageError:
        raise UsageError(f"needs a number of updates, or best, not {text[:40]!r}") from None


def number(text: str) -> float:
    try:
        return float(text)
    except ValueError:
        raise UsageError(f"needs a number such as 0.5, not {text[:40]!r}") from None


def key_value(text: str) -> tuple[str, Any]:
    """The key and value of KEY=VALUE. The value is read as JSON if it can be."""
    key, equals, value = text.partition("=")
    key = key.replace("-", "_")
    if not equals or not key.isidentifier():
        raise UsageError(f"needs KEY=VALUE, as in is_slippery=false, not {text!r}")
    with contextlib.suppress(ValueError, RecursionError):
        return key, json.loads(value)
    if any(map(str.isdigit, value)):  # as in .5, but not inf or nan
        with contextlib.suppress(ValueError):
            return key, float(value)
    return key, _PYTHON_WORDS.get(value.lower(), value)


def _key_values(text: str) -> dict[str, Any]:
    return dict(map(key_value, shlex.split(text)))


def switch(text: str) -> bool:
    if text.lower() not in _SWITCHES:
        raise UsageError(f"needs on or off, not {text[:40]!r}")
    return _SWITCHES[text.lower()]


_READERS: dict[type, Callable[[str], Any]] = {
    int: whole_number,
    float: number,
    bool: switch,
    dict: _key_values,
    list: read_wrappers,
}


def read_text(option: Option, text: str) -> Any:
    """An option's checked value, from text such as a person types or `spell` writes."""
    read = option.read or _READERS.get(option.kind, str)
    try:
        value = read(text)
    except ValueError as error:
        reason = str(error).replace("No ", "has no ")  # shlex says "No closing quotation"
        raise UsageError(f"{option.named} {reason}") from error
    option.check(value)
    return value


def read_option(name: str, text: str) -> Any:
    return typed(name, read_text(OPTIONS[name], text.strip()))


def spell(value: Any) -> str:
    """An option's value as a person would type it."""
    if isinstance(value, bool):
        return "on" if value else "off"
    if isinstance(value, dict):
        return shlex.join(_pairs(value))
    if isinstance(value, list):
        return " ".join(value)
    if isinstance(value, float):
        return str(value).removesuffix(".0")
    return "" if value is None else str(value)


def _pairs(arguments: dict[str, Any]) -> list[str]:
    pairs = []
    for key, value in arguments.items():
        needs_no_quotes = isinstance(value, str) and key_value(f"k={value}")[1] == value
        text = value if needs_no_quotes else json.dumps(value, separators=(",", ":"))
        pairs.append(f"{key}={text}")
    return pairs


def fewest_options(config: RunConfig) -> dict[str, Any]:
    """What to give `configure` to get this config, starting from --tuned where that is shorter."""
    if not config.is_known:
        return {"env": config.env, "estimator": config.estimator}
    ways = [departures(config)]
    preset = tuned_settings().get(config.env, {})
    if preset.get("estimator") == config.estimator and (config.layers or "layers" not in preset):
        ways.append(departures(config, tuned=True))
    return min(ways, key=len)


def departures(config: RunConfig, tuned: bool = False) -> dict[str, Any]:
    """The environment, the estimator or --tuned, and each option that then needs to be given."""
    given: dict[str, Any] = {"env": config.env}
    if not tuned:
        given["estimator"] = config.estimator
    so_far = with_defaults(given | {"plugin": config.plugin}, tuned)
    method = config.method
    for name in OPTIONS:  # in this order, a default that follows another option comes after it
        value = getattr(config, name)
        if value not in (None, getattr(so_far, name)) and method.uses(name):
            given[name] = value
            so_far = with_defaults(given | {"plugin": config.plugin}, tuned)
    return {"env": config.env, "tuned": True} | given if tuned else given


def as_flags(options: dict[str, Any]) -> list[str]:
    """The words after `pgterm train`."""
    words = []
    for name, value in options.items():
        if isinstance(value, bool):
            words.append(flag(name) if value else flag(f"no_{name}"))
            continue
        if isinstance(value, dict):
            texts = _pairs(value)
        elif isinstance(value, list):
            texts = value or ["none"]
        else:
            texts = [spell(value)]
        for text in texts:
            words += [f"{flag(name)}={text}"] if text.startswith("-") else [flag(name), text]
    return words
