"""What is checked before a run trains on a GPU: that it is new enough, has room, and is right."""

import bisect
import contextlib
import dataclasses
import math
from collections.abc import Sequence
from importlib import metadata
from typing import Any

import numpy as np
from msgspec.structs import replace

from pgterm.config import RunConfig
from pgterm.config.layers import spell_layers
from pgterm.envs.environment import Environment
from pgterm.envs.opening import open_environment
from pgterm.errors import RunError, UsageError, notice
from pgterm.kernels.compiler import sharing
from pgterm.kernels.compiler.thread_pool import ThreadPool
from pgterm.kernels.cuda.driver import SIMULATED, DeviceArray, GpuError, gpu
from pgterm.kernels.cuda.product import TILE_ROWS
from pgterm.store.checkpoints import Arrays
from pgterm.training.cuda.buffers import Buffers
from pgterm.training.cuda.device import new_arrays
from pgterm.training.cuda.group import Group
from pgterm.training.devices import Device
from pgterm.training.foresight import kernels_of
from pgterm.training.grouping import joins_groups
from pgterm.training.memory import longest_expected
from pgterm.training.shapes import shapes
from pgterm.training.trainer import Trainer
from pgterm.training.turns import Trains

TOLERANCE, TF32_TOLERANCE = 2e-3, 3e-2  # of each array's largest entry
OLDEST_GPU = (7, 5)
LARGEST_GROUP = 2048  # by then any GPU is full, and the host is the limit
_USABLE = 0.9  # of the free memory, as kernels and their stacks need some
_TRIAL_SEEDS = (1, 2, 3)  # rounding may tip a draw to another action, but not in all of them

_passed: set[str] = set()


def check_gpu() -> None:
    """Raise UsageError if there is no GPU, or if it or its driver is too old for CUDA 13."""
    try:
        facts = gpu().facts
    except MemoryError as error:
        raise UsageError(
            "the GPU has no room for another process: stop one that nvidia-smi lists, or use "
            "--device cpu"
        ) from error
    except (GpuError, RuntimeError, OSError) as error:  # the last two, if there is no driver
        raise UsageError(
            "--device cuda found no usable NVIDIA GPU: check that nvidia-smi shows one, with a "
            "driver for CUDA 13, or use --device cpu"
        ) from error
    if facts.compute_capability < OLDEST_GPU:
        major, minor = facts.compute_capability
        raise UsageError(
            f"this GPU ({facts.name}) has compute capability {major}.{minor}, and CUDA 13 "
            f"needs {OLDEST_GPU[0]}.{OLDEST_GPU[1]} or more: use --device cpu"
        )
    major, minor = facts.cuda_version
    if major < 13:
        raise UsageError(
            f"the NVIDIA driver is for CUDA {major}.{minor}, and pgterm needs CUDA 13: "
            "install driver 580 or later, or use --device cpu"
        )


