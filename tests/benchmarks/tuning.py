"""The search behind --tuned: random settings for PPO, thinned by successive halving.

    python tests/benchmarks/tuning.py [ENV ...]

It prints a table for pgterm/config/tuned.toml. The preset that is there now takes part in every
round, and sets the budget of steps. Seeds start at 101, so `scores.py tuned` is a fair test.
"""

import json
import random
import statistics
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor

import pgterm
from pgterm.config.resolve import tuned_settings
from pgterm.envs.catalogue import CATALOGUE, Box

ROUNDS = ((27, 1), (8, 3), (2, 8))  # how many new candidates are left, and each one's seeds by then
CHOICES = {
    "learning_rate": (2e-4, 3e-4, 5e-4, 1e-3, 2e-3),
    "discount": (0.97, 0.98, 0.99, 0.995, 0.998),
    "gae_lambda": (0.85, 0.9, 0.95, 0.98),
    "batch_size": (1024, 2048, 4096),
    "epochs": (5, 10),
    "minibatches": (4, 8, 16, 32),
    "clip": (0.15, 0.2, 0.3),
    "activation": ("tanh", "relu"),
}
CONTINUOUS = {"log_std_init": (-1.5, -1.0, -0.5, 0.0), "entropy_bonus": (0.0, 0.0, 0.002)}
DISCRETE = {"entropy_bonus": (0.0, 0.003, 0.01, 0.03)}


def score(env, settings, seed):
    """The mean return of the training episodes in the run's last fifth."""
    config = pgterm.configure(env=env, seed=seed, eval_batch_size=0, **settings)
    with tempfile.TemporaryDirectory() as folder:
        records = list(pgterm.train(config, folder, threads=1))
    late = [each for each in records[len(records) * 4 // 5 :] if each.train_episodes]
    returns, weights = [x.train_return for x in late], [x.train_episodes for x in late]
    return statistics.fmean(returns, weights) if late else -1e9


def candidates(env, current):
    """The current preset first. Each of the rest draws about half of its settings anew."""
    draw = random.Random(env)
    choices = CHOICES | (CONTINUOUS if isinstance(CATALOGUE[env].actions, Box) else DISCRETE)
    yield current
    for _ in range(ROUNDS[0][0]):
        yield current | {k: draw.choice(v) for k, v in choices.items() if draw.random() < 0.6}


def search(env, pool):
    field = [(settings, []) for settings in candidates(env, tuned_settings()[env])]
    for size, seeds in ROUNDS:
        if field[0][1]:
            field[1:] = sorted(field[1:], key=lambda each: -statistics.fmean(each[1]))[:size]
        runs = [
            (scores, pool.submit(score, env, settings, 101 + seed))
            for settings, scores in field
            for seed in range(len(scores), seeds)
        ]
        for scores, run in runs:
            scores.append(run.result())
    means = [statistics.fmean(scores) for _, scores in field]
    error = statistics.stdev(field[0][1]) / len(field[0][1]) ** 0.5
    best = means.index(max(means)) if max(means) > means[0] + error else 0
    print(
        f"[{env}]  # {means[best]:.4g}, where the current preset has {means[0]:.4g} ± {error:.2g}"
    )
    for name, value in field[best][0].items():
        print(f"{name} = {json.dumps(value)}")
    print(flush=True)


if __name__ == "__main__":
    with ProcessPoolExecutor() as workers:
        for name in sys.argv[1:] or tuned_settings():
            search(name, workers)
