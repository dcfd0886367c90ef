"""Which rule names the λ that learns best? The grid and the rules were fixed before any was run.

python benchmarks/advice.py FOLDER

The truth is each λ's mean return over a run, on seeds 1 to 20. No rule sees those seeds. A rule is
right if it names a λ that Mann-Whitney's test cannot tell from the best, and what it gives up is
the gap to the best, as a share of the gap from the best to the worst. The lab takes the rule that
gives up least on the first four environments, and the other four are only reported.
"""

import functools
import pickle
import sys
from pathlib import Path

import numpy as np

import pgterm
from pgterm.features.variance import knockout
from pgterm.features.variance.records import Measurement, MeasureRequest
from pgterm.jobs.search import halving
from pgterm.stats.seeds import mann_whitney

LAMBDAS = (0.0, 0.5, 0.8, 0.9, 0.95, 0.98, 1.0)
SHARED = {"estimator": "gae", "normalize_advantages": True, "eval_batch_size": 0, "discount": 0.99}
FASTER = {"learning_rate": 0.01, "baseline_learning_rate": 0.02}
TO_CHOOSE_ON = {
    "CartPole-v1": {"n_iter": 40, "batch_size": 1000},
    "Acrobot-v1": {"n_iter": 40, "batch_size": 2000},
    "Pendulum-v1": {"n_iter": 150, "batch_size": 2000, "discount": 0.95, **FASTER},
    "InvertedPendulum-v5": {"n_iter": 40, "batch_size": 1000},
}
HELD_OUT = {
    "LunarLander-v3": {"n_iter": 100, "batch_size": 2000},
    "HalfCheetah-v5": {"n_iter": 80, "batch_size": 3000, "discount": 0.95, "learning_rate": 0.01},
    "Hopper-v5": {"n_iter": 80, "batch_size": 2000},
    "InvertedDoublePendulum-v5": {"n_iter": 80, "batch_size": 1000},
}
TRUE_SEEDS, OTHER_SEEDS, FIRST_OTHER = 20, 16, 101

RUNS_MEASURED = 3  # at λ = 0.95, each at these shares of its length
MOMENTS = (0.1, 0.5)
BRANCHES, BRANCH_AT = 6, 3  # for a quarter of the run
DRAWS = 200  # of the seeds of a race from the start, from the 16 others


def kept(compute):
    """Each result is kept in FOLDER, so that an interrupted grid goes on."""

    @functools.wraps(compute)
    def cached(env, *more):
        path = FOLDER / f"{compute.__name__}-{env}-{'-'.join(map(str, more))}.pickle"
        if not path.exists():
            path.write_bytes(pickle.dumps(compute(env, *more)))
        return pickle.loads(path.read_bytes())

    return cached


def options_of(env):
    return SHARED | {"env": env} | (TO_CHOOSE_ON | HELD_OUT)[env]


def swept(out, seeds, **options):
    """Each run's training returns, as [λ, seed, iteration]."""
    sessions = pgterm.sweep(vary={"gae_lambda": LAMBDAS}, seeds=seeds, out=FOLDER / out, **options)
    returns = np.array([each.columns()["train_return"] for each in sessions])
    return returns.reshape(seeds, len(LAMBDAS), -1).swapaxes(0, 1)


@kept
def curves(env, first, seeds):
    return swept(env, seeds, seed=first, **options_of(env))


def run_to_judge(env, index):
    return FOLDER / env / f"gae-lambda=0.95_seed={FIRST_OTHER + index}"


@kept
def measured(env, index, share):
    """Each λ's squared bias, variance and cosine, at one update."""
    update = int(share * options_of(env)["n_iter"])
    request = MeasureRequest(str(run_to_judge(env, index)), update, gae_lambdas=LAMBDAS, race=False)
    found = next(each for each in request.answer() if isinstance(each, Measurement))
    rows = [each for each in found.estimators if each.gae_lambda is not None]
    cosines = [each.cosine.value if each.cosine else np.nan for each in rows]
    return np.array([[x.bias_sq.value for x in rows], [x.variance.value for x in rows], cosines])


