"""rejax's PPO on the wide workload, as one compiled program. Compiling is not timed.

python rejax_ppo.py ENV LEARNING_RATE
"""

import json
import sys
import time

import jax
from rejax import PPO

STEPS = 524_288

ppo = PPO.create(
    env=sys.argv[1],
    learning_rate=float(sys.argv[2]),
    agent_kwargs={"hidden_layer_sizes": (64, 64), "activation": "tanh"},
    num_envs=64,
    num_steps=128,
    num_epochs=4,
    num_minibatches=4,
    max_grad_norm=0.5,
    ent_coef=0.0,
    total_timesteps=STEPS,
    eval_freq=STEPS,
    skip_initial_evaluation=True,
).replace(eval_callback=lambda *_: ())
key = jax.random.PRNGKey(0)
program = jax.jit(ppo.train).lower(key).compile()
started = time.perf_counter()
state, _ = jax.block_until_ready(program(key))
print(json.dumps({"env_steps": int(state.global_step), "wall_s": time.perf_counter() - started}))
