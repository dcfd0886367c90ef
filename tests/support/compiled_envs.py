"""Compiled environments as users write them, rightly and wrongly."""

import math

import numba
import numpy as np


class Dock:
    """Steer a boat to a buoy that is somewhere on a line, in any units."""

    state_size = observation_size = 2
    time_limit = 20

    def __init__(self, reach=1.0):
        self.reach, self.actions, self._marks = reach, [(0, 4 * reach)], [-1.0, 1.0]

    def reset(self, state, random):
        state[1] = self._marks[random.integers(2)] * random.uniform(1, 2)

    def observe(self, state, observation):
        observation[:] = 1e9 + self.reach * state

    def step(self, state, action, random):
        state[0] += (action[0] / self.reach - 2) / 4 + random.normal(scale=0.01)
        return -self.miss(state), abs(state[0]) > 4

    def miss(self, state):
        return _length(state[:1] - state[1:])


@numba.njit
def _length(vector):
    return math.sqrt((vector**2).sum())


class Counter:
    state_size, observation_size, actions, time_limit = 1, 1, 3, 5

    def reset(self, state, random):
        pass

    def observe(self, state, observation):
        observation[0] = state[0]

    def step(self, state, action, random):
        state[0] += action
        return action, state[0] >= 6


class Forgetful(Counter):
    def step(self, state, action, random):
        self.last = action
        return 0.0, False


def plain(x):
    return x


class Undecorated(Counter):
    def step(self, state, action, random):
        return plain(1.0), False


class Unseeded(Counter):
    def reset(self, state, random):
        state[0] = np.random.random()


class Overrun(Counter):
    time_limit = 100

    def step(self, state, action, random):
        state[int(state[0] > 50)] += 1
        return 0.0, False


class Partial:
    actions = "left"

    def step(self, action):
        pass


class Scribbler(Counter):
    visits = np.zeros(2)

    def step(self, state, action, random):
        self.visits[0] += 1
        return 0.0, False


class Tabled(Counter):
    pay = {0: 1.0, 1: 2.0, 2: 0.0}  # noqa: RUF012

    def step(self, state, action, random):
        return self.pay[action], False


class Sized(Counter):
    def reset(self, state, random):
        state[:] = random.uniform(0, 1, size=1)


class Muddled(Counter):
    def observe(self, state, observation):
        observation = state.copy()  # noqa: F841

    def step(self, state, action, random):
        return state[0] > 5, -1.0


class Depot:
    """Stock two goods for a random demand. Each order must fit on the shelf."""

    state_size, observation_size, actions, time_limit = 3, 2, (4, 3), 7
    info_names = ("lost", "left")

    def reset(self, state, random):
        state[0] = random.binomial(3, 0.5)

    def observe(self, state, observation):
        observation[:] = state[:2]

    def action_masks(self, state, legal):
        legal[4 - int(state[0]) : 4] = False
        legal[7 - int(state[1]) :] = False

    def step(self, state, action, random):
        state[:2] += action
        assert state[0] <= 3 and state[1] <= 2
        sold = 0.0
        for good in range(2):
            demand = random.poisson(1.5)
            state[2] += max(demand - state[good], 0)
            sold += min(demand, state[good])
            state[good] = max(state[good] - demand, 0)
        return sold, False

    def info(self, state, numbers):
        numbers[0], numbers[1] = state[2], state[0] + state[1]


WAGE = 1.0


@numba.njit
def wage():
    return WAGE


class Salaried(Counter):
    def step(self, state, action, random):
        return wage(), False


class Overflowing(Counter):
    def observe(self, state, observation):
        observation[0] = (1 + int(state[0])) * 2**62 > 0

    def step(self, state, action, random):
        state[0] += 1
        return 0.0, False


class Spot:
    """A spot lies left or right of a bar that is anywhere in the picture."""

    state_size, observation_size, actions, time_limit = 3, (8, 9, 2), 2, 5

    def reset(self, state, random):
        state[0], state[1], state[2] = random.integers(8), random.integers(1, 8), random.integers(2)

    def observe(self, state, observation):
        row, column = int(state[0]), int(state[1])
        observation[:, column, 0] = 1
        observation[row, column + 2 * int(state[2]) - 1, 1] = 1

    def step(self, state, action, random):
        reward = 1.0 if action == state[2] else 0.0
        self.reset(state, random)
        return reward, False
