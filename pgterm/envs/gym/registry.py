"""Finding and making a Gymnasium environment, with a plain message for each way that fails."""

import contextlib
import dataclasses
import difflib
import functools
import inspect
import random
import runpy
import sys
import traceback
import warnings
from collections.abc import Iterator
from importlib.util import find_spec as find_module
from typing import Any

import gymnasium
import numpy as np
from gymnasium.envs import registration
from gymnasium.envs.registration import EnvSpec
from gymnasium.utils import seeding

from pgterm.config import RunConfig
from pgterm.config.wrappers import read_wrapper
from pgterm.envs.gym import protocol
from pgterm.envs.gym.identity import watching
from pgterm.envs.mujoco_warnings import silence_mujoco
from pgterm.errors import UsageError, UserCodeCrash
from pgterm.kernels.rng import Purpose, stream
from pgterm.store.records import Header
from pgterm.usercode.imports import Named, load
from pgterm.usercode.shared_state import generators_from, is_users

# What each of the user's modules registered, as a later one may take the same id.
_registered_by: dict[str, dict[str, EnvSpec]] = {}


@functools.cache
def _gymnasiums_registry() -> dict[str, EnvSpec]:
    """Gymnasium's registry as shipped, without any user's registrations."""
    current, registration.registry = registration.registry, {}
    try:
        runpy.run_path(gymnasium.envs.__file__)
        return registration.registry
    finally:
        registration.registry = current


def is_gymnasiums(spec: EnvSpec | None) -> bool:
    """Whether a registration is Gymnasium's own, unchanged."""
    own = spec and _gymnasiums_registry().get(spec.id)
    with contextlib.suppress(ValueError):  # an array among its arguments
        return spec == own
    return False


def find_spec(config: RunConfig, saved: Header | None = None) -> EnvSpec:
    """The registration that the config names, or that the `saved` session trained on."""
    module, _, name = config.env.rpartition(":")
    facts = saved.environment if saved and not module else None
    # A session with no task trained on Gymnasium's own. Format 1 recorded no task for any, and
    # there only a stepper other than Gymnasium proves it.
    if saved and facts and not facts.task and (saved.format > 1 or facts.stepper != "gymnasium"):
        spec = _gymnasiums_registry().get(name) or find_spec(config)
        if facts.stepper == "compiled" and "LunarLander" in name and not find_module("Box2D"):
            stand_in = "pgterm.envs.gym.lander_stand_in:CompiledLander"
            return dataclasses.replace(spec, entry_point=stand_in)
        return spec
    if module:
        kind = _loaded(config.env, "--env", "env")
        if protocol.follows_protocol(kind):
            protocol.check_arguments(config.env, kind, config.env_args)
            with _explained(config), generators_from(0):
                rules = kind(**config.env_args)
            with generators_from(0):
                return protocol.spec_for(config.env, rules)
        if callable(kind) and (isinstance(config.env, Named) or not _is_registered(name)):
            return _spec_of_maker(kind)
    with _explained(config):
        namespace, base, version = registration.parse_env_id(name)
        if version is None and name not in gymnasium.registry:
            version = registration.find_highest_version(namespace, base)
        spec = gymnasium.spec(registration.get_env_id(namespace, base, version))
    if any(each.get(spec.id) is spec for each in _registered_by.values()):
        spec = _registered_by.get(module, {}).get(spec.id, spec)
    # A task with data and no module is Gymnasium's own, given a file by an --env-arg.
    task = facts and facts.task
    if task and not config.wrappers and (task.modules or not task.data) and is_gymnasiums(spec):
        raise UsageError(
            f"this session trained on your own {name}, not on Gymnasium's: open it from Python, "
            "after registering yours again"
        )
    return spec


def _is_registered(name: str) -> bool:
    return any(
        name in (spec.id, spec.name)
        for spec in gymnasium.registry.values()
        if not is_gymnasiums(spec)
    )


def _spec_of_maker(maker: Any) -> EnvSpec:
    """A class that is registered just once keeps that time limit and solved line."""
    names = (maker, f"{getattr(maker, '__module__', '')}:{getattr(maker, '__name__', '')}")
    own = [spec for spec in gymnasium.registry.values() if spec.entry_point in names]
    usual = own[0] if len(own) == 1 else EnvSpec("Own")
    return EnvSpec("Own", maker, usual.reward_threshold, max_episode_steps=usual.max_episode_steps)


def creator_of(config: RunConfig, spec: EnvSpec) -> Any:
    """The class or function that makes the environment. This imports its module."""
    entry = spec.entry_point
    with _explained(config), generators_from(0):
        return registration.load_env_creator(entry) if isinstance(entry, str) else entry


def make(config: RunConfig, spec: EnvSpec | None = None) -> gymnasium.Env[Any, Any]:
    """Make one copy of the environment.

    What its constructor draws at random depends only on the run's seed.
    """
    spec = spec or find_spec(config)
    creator = creator_of(config, spec)
    if "max_episode_steps" in config.env_args and not _takes(creator, "max_episode_steps"):
        raise UsageError("--env-arg max_episode_steps: give the time limit as --ep-len instead")
    spec = dataclasses.replace(spec, kwargs=spec.kwargs | config.env_args)
    silence_mujoco()  # before, as loading a model can warn
    key = stream(config.seed, Purpose.CONSTRUCTION)
    with _explained(config), generators_from(key), _seeding_new_generators():
        env = gymnasium.make(spec, config.ep_len, disable_env_checker=True)
        for text in config.wrappers:
            env = _wrapped(env, text)
    silence_mujoco()
    return env


