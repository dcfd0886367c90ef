"""The exercise as students write it in PyTorch: CartPole-v0, -n 100 -b 1000 -rtg -na.

python plain_torch.py SEED
"""

import json
import sys
import time

import gymnasium
import torch
from torch.distributions import Categorical
from torch.nn import Linear, Sequential, Tanh

seed = int(sys.argv[1])
torch.manual_seed(seed)
env = gymnasium.make("CartPole-v0")
env.reset(seed=seed)
policy = Sequential(Linear(4, 64), Tanh(), Linear(64, 64), Tanh(), Linear(64, 2))
adam = torch.optim.Adam(policy.parameters(), 5e-3)


@torch.no_grad()
def play(steps):
    """Whole episodes' observations, actions and rewards-to-go."""
    seen, taken, to_go = [], [], []
    while len(seen) < steps:
        observation, rewards, over = env.reset()[0], [], False
        while not over:
            seen.append(torch.as_tensor(observation))
            taken.append(Categorical(logits=policy(seen[-1])).sample())
            observation, reward, terminated, truncated, _ = env.step(int(taken[-1]))
            rewards.append(reward)
            over = terminated or truncated
        to_go.append(torch.tensor(rewards).flip(0).cumsum(0).flip(0))
    return torch.stack(seen), torch.stack(taken), torch.cat(to_go)


started, env_steps = time.perf_counter(), 0
for _ in range(100):
    observations, actions, returns = play(1000)
    advantages = (returns - returns.mean()) / (returns.std() + 1e-8)
    adam.zero_grad()
    (-Categorical(logits=policy(observations)).log_prob(actions) * advantages).mean().backward()
    adam.step()
    env_steps += len(actions)
    play(400)  # evaluation
print(json.dumps({"env_steps": env_steps, "wall_s": time.perf_counter() - started}))