@kept
def branches(env, index):
    options = {"start_from": run_to_judge(env, index), "at": BRANCH_AT, "seed": 201 + 10 * index}
    return swept(f"{env}-{index}", BRANCHES, n_iter=options_of(env)["n_iter"] // 4, **options)


def judged(scores):
    """The lab's verdict on `scores`, which is [λ, seed]."""
    seen = {index: [] for index in range(len(scores))}
    for trials in halving([*seen], knockout.rounds(), lambda index, _: np.mean(seen[index])):
        seen.update({index: scores[index, : seed + 1] for index, seed, _ in trials})
    return knockout.verdict(seen)


@functools.cache
def drawn_from(env):
    others, dice = curves(env, FIRST_OTHER, OTHER_SEEDS), np.random.default_rng(0)
    drawn = [others[:, dice.permutation(OTHER_SEEDS)] for _ in range(DRAWS)]
    return drawn, [judged(each.mean(axis=2)) for each in drawn]


def candour(env):
    """How often the lab declines, and how often the best is its winner or is said to be tied."""
    best, (_, verdicts) = curves(env, 1, TRUE_SEEDS).mean(axis=(1, 2)).argmax(), drawn_from(env)
    return np.mean([(not x.decisive, best in (x.winner, *x.tied)) for x in verdicts], axis=0)


def picks(env):
    """By rule: the index of the λ that it names, each time that it is applied."""
    others, usual = curves(env, FIRST_OTHER, OTHER_SEEDS), LAMBDAS.index(0.95)
    runs, length = range(RUNS_MEASURED), others.shape[2]
    figures = [measured(env, index, share) for index in runs for share in MOMENTS]
    drawn, verdicts = drawn_from(env)
    return {
        "always 0.95": [usual],
        "least error": [(bias + variance).argmin() for bias, variance, _ in figures],
        "cosine": [usual if np.isnan(x).all() else np.nanargmax(x) for *_, x in figures],
        "error over 10 updates": [(bias + variance / 10).argmin() for bias, variance, _ in figures],
        "error over all updates": [(b + v / length).argmin() for b, v, _ in figures],
        "race of short branches": [branches(env, x).mean(axis=(1, 2)).argmax() for x in runs],
        "race of half runs": [x[:, :6, : length // 2].mean(axis=(1, 2)).argmax() for x in drawn],
        "knockout of whole runs": [each.winner for each in verdicts],
    }


def scores(env):
    """By rule: how often it is right, and the return and the share that it gives up."""
    truth = curves(env, 1, TRUE_SEEDS).mean(axis=2)
    means, best = truth.mean(axis=1), truth.mean(axis=1).argmax()
    right = np.array([mann_whitney(truth[best], each).p_value >= 0.05 for each in truth])
    cells = (f"{x:.0f}{'*' * tied}" for x, tied in zip(means, right.tolist(), strict=True))
    print(f"| {env} | {' | '.join(cells)} |", flush=True)
    lost = means[best] - means
    return {
        rule: (right[named].mean(), lost[named].mean(), lost[named].mean() / lost.max())
        for rule, named in picks(env).items()
    }


if __name__ == "__main__":
    FOLDER = Path(sys.argv[1]).absolute()
    FOLDER.mkdir(exist_ok=True)
    for envs in (TO_CHOOSE_ON, HELD_OUT):
        table = [*map(scores, envs)]
        for rule in table[0]:
            each = np.array([row[rule] for row in table])
            cells = " | ".join(f"{right:.0%}, {lost:.0f}" for right, lost, _ in each)
            print(f"| {rule} | {each[:, 0].mean():.0%} | {each[:, 2].mean():.1%} | {cells} |")
        for env in envs:
            said = "declines {:.0%}, names the best {:.0%}"
            print(f"{env}: {said.format(*candour(env))}")
