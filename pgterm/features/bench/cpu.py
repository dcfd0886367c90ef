"""This machine's rates, and their share of its multiply-add peak."""

import statistics
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from pgterm.config import configure
from pgterm.kernels.arrays import aligned_zeros
from pgterm.kernels.compiler.jit import clock
from pgterm.kernels.compiler.thread_pool import ThreadPool
from pgterm.kernels.nn import peak
from pgterm.kernels.nn.network import new_workspace
from pgterm.kernels.nn.sequences import NO_MEMORY
from pgterm.kernels.nn.shape import Hidden, Shape, affines
from pgterm.runs.run import checked_environment, thread_pool_of
from pgterm.training.models import Model
from pgterm.training.shapes import first_parameters, shapes
from pgterm.training.trainer import Trainer

_WIDE = {"estimator": "ppo", "num_envs": 64, "batch_size": 8192, "epochs": 4, "minibatches": 4}
WORKLOADS: dict[str, dict[str, Any]] = {
    "reward-to-go, CartPole": {"env": "CartPole-v0", "estimator": "reward-to-go"},
    "wide PPO, CartPole": {"env": "CartPole-v1", **_WIDE},
    "wide PPO, Pendulum": {"env": "Pendulum-v1", **_WIDE},
    "baseline, HalfCheetah": {"env": "HalfCheetah-v5", "estimator": "baseline", "batch_size": 4000},
}
_TURN_SECONDS = 0.1
_TURNS = 7

# Does some work, and returns how many items and floating-point operations that was.
Work = Callable[[], tuple[float, float]]


class Rate(NamedTuple):
    name: str
    threads: int
    unit: str
    per_second: float
    gflops: float  # of the networks' multiply-adds alone
    share_of_peak: float  # of as many cores as it has threads


def rates(threads: int | None = None) -> Iterator[Rate]:
    """The peak, the network's passes, then each workload on one thread and on all."""
    yield _measure("multiply-add peak", 1, "FLOP", _peak_work())
    yield _measure("2x64 forward and backward", 1, "samples", _network_work())
    for size in sorted({1, thread_pool_of(threads).size}):
        pool = ThreadPool(size)
        for name, options in WORKLOADS.items():
            yield _measure(name, size, "steps", _training_work(options, pool))
        pool.close()


def _measure(name: str, threads: int, unit: str, work: Work) -> Rate:
    """A core's speed drifts, so the peak is measured again beside each turn of the work."""
    at_peak = _peak_work()
    work()
    turns = [(*_per_second(work), _per_second(at_peak)[1]) for _ in range(_TURNS)]
    return Rate(
        name,
        threads,
        unit,
        per_second=statistics.median(items for items, _, _ in turns),
        gflops=statistics.median(flops for _, flops, _ in turns) / 1e9,
        share_of_peak=statistics.median(flops / most / threads for _, flops, most in turns),
    )


def _per_second(work: Work) -> tuple[float, float]:
    done = np.zeros(2)
    started = clock()
    while (seconds := clock() - started) < _TURN_SECONDS:
        done += work()
    return done[0] / seconds, done[1] / seconds


def _peak_work() -> Work:
    block = aligned_zeros(*peak.TILE_SHAPE)
    rounds = 1_000_000
    flops = 2.0 * block.size * rounds

    def work() -> tuple[float, float]:
        peak.multiply_add_in_registers(block, rounds)
        return flops, flops

    return work


def _pass_flops(shape: Shape) -> tuple[int, int]:
    """For one sample: forward, and backward, which needs no gradient for the inputs."""
    layers = [2 * each.products for each in affines(shape)]
    return sum(layers), sum(layers) + sum(layers[1:])


def _network_work() -> Work:
    shape = Shape(inputs=4, hidden=(Hidden("dense", 64),) * 2, outputs=2)
    model = Model(shape, ThreadPool(1))
    model.set_parameters(first_parameters(configure(), "policy", shape))
    network = model.network
    gradient = aligned_zeros(*network.weights.shape)
    workspace = new_workspace(network)
    rows = np.arange(16384)
    inputs = np.random.default_rng(0).standard_normal((len(rows), shape.inputs), np.float32)

    def work() -> tuple[float, float]:
        peak.forward_and_backward(network, workspace, inputs, NO_MEMORY, rows, gradient)
        return len(inputs), len(inputs) * sum(_pass_flops(shape))

    return work


def _training_work(options: dict[str, Any], pool: ThreadPool) -> Work:
    config = configure(eval_batch_size=0, **options)
    env = checked_environment(config)
    trainer = Trainer(config, env, pool)
    critic_passes = config.epochs if config.method.reuses_batch else config.baseline_gradient_steps
    passes = {"policy": config.passes, "critic": critic_passes}
    flops_per_step = 0
    for role, shape in shapes(config, env.spaces).items():
        forward, backward = _pass_flops(shape)
        flops_per_step += forward + passes[role] * (forward + backward)

    def work() -> tuple[float, float]:
        before = trainer.env_steps
        steps = trainer.iterate().env_steps - before
        return steps, steps * flops_per_step

    return work
