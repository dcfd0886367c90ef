"""The stepper for any Gymnasium environment: the same three methods, in Python."""

import contextlib
import warnings
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np
from gymnasium import Space, spaces
from gymnasium.envs.registration import EnvSpec
from gymnasium.wrappers import OrderEnforcing, TimeLimit

from pgterm.config import RunConfig
from pgterm.envs.gym import wrappers
from pgterm.envs.gym.registry import make
from pgterm.envs.gym.spaces import MISFITS, Translator
from pgterm.envs.gym.wrappers import Env
from pgterm.envs.mujoco_warnings import instability_check
from pgterm.errors import RunError, UserCodeCrash, notice
from pgterm.kernels.arrays import Doubles, Floats
from pgterm.kernels.tape import GOING, TERMINATED, TIME_LIMIT, UNSTABLE
from pgterm.usercode import shared_state
from pgterm.usercode.fingerprints import BOOKKEEPERS, fingerprint
from pgterm.usercode.shared_state import ModuleState

_SEEDS = 2**31  # environments pass theirs on to np.random.seed, or to C
_REDUNDANT = (OrderEnforcing, TimeLimit)  # as pgterm resets first, and counts the steps itself


# An observation too large for float32 gets a message of its own.
warnings.filterwarnings("ignore", "overflow encountered in cast", module=__name__)


class Instance:
    """One copy of the environment, and its latest episode: a key and the actions so far."""

    def __init__(self, env: Env, tapped: bool) -> None:
        self.env = env
        self.unstable: Callable[[], object] | None = None
        self.taps = wrappers.tap_own_rewards(env) if tapped else []
        self.wrapped_total = 0.0  # of the rewards that training optimises
        self.step, self.action_masks = env.step, wrappers.mask_method(env)
        self.key, self.actions = -1, list[bytes]()
        self.observation: Any = None
        self.info: Any = None
        self.ending, self.total = GOING, 0.0
        self.restore_generators: Callable[[], object] = lambda: None

    def _attributes(self) -> dict[str, Any]:
        return {
            f"{type(layer).__name__}.{name}": value
            for layer in wrappers.layers(self.env)
            if type(layer).__name__ not in BOOKKEEPERS
            for name, value in vars(layer).items()
        }

    def fingerprints(self) -> dict[str, str]:
        """A fingerprint of each attribute of the environment and its wrappers, as `Class.name`."""
        layers = wrappers.layers(self.env)
        return {name: fingerprint(value, layers) for name, value in self._attributes().items()}

    def fingerprint(self) -> str:
        """One fingerprint of all the attributes and the latest observation."""
        return fingerprint(
            [self.observation, *self._attributes().values()], wrappers.layers(self.env)
        )


