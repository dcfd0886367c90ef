"""Small environments whose right answers are known, and some that misbehave.

They are given to pgterm as a user's would be: --env small_envs:Name-v0.
"""

import multiprocessing
import os
import sys
import time
from typing import ClassVar

import gymnasium
import numpy as np
from gymnasium import spaces
from gymnasium.envs.classic_control import CartPoleEnv

VECTOR = spaces.Box(-1, 1, (1,))


class Constant(gymnasium.Env):
    """A reward of 1 for ever, whatever is done."""

    observation_space = VECTOR
    received: ClassVar[list] = []

    def __init__(self, continuous=False):
        self.action_space = VECTOR if continuous else spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.age = 0
        return self.observe(), {}

    def observe(self):
        return np.zeros(1, np.float32)

    def step(self, action):
        self.age += 1
        return self.observe(), *self.judge(action), False, {}

    def judge(self, action):
        return 1.0, False


class Recorder(Constant):
    def judge(self, action):
        self.received.append(action)
        return 1.0, True


class Delayed(Constant):
    """Two steps. The first shows a sign, and the second pays for having matched it."""

    observation_space = spaces.Box(-1e4, 1e4, (2,))

    def __init__(self, continuous=False, offset=0.0):
        super().__init__(continuous)
        self.continuous, self.offset = continuous, offset
        if continuous:  # past a bound the reward would be flat, and could hold the mean there
            self.action_space = spaces.Box(-np.inf, np.inf, (1,))

    def observe(self):
        if self.age == 0:
            self.sign, self.earned = self.np_random.choice([-1, 1]), 0.0
        shown = [self.sign, 0] if self.age == 0 else [0, 1 + self.earned]
        return np.array(shown, np.float32) + self.offset

    def step(self, action):
        if self.age == 0 and self.continuous:
            self.earned = 1 - float(action[0] - self.sign / 2) ** 2
        elif self.age == 0:
            self.earned = float(2 * action - 1 == self.sign)
        return super().step(action)

    def judge(self, action):
        return (self.earned, True) if self.age == 2 else (0.0, False)


SPACES = {
    "box": spaces.Box(-1, 1, (2, 3)),
    "scalar": spaces.Box(-1, 1, ()),
    "doubles": spaces.Box(-0.1, 0.1, (2,), np.float64),
    "unbounded": spaces.Box(-np.inf, np.inf, (2,)),
    "integers": spaces.Box(-2, 3, (2,), np.int64),
    "pixels": spaces.Box(0, 255, (4, 4, 3), np.uint8),
    "discrete": spaces.Discrete(3, start=-1),
    "only": spaces.Discrete(1),
    "multidiscrete": spaces.MultiDiscrete([[2, 3], [4, 2]], start=[[0, 1], [-2, 0]]),
    "multibinary": spaces.MultiBinary([2, 2]),
    "tuple": spaces.Tuple((spaces.Discrete(2), VECTOR)),
    "dict": spaces.Dict(a=spaces.Discrete(2), b=spaces.Dict(c=VECTOR)),
    "oneof": spaces.OneOf((spaces.Discrete(2), VECTOR)),
    "text": spaces.Text(4),
    "sequence": spaces.Sequence(VECTOR),
    "graph": spaces.Graph(VECTOR, None),
}


class Spaced(Constant):
    """Random observations from any space. It insists on actions that lie in theirs."""

    def __init__(self, observations="box", actions="discrete"):
        self.observation_space, self.action_space = SPACES[observations], SPACES[actions]

    def observe(self):
        self.observation_space.seed(int(self.np_random.integers(1000)))
        return self.observation_space.sample()

    def judge(self, action):
        assert self.action_space.contains(action), action
        return float(np.sum(action)), self.age == 5


class Quirky(Constant):
    """It reuses its observation's buffer, spoils the action, prints, and ends in both ways."""

    def __init__(self):
        super().__init__(continuous=True)
        self.buffer = np.zeros(1, np.float32)

    def observe(self):
        self.buffer[0] = self.age / 10
        return self.buffer

    def step(self, action):
        print("chatter")
        action[:] = np.nan
        self.age += 1
        return self.observe(), np.array([1], np.int8), np.bool_(self.age == 3), self.age == 3, {}


class Truncating(Constant):
    def step(self, action):
        return *super().step(action)[:3], self.age == 8, {}


class Faulty(Constant):
    """Sound for its first `after` steps."""

    def __init__(self, fault, after=25):
        super().__init__()
        self.fault, self.left = fault, after

    def step(self, action):
        self.left -= 1
        observation, reward, *rest = super().step(action)
        if self.left >= 0:
            return observation, reward, *rest
        if self.fault == "raise":
            raise ZeroDivisionError("[red]the gearbox\x1b[2J broke")
        if self.fault == "exit":
            sys.exit(0)
        if self.fault == "hang":
            time.sleep(1000)
        spoilt = {"nan": [np.nan], "huge": [1e300], "shape": [0.0, 0.0]}.get(self.fault, [0.0])
        return np.array(spoilt), np.inf if self.fault == "reward" else reward, *rest


