"""Time rejax's PPO on CartPole for many seeds at once, as its users run it on a GPU.

    python rejax_runs.py RUNS ENVS STEPS EPOCHS MINIBATCHES ITERATIONS [WIDTH]

Compiling is left out, and it neither logs nor evaluates. JAX multiplies in TF32 on a GPU, unless
JAX_DEFAULT_MATMUL_PRECISION=float32 is set.
"""

from __future__ import annotations

import json
import sys
import time
from collections.abc import Callable

import jax
from rejax import PPO


def prepare(
    runs: int,
    envs: int,
    steps: int,
    epochs: int,
    minibatches: int,
    iterations: int,
    width: int = 64,
) -> Callable[[], float]:
    """Compile, and return a function that trains and gives the steps a second of all the runs."""
    total = envs * steps * iterations
    algorithm = PPO.create(
        env="CartPole-v1",
        agent_kwargs={"activation": "tanh", "hidden_layer_sizes": (width, width)},
        total_timesteps=total,
        eval_freq=total,
        skip_initial_evaluation=True,
        num_envs=envs,
        num_steps=steps,
        num_epochs=epochs,
        num_minibatches=minibatches,
        learning_rate=1e-3,
        ent_coef=0.0,
        max_grad_norm=0.5,
    ).replace(eval_callback=lambda *_: ())
    keys = jax.random.split(jax.random.PRNGKey(0), runs)
    train, given = (jax.vmap(algorithm.train), keys) if runs > 1 else (algorithm.train, keys[0])
    compiled = jax.jit(lambda key: train(key)[0]).lower(given).compile()

    def rate() -> float:
        began = time.perf_counter()
        jax.block_until_ready(compiled(given))
        return runs * total / (time.perf_counter() - began)

    return rate


if __name__ == "__main__":
    rate = prepare(*map(int, sys.argv[1:]))
    print(json.dumps({"peer": "rejax", "steps_per_s": round(max(rate(), rate()))}))