class GymnasiumDynamics:
    """Makes a Gymnasium environment's copies, and steps them as the rollout kernel expects.

    `modules` is None for Gymnasium's own environments, which share nothing between copies.
    """

    def __init__(
        self, config: RunConfig, spec: EnvSpec, modules: ModuleState | None, unit_free: bool
    ) -> None:
        self.config, self.modules, self.spec, self._unit_free = config, modules, spec, unit_free
        self.training: list[Instance] = []
        self.evaluating: list[Instance] = []  # one, made when it is first needed
        self.spare: Instance | None = None  # made to read its spaces, and not yet used
        self.length_told = self.infos_told = self.keeps_state = False
        self.saw_mask = self.expects_no_mask = False
        self.origin: Doubles | None = None
        # `step` returns the task's own rewards. These are what reward wrappers made of them.
        self.wrapped_rewards: list[float] = []
        self._playing: Instance | None = None  # whose draws the global generators hold
        self._restore_modules: Callable[[], object] = lambda: None
        self.on_close: list[Callable[[], object]] = []
        self.translator: Translator

    def new_instance(self) -> Instance:
        """A copy of the environment that has played no episode."""
        if spare := self.spare:
            self.spare = None
            return spare
        env = make(self.config, self.spec)
        if self.modules:
            _draw_from_global_generator(env)
        instance = Instance(env, tapped=self._unit_free)
        if not self.modules and all(type(x) in _REDUNDANT for x in wrappers.layers(env)[:-1]):
            instance.step = env.unwrapped.step
        return instance

    def translate_for(self, env: Env) -> None:
        """Take the observation and action spaces from this copy."""
        config, both = self.config, (env.observation_space, env.action_space)
        self.translator = Translator(config.env, *both, self._unit_free, config.raw_actions)

    def start_afresh(self) -> None:
        """Be as before any training, with no copies and the modules' variables as they were."""
        if self.training:
            self.close()
        if self.modules:
            self._restore_modules()
            self._restore_modules = self.modules.save()

    def new_states(self, count: int) -> list[Instance]:
        """That many more copies, for training."""
        for _ in range(count):
            self.training.append(self.new_instance())
        return self.training[-count:]

    def evaluation_state(self) -> Instance:
        """Evaluation's own copy."""
        if not self.evaluating:
            self.evaluating.append(self.new_instance())
        return self.evaluating[0]

    def renew_evaluation(self) -> None:
        """Give evaluation a new copy, if its episodes so far may have moved the old one on."""
        if self.keeps_state and self.evaluating:
            self.discard(self.evaluating.pop())

    def close(self) -> None:
        """Close every copy."""
        while self.on_close:
            self.on_close.pop()()
        if spare := self.spare:
            self.spare = None
            self.discard(spare)
        for instances in (self.evaluating, self.training):
            while instances:
                self.discard(instances.pop())

    def discard(self, instance: Instance) -> None:
        """Close one copy. A failure there is only a notice."""
        try:
            instance.env.close()
        except (Exception, SystemExit) as error:  # its work is done, and none the worse
            notice("%s", UserCodeCrash(self.config.env, "close()", error))

    @contextlib.contextmanager
    def playing(self, aside: bool = False) -> Iterator[None]:
        """Lend the global generators. What is played `aside` leaves modules' variables alone."""
        with contextlib.ExitStack() as after:
            after.callback(self.wrapped_rewards.clear)
            if self.modules:
                after.callback(shared_state.save_generators())
                after.callback(self._turn_to, None)
                if aside:
                    after.enter_context(self.modules.preserved())
            yield

    def _turn_to(self, state: Instance | None) -> None:
        """An episode's draws from the global generators go on from where it left them."""
        if self._playing and self._playing.ending == GOING:
            self._playing.restore_generators = shared_state.save_generators()
        if state and state.ending == GOING:
            state.restore_generators()
        self._playing = state

    def reset(self, state: Instance, key: int) -> None:
        """Start the episode that `key` decides."""
        if self.modules:
            if state is not self._playing:
                self._turn_to(state)
            shared_state.seed_generators(key)
        state.key, state.actions, state.ending, state.total = key, [], GOING, 0.0
        state.wrapped_total = 0.0
        try:
            state.observation, state.info = state.env.reset(seed=key % _SEEDS)
        except (Exception, SystemExit) as error:
            raise UserCodeCrash(self.config.env, "reset()", error) from error
        state.unstable = instability_check(state.env.unwrapped)  # reset may make a new MjData
        for tap in state.taps:  # a wrapper may take steps of its own to start an episode
            tap.paid.clear()

    def observe(self, state: Instance, observation: Floats | Doubles) -> None:
        """Write the copy's latest observation, flattened, into `observation`."""
        try:
            flat = state.observation
            if not (type(flat) is np.ndarray and flat.shape == self.translator.flat_shape):
                flat = self.translator.flatten(flat).reshape(len(observation))
            observation[...] = flat if self.origin is None else flat - self.origin
        except MISFITS as error:
            if self._is_needed(state):
                raise RunError(
                    f"{self.config.env} gave an observation that does not fit its "
                    f"observation_space, {state.env.observation_space}: {error}"
                ) from error
            observation[:] = 0
        if state.ending != GOING and not self._is_needed(state):
            observation[~np.isfinite(observation)] = 0

    def legal(self, state: Instance) -> Any:
        """The copy's action mask, as a flag for each logit. All are set if it gives none now."""
        try:
            return self.legal_given(state.info, state.action_masks)
        except MISFITS as error:
            raise RunError(
                f"{self.config.env} gave an action mask that cannot be used, as {error}: mend it, "
                "or train with --no-action-masks"
            ) from error

    def legal_given(self, info: Any, method: Callable[[], Any] | None) -> Any:
        """The actions that an `info` and an `action_masks` method both allow. Raises ValueError."""
        in_info = info.get("action_mask") if isinstance(info, Mapping) else None
        try:
            by_method = method() if method else None
        except (Exception, SystemExit) as error:
            raise UserCodeCrash(self.config.env, "action_masks()", error) from error
        masks = [self.translator.legal(each) for each in (in_info, by_method) if each is not None]
        if not masks:
            return np.ones(self.translator.spaces.outputs, bool)
        self.saw_mask = True
        return masks[0] if len(masks) == 1 else self.translator.legal(masks[0] & masks[1])

    def set_masked(self, masked: bool) -> None:
        """Keep to the environment's action mask, or not. A continuous action has none."""
        spaces = self.translator.spaces
        self.translator.spaces = spaces._replace(masked=masked and not spaces.gaussian)

    def plain_action(self, state: Instance) -> Floats:
        """An action to try the copy with: the nearest to 0, or the first that is legal."""
        return self.translator.plain_action(
            self.legal(state) if self.translator.spaces.masked else None
        )

    def _is_needed(self, state: Instance) -> bool:
        """An episode's last observation is used only to bootstrap from."""
        return state.ending == GOING or (
            state.ending == TIME_LIMIT and self.config.bootstraps_at_time_limit
        )

    def step(self, state: Instance, action: Floats) -> tuple[float, int]:
        """Take an action. Returns the task's own reward, and one of the tape's endings."""
        if self.modules:
            state.actions.append(action.tobytes())
            if state is not self._playing:
                self._turn_to(state)
        try:
            first = self.translator.first_action  # the commonest space is worth saving a call
            taken = (
                self.translator.unflatten(action) if first is None else int(action.item()) + first
            )
            state.observation, reward, terminated, truncated, state.info = state.step(taken)
            if type(reward) is not float:
                reward = float(reward if isinstance(reward, float) else np.asarray(reward).item())
            ending = state.ending = TERMINATED if terminated else TIME_LIMIT if truncated else GOING
            if state.taps:
                self.wrapped_rewards.append(reward)
                reward, optimised = wrappers.own_and_optimised(state.taps, reward)
                state.wrapped_total += optimised
        except (Exception, SystemExit) as error:
            raise UserCodeCrash(self.config.env, "step()", error) from error
        state.total += reward
        if self.expects_no_mask and type(state.info) is dict and "action_mask" in state.info:
            raise RunError(
                f'{self.config.env} gave no info["action_mask"] in its first steps, and now gives '
                "one: give it from reset() on, or train with --no-action-masks"
            )
        return reward, UNSTABLE if state.unstable and state.unstable() else ending


def _draw_from_global_generator(env: Env) -> None:
    """Seed `space.sample()` with each episode, and also a `reset` that drops its seed."""
    generator = np.random.Generator(np.random.get_bit_generator())  # type: ignore[attr-defined]
    layers = wrappers.layers(env)
    if layers[-1]._np_random is None:
        layers[-1].np_random = generator
    waiting = [each for layer in layers for each in (*vars(layer).values(), *_class_values(layer))]
    while waiting:
        if isinstance(space := waiting.pop(), Space):
            space._np_random = generator
            waiting += space.values() if isinstance(space, spaces.Dict) else []
            waiting += space.spaces if isinstance(space, spaces.Tuple | spaces.OneOf) else []


def _class_values(layer: Env) -> list[Any]:
    return [value for kind in type(layer).__mro__ for value in vars(kind).values()]
