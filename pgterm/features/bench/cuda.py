"""A GPU's rates under PPO on CartPole, for one run and for a group, beside this machine's CPU."""

import contextlib
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from msgspec.structs import replace

from pgterm.config import RunConfig, configure
from pgterm.kernels.compiler.jit import clock
from pgterm.kernels.compiler.thread_pool import ThreadPool
from pgterm.kernels.cuda.driver import SIMULATED
from pgterm.runs.run import checked_environment, thread_pool_of
from pgterm.training.cuda.group import Group
from pgterm.training.cuda.readiness import group_size
from pgterm.training.trainer import Trainer
from pgterm.training.turns import Trains


class Workload(NamedTuple):
    name: str
    runs: int
    options: dict[str, Any]


def _large(copies: int) -> Workload:
    options = {"num_envs": copies, "batch_size": 64 * copies, "epochs": 4, "minibatches": 4}
    return Workload(f"1 run of {copies:,} environments", 1, options)


WORKLOADS = [
    *map(_large, (64, 512, 4096)),
    Workload("1 run at PPO's defaults", 1, {}),
    *(Workload(f"{runs:,} runs at PPO's defaults", runs, {}) for runs in (16, 128, 1024)),
]
SECONDS = 1.0  # for each, on each device
if SIMULATED:  # a GPU's stand-in is so slow that it can only show that the measuring works
    _TINY = {"num_envs": 2, "batch_size": 4, "epochs": 1, "minibatches": 1, "n_layers": 0}
    WORKLOADS = [Workload("2 runs", 2, _TINY | {"ep_len": 2, "eval_batch_size": 0})]
    SECONDS = 0.0


class Rate(NamedTuple):
    """One measured workload on the GPU, and its ratio to what is named `beside` it."""

    name: str
    unit: str
    per_second: float
    beside: str
    ratio: float


def _steps_a_second(trainers: Sequence[Trains], batch_size: int, warming: int) -> float:
    """With evaluation, but no log and no checkpoints. The first iterations are not timed."""

    def iterate() -> None:
        for trainer in trainers:
            trainer.iterate()

    for _ in range(warming):
        iterate()
    began = clock()
    iterations = 0
    while not iterations or clock() - began < SECONDS:
        iterate()
        iterations += 1
    return iterations * len(trainers) * batch_size / (clock() - began)


def _on_gpu(config: RunConfig, runs: int) -> float:
    env = checked_environment(config)
    configs = [replace(config, seed=seed) for seed in range(runs)]
    configs = configs[: group_size(configs, env)]
    with contextlib.closing(Group(configs, env)) as group:
        members = [group.admit(Trainer(each, env, ThreadPool(1))) for each in configs]
        return _steps_a_second(members, config.batch_size, 1 if SIMULATED else 8)


def rates(threads: int | None) -> Iterator[Rate]:
    """A single run is set beside all the CPU's threads, and a group beside a run on each."""
    with contextlib.closing(thread_pool_of(threads)) as pool:
        for name, runs, options in WORKLOADS:
            config = configure(estimator="ppo", n_iter=10**9, **options)
            own = pool if runs == 1 else ThreadPool(1)
            trainer = Trainer(config, checked_environment(config), own)
            on_cpu = _steps_a_second([trainer], config.batch_size, 1) * min(runs, pool.size)
            on_gpu = _on_gpu(replace(config, device="cuda"), runs)
            yield Rate(name, "steps", on_gpu, "the CPU", on_gpu / on_cpu)
