"""Two tasks as users write them, for `tuning.py`: one compiled, and one in plain Python."""

import math

import gymnasium
import numpy as np


class Drone:
    """The example of docs/guide/compiled.md."""

    state_size = 3
    observation_size = 2
    actions = [(0.0, 20.0)]  # noqa: RUF012
    time_limit = 100

    def reset(self, state, random):
        state[0] = 2.0
        state[2] = random.uniform(1, 4)

    def observe(self, state, observation):
        observation[0] = state[2] - state[0]
        observation[1] = state[1]

    def step(self, state, action, random):
        state[1] += 0.05 * (action[0] - 9.8 + random.normal(0, 2))
        state[0] += 0.05 * state[1]
        return math.exp(-abs(state[2] - state[0])), state[0] < 0


class Bakery(gymnasium.Env):
    """Order loaves two days ahead, for a demand that follows the week. A fifth go stale a night."""

    observation_space = gymnasium.spaces.Box(-1, 100, (5,))
    action_space = gymnasium.spaces.Discrete(13)

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        self.day, self.stock, self.ordered = 0, 5, [0, 0]
        return self.observe(), {}

    def observe(self):
        week = 2 * math.pi * self.day / 7
        return np.array([self.stock, *self.ordered, math.sin(week), math.cos(week)], np.float32)

    def step(self, action):
        self.stock += self.ordered.pop(0)
        self.ordered.append(int(action))
        demand = self.np_random.poisson(5 + 4 * math.sin(2 * math.pi * self.day / 7))
        sold = min(self.stock, demand)
        self.stock = int(0.8 * (self.stock - sold))
        self.day += 1
        return self.observe(), 2.0 * sold - float(action), False, self.day == 56, {}
