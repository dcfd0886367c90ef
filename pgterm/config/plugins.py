"""A user's own estimator or surrogate: the two decorators, and what a config records of one.

A config holds all that is needed to describe the run, so only training imports the function.
"""

import ast
import contextlib
import dataclasses
import functools
import inspect
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, Literal

import msgspec

from pgterm.errors import UsageError
from pgterm.estimators import ESTIMATORS, Estimator
from pgterm.usercode.imports import Named, load

Function = Callable[..., Any]
Kind = Literal["estimator", "surrogate"]
Targets = Literal["reward-to-go", "like"]

_MARK = "_pgterm_plugin"
_REQUIRED_ARGUMENTS = {"estimator": ("batch",), "surrogate": ("ratio", "advantage")}
_LONGEST_SUMMARY = 160
_LARGEST_FILE = 2**20


class Plugin(msgspec.Struct, frozen=True):
    """What a user's function is, as a run's config records it."""

    kind: Kind
    like: str  # the built-in estimator whose batches, critic, update and defaults it takes
    options: dict[str, Any] = {}  # its keyword arguments, with the defaults that JSON can hold
    summary: str = ""
    source: str = ""  # a digest of its code; none until it has been imported
    # What its critic learns if it returns no targets: the reward-to-go, or what `like`'s does.
    targets: Targets = "reward-to-go"

    def as_estimator(self, name: str) -> Estimator:
        """Its row, as in `ESTIMATORS`. `training/estimating.py` supplies the function."""
        like = ESTIMATORS[self.like]
        is_surrogate = self.kind == "surrogate"
        replaced = ["clip"] if is_surrogate else ["gae_lambda", "n_step"]
        kept = [option for option in like.options if option not in replaced]
        return dataclasses.replace(
            like,
            name=name,
            formula=f"as {like.name}, under your surrogate" if is_surrogate else "your own",
            summary=self.summary,
            bias="unknown",
            variance="unknown",
            options=(*kept, "estimator_args"),
            update_rule="users-surrogate" if is_surrogate else like.update_rule,
            on_host=like.on_host if is_surrogate else True,
        )


def estimator(
    function: Function | None = None, *, critic: bool | None = None, like: str | None = None
) -> Any:
    """Mark `function(batch, **options)` as an estimator. It returns advantages, and value targets.

    It is trained as `gae` is if it has a `critic`, and else as `reward-to-go` is, or `like` any.
    """
    return _marked(function, "estimator", _like("estimator", critic, like))


def surrogate(function: Function | None = None, *, like: str | None = None) -> Any:
    """Mark `function(ratio, advantage, **options)` as the objective that PPO's epochs maximise."""
    return _marked(function, "surrogate", _like("surrogate", None, like))


def _marked(function: Function | None, kind: Kind, like: str) -> Any:
    if function is None:
        return functools.partial(_marked, kind=kind, like=like)
    if not callable(function):
        raise UsageError(f"@pgterm.{kind} takes its arguments by name, as in like='ppo'")
    setattr(function, _MARK, (kind, like))
    return function


def _like(kind: Kind, critic: bool | None = None, like: str | None = None) -> str:
    if kind == "surrogate":
        allowed = [name for name, row in ESTIMATORS.items() if row.uses("clip")]
        like = like or "ppo"
    else:
        allowed = list(ESTIMATORS)
        like = like or ("gae" if critic else "reward-to-go")
    if like not in allowed:
        raise UsageError(f"like= must be one of {', '.join(allowed)}, not {like!r}")
    if critic is not None and bool(critic) != ESTIMATORS[like].has_critic:
        raise UsageError(f"like={like!r} decides whether there is a critic, so drop critic=")
    return like


def function_of(name: str) -> Function:
    """The decorated function that `module:name` names. This imports the module."""
    function: Function | None = load(name, "--estimator", "estimator")
    if function is None:
        module, _, missing = name.partition(":")
        others = [x for x in in_folder() if x.startswith(f"{module}:")]
        listing = f"; there is {', '.join(others)}" if others else ""
        raise UsageError(f"--estimator: {module} has no {missing}{listing}")
    if not hasattr(function, _MARK):
        raise UsageError(f"--estimator: put @pgterm.estimator or @pgterm.surrogate above {name}")
    return function