def wrapper_of(text: str) -> Any:
    """The class or function that a --wrapper names. This imports its module."""
    name = read_wrapper(text).name
    if not callable(wrapper := _loaded(name, "--wrapper", "wrappers")):
        module, _, missing = name.partition(":")
        close = difflib.get_close_matches(missing, dir(sys.modules[module]), 1)
        raise UsageError(
            f"--wrapper: {module} has no {missing}"
            + f"; did you mean {''.join(close)}?" * bool(close)
        )
    return wrapper


def _wrapped(env: gymnasium.Env[Any, Any], text: str) -> gymnasium.Env[Any, Any]:
    (name, arguments, keywords), wrapper = read_wrapper(text), wrapper_of(text)
    arguments, keywords = (
        (*map(_as_array, arguments),),
        {k: _as_array(x) for k, x in keywords.items()},
    )
    try:
        inspect.signature(wrapper).bind(env, *arguments, **keywords)
    except TypeError as error:
        raise UsageError(
            f"--wrapper {name}: {error}; give them as in '{name}(KEY=VALUE)'"
        ) from error
    try:
        wrapped = wrapper(env, *arguments, **keywords)
    except (Exception, SystemExit) as error:
        if is_users(getattr(wrapper, "__module__", None)):
            raise UserCodeCrash(name, "its constructor", error) from error
        raise UsageError(
            f"--wrapper {name} refused this environment or its arguments: {error!r}"
        ) from error
    if not isinstance(wrapped, gymnasium.Env):
        raise UsageError(
            f"--wrapper {name} must return an environment, not {type(wrapped).__name__}"
        )
    return wrapped


def _as_array(value: Any) -> Any:
    """Wrappers that take several numbers, such as weights or bounds, want them in an array."""
    is_numbers = isinstance(value, list) and value and all(type(x) in (int, float) for x in value)
    return np.array(value) if is_numbers else value


@contextlib.contextmanager
def _seeding_new_generators() -> Iterator[None]:
    """Before its first reset, `self.np_random` and each space would seed itself by the system."""
    usual = seeding.np_random

    def seeded(seed: int | None = None) -> Any:
        return usual(random.getrandbits(31) if seed is None else seed)

    seeding.np_random = seeded
    try:
        yield
    finally:
        seeding.np_random = usual


def _takes(creator: Any, argument: str) -> bool:
    return callable(creator) and argument in inspect.signature(creator).parameters


@contextlib.contextmanager
def _explained(config: RunConfig) -> Iterator[None]:
    module, _, name = config.env.rpartition(":")
    try:
        # Gymnasium urges the newest version, but the coursework names older ones.
        with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
            yield
    except (UsageError, UserCodeCrash):
        raise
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
                f"{config.env} refused its arguments; check --env-arg: {error.__cause__ or error!r}"
            ) from error
        if _raised_by_gymnasium(error):
            raise UsageError(f"--env {config.env} cannot be made: {error}") from error
        raise UserCodeCrash(config.env, "its constructor", error) from error


def _raised_by_gymnasium(error: BaseException) -> bool:
    """Whether Gymnasium itself refused, as it does a class that is not a `gymnasium.Env`."""
    *_, frame = traceback.extract_tb(error.__traceback__)
    return frame.filename == registration.__file__ and not error.__context__


def _never_entered(error: BaseException) -> bool:
    """Whether the constructor's signature refused the call. Gymnasium raises that a second time."""
    first = error.__context__
    return isinstance(first, TypeError) and not (
        first.__traceback__ and first.__traceback__.tb_next
    )


def _not_registered(module: str, name: str) -> str:
    homes = {
        spec.id: str(getattr(spec.entry_point, "__module__", spec.entry_point)).partition(":")[0]
        for spec in gymnasium.registry.values()
    }
    theirs = [id for id, home in homes.items() if home == module] or [
        id for id, home in homes.items() if not home.startswith("gymnasium.")
    ]
    classes = [
        x for x, kind in vars(sys.modules[module]).items() if protocol.follows_protocol(kind)
    ]
    file = getattr(sys.modules[module], "__file__", module)
    if classes:
        return f"{file} has no {name}; there are {', '.join([*classes, *theirs])}"
    return f"{file} does not register {name}; " + (
        f"there are {', '.join(theirs)}" if theirs else "call gymnasium.register there"
    )


def _reason(error: Exception, spec: EnvSpec | None) -> str:
    if isinstance(error, ModuleNotFoundError):
        return f"it needs the module {error.name}, so install that beside pgterm"
    newest = spec and registration.find_highest_version(spec.namespace, spec.name)
    if spec and newest != spec.version and isinstance(error, ImportError):
        return f"use {spec.name}-v{newest} in its place. {error}"
    return str(error)


def _loaded(name: str, flag: str, argument: str) -> Any:
    """What `module:name` names, if anything, with a note of what its import read and registered."""
    module, before = name.partition(":")[0], dict(gymnasium.registry)
    with watching(module):
        found = load(name, flag, argument)
    new = {id: spec for id, spec in gymnasium.registry.items() if before.get(id) is not spec}
    _registered_by.setdefault(module, {}).update(new)
    return found
