"""A saved policy, to call on observations."""

from typing import Any

import numpy as np

from pgterm.envs.gym_making import make
from pgterm.envs.gym_spaces import Translator
from pgterm.errors import UsageError
from pgterm.kernels.arrays import Doubles, Floats
from pgterm.learn.saved import permitted_config
from pgterm.learn.saved_networks import SavedNetworks
from pgterm.store.log import SessionLog


class Policy:
    """The newest saved policy of a session. Calling it never changes it."""

    def __init__(self, log: SessionLog, env: str | None = None, seed: int | None = None) -> None:
        config = permitted_config(log, env)
        with make(config) as made:
            self._translator = Translator(config.env, made.observation_space, made.action_space)
        self._networks = SavedNetworks(log, self._translator.spaces)
        self._random = np.random.default_rng(seed)
        self.iterations = self._networks.iterations

    def __call__(self, observation: Any, greedy: bool = False) -> Any:
        """An action for `env.step`, from one observation as the environment gave it."""
        outputs = self.distribution([observation])[0]
        action = self._networks.choose(outputs, None if greedy else self._random)
        return self._translator.unflatten(action)

    @property
    def std(self) -> Floats:
        """A Gaussian policy's standard deviations."""
        return self._networks.std

    def distribution(self, observations: Any) -> Doubles:
        """A row for each observation: the actions' probabilities, or the Gaussian's means."""
        inputs = self._translator.spaces.inputs
        rows = np.array([self._translator.flatten(each) for each in observations], np.float32)
        if rows.shape[1:] != (inputs,) or not np.isfinite(rows).all():
            raise UsageError(f"each observation must be {inputs} finite numbers")
        return self._networks.distribution(rows)