def describe(name: str) -> Plugin:
    from pgterm.usercode.versions import function_digest

    function = function_of(name)
    kind, like = getattr(function, _MARK)
    signature = inspect.signature(function)
    required = _REQUIRED_ARGUMENTS[kind]
    try:
        taken = signature.bind_partial(*required).arguments
    except TypeError:
        message = f"{name} must take ({', '.join(required)}), and then any options"
        raise UsageError(message) from None
    options = {
        each.name: _as_json(each.default)
        for each in signature.parameters.values()
        if each.name not in taken and each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD)
    }
    summary = _summary(function.__doc__)
    return Plugin(kind, like, options, summary, function_digest(function), _targets(kind, like))


def _targets(kind: Kind, like: str) -> Targets:
    has_other_targets = ESTIMATORS[like].has_critic and like not in ("baseline", "gae")
    return "like" if kind == "estimator" and has_other_targets else "reward-to-go"


def as_it_is_now(name: str, described: Plugin) -> Plugin:
    """Describe a function again, as its file may have been edited, unless it came as a pickle."""
    return described if isinstance(name, Named) and name.came_pickled else describe(name)


def _as_json(value: Any) -> Any:
    try:
        return msgspec.json.decode(msgspec.json.encode(value))
    except TypeError:
        return None


def _summary(docstring: str | None) -> str:
    first = (docstring or "").strip().partition("\n")[0][:_LONGEST_SUMMARY]
    return first.encode(errors="replace").decode()


def check_arguments(name: str, plugin: Plugin, arguments: dict[str, Any]) -> None:
    """Raise UsageError unless the function takes these options, with values like its defaults."""
    for key, value in arguments.items():
        if key not in plugin.options:
            known = ", ".join(plugin.options) or "none with a name of its own"
            raise UsageError(f"--estimator-arg: {name} has no option {key}; it has {known}")
        default = plugin.options[key]
        if isinstance(default, int | float) and not isinstance(value, int | float | None):
            raise UsageError(f"--estimator-arg {key} must be like {default!r}, not {value!r}")


def in_folder() -> dict[str, Plugin]:
    """The decorated functions in the current folder's files, found without importing any."""
    found: dict[str, Plugin] = {}
    for file in sorted(Path().glob("*.py")):
        with contextlib.suppress(OSError, SyntaxError, ValueError, RecursionError):
            if file.stem.isidentifier() and file.is_file() and file.stat().st_size < _LARGEST_FILE:
                for name, plugin in _decorated(file.read_bytes()):
                    found[f"{file.stem}:{name}"] = plugin
    return found


def _decorated(text: bytes) -> Iterator[tuple[str, Plugin]]:
    if b"pgterm" not in text:
        return
    for function in (each for each in ast.parse(text).body if isinstance(each, ast.FunctionDef)):
        for decorator in function.decorator_list:
            call = decorator if isinstance(decorator, ast.Call) else ast.Call(decorator, [], [])
            kind: Any = ast.unparse(call.func).removeprefix("pgterm.")
            if kind not in _REQUIRED_ARGUMENTS:
                continue
            with contextlib.suppress(TypeError, ValueError):
                keywords = {each.arg or "": ast.literal_eval(each.value) for each in call.keywords}
                like = _like(kind, **keywords)
                options = _options_in(function.args, kind)
                summary = _summary(ast.get_docstring(function))
                plugin = Plugin(kind, like, options, summary, targets=_targets(kind, like))
                yield function.name, plugin


def _options_in(arguments: ast.arguments, kind: Kind) -> dict[str, Any]:
    """Each option's default, or None where that is not a literal."""
    positional = arguments.posonlyargs + arguments.args
    no_defaults = [None] * (len(positional) - len(arguments.defaults))
    defaults = [*no_defaults, *arguments.defaults, *arguments.kw_defaults]
    pairs = list(zip(positional + arguments.kwonlyargs, defaults, strict=True))
    options: dict[str, Any] = {}
    for argument, default in pairs[len(_REQUIRED_ARGUMENTS[kind]) :]:
        options[argument.arg] = None
        if default:
            with contextlib.suppress(ValueError):
                options[argument.arg] = _as_json(ast.literal_eval(default))
    return options
