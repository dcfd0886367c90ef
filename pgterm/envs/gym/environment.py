"""Opening a Gymnasium environment: whose it is, its spaces, its time limit and its solved line."""

import contextlib
import dataclasses
import inspect
from typing import Any

import msgspec
import numpy as np
from gymnasium.envs.registration import EnvSpec

from pgterm.config import RunConfig
from pgterm.envs.catalogue import CATALOGUE, STEP_CAP, solved_within
from pgterm.envs.environment import Environment
from pgterm.envs.gym import identity, wrappers
from pgterm.envs.gym.checking import Probe, check_interface
from pgterm.envs.gym.instance import Instance
from pgterm.envs.gym.protocol import Interpreted
from pgterm.envs.gym.registry import creator_of, find_spec, is_built_in, make, wrapper_of
from pgterm.envs.gym.simulator import GymnasiumDynamics
from pgterm.envs.gym.wrappers import Env
from pgterm.errors import notice
from pgterm.kernels.rollout.acting import MOST_SLOTS
from pgterm.store.records import BUILT_IN, USERS, Conventions, EnvironmentFacts, Header
from pgterm.usercode.fingerprints import fingerprint
from pgterm.usercode.generators import generators_from
from pgterm.usercode.imports import Named
from pgterm.usercode.source import users_file, users_modules
from pgterm.usercode.variables import UserCode
from pgterm.usercode.versions import Settings


@dataclasses.dataclass(frozen=True)
class GymEnvironment(Environment):
    dynamics: GymnasiumDynamics
    saved: Header | None = None  # the session that it was opened for
    conduct: str = ""  # a fingerprint of what its environment check saw, which a worker must match
    step_seconds: float = 0.0  # as the environment check measured it

    @property
    def episodes_stand_alone(self) -> bool:
        """False where Box2D keeps one world for all episodes, whose history shows in them."""
        return not str(self.dynamics.spec.entry_point).endswith((":BipedalWalker", ":CarRacing"))

    def seconds_for_a_step(self) -> float:
        """The seconds that a step takes, measured now unless the environment check did that."""
        if self.dynamics.code or self.dynamics.config.env_args.get("render_mode"):
            return self.step_seconds
        scratch = Instance(make(self.dynamics.config, self.dynamics.spec), tapped=False)
        seconds = Probe(self.dynamics, scratch).step_seconds()
        self.dynamics.discard(scratch)
        return seconds


def open_gymnasium(
    config: RunConfig,
    saved: Header | None = None,
    training: bool = True,
    conventions: Conventions | None = None,
) -> GymEnvironment:
    """Open an environment on the Gymnasium simulator, with an environment check if it is a user's.

    A `saved` session keeps its time limit and conventions. Without `training`, one copy is made.
    """
    facts = saved.environment if saved else None
    conventions = saved.conventions if saved else conventions or USERS
    spec = find_spec(config, saved)
    if _is_users_task(config, spec, facts):
        roots, code = _users_code(config, spec)
        dynamics = GymnasiumDynamics(config, spec, code, conventions)
        if training and (not facts or facts.task):
            opened = _after_check(dynamics, facts, roots, code)
        else:
            opened = _with_first_copy(dynamics, facts)
    else:
        published = msgspec.structs.replace(BUILT_IN, pictures=conventions.pictures)
        opened = _with_first_copy(GymnasiumDynamics(config, spec, None, published), facts)
    return dataclasses.replace(opened, saved=saved)


def _is_users_task(config: RunConfig, spec: EnvSpec, facts: EnvironmentFacts | None) -> bool:
    """Whether any of it is the user's: its registration, its module, a wrapper or a data file."""
    module = config.env.rpartition(":")[0]
    return bool(
        not is_built_in(spec)
        or (module and users_file(module))
        or config.wrappers
        or identity.files_named(config.env_args.values())
        or (facts and facts.task)
    )


