"""CartPole, with some arithmetic added to each step. It is --env busy:Busy-v0."""

import gymnasium
from gymnasium.envs.classic_control import CartPoleEnv


def work(loops):
    return sum(i * i for i in range(loops))


class Busy(CartPoleEnv):
    def __init__(self, loops):
        super().__init__()
        self.loops = loops

    def step(self, action):
        work(self.loops)
        return super().step(action)


gymnasium.register("Busy-v0", Busy, max_episode_steps=200)