def bytes_needed(configs: Sequence[RunConfig], env: Environment) -> int:
    """How much of the GPU's memory these runs would take together."""
    config = configs[0]
    sizes = []

    def counted(*shape: int, dtype: Any = np.float32) -> DeviceArray:
        sizes.append(math.prod(shape) * np.dtype(dtype).itemsize)
        return DeviceArray(shape, dtype, address=-1)

    if joins_groups(config, env):
        Buffers(configs, env, counted)
    else:
        rows = config.batch_size + config.group * longest_expected(config, env)
        new_arrays(config, env.spaces, rows + rows // 8, counted)
    return sum(sizes)


def check_networks(config: RunConfig, env: Environment) -> None:
    """Raise UsageError unless the GPU's kernels can train the run's networks."""
    shape = shapes(config, env.spaces)["policy"]
    if not shape.is_dense:
        raise UsageError(
            f"a GPU trains only dense layers, and these are {spell_layers(shape.hidden)}: use "
            "--device cpu, or --layers such as 64-64"
        )
    if shape.head.means and shape.head.logits:
        raise UsageError("a GPU does not mix discrete and continuous actions: use --device cpu")


def check_fits(config: RunConfig, env: Environment) -> None:
    """Raise UsageError, naming the option to lower, if the run cannot fit on the GPU."""
    needed, free = bytes_needed([config], env), gpu().free_bytes()
    if needed <= _USABLE * free:
        return
    smallest = replace(config, batch_size=max(config.copies, config.minibatches))
    narrowest = replace(config, layer_size=1, layers="1" if config.layers else config.layers)
    needed_if_lowered = {
        "-b/--batch-size": bytes_needed([smallest], env),
        "--layers" if config.layers else "-s/--layer-size": bytes_needed([narrowest], env),
        "-eb/--eval-batch-size": bytes_needed([replace(config, eval_batch_size=0)], env),
        "--ep-len": bytes_needed([config], dataclasses.replace(env, time_limit=1)),
    }
    option = min(needed_if_lowered, key=needed_if_lowered.__getitem__)
    raise UsageError(
        f"this run needs about {needed / _USABLE / 1e9:,.1f} GB on the GPU, and {free / 1e9:.1f} "
        f"GB is free: lower {option}, or use --device cpu"
    )


def group_size(configs: Sequence[RunConfig], env: Environment) -> int:
    """How many of these runs to train first, so that all fit in the fewest groups of one size."""
    free = _USABLE * gpu().free_bytes()
    sizes = range(1, min(len(configs), LARGEST_GROUP) + 1)
    fitting = bisect.bisect(sizes, free, key=lambda size: bytes_needed(configs[:size], env))
    groups = math.ceil(len(configs) / max(fitting, 1))
    return math.ceil(len(configs) / groups)


def trial_config(config: RunConfig, env: Environment) -> RunConfig:
    """A run of one small update, which for a built-in task uses the same kernels as this run."""
    stand_in = "Pendulum-v1" if env.spaces.means else "CartPole-v1"
    estimator = config.plugin.like if config.plugin else config.estimator
    if estimator == "trpo":
        estimator = "ppo-kl"  # which has the same kernels, and takes Adam's steps
    copies = 2 if config.copies <= TILE_ROWS else TILE_ROWS + 1
    return replace(
        RunConfig(),
        env=stand_in if env.task else config.env,
        stepper=None if env.task else env.simulator,
        action_masks=config.action_masks,
        estimator=estimator,
        group_size=2,
        activation=config.activation,
        n_layers=config.n_layers,
        layer_size=config.layer_size,
        layers=config.layers,
        normalize_observations=config.normalize_observations,
        normalize_rewards=config.normalize_rewards,
        n_iter=1,
        batch_size=copies * math.ceil((12 if SIMULATED else 160) / copies),
        eval_batch_size=0,
        ep_len=5,
        discount=0.9,
        n_step=2,
        target_kl=0.01 if estimator == "ppo-kl" else None,
        num_envs=copies,
        epochs=1,
        minibatches=1,
        baseline_gradient_steps=1,
        device="cuda",
        tf32=config.tf32,
    )


def _after_one_update(trainer: Trains) -> Arrays:
    """Each network's gradient and step in one update. Adam's first moment holds the gradient."""
    before = trainer.snapshot()()
    trainer.iterate()
    after = trainer.snapshot()()
    found = {"batch": after["counts"]}
    for role in after.keys() & {"policy", "critic"}:
        gradient = after[f"{role}_adam"][0]
        found[f"{role}'s gradient"] = gradient
        # A first step is the gradient's sign, which rounding can flip where it is tiny.
        found[f"{role}'s step"] = (after[role] - before[role]) * gradient
    return found


def _disagreement(trial: RunConfig, in_group: bool, cores: int) -> str:
    """Where the GPU's update differs from the CPU's, if anywhere."""
    env = open_environment(trial)
    pool = ThreadPool(1)
    sharing.expect(lambda: kernels_of(trial, env), cores)  # while this core compiles the GPU's
    try:
        if in_group:
            with contextlib.closing(Group([trial], env)) as group:
                found = _after_one_update(group.admit(Trainer(trial, env, pool)))
        else:
            found = _after_one_update(Trainer(trial, env, pool))
    except RunError as error:
        return str(error)
    expected = _after_one_update(Trainer(trial, env, pool, Device(pool)))
    tolerance = TF32_TOLERANCE if trial.tf32 else TOLERANCE
    for name, right in expected.items():
        if not (abs(found[name] - right) <= tolerance * abs(right).max()).all():
            return f"in the {name}"
    return ""


def check_kernels(config: RunConfig, env: Environment, cores: int) -> None:
    """Raise UsageError unless a small update on the GPU agrees with the CPU's."""
    trial = trial_config(config, env)
    in_group = joins_groups(config, env)
    name = gpu().facts.name
    kind = repr((trial, in_group))
    if kind in _passed:
        return
    notice("Checking the GPU's kernels against the CPU's. The first time takes up to a minute.")
    try:
        for seed in _TRIAL_SEEDS:
            how = _disagreement(replace(trial, seed=seed), in_group, cores)
            if not how:
                _passed.add(kind)
                return
    except (UsageError, MemoryError):
        raise
    except GpuError as error:
        raise UsageError(
            f"this GPU ({name}) cannot run the kernels, so nothing is trained: check that its "
            f"driver is for CUDA 13, or use --device cpu. It said: {error!r:.300}"
        ) from error
    except Exception as error:  # the compiler and the linker each have their own kinds
        versions = (f"{x} {metadata.version(x)}" for x in ("numba-cuda", "numba", "numpy"))
        raise UsageError(
            f"the GPU's kernels do not compile with {', '.join(versions)}, so nothing is trained: "
            f"in pgterm's checkout, pip install '.[cuda]' gets versions that work together. It "
            f"said: {error!r:.300}"
        ) from error
    raise UsageError(
        f"on this GPU ({name}) a trial update disagrees with the CPU's ({how}), so nothing is "
        "trained: use --device cpu, and please report it"
    )
