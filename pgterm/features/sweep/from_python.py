"""A sweep from a script or notebook, whose task is what it holds in memory and not just a name."""

import sys
from typing import Any

from pgterm.config import RunConfig, plugins
from pgterm.config.permits import Permit
from pgterm.usercode.fingerprints import fingerprint
from pgterm.usercode.imports import Named
from pgterm.usercode.script_state import ScriptState
from pgterm.usercode.source import DIGITS
from pgterm.usercode.variables import UserCode
from pgterm.usercode.versions import function_digest


def in_this_process(config: RunConfig) -> tuple[str, ScriptState | None]:
    """The part of a folder's name that versions a user's task, and the state a worker needs."""
    task, registrations = _task_of(config)
    roots = list(task)
    if config.plugin:
        roots.append(plugins.function_of(config.estimator))
    if not roots:
        return "", None
    # A function's digest follows its code, and a fingerprint the data that it holds.
    digests = [[function_digest(x) for x in task if callable(x)], task]
    state = ScriptState.of(UserCode([], roots), registrations)
    return f"task={fingerprint(digests)[:DIGITS]}_" if task else "", state


def _task_of(config: RunConfig) -> tuple[list[Any], list[Any]]:
    """The user's objects that make the task, and the script's registration of it, if any."""
    if "gymnasium" not in sys.modules and not Permit.of(config, training=False).imports():
        return [], []
    from pgterm.envs.gym.registry import creator_of, find_spec, is_built_in, wrapper_of

    wrappers = list(map(wrapper_of, config.wrappers))
    if isinstance(config.env, Named):
        return [config.env.target, *wrappers], []
    spec = find_spec(config)
    if is_built_in(spec):
        return wrappers, []
    module, _, name = config.env.rpartition(":")
    if callable(maker := getattr(sys.modules.get(module), name, None)):
        return [maker, *wrappers], []
    parts = [creator_of(config, spec), spec.max_episode_steps, *spec.kwargs.values()]
    return [*parts, *wrappers], [] if module else [spec]
