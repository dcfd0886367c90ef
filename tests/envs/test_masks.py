"""Action masks, wherever an environment puts them and in any usual layout."""

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces
from hypothesis import given
from hypothesis import strategies as st

import pgterm
from pgterm.envs.gym.masks import flags_of
from running import train


class Menu(gymnasium.Env):
    """It raises on an action that is not on offer."""

    observation_space = spaces.Box(0, 1, (1,))
    action_space = spaces.Discrete(4)

    def __init__(self, where):
        self.where = where
        if where == "observation":
            self.observation_space = spaces.Dict(action_mask=spaces.MultiBinary(4))
        elif where != "info" and not where.endswith("="):
            setattr(self, where, lambda: self.offered)

    def _next(self):
        self.offered = self.np_random.permutation(np.int8([1, 1, 0, 0]))
        if self.where.endswith("="):
            setattr(self, self.where[:-1], self.offered)
        mask = {"action_mask": self.offered}
        seen = mask if self.where == "observation" else np.zeros(1, np.float32)
        return seen, mask if self.where == "info" else {}

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self._next()

    def step(self, action):
        assert self.offered[action]
        seen, info = self._next()
        return seen, 1.0, self.np_random.random() < 0.1, False, info


class Rotated(gymnasium.ActionWrapper):
    def action(self, action):
        return (action + 1) % 4


class Fewer(gymnasium.ActionWrapper):
    def __init__(self, env):
        super().__init__(env)
        self.action_space = spaces.Discrete(3)

    def action(self, action):
        return 3 - action


PLACES = "info observation action_masks action_mask valid_action_mask action_masks= action_mask="


@pytest.mark.parametrize("wrappers", [[], [Rotated], [Rotated, Fewer]])
@pytest.mark.parametrize("where", PLACES.split())
def test_a_mask_is_obeyed_wherever_it_is_and_through_action_wrappers(where, wrappers):
    train("run", env=Menu, env_args={"where": where}, wrappers=wrappers, n_iter=1, batch_size=200)
    assert pgterm.load("run").header.environment.masked


def test_a_policy_finds_the_mask_in_its_observation():
    train("run", env=Menu, env_args={"where": "observation"}, n_iter=1, batch_size=9)
    policy = pgterm.load("run").policy(Menu)
    assert {policy({"action_mask": np.int8([0, 0, 1, 0])}) for _ in range(20)} == {2}


@given(st.lists(st.integers(0, 2), min_size=4, max_size=4), st.integers(0, 99))
def test_gymnasiums_layouts_allow_what_its_own_sampling_does(numbers, seed):
    binary, mask = spaces.MultiBinary((2, 2), seed=seed), np.int8(numbers).reshape(2, 2)
    drawn = np.array([binary.sample(mask).ravel() for _ in range(40)])
    seen = np.stack([(drawn == 0).any(axis=0), (drawn == 1).any(axis=0)], axis=1).ravel()
    assert flags_of(mask, binary).tolist() == seen.tolist()

    grid, parts = (
        spaces.MultiDiscrete([[3, 3], [3, 3]]),
        [np.eye(3, dtype="i1")[n] for n in numbers],
    )
    nested = tuple(parts[:2]), tuple(parts[2:])
    assert flags_of(nested, grid).reshape(4, 3).argmax(1).tolist() == [*grid.sample(nested).flat]
