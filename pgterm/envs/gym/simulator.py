"""The simulator for any Gymnasium environment: `reset`, `observe` and `step`, in Python."""

import contextlib
import warnings
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from gymnasium import Space, spaces
from gymnasium.envs.registration import EnvSpec
from gymnasium.wrappers import OrderEnforcing, TimeLimit

from pgterm.config import RunConfig
from pgterm.envs.gym import wrappers
from pgterm.envs.gym.instance import Instance
from pgterm.envs.gym.masks import Masks
from pgterm.envs.gym.registry import make
from pgterm.envs.gym.spaces import MISFITS, Translator
from pgterm.envs.gym.wrappers import Env
from pgterm.envs.mujoco_warnings import instability_check
from pgterm.errors import RunError, UserCodeCrash, notice
from pgterm.kernels.arrays import Doubles, Floats
from pgterm.kernels.rollout.buffer import GOING, TERMINATED, TIME_LIMIT, UNSTABLE
from pgterm.store.records import Conventions
from pgterm.usercode.fingerprints import fingerprint
from pgterm.usercode.generators import Undo, save_generators, seed_generators
from pgterm.usercode.variables import UserCode

_MOST_STARTS = 16
SEEDS = 2**31  # environments pass theirs on to np.random.seed, or to C
_REDUNDANT = (OrderEnforcing, TimeLimit)  # as pgterm resets first, and counts the steps itself

# An observation too large for float32 gets a message of its own.
warnings.filterwarnings("ignore", "overflow encountered in cast", module=__name__)

# A branch may have to train its parent again, with the user's variables as they were when that
# started. These functions restore them, and are kept by the fingerprint of what they restore.
_starts: dict[str, Undo] = {}


class MaskFault(RunError):
    """An action mask has the wrong form."""


