"""Finding and making a Gymnasium environment, with a plain message for each way that fails."""

import contextlib
import dataclasses
import difflib
import functools
import importlib.metadata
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
from pgterm.envs.catalogue import CATALOGUE
from pgterm.envs.gym import protocol
from pgterm.envs.gym.identity import watching
from pgterm.envs.gym.wrappers import takes, taking_options
from pgterm.envs.mujoco_warnings import silence_mujoco
from pgterm.errors import UsageError, UserCodeCrash
from pgterm.kernels.rng import Purpose, stream
from pgterm.store.records import Header
from pgterm.usercode.generators import generators_from
from pgterm.usercode.imports import Named, load
from pgterm.usercode.source import is_users

_OWN_TASKS = "pgterm.envs.gym.own_tasks"

# What each of the user's modules registered, as a later one may take the same id.
_registered_by: dict[str, dict[str, EnvSpec]] = {}


@functools.cache
def _gymnasiums_registry() -> dict[str, EnvSpec]:
    """Gymnasium's registry as shipped, without any user's registrations."""
    current = registration.registry
    registration.registry = {}
    try:
        runpy.run_path(gymnasium.envs.__file__)
        return registration.registry
    finally:
        registration.registry = current


def is_gymnasiums(spec: EnvSpec) -> bool:
    """Whether a registration is Gymnasium's own, unchanged."""
    with contextlib.suppress(ValueError):  # an array among its arguments
        return spec == _gymnasiums_registry().get(spec.id)
    return False


def is_built_in(spec: EnvSpec) -> bool:
    """Whether a registration is Gymnasium's own, or one that `find_spec` made for pgterm's."""
    is_registered = gymnasium.registry.get(spec.id) is spec
    is_pgterms = str(spec.entry_point).startswith(_OWN_TASKS) and not is_registered
    return is_pgterms or is_gymnasiums(spec)


def find_spec(config: RunConfig, saved: Header | None = None) -> EnvSpec:
    """The registration that the config names, or that the `saved` session trained on."""
    module, _, name = config.env.rpartition(":")
    facts = saved.environment if saved and not module else None
    entry = CATALOGUE.get(config.env)
    if entry and entry.own_class and ((facts and facts.built_in) or name not in gymnasium.registry):
        maker = f"{_OWN_TASKS}:{entry.own_class}"
        return EnvSpec(name, maker, entry.solved, max_episode_steps=entry.time_limit)
    if facts and facts.built_in:
        spec = _gymnasiums_registry().get(name) or find_spec(config)
        if facts.stepper == "compiled" and "LunarLander" in name and not find_module("Box2D"):
            return dataclasses.replace(spec, entry_point=f"{_OWN_TASKS}:CompiledLander")
        return spec
    if module:
        kind = _loaded(config.env, "--env", "env")
        if protocol.follows_protocol(kind):
            _check_arguments(config, kind, config.env_args)
            with _explained(config), generators_from(0):
                rules = kind(**config.env_args)
            with generators_from(0):
                return protocol.spec_for(config.env, rules)
        if callable(kind) and (isinstance(config.env, Named) or not _is_registered(name)):
            return _spec_of_maker(kind)
        if not _is_registered(name):
            _register_plugins_of(module)
    spec = _registered_spec(config)
    if not is_gymnasiums(spec):
        return spec
    if not saved and module.partition(".")[0] not in ("", "gymnasium"):
        raise UsageError(f"--env: {_not_registered(module, name)}. For Gymnasium's, --env {name}")
    # A task with data and no module is Gymnasium's own, given a file by an --env-arg.
    task = facts.task if facts else None
    if task and not config.wrappers and (task.modules or not task.data):
        raise UsageError(
            f"this session trained on your own {name}, not on Gymnasium's: open it from Python, "
            "after registering yours again"
        )
    return spec


def _registered_spec(config: RunConfig) -> EnvSpec:
    module, _, name = config.env.rpartition(":")
    with _explained(config):
        namespace, base, version = registration.parse_env_id(name)
        if version is None and name not in gymnasium.registry:
            version = registration.find_highest_version(namespace, base)
        spec = gymnasium.spec(registration.get_env_id(namespace, base, version))
    if any(each.get(spec.id) is spec for each in _registered_by.values()):
        return _registered_by.get(module, {}).get(spec.id, spec)
    return spec


