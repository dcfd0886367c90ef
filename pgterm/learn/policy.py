"""A saved policy, to call on observations."""

from typing import Any

import numpy as np

from pgterm.envs.gym_making import make
from pgterm.envs.gym_spaces import Translator
from pgterm.errors import UsageError, notice
from pgterm.kernels.arrays import Doubles, Floats
from pgterm.kernels.team import Team
from pgterm.learn.cpu_model import CpuModel
from pgterm.learn.initial import shapes
from pgterm.learn.memory import check_size
from pgterm.learn.normalisers import ObservationNormaliser
from pgterm.learn.saved import newest_usable, permitted_config
from pgterm.store.checkpoints import Arrays, require_like
from pgterm.store.log import SessionLog


class Policy:
    """The newest saved policy of a session. Calling it never changes it."""

    def __init__(self, log: SessionLog, env: str | None = None, seed: int | None = None) -> None:
        self._config = config = permitted_config(log, env)
        with make(config) as made:
            self._translator = Translator(config.env, made.observation_space, made.action_space)
        self._spaces = self._translator.spaces
        check_size(config, self._spaces)
        self._random = np.random.default_rng(seed)
        self._model = CpuModel(shapes(config, self._spaces)["policy"], Team(1))
        iterations = newest_usable(log, self._restore)
        if iterations is None:
            raise UsageError(f"{log.folder} has no usable checkpoint; pgterm resume remakes one")
        self.iterations: int = iterations
        if iterations < log.length:
            notice(
                "This policy has had %d of the log's %d iterations; no later one is saved.",
                iterations,
                log.length,
            )

    def _restore(self, saved: Arrays) -> int:
        require_like(saved, self._model.state("policy"))
        self._model.restore("policy", saved)
        if self._config.normalize_observations:
            normaliser = ObservationNormaliser(self._spaces.inputs)
            require_like(saved, normaliser.state())
            normaliser.restore(saved)
            self._model.network.scaler[:] = normaliser.scaler()
        return int(saved["counts"].flat[0])

    def __call__(self, observation: Any, greedy: bool = False) -> Any:
        """An action for `env.step`, from one observation as the environment gave it."""
        outputs = self.distribution([observation])[0]
        if self._spaces.gaussian:
            noise = 0.0 if greedy else self._random.standard_normal(len(outputs))
            action = outputs + self.std * noise
            if not self._config.raw_actions:
                action = action.clip(*self._spaces.bounds)
        else:
            picks = [
                part.argmax() if greedy else self._random.choice(len(part), p=part)
                for part in self._by_choice(outputs)
            ]
            action = np.array(picks)
        return self._translator.unflatten(action.astype(np.float32))

    @property
    def std(self) -> Floats:
        """A Gaussian policy's standard deviations."""
        return np.array(self._model.network.spread[1])

    def distribution(self, observations: Any) -> Doubles:
        """A row for each observation: the actions' probabilities, or the Gaussian's means."""
        rows = np.array([self._translator.flatten(each) for each in observations], np.float32)
        if rows.shape[1:] != (self._spaces.inputs,) or not np.isfinite(rows).all():
            raise UsageError(f"each observation must be {self._spaces.inputs} finite numbers")
        outputs = self._model.predict(rows, np.arange(len(rows))).astype(np.float64)
        if not self._spaces.gaussian:
            for scores in self._by_choice(outputs):
                scores[:] = np.exp(scores - np.logaddexp.reduce(scores, axis=1, keepdims=True))
        return outputs

    def _by_choice(self, outputs: Doubles) -> list[Doubles]:
        return np.split(outputs, self._spaces.choices.cumsum()[:-1], axis=-1)
