"""What is checked before a run trains on a GPU: that it is new enough, has room, and is right."""

import numpy as np
from msgspec.structs import replace

from pgterm.config import RunConfig
from pgterm.envs.environment import Environment, open_environment
from pgterm.errors import RunError, UsageError, notice
from pgterm.kernels.cuda import device
from pgterm.kernels.cuda.device import SIMULATED
from pgterm.kernels.cuda.fused import layout_of
from pgterm.kernels.thread_pool import ThreadPool
from pgterm.training.cuda.collectors import MOST_WAVE_ROWS
from pgterm.training.cuda.layered import chunk_count
from pgterm.training.cuda.model import MOST_BLOCKS
from pgterm.training.cuda.snapshots import HELD
from pgterm.training.memory import longest_expected
from pgterm.training.models import shapes
from pgterm.training.trainer import Trainer

TOLERANCE = 2e-3  # of each array's largest entry
OLDEST_GPU = (7, 5)


def check_gpu() -> None:
    """Raise UsageError if the GPU or its driver is too old for CUDA 13. Both pass as available."""
    if (found := device.compute_capability()) < OLDEST_GPU:
        raise UsageError(
            f"this GPU ({device.name()}) has compute capability {found[0]}.{found[1]}, and CUDA 13 "
            f"needs {OLDEST_GPU[0]}.{OLDEST_GPU[1]} or more: use --device cpu"
        )
    if (version := device.driver_version()) and version[0] < 13:
        raise UsageError(
            f"the NVIDIA driver is for CUDA {version[0]}.{version[1]}, and pgterm needs CUDA 13: "
            "install driver 580 or later, or use --device cpu"
        )


def check_fits(config: RunConfig, env: Environment) -> None:
    """Raise UsageError, naming the option to lower, if the run cannot fit on the GPU."""
    spaces = env.spaces
    rows = config.batch_size + (0 if config.method.uses_lanes else longest_expected(config, env))
    tape_row = 4 * (2 * spaces.inputs + spaces.outputs + spaces.action_size) + 32
    needs = {
        "-b/--batch-size": rows * (2 * tape_row + 128 + 24 * config.passes),
        "-s/--layer-size": 0,
    }
    for shape in shapes(config, spaces).values():
        layout = layout_of(shape)
        chunks = MOST_BLOCKS if layout.fits else chunk_count(rows, layout.parameters)
        needs["-s/--layer-size"] += 4 * layout.parameters * (3 + 3 * HELD + chunks)
        if not layout.fits:
            needs["-b/--batch-size"] += 5 * rows * (2 * layout.features + 2 * shape.width)
    if env.runs_on_gpu and config.method.uses_lanes:
        needs["--num-envs"] = 4 * (1 + HELD) * config.lanes * env.time_limit * spaces.action_size
    elif env.runs_on_gpu:
        wave = max(min(MOST_WAVE_ROWS, 2 * rows * env.time_limit), env.time_limit)
        needs["--ep-len"] = 2 * tape_row * wave
    if (needed := sum(needs.values())) > (free := device.free_bytes()):
        raise UsageError(
            f"this run needs about {needed / 1e9:,.1f} GB on the GPU, and {free / 1e9:.1f} GB is "
            f"free: lower {max(needs, key=needs.__getitem__)}, or use --device cpu"
        )


def trial_config(config: RunConfig, env: Environment) -> RunConfig:
    """One small update of the same kind, by the very kernels that a built-in task will use."""
    stand_in = "Pendulum-v1" if env.spaces.gaussian else "CartPole-v1"
    built_in = config.plugin.like if config.plugin else config.estimator
    return replace(
        RunConfig(),
        env=stand_in if env.task else config.env,
        stepper=None if env.task else env.stepper,
        action_masks=config.action_masks,
        estimator={"trpo": "ppo-kl"}.get(built_in, built_in),  # whose kernels it uses, with Adam
        group_size=2,
        activation=config.activation,
        n_layers=config.n_layers,
        layer_size=config.layer_size,
        normalize_observations=config.normalize_observations,
        normalize_rewards=config.normalize_rewards,
        batch_size=12 if SIMULATED else 600,
        eval_batch_size=0,
        ep_len=5 if SIMULATED else 25,
        discount=0.9,
        n_step=2,
        target_kl=0.01 if built_in in ("trpo", "ppo-kl") else None,
        num_envs=2,
        epochs=1,
        minibatches=1,
        baseline_gradient_steps=1,
        device="cuda",
    )


def _after_one_update(config: RunConfig) -> dict[str, np.ndarray]:
    """Each network's gradient and step in one update. Adam's first moment holds the gradient."""
    trainer = Trainer(config, open_environment(config), ThreadPool(1))
    before, _, after = trainer.state(), trainer.iterate(), trainer.state()
    found = {"batch": after["counts"]}
    for role in trainer.models:
        gradient = found[f"{role}'s gradient"] = after[f"{role}_adam"][0]
        # A first step is the gradient's sign, which rounding can flip where it is tiny.
        found[f"{role}'s step"] = (after[role] - before[role]) * gradient
    return found


def check_kernels(config: RunConfig, env: Environment) -> None:
    """Raise UsageError unless a small update on the GPU agrees with the CPU's."""
    notice("Checking the GPU's kernels against the CPU's.")
    trial = trial_config(config, env)
    expected = _after_one_update(replace(trial, device="cpu"))
    try:
        found = _after_one_update(trial)
    except RunError as error:
        raise _disagreement(str(error)) from error
    except (UsageError, MemoryError):
        raise
    except Exception as error:  # the driver, the compiler and the linker each have their own kinds
        raise UsageError(
            f"this GPU ({device.name()}) cannot run the kernels, so nothing is trained: check that "
            f"its driver is for CUDA 13, or use --device cpu. It said: {error!r:.300}"
        ) from error
    for name, right in expected.items():
        if not (abs(found[name] - right) <= TOLERANCE * abs(right).max()).all():
            raise _disagreement(f"in the {name}")


def _disagreement(how: str) -> UsageError:
    return UsageError(
        f"on this GPU ({device.name()}) a trial update disagrees with the CPU's ({how}), so "
        "nothing is trained: use --device cpu, and please report it"
    )
