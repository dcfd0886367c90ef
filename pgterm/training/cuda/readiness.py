"""What is checked before a run trains on a GPU: that it fits, and that the kernels are right."""

import numpy as np
from msgspec.structs import replace

from pgterm.config import RunConfig
from pgterm.envs.environment import Environment, open_environment
from pgterm.errors import RunError, UsageError, notice
from pgterm.kernels.cuda import device
from pgterm.kernels.cuda.device import SIMULATED
from pgterm.kernels.network import matrix_shape
from pgterm.kernels.thread_pool import ThreadPool
from pgterm.training.cuda.collectors import MOST_WAVE_ROWS
from pgterm.training.cuda.model import chunk_count
from pgterm.training.memory import longest_expected
from pgterm.training.models import shapes
from pgterm.training.trainer import Trainer

TOLERANCE = 2e-3  # of each array's largest entry


def check_fits(config: RunConfig, env: Environment) -> None:
    """Raise UsageError, naming the option to lower, if the run cannot fit on the GPU."""
    spaces = env.spaces
    rows = config.batch_size + (0 if config.method.uses_lanes else longest_expected(config, env))
    tape_row = 4 * (2 * spaces.inputs + spaces.outputs + spaces.action_size) + 32
    needs = {
        "-b/--batch-size": rows * (2 * tape_row + 96 + 8 * config.passes),
        "-s/--layer-size": 0,
    }
    for shape in shapes(config, spaces).values():
        size = int(np.prod(matrix_shape(shape)))
        per_row = shape.inputs + (shape.depth + 2) * shape.width + 3 * shape.outputs + 6
        needs["-b/--batch-size"] += 5 * rows * per_row
        needs["-s/--layer-size"] += 4 * size * (4 + chunk_count(rows, size))
    if env.runs_on_gpu:
        longest = max(rows, config.eval_batch_size) * env.time_limit
        needs["--ep-len"] = tape_row * max(min(MOST_WAVE_ROWS, 2 * longest), env.time_limit)
    if (needed := sum(needs.values())) > (free := device.free_bytes()):
        raise UsageError(
            f"this run needs about {needed / 1e9:,.1f} GB on the GPU, and {free / 1e9:.1f} GB is "
            f"free: lower {max(needs, key=needs.__getitem__)}, or use --device cpu"
        )


def trial_config(config: RunConfig, env: Environment) -> RunConfig:
    """One small update of the same kind. On hardware it spans several tiles and blocks."""
    stand_in = "Pendulum-v1" if env.spaces.gaussian else "CartPole-v1"
    built_in = config.plugin.like if config.plugin else config.estimator
    return replace(
        RunConfig(),
        env=config.env if env.runs_on_gpu else stand_in,
        estimator={"trpo": "ppo-kl"}.get(built_in, built_in),  # whose kernels it uses, with Adam
        group_size=2,
        activation=config.activation,
        n_layers=1 if SIMULATED else 2,
        layer_size=3 if SIMULATED else 70,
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
    """Adam's first moments are then the gradients, so they vouch for all that led to them."""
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
    notice("Compiling the GPU's kernels, and checking them against the CPU's.")
    trial = trial_config(config, env)
    expected = _after_one_update(replace(trial, device="cpu"))
    try:
        found = _after_one_update(trial)
    except RunError as error:
        raise _disagreement(str(error)) from error
    for name, right in expected.items():
        if not (abs(found[name] - right) <= TOLERANCE * abs(right).max()).all():
            raise _disagreement(f"in the {name}")


def _disagreement(how: str) -> UsageError:
    return UsageError(
        f"on this GPU ({device.name()}) a trial update disagrees with the CPU's ({how}), so "
        "nothing is trained: use --device cpu, and please report it"
    )
