"""Optuna tunes Stable-Baselines3's PPO on the Drone, much as RL Zoo does, on two cores.

python sb3_optuna.py SECONDS STEPS SEEDS

It has TPE, a median pruner and pgterm's ranges, and normalises as pgterm does. All its time goes
to the search. It prints the winner's settings, and its final return on each fresh seed.
"""

import json
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import gymnasium
import numpy as np
import optuna
import torch
from optuna.storages.journal import JournalFileBackend, JournalStorage
from stable_baselines3 import PPO
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.vec_env import VecNormalize

sys.path.append(str(Path(__file__).parents[1]))
from own_tasks import Drone

SECONDS, STEPS, SEEDS = map(int, sys.argv[1:])
CORES, ENVS = 2, 8


class GymDrone(gymnasium.Env):
    """With its actions in units of their bounds, as pgterm reads them."""

    observation_space = gymnasium.spaces.Box(-np.inf, np.inf, (2,), np.float64)
    action_space = gymnasium.spaces.Box(-1, 1, (1,))
    drone = Drone()

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        self.state, self.age = [0.0] * 3, 0
        self.drone.reset(self.state, self.np_random)
        return self.observe(), {}

    def observe(self):
        self.drone.observe(self.state, observation := np.zeros(2))
        return observation

    def step(self, action):
        reward, fell = self.drone.step(self.state, [10 + 10 * float(action[0])], self.np_random)
        self.age += 1
        return self.observe(), reward, fell, self.age == Drone.time_limit, {}


def final_return(chosen, seed, trial=None):
    """The mean return of the episodes that end in the run's last tenth."""
    torch.set_num_threads(1)
    rate, batch = chosen["rate"], 2 ** chosen["log2_batch"]
    model = PPO(
        "MlpPolicy",
        VecNormalize(make_vec_env(GymDrone, ENVS, ENVS * seed), gamma=1 - chosen["gamma_gap"]),
        learning_rate=(lambda left: rate * max(left, 0)) if chosen["anneal"] else rate,
        n_steps=batch // ENVS,
        batch_size=batch >> chosen["log2_minibatches"],
        n_epochs=chosen["epochs"],
        gamma=1 - chosen["gamma_gap"],
        gae_lambda=1 - chosen["lambda_gap"],
        clip_range=chosen["clip"],
        ent_coef=chosen["entropy"],
        policy_kwargs={"log_std_init": chosen["log_std"]},
        seed=seed,
        device="cpu",
    )
    tenths = [[] for _ in range(10)]

    def watch(local, _):
        tenth = min(10 * model.num_timesteps // STEPS, 9)
        returns = [info["episode"]["r"] for info in local["infos"] if "episode" in info]
        if trial and returns and tenth and not tenths[tenth] and tenths[tenth - 1]:
            trial.report(np.mean(tenths[tenth - 1]), tenth)
            if trial.should_prune():
                raise optuna.TrialPruned
        tenths[tenth] += returns
        return True

    model.learn(STEPS, watch)
    return float(np.mean(tenths[-1]))


def objective(trial):
    trial.suggest_float("rate", 1e-4, 1e-2, log=True)
    trial.suggest_float("gamma_gap", 0.001, 0.1, log=True)
    trial.suggest_float("lambda_gap", 0.01, 0.3, log=True)
    trial.suggest_float("entropy", 1e-4, 0.1, log=True)
    trial.suggest_int("epochs", 3, 15)
    trial.suggest_float("clip", 0.1, 0.4)
    trial.suggest_categorical("anneal", [True, False])
    trial.suggest_float("log_std", -1.5, 0.5)
    trial.suggest_int("log2_minibatches", 1, 4)
    trial.suggest_int("log2_batch", 9, 11)
    return final_return(trial.params, 1000 + trial.number, trial)


def study_in(path, seed):
    return optuna.create_study(
        storage=JournalStorage(JournalFileBackend(path)),
        study_name="drone",
        load_if_exists=True,
        direction="maximize",
        sampler=optuna.samplers.TPESampler(seed=seed, multivariate=True),
        pruner=optuna.pruners.MedianPruner(n_startup_trials=5, n_warmup_steps=3),
    )


def search(path, seed):
    study_in(path, seed).optimize(objective, timeout=SECONDS, catch=ValueError)


if __name__ == "__main__":
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    with tempfile.TemporaryDirectory() as folder, ProcessPoolExecutor(CORES) as pool:
        path, began = str(Path(folder, "study")), time.monotonic()
        study = study_in(path, 0)
        list(pool.map(search, [path] * CORES, range(CORES)))
        report = {"seconds": time.monotonic() - began, "trials": len(study.trials)}
        best = study.best_params
        finals = list(pool.map(final_return, [best] * SEEDS, range(101, 101 + SEEDS)))
        print(json.dumps(report | {"settings": best, "finals": finals}))
