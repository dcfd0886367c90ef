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
_LEADING = {"estimator": ("batch",), "surrogate": ("ratio", "advantage")}
_LONGEST_SUMMARY, _LARGEST_FILE = 160, 2**20


class Plugin(msgspec.Struct, frozen=True):
    """What a user's function is, as a run's config records it."""

    kind: Kind
    like: str  # the built-in estimator whose batches, critic, update and defaults it takes
    options: dict[str, Any] = {}  # its keyword arguments, with the defaults that JSON can hold
    summary: str = ""
    source: str = ""  # a digest of its code; none until it has been imported
    # What its critic learns if it returns no targets, as that of `like` does.
    targets: Targets = "reward-to-go"

    def as_estimator(self, name: str) -> Estimator:
        """Its row, as in `ESTIMATORS`. `training/estimating.py` supplies the function."""
        like, own = ESTIMATORS[self.like], self.kind == "estimator"
        replaced = ("gae_lambda", "n_step") if own else ("clip",)
        return dataclasses.replace(
            like,
            name=name,
            formula="your own" if own else f"as {like.name}, under your surrogate",
            summary=self.summary,
            bias="unknown",
            variance="unknown",
            options=(*(each for each in like.options if each not in replaced), "estimator_args"),
            update_rule=like.update_rule if own else "users-surrogate",
            on_host=own or like.on_host,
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
    clipped = [name for name, each in ESTIMATORS.items() if each.uses("clip")]
    allowed = clipped if kind == "surrogate" else [*ESTIMATORS]
    like = like or ("ppo" if kind == "surrogate" else "gae" if critic else "reward-to-go")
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
    """Import a user's function, and describe it."""
    from pgterm.usercode.versions import function_digest

    function = function_of(name)
    kind, like = getattr(function, _MARK)
    signature, leading = inspect.signature(function), _LEADING[kind]
    try:
        taken = signature.bind_partial(*leading).arguments
    except TypeError:
        raise UsageError(f"{name} must take ({', '.join(leading)}), and then any options") from None
    options = {
        each.name: _as_json(each.default)
        for each in signature.parameters.values()
        if each.name not in taken and each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD)
    }
    summary, source = _summary(function.__doc__), function_digest(function)
    return Plugin(kind, like, options, summary, source, _targets(kind, like))


def _targets(kind: Kind, like: str) -> Targets:
    has_others = ESTIMATORS[like].has_critic and like not in ("baseline", "gae")
    return "like" if kind == "estimator" and has_others else "reward-to-go"


def as_it_is_now(name: str, described: Plugin) -> Plugin:
    """Describe a function again, as its file may have been edited. A worker's copy cannot be."""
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
            raise UsageError(
                f"--estimator-arg: {name} has no option {key}; it has "
                + (", ".join(plugin.options) or "none with a name of its own")
            )
        default = plugin.options[key]
        if isinstance(default, int | float) and not isinstance(value, int | float | None):
            raise UsageError(f"--estimator-arg {key} must be like {default!r}, not {value!r}")


def in_folder() -> dict[str, Plugin]:
    """The decorated functions in the current folder's files, found without importing any."""
    found: dict[str, Plugin] = {}
    for file in sorted(Path().glob("*.py")):
        with contextlib.suppress(OSError, SyntaxError, ValueError, RecursionError):
            small = file.is_file() and file.stat().st_size < _LARGEST_FILE
            if file.stem.isidentifier() and small and b"pgterm" in (text := file.read_bytes()):
                found |= {f"{file.stem}:{x}": plugin for x, plugin in _decorated(ast.parse(text))}
    return found


def _decorated(module: ast.Module) -> Iterator[tuple[str, Plugin]]:
    for function in (each for each in module.body if isinstance(each, ast.FunctionDef)):
        for decorator in function.decorator_list:
            call = decorator if isinstance(decorator, ast.Call) else ast.Call(decorator, [], [])
            kind: Any = ast.unparse(call.func).removeprefix("pgterm.")
            if kind not in _LEADING:
                continue
            with contextlib.suppress(TypeError, ValueError):
                like = _like(
                    kind, **{x.arg or "": ast.literal_eval(x.value) for x in call.keywords}
                )
                options, about = _options_in(function.args, kind), ast.get_docstring(function)
                yield (
                    function.name,
                    Plugin(kind, like, options, _summary(about), targets=_targets(kind, like)),
                )


def _options_in(arguments: ast.arguments, kind: Kind) -> dict[str, Any]:
    plain = [*arguments.posonlyargs, *arguments.args]
    defaults = [*[None] * (len(plain) - len(arguments.defaults)), *arguments.defaults]
    pairs = zip(plain + arguments.kwonlyargs, defaults + arguments.kw_defaults, strict=True)
    options: dict[str, Any] = {}
    for argument, default in [*pairs][len(_LEADING[kind]) :]:
        options[argument.arg] = None
        with contextlib.suppress(ValueError):
            options[argument.arg] = default and _as_json(ast.literal_eval(default))
    return options
