"""sb3-contrib's TRPO on one thread, with the settings of the Stable-Baselines3 zoo.

python sb3_trpo.py ENV STEPS TARGET_KL SEED
"""

import json
import sys
import time

import numpy as np
import torch
from sb3_contrib import TRPO
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.vec_env import VecNormalize

env, steps, target_kl, seed = sys.argv[1], int(sys.argv[2]), float(sys.argv[3]), int(sys.argv[4])
torch.set_num_threads(1)
training = VecNormalize(make_vec_env(env, 2, seed))
model = TRPO(
    "MlpPolicy",
    training,
    n_steps=1024,
    batch_size=128,
    n_critic_updates=20,
    learning_rate=1e-3,
    cg_max_steps=25,
    cg_damping=0.1,
    target_kl=target_kl,
    seed=seed,
    device="cpu",
)
started = time.perf_counter()
model.learn(steps)
report = {"env_steps": model.num_timesteps, "wall_s": time.perf_counter() - started}
trials = VecNormalize(make_vec_env(env, 10, seed + 10_000), training=False, norm_reward=False)
trials.obs_rms = training.obs_rms
returns, _ = evaluate_policy(model, trials, 20, deterministic=False, return_episode_rewards=True)
print(json.dumps(report | {"mean_return": float(np.mean(returns))}))
