"""A bare loop of Gymnasium's CartPole-v1 steps, with actions that were drawn beforehand."""

import json
import random
import time

import gymnasium

env = gymnasium.make("CartPole-v1")
env.reset(seed=0)
actions = random.Random(0).choices((0, 1), k=100_000)
started = time.perf_counter()
for action in actions:
    _, _, terminated, truncated, _ = env.step(action)
    if terminated or truncated:
        env.reset()
print(json.dumps({"env_steps": len(actions), "wall_s": time.perf_counter() - started}))
