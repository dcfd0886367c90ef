"""A GPU's rates, and the batch at which it overtakes the CPU."""

import statistics
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace
from numba import cuda

from pgterm.config import configure
from pgterm.envs.environment import open_environment
from pgterm.kernels import losses
from pgterm.kernels.cuda import device, scans
from pgterm.kernels.jit import clock
from pgterm.kernels.losses import Loss, Samples
from pgterm.training.cuda.model import CudaModel
from pgterm.training.models import new_models
from pgterm.training.run import checked_environment, thread_pool_of
from pgterm.training.trainer import Trainer


class Sizes(NamedTuple):
    """How much work each measurement does."""

    rows: int = 2**20
    lanes: tuple[int, ...] = (8, 32, 128, 512, 2048, 4096)
    lane_steps: int = 128
    layer_size: int = 64
    passes: int = 4  # epochs, and minibatches in each
    turns: int = 5


# The simulator is a million times slower, and its figures only show that the measuring runs.
SIZES = (
    Sizes(rows=64, lanes=(2,), lane_steps=4, layer_size=2, passes=1, turns=1)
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


def rates(threads: int | None) -> Iterator[Rate]:
    """The network's passes, a GAE scan, and then PPO at each number of lanes."""
    config = configure(estimator="ppo", layer_size=SIZES.layer_size, device="cuda")
    env, pool, rows = checked_environment(config), thread_pool_of(threads), SIZES.rows
    model, loss = (
        CudaModel(new_models(config, env.spaces, pool)["policy"]),
        Loss(losses.POLICY_GRADIENT),
    )
    actions, outputs, stds = (np.zeros(each, np.float32) for each in ((rows, 1), (rows, 2), (2, 2)))
    seen = np.random.default_rng(0).standard_normal((rows, 4), np.float32)
    samples = Samples(
        observations=seen,
        actions=actions,
        outputs=outputs,
        log_probabilities=actions.ravel(),
        stds=stds,
        choices=env.spaces.choices,
        targets=np.ones(rows),
    )
    there = device.upload_all(samples)._replace(targets=device.upload(np.ones(rows, np.float32)))
    order = device.upload(np.arange(rows))
    seconds = _seconds(lambda: model.accumulate_gradient(loss, there, order))
    yield Rate(
        "forward and backward",
        "samples",
        rows / seconds,
        "the CPU",
        _seconds(lambda: model.host.gradient(loss, samples)) / seconds,
    )

    numbers, spare = device.upload(np.ones(16 * rows)), device.empty(16 * rows, dtype=np.float64)
    endings = device.upload((np.arange(16 * rows) == 16 * rows - 1).astype(np.uint8))
    copied = 2 * 8 / _seconds(lambda: spare.copy_to_device(numbers))
    seconds = _seconds(lambda: scans.gae(numbers, numbers, endings, numbers, 0.99, 0.95))
    # It must read rewards, values and endings, and write advantages.
    yield Rate(
        "GAE on one long episode",
        "steps",
        16 * rows / seconds,
        "a copy's bandwidth",
        (3 * 8 + 1) / seconds / copied,
    )

    for lanes in SIZES.lanes:
        wide = replace(
            config,
            num_envs=lanes,
            batch_size=lanes * SIZES.lane_steps,
            epochs=SIZES.passes,
            minibatches=SIZES.passes,
            eval_batch_size=0,
        )
        both = wide, replace(wide, device="cpu")
        gpu, cpu = (_seconds(Trainer(each, open_environment(each), pool).iterate) for each in both)
        yield Rate(
            f"PPO, CartPole, {lanes:,} lanes",
            "steps",
            wide.batch_size / gpu,
            "the CPU",
            cpu / gpu,
        )
    pool.close()
