"""How well pgterm learns: each check trains over fixed seeds and prints what it reached.

python benchmarks/scores.py [CHECK or CHECK:ENV ...]
"""

import statistics
import sys
import tempfile

import numpy as np

import measuring
import pgterm
from pgterm.config.resolve import tuned_settings
from pgterm.features.train.draft import STARTING_SETTINGS, Draft
from speed import TRPO, TRPO_TASKS

COURSEWORK = {"time_limit": "terminal", "raw_actions": True}


def train(**options):
    with tempfile.TemporaryDirectory() as folder:
        return list(pgterm.train(pgterm.configure(**options), folder, threads=1))


def final_return(records, episodes=100):
    """The mean training return over the last iterations that hold this many episodes."""
    total = count = 0
    for record in reversed(records):
        total += (record.train_return or 0) * record.train_episodes
        count += record.train_episodes
        if count >= episodes:
            break
    return total / count


def first_reached(records, score):
    return next((r.env_steps for r in records if (r.eval_return or 0) >= score), None)


def show(label, values, note=""):
    listing = " ".join(f"{value:.4g}" for value in values)
    error = statistics.stdev(values) / len(values) ** 0.5
    print(f"{label}: {np.mean(values):.4g} ± {error:.3g} ({listing}) {note}", flush=True)


def cartpole(_):
    """The four variants' mean training return over the run, beside the reference's."""
    variants = [(False, False, 103), (True, False, 154), (False, True, 174), (True, True, 168)]
    for rtg, na, reference in variants:
        options = {"use_reward_to_go": rtg, "normalize_advantages": na, **COURSEWORK}
        runs = [train(env="CartPole-v0", n_iter=100, seed=s, **options) for s in range(1, 9)]
        means = [np.mean([record.train_return for record in run]) for run in runs]
        show("CartPole-v0" + " -rtg" * rtg + " -na" * na, means, f"reference {reference}")


def pendulum(_):
    """The coursework's best settings, then --tuned on seeds that played no part in tuning."""
    course = {"n_iter": 100, "batch_size": 1000, "eval_batch_size": 1000, "learning_rate": 0.02}
    course |= {"use_reward_to_go": True, "normalize_advantages": True}
    for name, options in (("coursework", course), ("--tuned", {"tuned": True})):
        runs = [train(env="InvertedPendulum-v4", seed=seed, **options) for seed in range(1, 11)]
        steps = [first_reached(run, 1000) for run in runs]
        reached = sum(step is not None and step <= 100_000 for step in steps)
        print(f"{name}: {reached} of 10 reach 1000 within 100k steps, at {steps}")
        fifths = [[r for r in run if r.env_steps > 0.8 * run[-1].env_steps] for run in runs]
        show("  last fifth, evaluation", [np.mean([r.eval_return for r in f]) for f in fifths])
        show("  last fifth, training", [final_return(fifth, np.inf) for fifth in fifths])


def cleanrl(only):
    """PPO with CleanRL's settings and budgets, beside its published score and spread."""
    classic = {"total_steps": 500_000, "learning_rate": 2.5e-4, "num_envs": 4, "batch_size": 512}
    classic |= {"epochs": 4, "minibatches": 4, "entropy_bonus": 0.01}
    classic |= {"normalize_observations": False, "normalize_rewards": False}
    robots = {"total_steps": 1_000_000, "num_envs": 1, "batch_size": 2048, "minibatches": 32}
    for env, settings, published in (
        ("CartPole-v1", classic, "490 ± 6"),
        ("Acrobot-v1", classic, "-86 ± 1"),
        ("InvertedPendulum-v4", robots, "963 ± 22"),
        ("HalfCheetah-v4", robots, "1443 ± 46"),
        ("Hopper-v5", robots, "2383 ± 272"),
        ("Walker2d-v5", robots, "2288 ± 572"),
    ):
        if only in ("", env):
            options = {
                "estimator": "ppo",
                "anneal_lr": True,
                "eval_batch_size": 0,
                "value_clip": 0.2,
            }
            runs = [train(env=env, seed=seed, **options, **settings) for seed in (1, 2, 3)]
            show(env, [final_return(run) for run in runs], f"published {published}")


def trpo(only):
    """The last policy in Gymnasium, after 410k steps. `peers/sb3_trpo.py` scores the peer alike."""
    for env, limit in TRPO_TASKS.items():
        if only in ("", env):
            scores = []
            for seed in (1, 2, 3):
                with tempfile.TemporaryDirectory() as folder:
                    line = f"train {TRPO} --env {env} --target-kl {limit} --seed {seed}"
                    measuring.pgterm(f"{line} --out {folder}")
                    scores.append(pgterm.evaluate(folder, 20).mean_return)
            show(env, scores)


def _each_environment(only, **options):
    for env in tuned_settings():
        if only in ("", env):
            runs = [train(env=env, seed=seed, **options) for seed in (1, 2, 3)]
            last = runs[0][-1]
            note = f"{last.env_steps:,} steps, {last.wall_s:.1f} s"
            show(env, [final_return(run, 20) for run in runs], note)


def tuned(only):
    """--tuned, on seeds that played no part in tuning."""
    _each_environment(only, tuned=True, eval_batch_size=0)


def defaults(only):
    """--estimator ppo with no other setting."""
    _each_environment(only, estimator="ppo", eval_batch_size=0)


def starts(only):
    """The whole run's return and its last tenth's: the command's defaults, then the TUI's."""
    draft = Draft()
    for draft.env in [only] if only else ["CartPole-v1", "Acrobot-v1", "InvertedPendulum-v5"]:
        for draft.choice in STARTING_SETTINGS:
            figures = []
            for config in (
                pgterm.configure(env=draft.env, estimator=draft.choice),
                *draft.configs(),
            ):
                runs = [train(config=config, seed=x, eval_batch_size=0) for x in range(1, 11)]
                returns = np.array([[each.train_return for each in run] for run in runs])
                figures.append(f"{returns.mean():.4g} and {returns[:, -10:].mean():.4g}")
            print(draft.env, draft.choice, " | ".join(figures), flush=True)


CHECKS = {
    check.__name__: check for check in (cartpole, pendulum, cleanrl, trpo, tuned, defaults, starts)
}

if __name__ == "__main__":
    for word in sys.argv[1:] or CHECKS:
        name, _, env = word.partition(":")
        print(f"== {name}: {CHECKS[name].__doc__}", flush=True)
        CHECKS[name](env)
