"""How closely the compiled physics follows MuJoCo and Box2D, and whether its policies transfer.

python benchmarks/fidelity.py [ENV ...]
"""

import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np

import pgterm
from pgterm.envs.opening import open_environment
from pgterm.kernels.compiler.thread_pool import ThreadPool
from pgterm.store.checkpoints import load, saved_in
from pgterm.training.trainer import Trainer

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests/support"))

ENVS = ("InvertedPendulum", "InvertedDoublePendulum", "HalfCheetah", "Hopper", "Walker2d")
ENVS = (*(f"{name}-v5" for name in ENVS), "LunarLander-v3", "LunarLanderContinuous-v3")
STEPS, SCORED_STEPS = 10_000, 100_000  # in each kind of play; and on each stepper


def mean_return(id, stepper, folder):
    """The last policy's, with its standard error."""
    config = pgterm.configure(env=id, tuned=True, stepper=stepper)
    trainer = Trainer(config, open_environment(config), ThreadPool(1))
    trainer.restore_networks(load([*saved_in(Path(folder)).values()][-1]))
    returns = trainer.play(1, SCORED_STEPS).returns
    return f"{returns.mean():.1f} ± {returns.std(ddof=1) / len(returns) ** 0.5:.1f}"


def robot_errors(id, policy):
    from planar_reference import one_step_errors

    kinds = one_step_errors(id, STEPS), one_step_errors(id, STEPS, policy)
    kinds += (one_step_errors(id, STEPS, falling=True),)
    worst = ", ".join(f"{each.qvel.max():.0e}" for each in kinds)
    past, wrong = (
        sum((x.qvel > 1e-4).sum() for x in kinds),
        sum(x.wrong_ending.sum() for x in kinds),
    )
    return (
        f"worst qvel in play, gait and falls {worst}; {past} past 1e-4; {wrong:.0f} wrong endings"
    )


def lander_errors(id, policy):
    from lander_reference import one_step_errors

    kinds = (one_step_errors("Continuous" in id, 3 * STEPS // 2, each) for each in (None, policy))
    errors, _, flags, endings, *_ = np.concatenate([*kinds], axis=1)
    return (
        f"observation {np.percentile(errors, 99):.0e} at the 99th percentile, {errors.max():.0e} "
        f"at worst; {flags.sum():.0f} wrong flags; {endings.sum():.0f} wrong endings"
    )


def report(id):
    with tempfile.TemporaryDirectory() as folder:
        list(pgterm.train(pgterm.configure(env=id, tuned=True), folder, threads=1))
        policy = pgterm.load(folder).policy(seed=0)
        errors = (lander_errors if "Lunar" in id else robot_errors)(id, policy)
        ours, theirs = (mean_return(id, each, folder) for each in ("compiled", "gymnasium"))
    return f"{id}: {errors}. It scores {ours} here, and {theirs} in Gymnasium"


if __name__ == "__main__":
    with ProcessPoolExecutor() as pool:
        for line in pool.map(report, sys.argv[1:] or ENVS):
            print(line, flush=True)