def _register_plugins_of(module: str) -> None:
    """Gymnasium used to call a package's `gymnasium.envs` entry points, and some rely on it."""
    for entry in importlib.metadata.entry_points(group="gymnasium.envs"):
        if entry.module.partition(".")[0] == module.partition(".")[0] and entry.attr:
            with watching(module), generators_from(0), warnings.catch_warnings(action="ignore"):
                entry.load()()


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

    What its constructor draws at random depends only on the seed of the run's first ancestor.
    """
    spec = spec or find_spec(config)
    creator = creator_of(config, spec)
    arguments = spec.kwargs | config.env_args
    _check_arguments(config, creator, arguments)

    def create(**given: Any) -> Any:
        return taking_options(creator(**given))

    if hasattr(creator, "metadata"):  # which gymnasium.make reads for the render modes
        vars(create)["metadata"] = creator.metadata
    spec = dataclasses.replace(spec, entry_point=create, kwargs=arguments)
    silence_mujoco()  # before, as loading a model can warn
    key = stream(config.construction_seed, Purpose.CONSTRUCTION)
    with _explained(config), generators_from(key), _seeding_new_generators():
        env = gymnasium.make(spec, config.ep_len, disable_env_checker=True)
        for text in config.wrappers:
            env = taking_options(_wrapped(env, text))
    silence_mujoco()
    return env


def _check_arguments(config: RunConfig, creator: Any, arguments: dict[str, Any]) -> None:
    if "max_episode_steps" in config.env_args and not takes(creator, **arguments):
        raise UsageError("--env-arg max_episode_steps: give the time limit as --ep-len instead")
    try:
        inspect.signature(creator).bind(**arguments)
    except TypeError as error:
        raise UsageError(f"{config.env} refused its arguments; check --env-arg: {error}") from error
    except ValueError:  # a class in C has no signature
        return


def wrapper_of(text: str) -> Any:
    """The class or function that a --wrapper names. This imports its module."""
    name = read_wrapper(text).name
    if not callable(wrapper := _loaded(name, "--wrapper", "wrappers")):
        module, _, missing = name.partition(":")
        close = difflib.get_close_matches(missing, dir(sys.modules[module]), 1)
        advice = f"; did you mean {close[0]}?" if close else ""
        raise UsageError(f"--wrapper: {module} has no {missing}{advice}")
    return wrapper


def _wrapped(env: gymnasium.Env[Any, Any], text: str) -> gymnasium.Env[Any, Any]:
    name, arguments, keywords = read_wrapper(text)
    wrapper = wrapper_of(text)
    try:
        inspect.signature(wrapper).bind(env, *arguments, **keywords)
    except TypeError as error:
        raise UsageError(
            f"--wrapper {name}: {error}; give them as in '{name}(KEY=VALUE)'"
        ) from error
    try:
        try:  # most that take several numbers, such as weights or bounds, want them in an array
            arrays = {name: _as_array(each) for name, each in keywords.items()}
            wrapped = wrapper(env, *map(_as_array, arguments), **arrays)
        except Exception:
            if not any(isinstance(each, list) for each in (*arguments, *keywords.values())):
                raise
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


@contextlib.contextmanager
def _explained(config: RunConfig) -> Iterator[None]:
    """Turn what finding or making the environment raises into a message."""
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
        if config.env_args and not module:
            raise UsageError(
                f"{config.env} refused its arguments; check --env-arg: {error.__cause__ or error!r}"
            ) from error
        if _raised_by_gymnasium(error):
            raise UsageError(f"--env {config.env} cannot be made: {error}") from error
        raise UserCodeCrash(config.env, "its constructor", error) from error


def _raised_by_gymnasium(error: BaseException) -> bool:
    """Whether Gymnasium itself refused, as it does a class that is not a `gymnasium.Env`."""
    frame = traceback.extract_tb(error.__traceback__)[-1]
    return frame.filename == registration.__file__ and not error.__context__


def _not_registered(module: str, name: str) -> str:
    members = vars(sys.modules[module]).items()
    others = [x for x, kind in members if protocol.follows_protocol(kind)]
    others += [id for id, spec in gymnasium.registry.items() if f"{module}." in _home_of(spec)]
    if others:
        advice = f"there are {', '.join(others[:40])}"
    elif "gym" in sys.modules:
        advice = "use gymnasium.register, and not the old gym's"
    elif is_users(module):
        advice = "call gymnasium.register there"
    else:
        advice = "name a module of your own, which imports that and calls what registers its tasks"
    file = getattr(sys.modules[module], "__file__", module)
    return f"{file} does not register {name}; {advice}"


def _home_of(spec: EnvSpec) -> str:
    return str(getattr(spec.entry_point, "__module__", spec.entry_point)).partition(":")[0] + "."


def _reason(error: Exception, spec: EnvSpec | None) -> str:
    if isinstance(error, ModuleNotFoundError):
        return f"it needs the module {error.name}, so install that beside pgterm"
    newest = spec and registration.find_highest_version(spec.namespace, spec.name)
    if spec and newest != spec.version and isinstance(error, ImportError):
        return f"use {spec.name}-v{newest} in its place. {error}"
    return str(error)


def _loaded(name: str, flag: str, argument: str) -> Any:
    """What `module:name` names, if anything, with a note of what its import read and registered."""
    module = name.partition(":")[0]
    before = dict(gymnasium.registry)
    with watching(module):
        found = load(name, flag, argument)
    new = {id: spec for id, spec in gymnasium.registry.items() if before.get(id) is not spec}
    _registered_by.setdefault(module, {}).update(new)
    return found