class Untidy(Constant):
    """It does to its process what simulators do."""

    def __init__(self):
        super().__init__()
        os.chdir(os.sep)
        os.write(1, b"a banner from C\n")
        worker = multiprocessing.get_context("fork").Process(target=time.sleep, args=(100,))
        worker.start()
        time.sleep(0.2)
        worker.terminate()
        worker.join()

    def reset(self, *, seed=None, options=None):
        np.random.seed(seed)
        return super().reset(seed=seed)

    def close(self):
        raise OSError("the window is gone")


class Unbuildable(Constant):
    def __init__(self):
        len(1, 2)


class OffByOne(Constant):
    def __init__(self, space, value):
        super().__init__()
        self.observation_space, self.observe = SPACES[space], lambda: value


class Unseeded(Constant):
    def judge(self, action):
        return np.random.default_rng().random(), self.age == 3


for kind in (Constant, *Constant.__subclasses__()):
    gymnasium.register(f"{kind.__name__}-v0", kind)


class Picky(gymnasium.Env):
    """Its observation says which actions are legal, and it raises on any other. Higher ones pay."""

    observation_space = gymnasium.spaces.Box(0, 1, (5,))

    def __init__(self, by="info", parts=(5,), hidden=False):
        self.by, self.parts, self.hidden = by, parts, hidden
        many = gymnasium.spaces.MultiDiscrete(parts)
        self.action_space = many if len(parts) > 1 else gymnasium.spaces.Discrete(5, start=1)
        if by == "method":
            self.action_masks = lambda: self.legal

    @staticmethod
    def legal_in(observations):
        return observations > 0.5

    def _next(self):
        self.legal = self.np_random.random(5) < 0.4
        for part in np.split(self.legal, np.cumsum(self.parts)[:-1]):
            part[self.np_random.integers(len(part))] = True
        masks = {
            "info": self.legal.astype(np.int8),
            "tuple": tuple(np.split(self.legal, np.cumsum(self.parts)[:-1])),
            "empty": np.zeros(5),
            "short": self.legal[1:],
        }
        info = {"action_mask": masks[self.by]} if self.by in masks else {}
        return np.float32(self.legal & (not self.hidden)), info

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.steps = self.total = 0
        return self._next()

    def step(self, action):
        chosen = np.ravel(action - self.action_space.start) + np.cumsum(self.parts) - self.parts
        assert self.legal[chosen].all(), "an illegal action"
        self.steps, self.total = self.steps + 1, self.total + int(chosen.sum())
        observation, info = self._next()
        info |= {"is_success": np.bool_(self.total > 8), "total": self.total, "note": "text"}
        return observation, float(chosen.sum()), self.steps == 4, False, info


gymnasium.register("Picky-v0", Picky)


class Unhurried(CartPoleEnv):
    """Slow enough to be played in worker processes."""

    def step(self, action):
        time.sleep(0.0006)
        return super().step(action)


gymnasium.register("Unhurried-v0", Unhurried, max_episode_steps=200)


class Console(gymnasium.Env):
    """A picture and a dial. The lit half names the gear that pays, and the dial the throttle."""

    action_space = spaces.Dict(gear=spaces.Discrete(2, start=1), throttle=spaces.Box(0, 50, (1,)))

    def __init__(self, shape=(7, 7, 1), kind="uint8", masked=False, lit=255):
        screen = spaces.Box(0, 255, shape, np.dtype(kind))
        dial = spaces.Box(0, 1, (1,))
        self.observation_space = spaces.Dict(dial=dial, screen=screen, switch=spaces.Discrete(2))
        self.masked, self.lit = masked, lit

    def _next(self):
        shape = self.observation_space["screen"].shape
        self.gear, self.dial = self.np_random.integers(1, 3), self.np_random.random()
        screen = np.zeros(np.prod(shape), type(self.lit))
        np.array_split(screen, 2)[self.gear - 1][:] = self.lit
        seen = {"dial": np.float32([self.dial]), "screen": screen.reshape(shape), "switch": 1}
        mask = {"gear": np.int8([0, 1]), "throttle": None}
        return seen, {"action_mask": mask} if self.masked else {}

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.age = 0
        return self._next()

    def step(self, action):
        assert self.action_space.contains(action), action
        assert not (self.masked and action["gear"] == 1), "an illegal action"
        reward = (action["gear"] == self.gear) - abs(action["throttle"][0] / 50 - self.dial)
        self.age += 1
        observation, info = self._next()
        return observation, float(reward), False, self.age == 5, info
