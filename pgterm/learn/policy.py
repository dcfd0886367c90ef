"""A saved policy, to call on observations."""

from typing import Any, Literal

import numpy as np

from pgterm.envs.gym_opening import open_gymnasium
from pgterm.envs.gym_stepper import GymnasiumDynamics
from pgterm.errors import UsageError
from pgterm.kernels.arrays import Doubles
from pgterm.learn.saved import permitted_config
from pgterm.learn.saved_networks import SavedNetworks, networks_at
from pgterm.store.log import SessionLog


class Policy:
    """One of a session's policies. Calling it never changes it."""

    def __init__(
        self, log: SessionLog, env: str | None, seed: int | None, at: int | Literal["best"] | None
    ) -> None:
        opened = open_gymnasium(permitted_config(log, env), log.header, training=False)
        opened.close()
        assert isinstance(opened.dynamics, GymnasiumDynamics)
        self._translator, self._spaces = opened.dynamics.translator, opened.spaces
        finding = networks_at(log, env, opened.spaces, at)
        try:
            while True:
                next(finding)
        except StopIteration as found:
            self._networks: SavedNetworks = found.value
        self._random = np.random.default_rng(seed)
        self.iterations = self._networks.iterations

    def __call__(self, observation: Any, greedy: bool = False) -> Any:
        """An action for `env.step`, from one observation as the environment gave it."""
        outputs = self._outputs([observation])[0]
        action = self._networks.choose(outputs, None if greedy else self._random)
        return self._translator.unflatten(action)

    @property
    def std(self) -> Doubles:
        """A Gaussian policy's standard deviations, in the environment's units."""
        return self._networks.std.astype(np.float64) * self._spaces.unit

    def distribution(self, observations: Any) -> Doubles:
        """A row for each observation: the actions' probabilities, or the Gaussian's means."""
        return self._spaces.in_env_units(self._outputs(observations))

    def _outputs(self, observations: Any) -> Doubles:
        rows = np.array([self._translator.flatten(each) for each in observations], np.float64)
        size = self._spaces.inputs
        if (
            rows.shape[1:] != (size,)
            or not np.isfinite(inputs := self._networks.inputs(rows)).all()
        ):
            raise UsageError(f"each observation must be {size} finite numbers")
        return self._networks.distribution(inputs)