def _users_code(config: RunConfig, spec: EnvSpec) -> tuple[set[str], UserCode]:
    """The modules that the task names, and the user's code that it may run."""
    entry_module = spec.entry_point.partition(":")[0] if isinstance(spec.entry_point, str) else ""
    with identity.watching(entry_module):
        creator = creator_of(config, spec)
    roots = {entry_module, getattr(creator, "__module__", None) or ""}
    if not isinstance(config.env, Named):
        roots.add(config.env.rpartition(":")[0])
    roots.discard("")
    roots |= {each.entry_point.partition(":")[0] for each in spec.additional_wrappers}
    roots |= {each.partition(":")[0] for each in config.wrappers if not isinstance(each, Named)}
    objects = [creator, *map(wrapper_of, config.wrappers), *spec.kwargs.values()]
    for wrapper in spec.additional_wrappers:
        objects += (wrapper.kwargs or {}).values()
    return roots, UserCode(users_modules(roots), objects)


def _with_first_copy(dynamics: GymnasiumDynamics, facts: EnvironmentFacts | None) -> GymEnvironment:
    """Describe an environment by a copy that has not been played, and keep that for later."""
    config = dynamics.config
    dynamics.spare = dynamics.new_instance()
    env = dynamics.spare.env
    task: Any = env.unwrapped
    # No other task of Gymnasium's has a mask.
    is_taxi = type(task).__module__ == "gymnasium.envs.toy_text.taxi"
    dynamics.translate_for(env, bool(facts.masked) if facts else is_taxi and config.action_masks)
    if is_taxi and dynamics.translator.spaces.masked and not config.wrappers:
        masks = [task.action_mask(state) for state in range(len(task.P))]
        dynamics.translator.legal_by_state = np.array(masks, bool)
    return _described(dynamics, facts, env)


def _described(
    dynamics: GymnasiumDynamics, facts: EnvironmentFacts | None, env: Env
) -> GymEnvironment:
    limit = wrappers.time_limit_of(env) or STEP_CAP
    if limit == STEP_CAP and facts and facts.time_limit:  # format 1 had a lower cap
        limit = min(limit, facts.time_limit)
    return GymEnvironment(
        simulator="gymnasium",
        spaces=dynamics.translator.spaces,
        time_limit=limit,
        solved=_solved_line(dynamics.config, dynamics.spec, env),
        dynamics=dynamics,
        new_states=dynamics.new_states,
        # A user's copies may share variables and generators, so the order of their steps matters.
        slots=1 if dynamics.code else MOST_SLOTS,
        close=dynamics.close,
        start_afresh=dynamics.start_afresh,
        renew_evaluation=dynamics.renew_evaluation,
        task=facts.task if facts else None,
        conventions=dynamics.conventions,
    )


def _solved_line(config: RunConfig, spec: EnvSpec, env: Env) -> float | None:
    """The registered line, unless arguments or a --wrapper make this another task."""
    entry = CATALOGUE.get(config.env) if is_built_in(spec) else None
    line = entry.solved if entry else spec.reward_threshold
    inner = wrappers.time_limit_of(env, apart_from_outermost=bool(config.ep_len))
    usual = min(filter(None, (spec.max_episode_steps, inner)), default=None)
    if config.wrappers and (usual != spec.max_episode_steps or wrappers.may_change_returns(env)):
        return None
    # A compiled environment's line was read from an instance that has these arguments.
    if not isinstance(env.unwrapped, Interpreted) and _has_other_arguments(config, spec, env):
        return None
    return solved_within(line, config.ep_len, usual)


def _has_other_arguments(config: RunConfig, spec: EnvSpec, env: Env) -> bool:
    """Whether an --env-arg differs from what the task is registered with, or from its default."""

    def plain(value: Any) -> Any:
        return msgspec.json.decode(msgspec.json.encode(value, enc_hook=repr))

    given = {name: value for name, value in config.env_args.items() if name != "render_mode"}
    if not given:
        return False
    parameters = inspect.signature(type(env.unwrapped).__init__).parameters
    usual = {name: each.default for name, each in parameters.items()} | spec.kwargs
    return any(name not in usual or plain(usual[name]) != plain(x) for name, x in given.items())


