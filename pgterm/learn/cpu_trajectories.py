"""The scans that estimators ask for, on the CPU."""

from typing import NamedTuple

import numpy as np

from pgterm.kernels import scans
from pgterm.kernels.arrays import Bytes, Doubles


class CpuTrajectories(NamedTuple):
    rewards: Doubles
    endings: Bytes
    values: Doubles
    tails: Doubles
    discount: float

    def reward_to_go(self) -> Doubles:
        out = np.empty_like(self.rewards)
        scans.reward_to_go(self.rewards, self.endings, self.tails, self.discount, out)
        return out

    def whole_return(self) -> Doubles:
        out = self.reward_to_go()
        scans.repeat_first(self.endings, out)
        return out

    def n_step_return(self, n: int) -> Doubles:
        out = np.empty_like(self.rewards)
        scans.n_step(self.reward_to_go(), self.values, self.endings, self.discount, n, out)
        return out

    def gae(self, trace_decay: float) -> Doubles:
        out = np.empty_like(self.rewards)
        rewards, endings, values, tails, discount = self
        scans.gae(rewards, values, endings, tails, discount, trace_decay, out)
        return out
