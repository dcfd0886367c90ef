"""What a checkpoint holds of the copies of a user's environment."""

import msgspec
import numpy as np

from pgterm.envs.gym.instance import Instance
from pgterm.envs.gym.simulator import GymnasiumDynamics
from pgterm.errors import UserCodeCrash
from pgterm.kernels.rollout.buffer import GOING
from pgterm.store.checkpoints import Arrays, DamagedCheckpoint, require, require_like
from pgterm.usercode.fingerprints import fingerprint


class _Copy(msgspec.Struct):
    """Where one copy stands. The two states are what its `get_state` gave, if it has one."""

    fingerprints: dict[str, str]
    state_at_reset: bytes | None
    state: bytes | None


_NEVER_PLAYED = _Copy({}, None, None)


class _Standing(msgspec.Struct):
    copies: list[_Copy]
    variables: dict[str, str]  # the fingerprints of those that playing has changed
    variables_at_start: str


def _standing_in(saved: Arrays) -> _Standing | None:
    try:
        content = saved["copy_states"].tobytes() if "copy_states" in saved else None
        return msgspec.msgpack.decode(content, type=_Standing) if content else None
    except msgspec.DecodeError as error:
        raise DamagedCheckpoint("its copy_states cannot be read") from error


def variables_at_start(saved: Arrays) -> str:
    """A fingerprint of the user's variables as they were when a checkpoint's run began."""
    standing = _standing_in(saved)
    return standing.variables_at_start if standing else ""


class SavedInstances:
    """Tells whether a checkpoint brings back every copy of a user's environment.

    An environment cannot be saved. So a checkpoint holds each copy's latest episode, as a key and
    actions, and fingerprints of what has changed in it since it was made. If the same episode
    leaves a new copy with others, it has state that outlives `reset`, and that is not saved.
    """

    def __init__(self, dynamics: GymnasiumDynamics) -> None:
        assert dynamics.code
        self._dynamics, self._code = dynamics, dynamics.code
        self._moved: set[str] = set()  # variables that the run changed before it was resumed

    def _described(self, copy: Instance) -> _Copy:
        if copy.key < 0:
            return _NEVER_PLAYED
        state = copy.get_state()
        now = self._dynamics.without_clocks(copy.fingerprints(but_savers=bool(state)))
        changed = {name: each for name, each in now.items() if each != copy.as_made.get(name)}
        changed["(episode)"] = fingerprint([copy.observation, copy.total])
        return _Copy(changed, copy.state_at_reset, state)

    def state(self) -> Arrays:
        """Each copy's latest episode, and where that left it."""
        dynamics = self._dynamics
        before = dynamics.variables_at_start
        copies = dynamics.training + dynamics.evaluating
        now = dynamics.without_clocks(self._code.fingerprints())
        self._moved |= {name for name in now if now[name] != before.get(name)}
        moved = {name: now[name] for name in sorted(self._moved & now.keys())}
        standing = _Standing([self._described(each) for each in copies], moved, fingerprint(before))
        actions = b"".join(action for each in copies for action in each.actions)
        action_size = dynamics.translator.spaces.action_size
        return {
            "copy_keys": np.array([each.key for each in copies], np.int64),
            "copy_steps": np.array([len(each.actions) for each in copies], np.int64),
            "copy_actions": np.frombuffer(actions, np.float32).reshape(-1, action_size),
            "copy_states": np.frombuffer(msgspec.msgpack.encode(standing), np.uint8),
        }

    def restore(self, saved: Arrays) -> bool:
        """Replay the saved episodes. Returns whether everything is then as it was."""
        dynamics = self._dynamics
        expected = self.state()
        del expected["copy_states"]
        require_like(saved, expected, any_length=tuple(expected))
        keys, steps, actions = saved["copy_keys"], saved["copy_steps"], saved["copy_actions"]
        standing = _standing_in(saved)
        copies = standing.copies if standing else [_NEVER_PLAYED] * len(keys)
        evaluates = len(keys) - len(dynamics.training)
        require(evaluates in (0, 1) and len(keys) == len(steps) == len(copies), "copy_keys")
        require(steps.min() >= 0 and steps.sum() == len(actions), "copy_steps")

        taken = np.split(actions, steps.cumsum()[:-1])
        episodes = list(zip(keys.tolist(), taken, copies, strict=True))
        variables = standing.variables.items() if standing else {}.items()
        are_in_place = variables <= self._code.fingerprints().items()  # as in the run's own process
        with dynamics.playing(aside=are_in_place):
            for copy, episode in zip(dynamics.training, episodes, strict=False):
                self._replay(copy, *episode)
        if evaluates:
            with dynamics.playing(aside=True):
                self._replay(dynamics.evaluation_state(), *episodes[-1])
        if not standing:  # which release 0.3.0 did not save
            return not dynamics.keeps_state

        self._moved |= standing.variables.keys()
        replayed = (dynamics.training + dynamics.evaluating)[: len(keys)]
        found = [self._described(each).fingerprints for each in replayed]
        are_alike = found == [each.fingerprints for each in copies]
        saves_itself = any(each.state for each in copies)
        return are_alike and (saves_itself or variables <= self._code.fingerprints().items())

    def remember(self) -> bool:
        """Whether any copy has state that replaying its latest episode would not bring back."""
        dynamics = self._dynamics
        standing = _standing_in(self.state())
        assert standing
        for copy, saved in zip(dynamics.training, standing.copies, strict=False):
            actions = np.array([np.frombuffer(each, np.float32) for each in copy.actions])
            with dynamics.playing(aside=True):
                new = dynamics.new_instance()
                self._replay(new, copy.key, actions, _NEVER_PLAYED)
                is_alike = self._described(new) == saved
                dynamics.discard(new)
            if not is_alike:
                return True
        return bool(standing.variables)

    def _replay(self, copy: Instance, key: int, actions: np.ndarray, saved: _Copy) -> None:
        if key < 0:
            return
        self._set_state(copy, saved.state_at_reset)
        self._dynamics.reset(copy, key)
        for action in actions:
            if self._dynamics.step(copy, action)[1] != GOING:
                break
        self._set_state(copy, saved.state)  # as other copies may have moved what they share

    def _set_state(self, copy: Instance, state: bytes | None) -> None:
        try:
            copy.set_state(state)
        except Exception as error:
            raise UserCodeCrash(self._dynamics.config.env, "set_state()", error) from error
