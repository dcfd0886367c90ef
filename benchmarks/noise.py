"""The gradient's variance as runs log it.

python benchmarks/noise.py lab     beside the variance lab's, for five estimators
python benchmarks/noise.py cost    training's time with it, over its time without
python benchmarks/noise.py race    the signal's share in the TUI's default race
"""

import contextlib
import itertools
import math
import statistics
import sys
import tempfile
import time
from pathlib import Path
from unittest import mock

import numpy as np

import pgterm
from pgterm.features.train.draft import CLASSIC_RACE, Draft
from pgterm.features.variance.records import MeasureRequest
from pgterm.kernels.compiler.thread_pool import ThreadPool
from pgterm.kernels.nn.descent import NO_CUTS
from pgterm.runs.run import checked_environment
from pgterm.stats.seeds import mann_whitney
from pgterm.store.columns import SIGNAL_WINDOW, signal_share
from pgterm.training.noise import Noise
from pgterm.training.trainer import Trainer

ESTIMATORS = ("reinforce", "reward-to-go", "baseline", "actor-critic", "gae")
UPDATE, BATCHES = 10, 400
WORKLOADS = {
    "CartPole, reward-to-go": {"estimator": "reward-to-go", "n_iter": 60},
    "CartPole, gae": {"estimator": "gae", "n_iter": 40},
    "CartPole, batches of 100": {"estimator": "reinforce", "batch_size": 100, "n_iter": 200},
    "CartPole, ppo": {"estimator": "ppo", "n_iter": 10},
    "wide ppo": {"estimator": "ppo", "num_envs": 64, "batch_size": 8192, "epochs": 4, "n_iter": 6},
    "one epoch of ppo": {"estimator": "ppo", "epochs": 1, "n_iter": 30},
    "Pendulum, grpo": {"env": "Pendulum-v1", "estimator": "grpo", "n_iter": 10},
    "Pendulum, trpo": {"env": "Pendulum-v1", "estimator": "trpo", "n_iter": 10},
    "memory": {"env": "CartPoleNoVel-v1", "estimator": "ppo", "layers": "gru64-64", "n_iter": 3},
}


def lab():
    """Each estimator's log is of one update, in many branches from the same networks."""
    for env in ("FrozenLake-v1", "CartPole-v1"):
        with tempfile.TemporaryDirectory() as folder:
            parent = Path(folder, "parent")
            options = {"env": env, "estimator": "gae", "discount": 0.99, "eval_batch_size": 0}
            list(pgterm.train(pgterm.configure(n_iter=UPDATE + 1, **options), parent))
            request = MeasureRequest(str(parent), UPDATE, batches=BATCHES, race=False)
            *_, measured = request.answer()
            rows = {(x.name.split()[0], x.gae_lambda): x.variance for x in measured.estimators}
            gaps = []
            for name in ESTIMATORS:
                logged = []
                for seed in range(BATCHES):
                    out = Path(folder, f"{name}-{seed}")
                    branch = {"start_from": parent, "at": UPDATE, "seed": 1000 + seed}
                    config = pgterm.configure(estimator=name, n_iter=1, **branch)
                    [record] = pgterm.train(config, out)
                    logged.append(record.gradient_variance)
                theirs = rows[name, config.gae_lambda if name == "gae" else None]
                gaps.append(statistics.mean(logged) / theirs.value - 1)
                print(
                    f"{env} {name}: logged {statistics.mean(logged):.4g}, the lab's "
                    f"{theirs.value:.4g} [{theirs.low:.4g}, {theirs.high:.4g}]: {gaps[-1]:+.1%}"
                )
            print(f"{env}: {np.abs(gaps).mean():.1%} apart on average", flush=True)


def cost(turns=15):
    unmeasured = {
        "cuts_among": lambda _: NO_CUTS,
        "noise_apart": lambda *_: Noise(math.nan, math.nan),
    }
    for name, options in WORKLOADS.items():
        config = pgterm.configure(**options)
        trainer = Trainer(config, checked_environment(config), ThreadPool(1))
        start, seconds = trainer.state(), {True: [], False: []}
        for is_measured in [True, False] * (int(turns) + 1):
            trainer.restore(start)
            patch = mock.patch.multiple("pgterm.training.trainer", **unmeasured)
            with contextlib.nullcontext() if is_measured else patch:
                began = time.perf_counter()
                for _ in range(config.n_iter):
                    trainer.iterate()
                seconds[is_measured].append(time.perf_counter() - began)
        ratios = np.divide(seconds[True], seconds[False])[1:]
        print(f"{name}: {np.median(ratios) - 1:+.1%}", flush=True)


def race():
    draft = Draft()
    draft.marked = [*CLASSIC_RACE]
    print(draft.command())
    shares, returns = {name: [] for name in CLASSIC_RACE}, {name: [] for name in CLASSIC_RACE}
    for config in draft.configs():
        with tempfile.TemporaryDirectory() as folder:
            records = list(pgterm.train(config, Path(folder, "run")))
        noise = np.array([[x.gradient_signal, x.gradient_variance] for x in records], float).T
        shares[config.estimator].append(signal_share(*noise))
        returns[config.estimator].append(np.mean([x.train_return for x in records]))
    for name in CLASSIC_RACE:
        at = [f"{np.nanmean(shares[name], axis=0)[i]:.2f}" for i in (4, 9, 19, 39, -1)]
        print(f"{name}: signal after 5, 10, 20, 40 and all updates", *at, end="; ")
        print(f"mean return {np.mean(returns[name]):.0f}")
    early = {name: np.array(x)[:, SIGNAL_WINDOW - 1] for name, x in shares.items()}
    for worse, better in itertools.pairwise(CLASSIC_RACE):
        print(f"{better} over {worse}:", mann_whitney(early[better], early[worse]))


if __name__ == "__main__":
    what, *words = sys.argv[1:]
    {each.__name__: each for each in (lab, cost, race)}[what](*words)
