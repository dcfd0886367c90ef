"""Stable-Baselines3's PPO, on one thread. Its default networks are 2x64 tanh, as pgterm's are.

python sb3_ppo.py narrow|solve SEED
"""

import json
import sys
import time

import torch
from stable_baselines3 import PPO
from stable_baselines3.common import callbacks
from stable_baselines3.common.env_util import make_vec_env

workload, seed, judge = sys.argv[1], int(sys.argv[2]), None
torch.set_num_threads(1)
if workload == "narrow":  # its own defaults: 2,048 steps, and 10 epochs of 32 minibatches
    steps, model = 10_240, PPO("MlpPolicy", "HalfCheetah-v5", seed=seed, device="cpu")
else:  # settings that suit it on CartPole
    steps, model = (
        100_000,
        PPO(
            "MlpPolicy",
            make_vec_env("CartPole-v1", 8, seed),
            n_steps=32,
            batch_size=256,
            n_epochs=20,
            gamma=0.98,
            gae_lambda=0.8,
            learning_rate=lambda left: 1e-3 * left,
            clip_range=lambda left: 0.2 * left,
            seed=seed,
            device="cpu",
        ),
    )
    solved = callbacks.StopTrainingOnRewardThreshold(475)
    trials = make_vec_env("CartPole-v1", 20, seed + 10_000)
    judge = callbacks.EvalCallback(trials, solved, n_eval_episodes=20, eval_freq=256, verbose=0)

started = time.perf_counter()
model.learn(steps, judge)
report = {"env_steps": model.num_timesteps, "wall_s": time.perf_counter() - started}
print(json.dumps(report | {"eval_return": judge and judge.last_mean_reward}))