class GymnasiumDynamics:
    """Makes a Gymnasium environment's copies, and steps them as the rollout kernel expects.

    `code` is None for Gymnasium's own environments, which share nothing between copies.
    """

    def __init__(
        self, config: RunConfig, spec: EnvSpec, code: UserCode | None, conventions: Conventions
    ) -> None:
        self.config = config
        self.spec = spec
        self.code = code
        self.conventions = conventions
        self.training: list[Instance] = []
        self.evaluating: list[Instance] = []  # one, made when it is first needed
        self.spare: Instance | None = None  # made to read its spaces, and not yet used
        self.length_told = self.infos_told = False  # notices that are given once
        self.keeps_state = False  # whether any outlives `reset`
        self.saw_mask = self.expects_no_mask = False
        self.clocks: set[str] = set()  # what differs between copies that played alike
        self.variables_at_start: dict[str, str] = {}
        self.origin: Doubles | None = None
        # `step` returns the task's own rewards. These are what reward wrappers made of them.
        self.wrapped_rewards: list[float] = []
        self._playing: Instance | None = None  # whose draws the global generators hold
        self._restore_variables: Undo = lambda: None
        self._handed_down: list[Instance] = []
        self.on_close: list[Callable[[], object]] = []
        self.translator: Translator

    def new_instance(self) -> Instance:
        if spare := self.spare:
            self.spare = None
            return spare
        env = make(self.config, self.spec)
        instance = Instance(env, tapped=self.conventions.own_returns)
        if self.code:
            _draw_from_global_generator(env)
            instance.as_made = instance.fingerprints()
        elif all(type(x) in _REDUNDANT for x in wrappers.layers(env)[:-1]):
            instance.step = env.unwrapped.step
        return instance

    def without_clocks(self, fingerprints: dict[str, str]) -> dict[str, str]:
        """Only the fingerprints that are the same in any copy with the same history."""
        return {name: each for name, each in fingerprints.items() if name not in self.clocks}

    def translate_for(self, env: Env, masked: bool) -> None:
        observations, actions = env.observation_space, env.action_space
        self.translator = Translator(self.config, observations, actions, self.conventions)
        self.set_masked(masked)

    def start_afresh(self) -> None:
        """Close the copies, and put the user's variables back as they were before training."""
        if self._handed_down:
            return
        if self.training:
            self.close()
        if self.code:
            self._restore_variables()
            self.variables_at_start = self.code.fingerprints()
            self._restore_variables = self.code.save()
            _starts[fingerprint(self.variables_at_start)] = self._restore_variables
            if len(_starts) > _MOST_STARTS:
                del _starts[next(iter(_starts))]

    def start_as_at(self, variables: str) -> None:
        """From now on, start with the variables that have this fingerprint, if they are known."""
        self._restore_variables = _starts.get(variables, self._restore_variables)

    def hand_down(self) -> None:
        """Let the next trainer go on with these very copies, and the variables as they are."""
        self._handed_down, self.training = self.training, []

    def new_states(self, count: int) -> list[Instance]:
        inherited, self._handed_down = self._handed_down, []
        for surplus in inherited[count:]:
            self.discard(surplus)
        self.training += inherited[:count]
        for _ in range(count - len(inherited)):
            self.training.append(self.new_instance())
        return self.training[-count:]

    def evaluation_state(self) -> Instance:
        if not self.evaluating:
            self.evaluating.append(self.new_instance())
        return self.evaluating[0]

    def renew_evaluation(self) -> None:
        """Give evaluation a new copy, if its episodes so far may have moved the old one on."""
        if self.keeps_state and self.evaluating:
            self.discard(self.evaluating.pop())

    def close(self) -> None:
        while self.on_close:
            self.on_close.pop()()
        if self.spare:
            self.discard(self.spare)
            self.spare = None
        for instances in (self.evaluating, self.training):
            while instances:
                self.discard(instances.pop())

    def discard(self, instance: Instance) -> None:
        try:
            instance.env.close()
        except (Exception, SystemExit) as error:
            notice("%s", UserCodeCrash(self.config.env, "close()", error))

    @contextlib.contextmanager
    def playing(self, aside: bool = False) -> Iterator[None]:
        """Give the caller's global generators back afterwards, and if `aside` the variables too."""
        with contextlib.ExitStack() as after:
            after.callback(self.wrapped_rewards.clear)
            if self.code:
                after.callback(save_generators())
                after.callback(self._turn_to, None)
                if aside:
                    after.enter_context(self.code.preserved())
            yield

    def _turn_to(self, state: Instance | None) -> None:
        """Switch the global generators to this copy's episode, from where it left them."""
        if self._playing and self._playing.ending == GOING:
            self._playing.restore_generators = save_generators()
        if state and state.ending == GOING:
            state.restore_generators()
        self._playing = state

    def reset(self, state: Instance, key: int) -> None:
        """Start the episode that `key` decides."""
        if self.code:
            if state is not self._playing:
                self._turn_to(state)
            state.state_at_reset = state.get_state() if state.savers else None
            seed_generators(key)
        state.key = key
        state.actions = []
        state.ending = GOING
        state.total = state.wrapped_total = 0.0
        try:
            state.observation, state.info = state.env.reset(seed=key % SEEDS)
        except (Exception, SystemExit) as error:
            raise UserCodeCrash(self.config.env, "reset()", error) from error
        state.unstable = instability_check(state.env.unwrapped)  # reset may make a new MjData
        for tap in state.taps:  # a wrapper may take steps of its own to start an episode
            tap.paid.clear()

    def observe(self, state: Instance, observation: Floats | Doubles) -> None:
        try:
            flat = state.observation
            if not (type(flat) is np.ndarray and flat.shape == self.translator.flat_shape):
                flat = self.translator.flatten(flat).reshape(len(observation))
            observation[...] = flat if self.origin is None else flat - self.origin
        except MISFITS as error:
            self._blank_unless_needed(state, observation, error)
        if state.ending != GOING and not self._is_needed(state):
            observation[~np.isfinite(observation)] = 0

    def observe_as_bytes(self, state: Instance, stored: Floats) -> None:
        """Write the copy's latest observation as `Spaces.packed` stores a picture of bytes."""
        given = state.observation
        spaces = self.translator.spaces
        if type(given) is np.ndarray and given.dtype.char in "B?" and given.size == spaces.inputs:
            stored.view(np.uint8)[: given.size] = given.ravel()
            return
        flat = np.empty(spaces.inputs)
        self.observe(state, flat)
        try:
            stored[:] = spaces.packed(flat)
        except ValueError as error:
            self._blank_unless_needed(state, stored, error)

    def _blank_unless_needed(self, state: Instance, row: Any, misfit: Exception) -> None:
        if self._is_needed(state):
            raise RunError(
                f"{self.config.env} gave an observation that does not fit its "
                f"observation_space, {state.env.observation_space}: {misfit}"
            ) from misfit
        row[:] = 0

    def legal(self, state: Instance) -> Any:
        """The copy's action mask, as a flag for each logit. All are set if it gives none now."""
        try:
            state.masks = state.masks or Masks(state.env)
            own = state.masks.own()
        except (Exception, SystemExit) as error:
            raise UserCodeCrash(self.config.env, "its action mask", error) from error
        try:
            flags = state.masks.legal(own, state.observation, state.info)
        except MISFITS as error:
            raise MaskFault(
                f"{self.config.env} gave an action mask that cannot be used, as {error}: mend it, "
                "or train with --no-action-masks"
            ) from error
        if flags is None:
            return np.ones(self.translator.spaces.logits, bool)
        self.saw_mask = True
        return flags

    def set_masked(self, masked: bool) -> None:
        """Keep to the environment's action mask, or not. A continuous action has none."""
        spaces = self.translator.spaces
        self.translator.spaces = spaces._replace(masked=masked and bool(spaces.logits))

    def plain_action(self, state: Instance) -> Floats:
        """An action to try the copy with: the nearest to 0, or the first that is legal."""
        spaces = self.translator.spaces
        return self.translator.plain_action(self.legal(state) if spaces.masked else None)

    def _is_needed(self, state: Instance) -> bool:
        """An episode's last observation is used only to bootstrap from."""
        return state.ending == GOING or (
            state.ending == TIME_LIMIT and self.config.bootstraps_at_time_limit
        )

    def step(self, state: Instance, action: Floats) -> tuple[float, int]:
        """Take an action. Returns the task's own reward, and one of the buffer's endings."""
        if self.code:
            state.actions.append(action.tobytes())
            if state is not self._playing:
                self._turn_to(state)
        try:
            first = self.translator.first_action
            if first is None:
                taken = self.translator.unflatten(action)
            else:  # Discrete is so common that it is worth saving the call
                taken = int(action.item()) + first
            state.observation, reward, terminated, truncated, state.info = state.step(taken)
            if type(reward) is not float:
                reward = float(reward if isinstance(reward, float) else np.asarray(reward).item())
            if terminated:
                state.ending = TERMINATED
            else:
                state.ending = TIME_LIMIT if truncated else GOING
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
        return reward, UNSTABLE if state.unstable and state.unstable() else state.ending


def _draw_from_global_generator(env: Env) -> None:
    """Where Gymnasium would seed a generator by the system, it gets the global one instead.

    That seeds `space.sample()` with each episode, and also a `reset` that drops its seed.
    """
    generator = np.random.Generator(np.random.get_bit_generator())  # type: ignore[attr-defined]
    layers = wrappers.layers(env)
    holders = [holder for layer in layers for holder in (layer, *type(layer).__mro__)]
    waiting = [layers[-1], *(value for holder in holders for value in vars(holder).values())]
    while waiting:
        each = waiting.pop()
        if each is layers[-1] or issubclass(type(each), Space):
            if getattr(each, "_np_random", None) is None:
                each._np_random = generator
            if isinstance(each, spaces.Dict):
                waiting += each.values()
            elif isinstance(each, spaces.Tuple | spaces.OneOf):
                waiting += each.spaces
