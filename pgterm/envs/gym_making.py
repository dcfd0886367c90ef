"""Making a Gymnasium environment, with a plain message for each way that fails."""

import importlib
import sys
import warnings
from pathlib import Path
from typing import Any

import gymnasium
from gymnasium.envs import registration

from pgterm.config import RunConfig
from pgterm.envs.mujoco_warnings import silence_mujoco
from pgterm.errors import EnvironmentCrash, UsageError


def make(config: RunConfig) -> gymnasium.Env[Any, Any]:
    module, _, name = config.env.rpartition(":")
    if module:
        _import_users_module(module)
    try:
        with warnings.catch_warnings():
            # Gymnasium urges the newest version, but the coursework names older ones.
            warnings.simplefilter("ignore", DeprecationWarning)
            return _make(name, config)
    except (gymnasium.error.UnregisteredEnv, gymnasium.error.DeprecatedEnv) as error:
        if module:
            raise UsageError(f"--env: {_not_registered(module, name)}") from error
        raise UsageError(
            f"--env {config.env}: {error} `pgterm envs` lists some; your own is module:Id."
        ) from error
    except (gymnasium.error.Error, ImportError) as error:
        reason = _reason(error, gymnasium.registry.get(name))
        raise UsageError(f"--env {config.env} cannot be made here: {reason}") from error
    except (Exception, SystemExit) as error:
        if (config.env_args and not module) or _never_entered(error):
            raise UsageError(
                f"{config.env} refused its arguments; check --env-arg: {error!r}"
            ) from error
        raise EnvironmentCrash(config.env, "its constructor", error) from error


def _never_entered(error: BaseException) -> bool:
    """Whether the constructor's signature refused the call. Gymnasium raises that a second time."""
    first = error.__context__
    return isinstance(first, TypeError) and not (
        first.__traceback__ and first.__traceback__.tb_next
    )


def _not_registered(module: str, name: str) -> str:
    theirs = [
        spec.id
        for spec in gymnasium.registry.values()
        if not str(getattr(spec.entry_point, "__module__", spec.entry_point)).startswith(
            "gymnasium."
        )
    ]
    return f"{getattr(sys.modules[module], '__file__', module)} does not register {name}; " + (
        f"there are {', '.join(theirs)}" if theirs else "call gymnasium.register there"
    )


def _reason(error: Exception, spec: registration.EnvSpec | None) -> str:
    if isinstance(error, ModuleNotFoundError):
        return f"it needs the module {error.name}, so install that beside pgterm"
    newest = spec and registration.find_highest_version(spec.namespace, spec.name)
    if spec and newest != spec.version and isinstance(error, ImportError):
        return f"use {spec.name}-v{newest} in its place. {error}"
    return str(error)


def _make(name: str, config: RunConfig) -> gymnasium.Env[Any, Any]:
    spec = gymnasium.registry.get(name)
    if spec and isinstance(spec.entry_point, str):
        registration.load_env_creator(spec.entry_point)
    silence_mujoco()  # before, as loading a model can warn
    env = gymnasium.make(name, config.ep_len, disable_env_checker=True, **config.env_args)
    silence_mujoco()
    return env


def _import_users_module(module: str) -> None:
    if not all(part.isidentifier() for part in module.split(".")) or module.endswith(".py"):
        raise UsageError(
            f"--env: {module!r} is not a module's name; for my_env.py in the current folder, "
            "write my_env:Id-v0"
        )
    if str(Path.cwd()) not in sys.path:
        # Last, so that a stray random.py in that folder cannot shadow the real one.
        sys.path.append(str(Path.cwd()))
    try:
        importlib.import_module(module)
    except (Exception, SystemExit) as error:
        if isinstance(error, ModuleNotFoundError) and f"{module}.".startswith(f"{error.name}."):
            raise UsageError(
                f"--env: no module {module}; run from the folder that holds it, or install it"
            ) from error
        raise EnvironmentCrash(module, "its import", error) from error
