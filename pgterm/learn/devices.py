"""The learner and the collectors for a run's device. CUDA is imported only if asked for."""

import importlib
import platform
from typing import NamedTuple

from pgterm.config import RunConfig
from pgterm.envs.environment import Environment
from pgterm.envs.episodes import EpisodeCollector
from pgterm.envs.lanes import LaneCollector
from pgterm.envs.players import Players
from pgterm.errors import UsageError, require_extra
from pgterm.kernels import cpu
from pgterm.kernels.team import Team
from pgterm.learn.cpu import CpuLearner
from pgterm.learn.learner import Learner


class Equipment(NamedTuple):
    learner: Learner
    episodes: EpisodeCollector
    lanes: LaneCollector | None  # for PPO


def require_cuda() -> None:
    require_extra("cuda", "numba_cuda", "--device cuda")
    from numba import cuda

    if not cuda.is_available():
        raise UsageError(
            "--device cuda found no usable NVIDIA GPU: check that nvidia-smi shows one, with a "
            "driver for CUDA 13, or use --device cpu"
        )


def describe(config: RunConfig) -> dict[str, str]:
    """The hardware that a run's bits depend on."""
    found = {"cpu": f"{platform.machine()} {cpu.NAME} {cpu.TILING.name}"}
    if config.device == "cuda":
        from pgterm.kernels.cuda.device import name

        found |= {"gpu": name(), "numba-cuda": importlib.import_module("numba_cuda").__version__}
    return found


def equip(
    config: RunConfig, env: Environment, team: Team, learner: Learner | None = None
) -> Equipment:
    lanes = (config.num_envs, config.seed) if config.method.is_ppo else None
    if config.device == "cuda":
        from pgterm.learn.cuda.collectors import CudaEpisodes, CudaLanes
        from pgterm.learn.cuda.learner import CudaLearner

        learner = on_gpu = CudaLearner(config, env.spaces, team)
    learner = learner or CpuLearner(config, env.spaces, team)
    players = Players(env, learner.policy, config.raw_actions, team)
    if config.device == "cuda" and env.stepper == "compiled":
        return Equipment(
            learner,
            CudaEpisodes(players, on_gpu),
            CudaLanes(players, *lanes, on_gpu) if lanes else None,
        )
    return Equipment(
        learner, EpisodeCollector(players), LaneCollector(players, *lanes) if lanes else None
    )
