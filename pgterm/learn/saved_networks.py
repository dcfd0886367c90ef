"""A checkpoint's policy and critic, to evaluate on flat observations."""

import numpy as np

from pgterm.envs.environment import Spaces
from pgterm.errors import UsageError, notice
from pgterm.kernels.arrays import Doubles, Floats
from pgterm.kernels.team import Team
from pgterm.learn.cpu_model import CpuModel
from pgterm.learn.initial import first_parameters, shapes
from pgterm.learn.memory import check_size
from pgterm.learn.normalisers import ObservationNormaliser, RewardNormaliser
from pgterm.learn.saved import newest_usable, require_same_spaces
from pgterm.store.checkpoints import Arrays, require_like
from pgterm.store.log import SessionLog

_FIRST_ROW = np.zeros(1, np.int64)


class SavedNetworks:
    """The newest that are saved, or the newest that had `at_most` that many updates."""

    def __init__(self, log: SessionLog, spaces: Spaces, at_most: int | None = None) -> None:
        self._config, self._spaces = log.header.config, spaces
        require_same_spaces(log, spaces)
        check_size(self._config, spaces)
        self._models = {
            role: CpuModel(shape, Team(1)) for role, shape in shapes(self._config, spaces).items()
        }
        self._reward_scale = 1.0
        iterations = newest_usable(log, self._restore, at_most)
        if iterations is None and at_most is None:
            raise UsageError(f"{log.folder} has no usable checkpoint; pgterm resume remakes one")
        if iterations is None:
            self._start_afresh()
        self.iterations: int = iterations or 0
        if at_most is None and self.iterations < log.length:
            notice(
                "This policy has had %d of the log's %d iterations; no later one is saved.",
                self.iterations,
                log.length,
            )

    def _start_afresh(self) -> None:
        """The first weights need no checkpoint: the seed gives them."""
        for role, model in self._models.items():
            model.set_parameters(first_parameters(self._config, role, model.network.shape))
            if self._config.normalize_observations:
                model.network.scaler[:] = ObservationNormaliser(self._spaces.inputs).scaler()

    def _restore(self, saved: Arrays) -> int:
        config = self._config
        observations = ObservationNormaliser(self._spaces.inputs)
        rewards = RewardNormaliser(config.num_envs if config.method.is_ppo else 1, config.discount)
        used = (observations, config.normalize_observations), (rewards, config.normalize_rewards)
        for normaliser in (each for each, wanted in used if wanted):
            require_like(saved, normaliser.state())
            normaliser.restore(saved)
        for role, model in self._models.items():
            require_like(saved, model.state(role))
            model.restore(role, saved)
            if config.normalize_observations:
                model.network.scaler[:] = observations.scaler()
        self._reward_scale = rewards.scale()
        return int(saved["counts"].flat[0])

    @property
    def std(self) -> Floats:
        """A Gaussian policy's standard deviations."""
        return np.array(self._models["policy"].network.spread[1])

    def distribution(self, observations: Floats) -> Doubles:
        """A row for each observation: the actions' probabilities, or the Gaussian's means."""
        rows = np.arange(len(observations))
        outputs = self._models["policy"].predict(observations, rows).astype(np.float64)
        if not self._spaces.gaussian:
            for scores in self._spaces.by_choice(outputs):
                scores[:] = np.exp(scores - np.logaddexp.reduce(scores, axis=1, keepdims=True))
        return outputs

    def value(self, observations: Floats) -> float | None:
        """The critic's estimate for the first observation, in units of return."""
        if critic := self._models.get("critic"):
            return float(critic.predict(observations, _FIRST_ROW)[0, 0]) * self._reward_scale
        return None

    def choose(self, outputs: Doubles, random: np.random.Generator | None) -> Floats:
        """An action from one row of `distribution`. With no generator, it is the likeliest."""
        spaces = self._spaces
        if spaces.gaussian:
            action = outputs + (self.std * random.standard_normal(len(outputs)) if random else 0)
            action = action if self._config.raw_actions else action.clip(*spaces.bounds)
            return action.astype(np.float32)
        picks = [
            part[:-1].cumsum().searchsorted(random.random(), "right") if random else part.argmax()
            for part in spaces.by_choice(outputs)
        ]
        return np.array(picks, np.float32)
