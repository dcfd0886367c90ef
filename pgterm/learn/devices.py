"""The learner and the collectors for a run's device. CUDA is imported only if asked for."""

import importlib
import platform
from typing import TYPE_CHECKING, NamedTuple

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

if TYPE_CHECKING:
    from pgterm.envs.gym_collectors import Copies


class Equipment(NamedTuple):
    learner: Learner
    episodes: EpisodeCollector
    evaluation: EpisodeCollector  # whose episodes never change those of training
    lanes: LaneCollector | None  # for PPO
    copies: "Copies | None" = None  # for a user's environment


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
    env.start_afresh()
    players = Players(env, learner.policy, config, team)
    if env.stepper == "gymnasium":
        return _in_python(learner, players, lanes)
    if config.device == "cuda" and env.stepper == "compiled":
        waves = CudaEpisodes(players, on_gpu)
        return Equipment(learner, waves, waves, lanes and CudaLanes(players, *lanes, on_gpu))
    episodes = EpisodeCollector(players)
    return Equipment(learner, episodes, episodes, lanes and LaneCollector(players, *lanes))


def _in_python(learner: Learner, players: Players, lanes: tuple[int, int] | None) -> Equipment:
    from pgterm.envs.gym_collectors import Copies, PythonEpisodes, PythonLanes
    from pgterm.envs.gym_stepper import GymnasiumDynamics

    dynamics = players.env.dynamics
    assert isinstance(dynamics, GymnasiumDynamics)
    evaluation = PythonEpisodes(players, dynamics, aside=True)
    return Equipment(
        learner,
        evaluation if lanes else PythonEpisodes(players, dynamics, aside=False),
        evaluation,
        lanes and PythonLanes(players, *lanes, dynamics),
        Copies(dynamics) if players.env.task else None,
    )
