"""Environments as untidy as users write them. Each is given as --env untidy_envs:Name-v0."""

import os
import random
import sys
import time
from pathlib import Path
from typing import ClassVar

import gymnasium
import numpy as np
from gymnasium import spaces, wrappers


def registered(maker, limit=6):
    gymnasium.register(f"{maker.__name__}-v0", maker, max_episode_steps=limit)
    return maker


@registered
class Signpost(gymnasium.Env):
    """Follow the sign at each of six forks: guessing scores 3. The sign may be in any units."""

    action_space = spaces.Discrete(2)
    observation_space = spaces.Box(-np.inf, np.inf, (1,), np.float64)

    def __init__(self, zero=0.0, unit=1.0, wage=1.0):
        self.zero, self.unit, self.wage = zero, unit, wage

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.forks = 0
        return self.next_sign(), {}

    def step(self, action):
        reward = self.wage * self.earned(action)
        self.forks += 1
        return self.next_sign(), reward, False, False, {}

    def next_sign(self):
        self.way = self.draw()
        return np.array([self.zero + self.unit * self.way])

    def draw(self):
        return int(self.np_random.integers(2))

    def earned(self, action):
        return float(action == self.way)


@registered
class Valves(Signpost):
    """Open each valve a quarter of the way, whatever its range."""

    def __init__(self, low=(-1, -1), high=(1, 1), dtype="float64"):
        super().__init__()
        self.action_space = spaces.Box(np.array(low, dtype), np.array(high, dtype), dtype=dtype)

    def earned(self, action):
        assert self.action_space.contains(action), action
        low, high = self.action_space.low, self.action_space.high
        return 1 - float(np.mean(abs((action - low) / (high - low) - 0.25)))


@registered
class Miscast(Signpost):
    """Fractions in a Box that says it holds integers, inside a Tuple inside a Dict."""

    observation_space = spaces.Dict(sign=spaces.Tuple([spaces.Box(0, 1, (1,), np.int32)]))

    def next_sign(self):
        return {"sign": (0.2 + super().next_sign() / 2,)}


@registered
class Careless(Signpost):
    """Draws from a generator that the seed of `reset` does not reach."""

    action_space = spaces.Discrete(2)

    def __init__(self, source):
        super().__init__()
        self.source, self.bias = source, np.random.randint(2)
        self.wage = self.np_random.random() if source == "constructor" else 1

    def reset(self, *, seed=None, options=None):
        if self.source == "reseeded":
            np.random.seed(seed)
        return super().reset(seed=None if self.source == "dropped" else seed)

    def draw(self):
        draws = {
            "python": lambda: random.randrange(2),
            "space": self.action_space.sample,
            "dropped": super().draw,
        }
        return int(draws.get(self.source, lambda: np.random.randint(2))()) ^ self.bias


@registered
class Promotion(Signpost):
    """The wage rises with every 20 episodes that this copy has played."""

    def __init__(self):
        super().__init__()
        self.career = {"episodes": 0}

    def reset(self, **given):
        self.career["episodes"] += 1
        self.wage = 1 + self.career["episodes"] // 20
        return super().reset(**given)


@registered
class Austerity(Promotion):
    """The wage falls instead, so early policies earned the most."""

    def earned(self, action):
        return super().earned(action) / self.wage**2


@registered
class Milestone(Signpost):
    """Its state moves only after a perfect episode, which the check is unlikely to see."""

    perfect = 0

    def reset(self, **given):
        self.score = 0
        return super().reset(**given)

    def earned(self, action):
        self.score += super().earned(action)
        self.perfect += int(self.score == 6)
        return super().earned(action) + self.perfect


VISITS = 0
NOISE = np.random.default_rng(0)


@registered
class Crowded(Signpost):
    """Every copy shares a counter and a generator in the module, and a list in the class."""

    ledger: ClassVar[list] = []

    def earned(self, action):
        global VISITS
        VISITS += 1
        self.ledger.append(0)
        return super().earned(action) + VISITS + len(self.ledger) + NOISE.random()


class Voyage(Signpost):
    """It has no registered limit, and pays only on arriving."""

    def __init__(self, forks=2304, ending="terminated"):
        super().__init__()
        self.length, self.ending = forks, ending

    def step(self, action):
        sign, there = super().step(action)[0], self.forks == self.length
        return sign, float(there), *(there and self.ending == x for x in ENDINGS), {}