def _after_check(
    dynamics: GymnasiumDynamics, facts: EnvironmentFacts | None, roots: set[str], code: UserCode
) -> GymEnvironment:
    """Describe a user's environment by the environment check. Only a new session is refused."""
    config = dynamics.config
    call = f"{config.env} {config.env_args} {config.wrappers}"
    settings = Settings(code)
    masked = bool(facts.masked) if facts else config.action_masks
    with dynamics.playing(aside=True), contextlib.ExitStack() as after:
        with identity.watching(call), generators_from(0):
            scratch = dynamics.new_instance()
            after.callback(dynamics.discard, scratch)
            if not facts:
                wrappers.refuse_unreachable_length(config, scratch.env)
            remarks = check_interface(dynamics, scratch.env, masked)
            probe = Probe(dynamics, scratch)
        behaviour = probe.behaviour()
        moved = sorted(behaviour.moved)
        if not facts:
            wrappers.refuse_moving_observations(config, scratch.env, moved)
        reshaped = wrappers.reshapes_rewards(scratch.env, behaviour.rewards, moved)
        opened = _described(dynamics, facts, scratch.env)

    if moved:
        dynamics.clocks = _clocks(dynamics, masked, probe.first)
    outliving = [name for name in moved if name not in dynamics.clocks]
    dynamics.keeps_state = bool(outliving)
    if not facts:
        dynamics.set_masked(dynamics.saw_mask)
        _give_notices(config, remarks, [x for x in outliving if x in scratch.fingerprints()])

    spaces = dynamics.translator.spaces
    sample = behaviour.sample.reshape(-1, spaces.inputs)
    try:
        spaces.packed(sample)
    except ValueError:  # its space says bytes, but they are not
        spaces = dynamics.translator.spaces = spaces.as_floats()
    looked_for_mask = config.action_masks and not (facts and facts.masked is None)
    dynamics.expects_no_mask = looked_for_mask and bool(spaces.logits) and not spaces.masked

    loads = [identity.loaded_by[each] for each in (*roots, call)]
    task = identity.describe(
        dynamics.spec, config, roots, loads, code, settings.digests, scratch.env
    )
    settings.note_changes()

    def close() -> None:
        dynamics.close()
        settings.note_changes()

    first_state = sorted(dynamics.without_clocks(probe.first).items())
    opened = dataclasses.replace(
        opened,
        task=task,
        close=close,
        step_seconds=behaviour.step_seconds,
        spaces=spaces,
        reshaped=facts.reshaped if facts else reshaped,
        conduct=fingerprint([behaviour.sample, behaviour.rewards, first_state]),
    )
    if not config.normalize_observations:
        return opened
    dynamics.origin = np.median(sample, axis=0) if len(sample) else np.zeros(spaces.inputs)
    if spaces.picture:  # whose pixels share their statistics, and may be stored as bytes
        dynamics.origin[spaces.picture.places()] = 0
    return dataclasses.replace(opened, sample=sample - dynamics.origin, origin=dynamics.origin)


def _clocks(dynamics: GymnasiumDynamics, masked: bool, first: dict[str, str]) -> set[str]:
    """What differs in a second copy after the very same calls, and so is not the task's state."""
    with dynamics.playing(aside=True), generators_from(0), contextlib.ExitStack() as after:
        twin = dynamics.new_instance()
        after.callback(dynamics.discard, twin)
        check_interface(dynamics, twin.env, masked)
        return {name for name, _ in first.items() ^ Probe(dynamics, twin).first.items()}


def _give_notices(config: RunConfig, remarks: list[str], outliving: list[str]) -> None:
    if remarks:
        notice("%s can train, but Gymnasium's checker says: %s.", config.env, ". ".join(remarks))
    holders = []
    if config.copies > 1:
        holders.append(f"each of PPO's {config.num_envs} parallel environments")
    if config.eval_batch_size:
        holders.append("evaluation")
    if outliving and holders:
        attributes = dict.fromkeys(".".join(name.split(".")[:2]) for name in outliving)
        notice(
            "%s keeps state from one episode to the next, in %s. There is a separate copy of "
            "that state for %s, and each copy moves only with the episodes that it plays.",
            config.env,
            ", ".join(list(attributes)[:5]),
            " and for ".join(holders),
        )
