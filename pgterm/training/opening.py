"""Choosing a run's collectors and its device. Gymnasium and CUDA are imported only if needed."""

from typing import TYPE_CHECKING, cast

from pgterm.config import RunConfig
from pgterm.envs.environment import Environment, Spaces
from pgterm.kernels.compiler.thread_pool import ThreadPool
from pgterm.training.collectors import Collectors, EpisodeCollector, FixedBatchCollector
from pgterm.training.devices import Device

if TYPE_CHECKING:
    from pgterm.envs.gym.environment import GymEnvironment


def open_collectors(env: Environment, config: RunConfig, pool: ThreadPool) -> Collectors:
    """The fastest collectors for this simulator, on an environment that starts afresh."""
    env.start_afresh()
    if env.simulator == "gymnasium":
        from pgterm.training.gym.collectors import python_collectors

        return python_collectors(cast("GymEnvironment", env), config, pool)
    episodes = EpisodeCollector(env, config, pool)
    if config.method.has_fixed_batches:
        return Collectors(FixedBatchCollector(env, config, pool), episodes)
    return Collectors(episodes, episodes)


def open_device(config: RunConfig, spaces: Spaces, pool: ThreadPool) -> Device:
    if config.device == "cpu":
        return Device(pool)
    from pgterm.training.cuda.device import CudaDevice

    return CudaDevice(config, spaces)
