"""Handing a batch to an estimator: as its scans, or with all of its arrays."""

import numpy as np

from pgterm.config import RunConfig
from pgterm.envs.environment import Environment
from pgterm.estimators import Estimate
from pgterm.kernels.rollout.buffer import RolloutBuffer
from pgterm.store.checkpoints import Arrays, DamagedCheckpoint
from pgterm.training.batches import Scans
from pgterm.training.host_batch import HostBatch
from pgterm.training.plugins import UsersEstimator, logged_figures, packed_memory, users_function
from pgterm.usercode.plain_data import unpacked


def _is_users(config: RunConfig) -> bool:
    return bool(config.plugin and config.plugin.kind == "estimator")


class Estimating:
    """Calls any estimator for a run, and keeps the memory of the run's own."""

    def __init__(self, config: RunConfig, env: Environment) -> None:
        self._config, self._env = config, env
        self._memory = packed_memory(config.estimator, {})
        self._users: dict[str, UsersEstimator] = {}
        self.figures: dict[str, float | None] | None = None  # that a user's last logged

    def estimate(
        self,
        config: RunConfig,
        trajectories: Scans,
        rollout: RolloutBuffer,
        iteration: int,
        remember: bool = True,
    ) -> Estimate:
        """What this config's estimator makes of a batch. Without `remember`, it changes nothing."""
        if not config.method.on_host:
            return config.method.estimate(trajectories, config)
        batch = HostBatch(trajectories, rollout, self._env, self._config.group, iteration)
        if not _is_users(config):
            return config.method.estimate(batch, config)
        own = config.estimator == self._config.estimator
        batch.memory = unpacked(self._memory) if own else {}
        advantages, targets = self._function(config)(batch, config.estimator_args)
        self.figures = logged_figures(config.estimator, batch.log)
        if own and remember:
            self._memory = packed_memory(config.estimator, batch.memory)
        return Estimate(advantages, targets)

    def _function(self, config: RunConfig) -> UsersEstimator:
        if config.estimator not in self._users:
            function = users_function(config)
            assert isinstance(function, UsersEstimator)
            self._users[config.estimator] = function
        return self._users[config.estimator]

    def state(self) -> Arrays:
        """The memory of a user's estimator, as bytes."""
        return (
            {"estimator_memory": np.frombuffer(self._memory, np.uint8)}
            if _is_users(self._config)
            else {}
        )

    def restore(self, saved: Arrays) -> None:
        """Go back to what `state` gave."""
        if "estimator_memory" in saved:
            try:
                dict(unpacked(memory := saved["estimator_memory"].tobytes()))
            except (ValueError, TypeError, RecursionError) as error:
                raise DamagedCheckpoint("its estimator_memory cannot be read") from error
            self._memory = memory