ENDINGS = ("terminated", "truncated")
registered(Voyage, None)


@registered
class Blindfold(Voyage):
    """The observation that ends an episode is of no use."""

    def __init__(self, last, ending="terminated"):
        super().__init__(3, ending)
        self.last = {"none": None, "nan": [np.nan], "empty": []}[last]

    def next_sign(self):
        sign = super().next_sign()
        return self.last if self.forks == 3 else sign


@registered
class Dated(Signpost):
    """Each fault is one way to depart from Gymnasium's interface."""

    def __init__(self, faults):
        super().__init__()
        self.faults = faults
        if "spaceless" in faults:
            self.observation_space = None
        if "seedless" in faults:
            self.reset = lambda: Signpost.reset(self)

    def reset(self, **given):
        sign, info = super().reset(**given)
        sign = np.zeros(3) if "long" in self.faults else sign
        return sign if "bare" in self.faults else (sign, info)

    def step(self, action):
        sign, reward, *rest = super().step(action)
        reward = [reward, 0.0] if "vector" in self.faults else reward
        return sign, reward, *rest["four" in self.faults :]


class Centred(gymnasium.ObservationWrapper):
    """A normaliser written by hand."""

    mean = 0.0

    def observation(self, observation):
        self.mean += (observation[0] - self.mean) / 10
        return observation - self.mean


class Remembered(gymnasium.ObservationWrapper):
    """It keeps state, which changes no observation."""

    seen = 0

    def observation(self, observation):
        self.seen += 1
        return observation


class Repeated(gymnasium.Wrapper):
    def step(self, action):
        first, (sign, second, *rest) = self.env.step(action)[1], self.env.step(action)
        return sign, first + second, *rest


class Weighted(gymnasium.RewardWrapper):
    def reward(self, reward):
        return 2 * reward[0] + reward[1]


WRAPPINGS = {
    "normalised": lambda: wrappers.NormalizeReward(Signpost()),
    "recorded": lambda: wrappers.NormalizeReward(wrappers.RecordEpisodeStatistics(Signpost())),
    "inverted": lambda: wrappers.TransformReward(Signpost(), lambda reward: -reward),
    "repeated": lambda: Repeated(wrappers.ClipReward(Signpost(), 0, 0.1)),
    "weighted": lambda: wrappers.ClipReward(Weighted(Dated(["vector"])), 0, 0.1),
    "standardised": lambda: wrappers.NormalizeObservation(Signpost(zero=50)),
    "centred": lambda: Centred(Signpost(zero=50)),
    "centred promotion": lambda: Centred(Promotion()),
    "remembered": lambda: Remembered(Promotion()),
    "checked": lambda: wrappers.TransformReward(gymnasium.make("FrozenLake-v1"), float),
    "stacked": lambda: wrappers.FrameStackObservation(Signpost(), 3),
    "limited": lambda: wrappers.TimeLimit(Signpost(), 4),
    "dated": lambda: wrappers.TransformReward(Dated(["four"]), float),
}


@registered
def Wrapped(how):
    return WRAPPINGS[how]()


@registered
class Lottery(Signpost):
    """Following the signs pays, and so, now and then, does nothing at all."""

    def earned(self, action):
        return super().earned(action) + 100 * (self.np_random.random() < 0.001)


@registered
class Summit(Signpost):
    """The wage jumps for good after the first perfect episode that starts with three left turns."""

    def __init__(self):
        super().__init__()
        self.pay = spaces.Box(0, 1)  # in a space, as a curriculum's ranges often are

    def reset(self, **given):
        self.path = ()
        return super().reset(**given)

    def earned(self, action):
        self.path += (action if action == self.way else None,)
        if self.path[:3] == (0, 0, 0) and len(self.path) == 6 and None not in self.path:
            self.pay = spaces.Box(0, 100)
        return super().earned(action) * (self.pay.high[0] if self.forks else 1)


@registered
class Diarist(Signpost):
    def earned(self, action):
        with Path("diary.txt").open("a") as diary:
            print(os.getpid(), file=diary)
        return super().earned(action)


@registered
class Chatty(Signpost):
    """It prints at each step, and now and then divides by zero."""

    def earned(self, action):
        print("fork", self.forks, self.way, file=sys.stderr if action else sys.stdout)
        return super().earned(action) / int(self.np_random.random() > 0.001)


@registered
class Sluggish(Signpost):
    def earned(self, action):
        time.sleep(0.001)
        return super().earned(action)
