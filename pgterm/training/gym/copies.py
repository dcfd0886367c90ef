"""What a checkpoint holds of the copies of a user's environment."""

import itertools

import numpy as np

from pgterm.envs.gym.stepper import GymnasiumDynamics, Instance
from pgterm.kernels.tape import GOING
from pgterm.store.checkpoints import Arrays, require, require_like
from pgterm.usercode.fingerprints import fingerprint


class Copies:
    """Tells whether a checkpoint brings back every copy of a user's environment.

    An environment cannot be saved. So a checkpoint holds each copy's latest episode, as a key and
    actions, and a fingerprint of where that left it. If the same episode leaves a new copy with
    another fingerprint, the environment has state that outlives `reset`.
    """

    def __init__(self, dynamics: GymnasiumDynamics) -> None:
        assert dynamics.modules
        self._dynamics, self._modules = dynamics, dynamics.modules
        self._action_size = dynamics.translator.spaces.action_size

    def _all(self) -> list[Instance]:
        return self._dynamics.training + self._dynamics.evaluating

    def _fingerprints(self, instances: list[Instance]) -> list[int]:
        """A fingerprint of each copy, and then one of the modules' variables."""
        parts = [
            [sorted(each.fingerprints().items()), each.observation, each.total]
            if each.key >= 0
            else []
            for each in instances
        ]
        shared = sorted(self._modules.fingerprints().items())
        return [int(fingerprint(part), 16) for part in (*parts, shared)]

    def state(self) -> Arrays:
        """Each copy's latest episode and its fingerprint, for a checkpoint."""
        copies = self._all()
        actions = b"".join(itertools.chain.from_iterable(each.actions for each in copies))
        return {
            "copy_keys": np.array([each.key for each in copies], np.int64),
            "copy_steps": np.array([len(each.actions) for each in copies], np.int64),
            "copy_actions": np.frombuffer(actions, np.float32).reshape(-1, self._action_size),
            "copy_fingerprints": np.array(self._fingerprints(copies), np.uint64),
        }

    def restore(self, saved: Arrays) -> bool:
        """Replay the saved episodes. Returns whether everything is then as it was."""
        dynamics, model = self._dynamics, self.state()
        require_like(saved, model, any_length=tuple(model))
        keys, steps, actions, expected = (saved[name] for name in model)
        evaluating = len(keys) - len(dynamics.training)
        require(evaluating in (0, 1) and len(keys) == len(steps) == len(expected) - 1, "copy_keys")
        require(steps.min() >= 0 and steps.sum() == len(actions), "copy_steps")

        episodes = [*zip(keys.tolist(), np.split(actions, steps.cumsum()[:-1]), strict=True)]
        in_place = model["copy_fingerprints"][-1] == expected[-1]  # as in the run's own process
        with dynamics.playing(aside=in_place):
            for copy, episode in zip(dynamics.training, episodes, strict=False):
                self._replay(copy, *episode)
        if evaluating:
            with dynamics.playing(aside=True):
                self._replay(dynamics.evaluation_state(), *episodes[-1])
        return self._fingerprints(self._all()[: len(keys)]) == [*map(int, expected)]

    def _replay(self, copy: Instance, key: int, actions: np.ndarray) -> None:
        if key < 0:
            return
        self._dynamics.reset(copy, key)
        for action in actions:
            if self._dynamics.step(copy, action)[1] != GOING:
                return
