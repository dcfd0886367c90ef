"""Handing a batch to an estimator: as its scans, or with all of its arrays."""

from typing import cast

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
    """Calls any estimator on a run's batches, and keeps the `batch.memory` of a user's."""

    def __init__(self, config: RunConfig, env: Environment) -> None:
        self._config, self._env = config, env
        self._memory = packed_memory(config.estimator, {})
        self._users: dict[str, UsersEstimator] = {}
        self.figures: dict[str, float | None] | None = None  # the latest `batch.log`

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
        is_the_runs = config.estimator == self._config.estimator
        batch.memory = unpacked(self._memory) if is_the_runs else {}
        if config.estimator not in self._users:
            self._users[config.estimator] = cast(UsersEstimator, users_function(config))
        estimate = self._users[config.estimator](batch, config.estimator_args)
        self.figures = logged_figures(config.estimator, batch.log)
        if is_the_runs and remember:
            self._memory = packed_memory(config.estimator, batch.memory)
        return estimate

    def state(self) -> Arrays:
        if not _is_users(self._config):
            return {}
        return {"estimator_memory": np.frombuffer(self._memory, np.uint8)}

    def restore(self, saved: Arrays) -> None:
        if "estimator_memory" in saved:
            memory = saved["estimator_memory"].tobytes()
            try:
                dict(unpacked(memory))
            except (ValueError, TypeError, RecursionError) as error:
                raise DamagedCheckpoint("its estimator_memory cannot be read") from error
            self._memory = memory
