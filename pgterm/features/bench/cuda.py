"""A GPU's rates, and the batch at which it overtakes the CPU."""

import contextlib
import statistics
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
from msgspec.structs import replace
from numba import cuda

from pgterm.config import RunConfig, configure
from pgterm.envs.environment import open_environment
from pgterm.kernels import losses
from pgterm.kernels.cuda import device
from pgterm.kernels.jit import clock
from pgterm.kernels.losses import Loss
from pgterm.kernels.thread_pool import ThreadPool
from pgterm.training.cuda.device import CudaTrajectories, PerStep
from pgterm.training.run import checked_environment, thread_pool_of
from pgterm.training.trainer import Trainer


class Sizes(NamedTuple):
    """How much work each measurement does."""

    rows: int = 2**20
    lanes: tuple[int, ...] = (8, 32, 128, 512, 2048, 4096)
    lane_steps: int = 64
    layer_size: int = 64
    passes: int = 4  # epochs, and minibatches in each
    turns: int = 5


# The simulator is a million times slower, and its figures only show that the measuring runs.
SIZES = (
    Sizes(rows=16, lanes=(2,), lane_steps=4, layer_size=2, passes=1, turns=1)
    if device.SIMULATED
    else Sizes()
)


class Rate(NamedTuple):
    """One measured workload on the GPU, and its ratio to what is named `beside` it."""

    name: str
    unit: str
    per_second: float
    beside: str
    ratio: float


def _seconds(work: Callable[[], object]) -> float:
    """The median, after a first go that compiles."""
    turns = []
    for _ in range(SIZES.turns + 1):
        began = clock()
        work()
        cuda.synchronize()
        turns.append(clock() - began)
    return statistics.median(turns[1:])


def _on_both(config: RunConfig, pool: ThreadPool) -> Iterator[Trainer]:
    for where in ("cuda", "cpu"):
        yield Trainer(own := replace(config, device=where), open_environment(own), pool)


def _passes(trainer: Trainer) -> Callable[[], object]:
    trajectories, samples = trainer.load(trainer.collect(), trainer.config)
    samples = samples._replace(targets=trainer.device.as_targets(trajectories.reward_to_go()))
    return lambda: trainer.policy.gradient(Loss(losses.POLICY_GRADIENT), samples)


def _iteration(trainer: Trainer) -> Callable[[], object]:
    """One iteration as a run makes it, with its evaluation and its checkpoint's snapshot."""
    return lambda: (trainer.iterate(), trainer.snapshot())


def _scan_rate() -> Rate:
    steps, scratch = 16 * SIZES.rows, device.Scratch()
    numbers, spare = device.upload(np.ones(steps)), device.empty(steps, dtype=np.float64)
    endings = device.upload((np.arange(steps) == steps - 1).astype(np.uint8))
    episode = CudaTrajectories(numbers, 1.0, endings, PerStep(numbers, scratch), numbers, 0.99)
    copied = 2 * 8 / _seconds(lambda: spare.copy_to_device(numbers))
    seconds = _seconds(lambda: (scratch.rewind(), episode.gae(0.95)))  # type: ignore[func-returns-value]
    # It must read rewards, values and endings, and write advantages.
    share = (3 * 8 + 1) / seconds / copied
    return Rate("GAE on one long episode", "steps", steps / seconds, "a copy's bandwidth", share)


def rates(threads: int | None) -> Iterator[Rate]:
    """The network's passes, a GAE scan, and then PPO at each number of lanes."""
    passes: dict[str, Any] = {"epochs": SIZES.passes, "minibatches": SIZES.passes}
    config = configure(estimator="ppo", layer_size=SIZES.layer_size, device="cuda", **passes)
    checked_environment(config).close()
    with contextlib.closing(thread_pool_of(threads)) as pool:
        large = replace(config, num_envs=SIZES.lanes[-1], batch_size=SIZES.rows)
        gpu, cpu = (_seconds(_passes(each)) for each in _on_both(large, pool))
        yield Rate("forward and backward", "samples", SIZES.rows / gpu, "the CPU", cpu / gpu)
        yield _scan_rate()
        for lanes in SIZES.lanes:
            wide = replace(config, num_envs=lanes, batch_size=lanes * SIZES.lane_steps)
            gpu, cpu = (_seconds(_iteration(each)) for each in _on_both(wide, pool))
            name = f"PPO, CartPole, {lanes:,} lanes"
            yield Rate(name, "steps", wide.batch_size / gpu, "the CPU", cpu / gpu)
